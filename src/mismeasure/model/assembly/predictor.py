"""The table of one outcome of a latent Gaussian model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.assembly.outcome import Outcome
from mismeasure.model.components import FixedEffects, Intercept
from mismeasure.model.components.effect import Effect
from mismeasure.model.copy import Copy
from mismeasure.model.default_priors import explained_columns, slope_prior, square_triangle
from mismeasure.model.description import Equation, Link, Scalar, Table, Term
from mismeasure.model.likelihoods.base import per_row
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior


@dataclass(eq=False)
class OutcomePredictor:
    """Gathers an outcome's terms. `label` turns the outcome's own name for a parameter into the model's.

    The mean of the predictor is the intercept, plus `known_mean`, plus each parameter in `means` times its entry.
    """

    outcome: Outcome
    label: Callable[[str], str]
    has_intercept: bool = False
    columns: dict[str, Array] = field(default_factory=dict)
    slopes: list[Parameter] = field(default_factory=list)
    links: list[tuple[Link, Term]] = field(default_factory=list)
    means: dict[str, float] = field(default_factory=dict)
    known_mean: float = 0.0

    @property
    def slope_scale(self) -> float:
        """With no intercept, the slopes must carry the predictor's level too."""
        centre, scale = self.outcome.centre_and_scale
        return scale if self.has_intercept else math.hypot(centre, scale)

    def add_columns(self, component: Intercept | FixedEffects, names: Sequence[str], design: Array) -> None:
        for name, column in zip(names, design.T):
            if not column.any():
                continue
            self.columns[name] = column
            if isinstance(component, Intercept):
                self.has_intercept = True
            else:
                self.means[name] = float(column.mean())

    def add_effect(self, effect: Effect, matrix: Any, coefficient: Scalar = 1.0) -> None:
        mean = effect.block.centre * float(matrix.sum()) / self.outcome.rows
        if isinstance(coefficient, str):
            self.means[coefficient] = self.means.get(coefficient, 0.0) + mean
        else:
            self.known_mean += coefficient * mean
        if matrix.nnz and coefficient != 0 and not effect.vanishes:
            self.links.append(effect.link(f"{effect.name}@{self.outcome.name}[{len(self.links)}]", matrix, coefficient))

    def add_copy(self, copy: Copy, effect: Effect, shared: Scalar | None) -> Scalar:
        """Returns its coefficient, which is the `shared` one if there is one."""
        rows = self.outcome.rows
        weights = per_row(copy.weights, rows, "A Copy's weights")
        selection = effect.selection(copy.keys, rows)
        matrix = sparse.csr_array((weights, selection.indices, selection.indptr), selection.shape)
        if shared is not None:
            self.add_effect(effect, matrix, shared)
            return shared
        spread = effect.block.scale * copy.typical_factor
        prior = slope_prior(self.slope_scale, spread) if copy.beta is None else copy.beta
        beta = Parameter(self.label(copy.name or effect.name), prior)
        self.slopes += [beta] * beta.is_free
        coefficient = beta.name if isinstance(beta.prior, Prior) else float(beta.prior)
        self.add_effect(effect, matrix, coefficient)
        return coefficient

    def coefficient(self, component: Intercept | FixedEffects, name: str, own_name: str) -> Parameter:
        """Call this once every term is in, since the intercept's default prior follows their means."""
        if isinstance(component, Intercept):
            centre, scale = self.outcome.centre_and_scale
            means = self.means | {self.label(own): weight for own, weight in self.outcome.centring.items()}
            means = {other: mean for other, mean in means.items() if mean}
            return replace(component.parameter(centre - self.known_mean, scale, means), name=name)
        prior, column = component.stated_prior(own_name), self.columns[name]
        spread = float(column.std() if np.ptp(column) else abs(column[0]))
        return Parameter(name, slope_prior(self.slope_scale, spread) if prior is None else prior, "coefficient")

    def require_independent(self, names: Sequence[str]) -> None:
        """Refuse a column, among those named, that the ones before it determine."""
        if len(names) < 2:
            return
        design = np.column_stack([self.columns[name] for name in names])[~np.isnan(self.outcome.response)]
        if len(explained := explained_columns(square_triangle(design))):
            name = names[explained[0]]
            raise ModelError(
                f"{name!r} is constant or a linear combination of earlier columns. Drop it, or give it a prior."
            )

    def hyperparameters(self) -> list[Parameter]:
        return [replace(parameter, name=self.label(parameter.name)) for parameter in self.outcome.hyperparameters()]

    def table(self) -> Table:
        outcome = self.outcome
        equation = Equation(
            outcome.name,
            outcome.likelihood,
            outcome.response,
            np.column_stack(list(self.columns.values())) if self.columns else None,
            tuple(self.columns),
            tuple(term for _, term in self.links),
            outcome.offset if outcome.offset.any() else None,
            {parameter.name: self.label(parameter.name) for parameter in outcome.hyperparameters()},
        )
        return Table(outcome.name, outcome.rows, (equation,), links=tuple(link for link, _ in self.links))
