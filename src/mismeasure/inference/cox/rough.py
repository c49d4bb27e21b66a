"""Breslow's jumps for a rough predictor, which cost no integral and follow the parameters closely."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.units.bound_model import bind
from mismeasure.model.description import Equation, Model, Table
from mismeasure.model.likelihoods.risk_sets import RiskSets

BULK = (0.005, 0.995)  # the quantiles at which a function of latents is clipped


def _mean_of_bulk(values: Array) -> Array:
    values = np.where(np.isfinite(values), values, 0.0)
    return np.full(len(values), values.clip(*np.quantile(values, BULK)).mean())


class RoughJumps:
    """The predictor has each latent at its guess. It leaves out fields. A function of latents may be wild at an
    outlying guess, so only its mean is kept: that matters most, since a spline's coefficients can all rise together
    while the jumps fall. `crude` has the logs of the jumps with nothing but the offset."""

    def __init__(
        self, model: Model, table: Table, equation: Equation, coordinates: Coordinates, sets: RiskSets
    ) -> None:
        guesses = {v.name: v.guess for one in model.tables for v in one.latents}
        values = {v.name: v.guess for v in table.latents}
        values |= {k.name: guesses[k.source][k.index] for k in table.links if k.source in guesses and k.matrix is None}
        (bound,) = bind(Table("", table.rows, (equation,)), coordinates).equations
        terms = [t for t in bound.terms if t.column is not None and t.variables <= values.keys()]
        features = [np.broadcast_to(term.multiplier(values), table.rows) for term in terms]
        features = [_mean_of_bulk(one) if term.functions else one for term, one in zip(terms, features)]
        self._features = np.vstack([bound.design, *features])
        self._columns = np.array([*bound.coefficients, *(term.column for term in terms)], int)
        self._offset = np.zeros(table.rows) if bound.offset is None else bound.offset
        self._sets, self._weights = sets, 1.0 if table.weights is None else table.weights
        self.crude = self._at(self._offset[None], 1.0)[0][0]

    def _at(self, eta: Array, weights: Array | float) -> tuple[Array, Array, Array]:
        """The logs of the jumps, and the rows' risks and the risk sets' totals, both up to a common factor."""
        top = eta.max(1, keepdims=True)
        risks = np.exp(eta - top) * weights
        totals = np.maximum(self._sets.over_risk_set(risks), 1e-300)
        return np.log(self._sets.events / totals) - top, risks, totals

    def at(self, scalars: Array) -> tuple[Array, Array, Array]:
        return self._at(self._offset + scalars[:, self._columns] @ self._features, self._weights)

    def add_gradient(self, scores: Array, risks: Array, totals: Array, gradient: Array) -> None:
        """From `scores` for the logs of the jumps. Each falls by its risk set's mean rise in the predictor."""
        by_row = risks * self._sets.over_follow_up(scores / totals)
        np.subtract.at(gradient.T, self._columns, self._features @ by_row.T)
