"""Puts the benchmarks and the tests' helpers on the path, as pytest does, and runs the command."""

import sys
from pathlib import Path

if __name__ == "__main__":
    root = Path(__file__).resolve().parents[2]
    sys.path[:0] = [str(root / "benchmarks"), str(root / "tests")]
    from speed.command import main

    sys.exit(main())
