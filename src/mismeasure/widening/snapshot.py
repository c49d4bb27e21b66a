"""A study's model, or the part that concerns one true variable, at its mode."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.estimators.two_stage import parts
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference import (
    LogPosterior,
    Mode,
    Resolution,
    bind_equation,
    draw_latents,
    find_mode,
    predictor,
    starting_point,
    unit_log_likelihoods,
)
from mismeasure.model.description import Equation, Latent, Model, Table
from mismeasure.model.independence import IndependentUnits
from mismeasure.model.likelihoods.base import State
from mismeasure.model.roles import Role
from mismeasure.randomness import own_stream
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.study import Study

# The noise of one draw of the true values hides half the departures of a small study. A large one has power to spare.
DRAWS, DRAWN_ROWS = 8, 3200
TRIAL_STEPS = 40  # evaluations for each parameter; a model that suits the data takes under ten
TRIAL_TOLERANCE = 0.5  # in standard errors, which leaves an error of 0.1 in a log likelihood
TRIAL_RULE = Resolution(predictor=2, row=4)  # 7 and 13 nodes


class LawResiduals(NamedTuple):
    """For the units that have a measurement: which they are, the law's mean, and the standardised residual. Where
    no value has readings, `ends` has the bounds of each residual in the law's sds, which meet if it is known."""

    units: Array
    fitted: Array
    standard: Array
    ends: Array | None = None


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`held` has the values that stand in for the true variables which `model` leaves out. A trial, which may be of a
    model that suits the data badly, has its mode found only roughly."""

    study: Study
    model: Model
    held: Mapping[str, Array] | None = None
    is_trial: bool = False

    @staticmethod
    def whole(study: Study, starts: Mapping[str, float], is_trial: bool = False) -> "Snapshot":
        return Snapshot(study, started(study.model, starts), is_trial=is_trial)

    @staticmethod
    def of_variable(study: Study, name: str, held: Mapping[str, Array], starts: Mapping[str, float]) -> "Snapshot":
        """Its own law and measurements, without the outcome. Trials of it cost the same however many others there are,
        and owe nothing to any fault in the outcome's model."""
        others, equations = set(study.variables) - {name}, {}
        for table in study.model.tables:
            values = {link.name: held[link.source][link.index] for link in table.links if link.source in others}
            values |= {latent.name: held[latent.name] for latent in table.latents if latent.name in others}
            for equation in (equation for equation in table.equations if equation.owner == name):
                equations[equation.name] = parts.substituted(equation, values, partial(parts.product_at, values))
        sources = {link.source for table in study.model.tables for link in table.links}
        sources &= {variable for equation in equations.values() for variable in equation.variables}
        equations |= {
            e.name: e
            for e in parts.equations_of(study.model).values()
            if e.name not in equations and _is_law(e, sources)
        }
        return Snapshot(study, started(parts.restricted(study.model, equations), starts), held=held, is_trial=True)

    @cached_property
    def target(self) -> LogPosterior:
        target = LogPosterior(self.model)
        target.resolution = TRIAL_RULE if self.is_trial else target.resolution
        return target

    @cached_property
    def mode(self) -> Mode:
        if not self.target.coordinates.size:
            return Mode(
                np.zeros(0), float(self.target.evaluate(np.zeros((1, 0)), False)[0][0]), np.zeros((0, 0)), 0, 0.0
            )
        if self.is_trial:
            return find_mode(_Bounded(self.target), starting_point(self.target), TRIAL_TOLERANCE)
        return find_mode(self.target)

    @property
    def found_mode(self) -> Mode | None:
        """The mode, if something has needed it."""
        return vars(self).get("mode")

    @cached_property
    def values(self) -> dict[str, float]:
        coordinates = self.target.coordinates
        return dict(zip(coordinates.names, coordinates.reported(self.mode.point).tolist()))

    def estimate(self, name: str) -> tuple[float, float]:
        """A parameter's mode and variance, in the coordinate in which it is explored."""
        column = self.target.coordinates.names.index(name)
        return float(self.mode.point[column]), float(self.mode.basis[column] @ self.mode.basis[column])

    @cached_property
    def log_likelihood(self) -> float:
        """Of the data as they were recorded, so that models on different scales compare."""
        prior = self.target.coordinates.prior_density(self.mode.point[None], gradient=False)[0][0]
        return float(self.mode.log - prior - sum(logs.sum() for _, logs in self._jacobians()))

    def log_likelihoods(self, units: IndependentUnits) -> Array:
        """The same for each unit of a survey, times its weight."""
        scalars = self.target.coordinates.values(self.mode.point[None])
        found = unit_log_likelihoods(self.target, scalars, units.labels, units.count)[0]
        return found - sum(np.bincount(units.labels[table], logs, units.count) for table, logs in self._jacobians())

    def _jacobians(self) -> Iterator[tuple[str, Array]]:
        """For each sample of a lognormal variable: its table, and each row's weighted sum of the logs that it holds."""
        owners = {equation.owner for table in self.model.tables for equation in table.equations}
        logged = (v for name, v in self.study.variables.items() if name in owners and v.error.is_lognormal)
        for sample in (sample for variable in logged for sample in variable.samples):
            table, readings = self.study.table_of(sample.units), sample.observed.readings
            logs = np.nan_to_num(sample.observed.known) + readings.total(
                readings.value * ~readings.censored, table.rows
            )
            yield table.name, logs if table.weights is None else logs * table.weights

    @cached_property
    def draws(self) -> dict[str, Array]:
        """Of every latent value, as (draw, entry). At the mode of a model that is right, each draw follows its laws."""
        count = int(np.clip(DRAWN_ROWS // self.study.table.rows, 1, DRAWS))
        return draw_latents(self.target, np.tile(self.mode.point, (count, 1)), own_stream())

    @cached_property
    def draw(self) -> dict[str, Array]:
        return {name: values[:1] for name, values in self.draws.items()}

    def drawn_for(self, wider: Study) -> dict[str, Array]:
        """A draw of each true variable, on the scale that its latent has in a wider study."""
        drawn = {name: self.draw[name][0] for name in wider.variables}
        for name, values in drawn.items():
            if wider.variables[name].error.is_log and not self.study.variables[name].error.is_log:
                drawn[name] = np.where(values > 0, np.log(np.abs(values)), wider.variables[name].guesses[name])
        return drawn

    def predictor(self, table: Table, equation: Equation, drawn: Mapping[str, Array]) -> tuple[Array, State]:
        """As (draw, row), with the likelihood's state."""
        coordinates, count = self.target.coordinates, len(next(iter(drawn.values())))
        values = dict(drawn)
        for link in table.links:
            source = drawn[link.source]
            values[link.name] = source[:, link.index] if link.matrix is None else (link.matrix @ source.T).T
        bound = bind_equation(equation, table.rows, coordinates)
        return predictor(bound, coordinates.values(np.tile(self.mode.point, (count, 1))), values)

    def table_of(self, variable: Variable) -> Table:
        return next(table for table in self.model.tables if table.name == variable.units.name)

    def residuals(self, name: str) -> LawResiduals:
        """Where a unit has readings the residual is theirs, since a drawn value is partly normal by construction."""
        variable = self.study.variables[name]
        table, observed = self.table_of(variable), variable.observed

        def parts_of(equation: Equation) -> tuple[Array, Array, Array]:
            eta, state = self.predictor(table, equation, self.draw)
            response = self.draw[equation.response] if isinstance(equation.response, str) else equation.response
            return eta[0], (response - eta)[0], (state["precision"] + np.zeros_like(eta))[0]

        own = [equation for equation in table.equations if equation.owner == name]
        fitted, residual, precision = parts_of(law := next(e for e in own if e.role == Role.EXPOSURE))
        pull, weight = np.zeros((2, table.rows))
        for equation in (e for e in own if e.role == Role.READING and e.likelihood.is_gaussian):
            _, error, error_precision = parts_of(equation)
            pull, weight = pull + np.nan_to_num(error * error_precision), weight + error_precision
        is_censored = observed.readings.total(observed.readings.censored, table.rows) > 0
        noise = np.where(np.isnan(observed.known) & ~is_censored & (weight > 0), 1 / np.maximum(weight, 1e-300), 0.0)
        units = np.flatnonzero(observed.is_informed)
        standard = ((residual + pull * noise) / np.sqrt(1 / precision + noise))[units]
        found = LawResiduals(units, fitted[units], (standard - standard.mean()) / standard.std())
        if observed.counts.any() or not observed.is_bounded.any():
            return found
        ends = _ends(next(latent for latent in table.latents if latent.name == law.response))
        return found._replace(ends=((ends - fitted) * np.sqrt(precision))[:, units])


def _ends(latent: Latent) -> Array:
    lower, upper = -np.inf if latent.lower is None else latent.lower, np.inf if latent.upper is None else latent.upper
    known = np.full(len(latent.guess), np.nan) if latent.known is None else latent.known
    return np.array([np.where(np.isnan(known), end, known) for end in (lower, upper)])


class _Bounded:
    """A target on which only so much work is spent: its quadrature is never refined, and its evaluations are few."""

    def __init__(self, target: LogPosterior) -> None:
        self.target, self.coordinates = target, target.coordinates

    @property
    def cost(self) -> float:
        return self.target.cost

    def evaluate(self, points: Array, gradient: bool = True) -> tuple[Array, Array]:
        if self.target.evaluations > TRIAL_STEPS * (self.coordinates.size + 1):
            raise ConvergenceError("The wider model has no mode within reach.")
        return self.target.evaluate(points, gradient)

    def refine(self, points: Array, basis: Array, current: tuple[Array, Array] | None = None) -> bool:
        return False


def _is_law(equation: Equation, latents: set[str]) -> bool:
    return isinstance(equation.response, str) and equation.response in latents


def started(model: Model, starts: Mapping[str, float]) -> Model:
    """With the search for its mode starting at these values, for those parameters that it has."""
    parameters = (replace(p, start=starts[p.name]) if p.name in starts else p for p in model.parameters)
    return replace(model, parameters=tuple(parameters))
