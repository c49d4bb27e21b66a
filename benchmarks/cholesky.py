"""Numeric refactorisation against CHOLMOD, and the selected inverse against the factorisation.

Run `python benchmarks/cholesky.py`. Each time is the best of repeated calls, in milliseconds. CHOLMOD is called
through scikit-sparse on a ready matrix with its default ordering, and gets the better of its simplicial and supernodal
modes and of one and two threads. Its columns are empty where it is not installed. Its speed depends on the system's
BLAS: a fair comparison needs an optimised one, such as OpenBLAS, which `cholmod_blas()` reports.
"""

import time
from collections.abc import Callable
from functools import partial, reduce
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy import sparse, spatial
from threadpoolctl import threadpool_info, threadpool_limits

from mismeasure.sparse import Pattern, analyse


def band(size: int, width: int) -> sparse.sparray:
    return sparse.diags_array([1.0] * width, offsets=range(1, width + 1), shape=(size, size))


def lattice(*sides: int) -> sparse.sparray:
    return reduce(sparse.kronsum, [band(side, 1) for side in sides])


def arrowhead(size: int, dense: int) -> sparse.sparray:
    return sparse.hstack([sparse.csr_array((size + dense, size)), np.ones((size + dense, dense))])


def districts(size: int) -> sparse.sparray:
    """Neighbours on a random map."""
    starts, neighbours = spatial.Delaunay(np.random.default_rng(1).random((size, 2))).vertex_neighbor_vertices
    return sparse.csr_array((np.ones(len(neighbours)), neighbours, starts))


def random_graph(size: int, degree: int) -> sparse.sparray:
    return sparse.random_array((size, size), density=degree / 2 / size, rng=1)


GRAPHS: dict[str, Callable[[], sparse.sparray]] = {
    "arrowhead 100,000 + 10": partial(arrowhead, 100_000, 10),
    "lattice 20 x 20": partial(lattice, 20, 20),
    "lattice 100 x 100": partial(lattice, 100, 100),
    "lattice 300 x 300": partial(lattice, 300, 300),
    "band 366, width 2": partial(band, 366, 2),
    "band 100,000, width 1": partial(band, 100_000, 1),
    "band 100,000, width 2": partial(band, 100_000, 2),
    "band 100,000, width 5": partial(band, 100_000, 5),
    "band 20,000, width 50": partial(band, 20_000, 50),
    "cube 30 x 30 x 30": partial(lattice, 30, 30, 30),
    "map of 544 districts": partial(districts, 544),
    "map of 50,000 districts": partial(districts, 50_000),
    "random graph 5,000, degree 6": partial(random_graph, 5000, 6),
}


def precision(graph: sparse.sparray) -> sparse.csc_matrix:
    """The graph's Laplacian plus the identity."""
    upper = sparse.triu(graph, 1).tocsr()
    upper.eliminate_zeros()
    weights = upper + upper.T
    return sparse.csc_matrix(sparse.diags_array(np.ravel(weights.sum(axis=1)) + 1) - weights)


def milliseconds(call: Callable[[], object], seconds: float = 0.3) -> float:
    times: list[float] = []
    while sum(times) < seconds or (len(times) < 5 and sum(times) < 3 * seconds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def cholmod_milliseconds(matrix: sparse.csc_matrix) -> float:
    if not find_spec("sksparse"):
        return np.nan
    from sksparse.cholmod import analyze

    lower, times = sparse.tril(matrix, format="csc"), []
    for mode, threads in [("simplicial", 1), ("supernodal", 1), ("supernodal", 2)]:
        with threadpool_limits(threads):
            times.append(milliseconds(partial(analyze(lower, mode=mode).cholesky_inplace, lower)))
    return min(times)


def cholmod_blas() -> str:
    """The optimised BLAS that is loaded beside NumPy's and SciPy's own. Call it after `table()`."""
    found = [pool for pool in threadpool_info() if pool["user_api"] == "blas" and "scipy" not in pool["prefix"]]
    names = [f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})" for pool in found]
    return ", ".join(names) or "no optimised BLAS found, so these times understate CHOLMOD"


def measure(matrix: sparse.csc_matrix) -> dict[str, float]:
    pattern, values = Pattern.from_matrix(matrix)
    factor = analyse(pattern).factor()
    calls = {
        "factorise": partial(factor.factorise, values),
        "selected inverse": factor.selected_inverse,
        "solve": partial(factor.solve, np.ones(pattern.size)),
    }
    for call in calls.values():  # Compiles the kernels and touches the memory.
        call()
    row = {name: milliseconds(call) for name, call in {"analyse": partial(analyse, pattern), **calls}.items()}
    return row | {"CHOLMOD": cholmod_milliseconds(matrix)}


def table() -> pd.DataFrame:
    """One row for each graph."""
    rows = pd.DataFrame([{"graph": name} | measure(precision(graph())) for name, graph in GRAPHS.items()])
    rows["CHOLMOD / factorise"] = rows["CHOLMOD"] / rows["factorise"]
    rows["inverse / factorise"] = rows["selected inverse"] / rows["factorise"]
    return rows.set_index("graph")


if __name__ == "__main__":
    print(table().to_string(float_format="{:.3f}".format))
    print("CHOLMOD's BLAS:", cholmod_blas())
