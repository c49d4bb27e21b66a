"""The sparse Cholesky factorisation against CHOLMOD."""

from functools import partial
from importlib.util import find_spec

import cholesky

from speed.settings import Settings
from speed.tables import Row, Table, tally

TWICE = ("arrowhead 100,000 + 10", "lattice 100 x 100", "lattice 300 x 300")
MOST_INVERSE = 3
TIMES = ("analyse", "solve", "factorise", "CHOLMOD", "selected inverse")


def is_fair() -> bool:
    """Beating CHOLMOD counts only if it has an optimised BLAS."""
    return bool(find_spec("sksparse")) and not cholesky.cholmod_blas().startswith("no ")


def measure(graph: str) -> Row:
    row = cholesky.measure(cholesky.precision(cholesky.GRAPHS[graph]()))
    faster, inverse = row["CHOLMOD"] / row["factorise"], row["selected inverse"] / row["factorise"]
    row |= {"times faster": faster, "target": 2 if graph in TWICE else 1, "inverse / factorise": inverse}
    return row | ({"met": faster >= row["target"] and inverse <= MOST_INVERSE} if is_fair() else {})


def footer(rows: dict[str, Row]) -> str:
    if not find_spec("sksparse"):
        return "CHOLMOD was not run: it needs the `cholmod` extra."
    return f"{tally(rows)} CHOLMOD's BLAS: {cholesky.cholmod_blas()}."


def table(settings: Settings) -> Table:
    method = f"""Milliseconds of wall time, the best of repeated calls. "factorise" is the numeric refactorisation.
        CHOLMOD runs live with its default ordering, and gets the better of its simplicial and supernodal modes and of
        one and two threads. The selected inverse should cost at most {MOST_INVERSE} factorisations."""
    columns = ["graph", *TIMES, "times faster", "target", "inverse / factorise", "met"]
    rows = {graph: partial(measure, graph) for graph in cholesky.GRAPHS}
    return Table("Sparse Cholesky against CHOLMOD", method, columns, rows, footer)
