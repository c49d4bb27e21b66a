"""A whole fit, compiled kernels included, where nothing can be written and where others are starting too."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mismeasure as mm

FIT = """
import json
import numpy as np
import mismeasure as mm

rng = np.random.default_rng(0)
x, time = rng.normal(size=600), np.arange(600) // 2
data = {"w": rng.normal(x, 0.5), "time": time, "y": rng.normal(x + np.sin(time / 30))}
fit = mm.fit("y ~ x", data, errors={"x": mm.Berkson("w", sd=0)}, effects={"time": mm.RW1()})
print(json.dumps({"slope": fit.summary().loc["x", "mean"], "package": mm.__file__}))
"""
# Permissions do not bind root, so the process refuses its own writes.
READ_ONLY = """
import os, sys

def refuse(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull
    if writes or event == "os.mkdir":
        raise PermissionError(13, "Read-only file system", arguments[0])

sys.addaudithook(refuse)
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package with nothing compiled."""
    shutil.copytree(Path(mm.__file__).parent, tmp_path / "mismeasure", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def run(install, script):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    environment |= {"HOME": str(install / "absent"), "PYTHONPATH": str(install)}
    done = subprocess.run([sys.executable, "-c", script], cwd=install, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert Path(result["package"]).is_relative_to(install) and 0.7 < result["slope"] < 0.9
    return result["slope"], "compiling" in done.stderr


def test_a_read_only_install_and_no_home(install):
    before = set(install.rglob("*"))
    _, compiled = run(install, READ_ONLY + FIT)
    assert compiled and set(install.rglob("*")) == before


def test_several_processes_on_a_cold_cache(install):
    with ThreadPoolExecutor(3) as pool:
        slopes, compiled = zip(*pool.map(run, [install] * 3, [FIT] * 3))
    assert any(compiled) and len(set(slopes)) == 1
    assert run(install, FIT) == (slopes[0], False)
