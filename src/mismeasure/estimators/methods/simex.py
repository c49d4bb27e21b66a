"""Simulation and extrapolation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.estimators.method import at_least
from mismeasure.estimators.methods.extrapolation import EXTRAPOLANTS, extrapolation_weights
from mismeasure.estimators.optimise.maximum_likelihood import Maximum, climb, maximise
from mismeasure.estimators.optimise.surface import Surface
from mismeasure.estimators.two_stage import parts
from mismeasure.estimators.two_stage.base import Stage, TwoStage
from mismeasure.estimators.variance.sandwich import second_stage
from mismeasure.estimators.variance.solution import Solution
from mismeasure.exceptions import ModelError
from mismeasure.inference import LogPosterior
from mismeasure.model.description import Model
from mismeasure.model.independence import IndependentUnits
from mismeasure.model.roles import Role
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.outcome import OUTCOME
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study

TOLERANCE = 0.05  # in standard errors, before the optimiser's last Newton step


@dataclass(frozen=True)
class SIMEX(TwoStage):
    """Adds classical error of `lambdas` times its variance, refits, and extrapolates the estimates to lambda = -1.

    A Berkson error is integrated out in every refit.

    extrapolant: "linear", "quadratic" or "rational".
    simulations: refits at each lambda, in pairs with opposite noise.
    """

    extrapolant: str = "quadratic"
    lambdas: Sequence[float] = (0.0, 0.5, 1.0, 1.5, 2.0)
    simulations: int = 20
    usual_resamples = 50
    name, title = "simex", "SIMEX"

    def __post_init__(self) -> None:
        super().__post_init__()
        needed = EXTRAPOLANTS[one_of(self.extrapolant, tuple(EXTRAPOLANTS), "extrapolant")]
        if at_least(self.simulations, 2, "simulations") % 2:
            raise ModelError(f"`simulations` come in pairs, so must be even, not {self.simulations}.")
        try:
            lambdas = tuple(sorted({0.0, *map(float, self.lambdas)}))
        except (TypeError, ValueError):
            lambdas = ()
        if len(lambdas) < needed or not all(0 <= value < np.inf for value in lambdas):
            raise ModelError(f"`lambdas` needs at least {needed - 1} numbers above zero, not {self.lambdas!r}.")
        object.__setattr__(self, "lambdas", lambdas)

    def check(self, study: Study) -> None:
        super().check(study)
        for name, variable in study.variables.items():
            error, observed = variable.error, variable.observed
            if variable.levels and error.measured:
                self.refuse(f"{name!r} is binary or a factor, so normal error cannot be added to it")
            if observed.has_limits:
                self.refuse(f"a value of {name!r} above or below its limit has no reading to add error to")
            if not (error.measured or error.law.assigned or error.reads_own_column):
                self.refuse(f"{name!r} has no unbiased reading to add error to", "'rc', 'ml' or 'bayes'")
            if wider := [
                option for option in ("lognormal", "wild", "unequal", "error_spread") if error.options.get(option)
            ]:
                self.refuse(f"it adds normal error of one size, and {name!r} has `{wider[0]}`")
            if any(name in pair for pair in study.specification.correlated_errors):
                self.refuse(f"it adds independent errors, and that of {name!r} is correlated")
            if error.differential:
                self.refuse(f"the error of {name!r} depends on {error.differential!r}")
        if study.variables and all(variable.error.reads_own_column for variable in study.variables.values()):
            self.refuse("values are missing, but none is measured with error")

    def solve(
        self, study: Study, nuisance: Solution, independent: IndependentUnits | None, rng: np.random.Generator
    ) -> Stage:
        noisy = _Noisy(study, nuisance, independent)
        first, lambdas = noisy.solution(noisy.first, {}), np.array(self.lambdas)
        pairs = [noisy.noise(rng) for _ in range(self.simulations // 2)]
        noises = [{name: sign * pair[name] for name in pair} for pair in pairs for sign in (1, -1)]
        paths = [noisy.along(noise, lambdas[1:]) if noise else repeat(first) for noise in noises]
        means = [first, *(_mean([next(path) for path in paths]) for _ in lambdas[1:])]
        solution, curves = self._extrapolate(lambdas, means)
        details = {key: table.drop(columns=study.names(Role.SHAPE), errors="ignore") for key, table in curves.items()}
        note = (
            f"Classical error was added {self.simulations} times at each lambda up to {lambdas[-1]:g}, and the "
            f"estimates follow a {self.extrapolant} curve back to -1."
        )
        return Stage(solution, int(noisy.usable.sum()), note, details)

    def _extrapolate(self, lambdas: Array, means: list[Solution]) -> tuple[Solution, dict[str, pd.DataFrame]]:
        first, grid = means[0], np.linspace(-1, lambdas[-1], 61)
        estimates = np.array([mean.working for mean in means])
        weights = np.array([extrapolation_weights(self.extrapolant, lambdas, column, grid) for column in estimates.T])
        curves = np.einsum("jtk,kj->tj", weights, estimates)
        influence = np.einsum("jk,kij->ij", weights[:, 0], [mean.influence for mean in means])
        solution = replace(first, working=curves[0], influence=influence, on_bound=first.is_sd & (curves[0] <= 0))
        tables = {"simulated": (estimates, lambdas), "extrapolated": (curves, grid)}
        return solution, {
            key: pd.DataFrame(first.reported(values), pd.Index(at, name="lambda"), first.names)
            for key, (values, at) in tables.items()
        }


def _mean(solutions: list[Solution]) -> Solution:
    working, influence = (np.mean([getattr(one, key) for one in solutions], axis=0) for key in ("working", "influence"))
    return replace(solutions[0], working=working, influence=influence)


class _Noisy:
    """The outcome's model with each unit's mean reading, plus noise, taken as exact: as x, or as a mixture's L."""

    def __init__(self, study: Study, nuisance: Solution, independent: IndependentUnits | None) -> None:
        self.study, self.independent = study, independent
        self.fixed = {p.name: p.prior for p in study.model.parameters if not p.is_free}
        self.read = {name: v for name, v in study.variables.items() if not v.error.law.assigned}
        laws = {e.response: e for e in parts.equations_of(study.model).values() if e.role == Role.BERKSON}
        self.laws = {name: laws[name] for name in study.variables if name in laws}
        self.equations = parts.outcome_equations(study) | {law.name: law for law in self.laws.values()}
        self.usable, self.has_error = study.response.seen.copy(), []
        for name, variable in self.read.items():
            centre, sd = self._readings(variable, nuisance.values)
            if name in study.specification.formula.terms.covariates:
                self.usable &= ~np.isnan(centre)[variable.units.codes]
                self.has_error += [name] * bool(sd.any())
        needed = {parameter.name for parameter in self._model(nuisance.values, {}).parameters}
        needed |= set(study.names(Role.READING))
        self.nuisance = nuisance.only(np.isin(nuisance.names, list(needed)))
        model = self._model(self.nuisance.values, {})
        self.first = maximise(model, self.nuisance.values | parts.empty_pieces(model))

    def _readings(self, variable: Variable, values: Mapping[str, float]) -> tuple[Array, Array]:
        """Each unit's mean reading less any shifts, or NaN, and the sd of its error."""
        observed, known, units = variable.observed, {**self.fixed, **values}, variable.units.rows
        shifts = np.array([known.get(f"{variable.name}~shift[{column}]", 0.0) for column in variable.error.measured])
        readings = replace(observed.readings, value=observed.readings.value - shifts[observed.readings.column])
        exact = observed.read_exactly if variable.name in self.laws else np.fmax(observed.exact, observed.read_exactly)
        weight = np.where(np.isnan(exact) & (observed.counts > 0), readings.total(readings.weight, units), np.inf)
        sd = np.asarray(known.get(f"{variable.name}~error_sd", 1.0)) / np.sqrt(weight)
        return np.where(np.isnan(exact), readings.means(units), exact), sd

    def noise(self, rng: np.random.Generator) -> dict[str, Array]:
        """Normal draws with a mean of exactly zero and a variance of exactly one, which spares simulations."""
        draws = {name: rng.standard_normal(self.read[name].units.rows) for name in self.has_error}
        return {name: (values - values.mean()) / values.std() for name, values in draws.items()}

    def _model(self, values: Mapping[str, float], noise: Mapping[str, Array]) -> Model:
        equations, exact = dict(self.equations), {}
        for name, variable in self.read.items():
            centre, sd = self._readings(variable, values)
            reading = np.where(np.isnan(centre), variable.guesses[name], centre) + sd * noise.get(name, 0.0)
            if law := self.laws.get(name):
                equations[law.name] = replace(law, terms=(), offset=reading)
            else:
                exact[name] = reading[variable.units.codes]
        outcome = parts.substituted(self.study.outcome, exact, lambda factors: _product(exact, factors))
        equations[OUTCOME] = replace(outcome, response=np.where(self.usable, outcome.response, np.nan))
        return parts.restricted(self.study.model, equations)

    def _surface(self, values: Mapping[str, float], noise: Mapping[str, Array]) -> Surface:
        first, target = self.first.surface, LogPosterior(self._model(values, noise), prior=False)
        target.resolution = first.target.resolution
        return Surface(target, first.guess, {**first.held, **values})

    def along(self, noise: Mapping[str, Array], lambdas: Array) -> Iterator[Solution]:
        """The fits with this noise at each lambda. Each starts from the last, which is nearer than that with none."""
        start = self.first.point, self.first.basis
        for size in np.sqrt(lambdas):
            scaled = {name: size * values for name, values in noise.items()}
            maximum = climb(self._surface(self.nuisance.values, scaled), start, TOLERANCE)
            start = (self.first.point, self.first.basis) if maximum.on_bound.any() else (maximum.point, maximum.basis)
            yield self.solution(maximum, scaled)

    def solution(self, maximum: Maximum, noise: Mapping[str, Array]) -> Solution:
        def surface_at(values: Mapping[str, float]) -> Surface:
            return maximum.surface if values == self.nuisance.values else self._surface(values, noise)

        return second_stage(maximum, self.nuisance, surface_at, self.independent)


def _product(exact: Mapping[str, Array], factors: list[parts.LatentFactor]) -> Array:
    if others := [name for name in parts.variables_in(factors) if name not in exact]:
        SIMEX().refuse(f"one function holds both {others[0]!r}, which has a Berkson error, and another true value")
    return parts.product_at(exact, factors)
