"""Whole processes, from the interpreter's start to its exit."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from speed import stored
from speed.settings import Settings
from speed.studies import new_folder
from speed.tables import Row, Table, tally

REPEATS, SPATIAL = 3, "lattice_mismeasured"


def python(*arguments: str | Path, **environment: str) -> str:
    """Run the interpreter, and return what it wrote to standard error."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stderr


def command(subcommand: str, folder: Path) -> list[str | Path]:
    return ["-m", "mismeasure", subcommand, folder / "model.toml", folder / "data.csv"]


def warm(settings: Settings, arguments: list[str | Path], target: float | None = None) -> Row:
    python(*arguments)
    seconds = settings.seconds(partial(python, *arguments), REPEATS)
    return {"seconds": seconds} | ({"target": f"{target:g}", "met": seconds < target} if target else {})


def warm_fit(settings: Settings, case: str, target: float | None = None) -> Row:
    return warm(settings, command("fit", stored.folder(case)), target)


def cold_fit(settings: Settings, target: float) -> Row:
    start = settings.clock()
    said = "compiling" in python(*command("fit", stored.folder(SPATIAL)), NUMBA_CACHE_DIR=str(new_folder()))
    seconds = settings.clock() - start
    return {"seconds": seconds, "target": target, "says it is compiling": said, "met": said and seconds < target}


def table(settings: Settings) -> Table:
    method = f"""Whole processes, the interpreter's own start included. Warm ones are the median of {REPEATS} after the
        first. The very first fit runs once, with an empty numba cache and Python's own bytecode in place."""
    rows = {
        "`import mismeasure`": partial(warm, settings, ["-c", "import mismeasure"], 0.3),
        "`mismeasure fit`, framingham, warm": partial(warm_fit, settings, "framingham", 2),
        "`mismeasure fit`, replicates_logistic, warm": partial(warm_fit, settings, "replicates_logistic"),
        f"`mismeasure fit`, {SPATIAL}, warm": partial(warm_fit, settings, SPATIAL),
        f"`mismeasure fit`, {SPATIAL}, the very first": partial(cold_fit, settings, 20),
    }
    return Table("Start-up", method, ["process", "seconds", "target", "says it is compiling", "met"], rows, tally)
