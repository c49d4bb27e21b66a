"""The optional back end: CHOLMOD, through scikit-sparse."""

from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.exceptions import ModelError
from mismeasure.sparse.backends.supernodal import SupernodalAnalysis
from mismeasure.sparse.interface import Analysis, Factor
from mismeasure.sparse.pattern import Pattern


class CholmodAnalysis(Analysis):
    """CHOLMOD's own ordering and symbolic factor."""

    def __init__(self, pattern: Pattern) -> None:
        try:
            from sksparse import cholmod
        except ImportError as error:
            raise ModelError(
                "The 'cholmod' back end needs scikit-sparse: install 'mismeasure[cholmod]', or use backend='numba'."
            ) from error
        self.pattern = pattern
        self.library = cholmod
        self.symbolic = cholmod.analyze(_lower_triangle(pattern))

    @cached_property
    def twin(self) -> SupernodalAnalysis:
        """Our analysis of the same order. It supplies the selected inverse, which CHOLMOD lacks."""
        return SupernodalAnalysis(self.pattern, self.symbolic.P().astype(np.int64))

    def factor(self) -> Factor:
        return CholmodFactor(self)


class CholmodFactor(Factor):
    """A CHOLMOD factor and the matrix that is refilled for it."""

    def __init__(self, analysis: CholmodAnalysis) -> None:
        super().__init__(analysis.pattern)
        self._analysis = analysis
        self._matrix = _lower_triangle(analysis.pattern)
        self._factor = analysis.symbolic.copy()

    def _factorise(self, values: np.ndarray) -> bool:
        self._matrix.data[:] = values
        try:
            self._factor.cholesky_inplace(self._matrix)
        except self._analysis.library.CholmodNotPositiveDefiniteError:
            return False
        # CHOLMOD's simplicial L D L' accepts negative pivots and NaN.
        pivots = self._factor.D()
        return bool(np.all((pivots > 0) & (pivots < np.inf)))

    def _solve(self, b: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._factor.solve_A(b))

    def _sample(self, noise: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._factor.apply_Pt(self._factor.solve_Lt(noise, use_LDLt_decomposition=False)))

    def _log_determinant(self) -> float:
        return float(self._factor.logdet())

    def _selected_inverse(self) -> np.ndarray:
        twin = self._analysis.twin.factor()
        twin.factorise(self._matrix.data)
        return twin.selected_inverse()


def _lower_triangle(pattern: Pattern) -> Any:
    from scipy import sparse

    starts = np.append(pattern.diagonal, pattern.entries)
    return sparse.csc_matrix((np.ones(pattern.entries), pattern.rows, starts), shape=(pattern.size, pattern.size))
