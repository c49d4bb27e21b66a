"""`python -m mismeasure`."""

import sys

from mismeasure.command import main

if __name__ == "__main__":
    sys.exit(main())
