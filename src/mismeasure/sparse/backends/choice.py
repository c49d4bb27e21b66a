"""The choice of back end."""

from mismeasure.exceptions import ModelError, suggest
from mismeasure.sparse.backends.cholmod import CholmodAnalysis
from mismeasure.sparse.backends.supernodal import SupernodalAnalysis
from mismeasure.sparse.interface import Analysis
from mismeasure.sparse.pattern import Pattern

_BACKENDS = {"numba": SupernodalAnalysis, "cholmod": CholmodAnalysis}


def analyse(pattern: Pattern, backend: str = "numba") -> Analysis:
    """Order the pattern and find the structure of its factor, once for all matrices on it."""
    if backend not in _BACKENDS:
        raise ModelError(f"Unknown sparse back end {backend!r}. {suggest(backend, _BACKENDS)}")
    return _BACKENDS[backend](pattern)
