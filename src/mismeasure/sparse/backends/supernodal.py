"""The default back end: it owns the arrays, and the kernels do the work."""

import numpy as np

from mismeasure.sparse.compiled.lanes import PADDING
from mismeasure.sparse.factorisation.inverse import invert_supernodes
from mismeasure.sparse.factorisation.numeric import factorise_supernodes, log_determinant
from mismeasure.sparse.factorisation.triangular import substitute, workspace
from mismeasure.sparse.interface import Analysis, Factor
from mismeasure.sparse.pattern import Pattern
from mismeasure.sparse.structure.ordering import fill_reducing_order
from mismeasure.sparse.structure.symbolic import symbolic_factor


class SupernodalAnalysis(Analysis):
    """The structure of L for a fill-reducing order, or for the order given."""

    def __init__(self, pattern: Pattern, order: np.ndarray | None = None) -> None:
        self.pattern = pattern
        self.structure = symbolic_factor(pattern, fill_reducing_order(pattern) if order is None else order)

    def factor(self) -> Factor:
        return SupernodalFactor(self)


class SupernodalFactor(Factor):
    """The panels of L."""

    def __init__(self, analysis: SupernodalAnalysis) -> None:
        super().__init__(analysis.pattern)
        self._structure = structure = analysis.structure
        self._panels = np.zeros(structure.supernodes["panel"][-1] + PADDING)
        self._inverse = np.zeros(len(self._panels))
        self._front = np.zeros(structure.supernodes["height"].max() ** 2 + PADDING)

    def _factorise(self, values: np.ndarray) -> bool:
        s = self._structure
        return factorise_supernodes(s.supernodes, s.entries, s.places, s.updates, s.relative, values, self._panels)

    def _solve(self, b: np.ndarray) -> np.ndarray:
        return self._substitute(b, True)

    def _sample(self, noise: np.ndarray) -> np.ndarray:
        return self._substitute(noise, False)

    def _substitute(self, b: np.ndarray, both: bool) -> np.ndarray:
        s, x, count = self._structure, np.empty(b.shape), 1 if b.ndim == 1 else b.shape[1]
        substitute(
            s.supernodes, s.rows, s.order, self._panels, b.ravel(), count, both, workspace(len(b), count), x.ravel()
        )
        return x

    def _log_determinant(self) -> float:
        return log_determinant(self._structure.supernodes, self._panels)

    def _selected_inverse(self) -> np.ndarray:
        s, selected = self._structure, np.empty(self.pattern.entries)
        invert_supernodes(
            s.supernodes,
            s.entries,
            s.places,
            s.updates,
            s.outgoing,
            s.relative,
            self._panels,
            self._inverse,
            self._front,
            selected,
        )
        return selected
