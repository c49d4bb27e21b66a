import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from mismeasure.sparse import Pattern, analyse

SCRIPT = """
import numpy as np
from mismeasure.sparse.compiled.grouping import group
print(*group(np.array([1, 0, 1]), 2)[1])
"""


def run(cache, prelude=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", prelude + SCRIPT], env=environment, capture_output=True, text=True)
    assert done.stdout == "1 0 2\n", done.stderr
    return done.stderr.count("compiling")


def test_processes_share_a_cold_cache_and_are_silent_once_it_is_warm(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(run, [tmp_path] * 3)) == 1
    assert run(tmp_path) == 0


def test_runs_where_no_folder_is_writable(tmp_path):
    # Permissions do not bind root, so the write with which numba tries each folder is made to fail.
    prelude = "import tempfile\ndef refuse(**_): raise PermissionError\ntempfile.TemporaryFile = refuse"
    assert run(tmp_path, prelude) == 1
    assert not list(tmp_path.rglob("*.nbi"))


def test_threads_give_the_same_bits(lattice):
    pattern, values = Pattern.from_matrix(lattice(60, 60) + sparse.eye_array(3600))
    analysis = analyse(pattern)

    def work(scale):
        factor = analysis.factor()
        factor.factorise(scale * values)
        return np.r_[factor.log_determinant(), factor.selected_inverse(), factor.solve(np.ones(3600))]

    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(work, range(1, 13))), [work(scale) for scale in range(1, 13)])
