"""An outcome's equation in the markers, written out in their paths' coefficients."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.description import Equation, Term
from mismeasure.model.likelihoods.cox import CoxLikelihood
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.likelihoods.varying_hazard import TimeCoefficient, VaryingHazard, VaryingPieces, VaryingWeibull
from mismeasure.model.likelihoods.weibull import WeibullLikelihood
from mismeasure.model.parameters import Derived
from mismeasure.study.trajectory.path import Path
from mismeasure.study.trajectory.shapes import TimeBasis, TimeFunction


class Feature(NamedTuple):
    """What a variable of the formula takes of a path: its value, slope or area."""

    path: Path
    kind: str


def varying(
    equation: Equation, basis: TimeBasis, coefficients: tuple[str, ...], events: tuple[Array, ...] = ()
) -> VaryingHazard:
    """The equation's own baseline, under a predictor that may change."""
    likelihood = equation.likelihood
    assert isinstance(likelihood, HazardsLikelihood)
    shared: dict[str, Any] = {"event": likelihood.event, "entry": likelihood.entry}
    shared |= {"basis": basis, "coefficients": coefficients}
    if type(likelihood) is WeibullLikelihood:
        return VaryingWeibull(**shared)
    if not isinstance(likelihood, CoxLikelihood):
        raise ModelError("A hazard that changes with a marker needs family='cox' or 'weibull'.")
    return VaryingPieces(likelihood.knots, likelihood.stratum, events, **shared)


def event_times(equation: Equation) -> tuple[Array, ...]:
    """Those of each stratum of a Cox baseline."""
    if not isinstance(likelihood := equation.likelihood, CoxLikelihood):
        return ()
    times = np.where(likelihood.event == 1, equation.response, np.nan)
    return tuple(times[(likelihood.stratum == k) & ~np.isnan(times)] for k in range(len(likelihood.knots)))


@dataclass(frozen=True, eq=False)
class _Products:
    """Of pairs of its arguments, by position."""

    pairs: tuple[tuple[int, int], ...]

    def __call__(self, *inputs: Numeric) -> list[Numeric]:
        return [inputs[i] * inputs[j] for i, j in self.pairs]


@dataclass(frozen=True, eq=False)
class Hazard:
    """`equation` has terms in the `features`, as if they were constant. `span` is the length of the follow-up, and
    `events` are the fit's `event_times`."""

    equation: Equation
    features: Mapping[str, Feature]
    span: float
    events: tuple[Array, ...]

    def __post_init__(self) -> None:
        for term in self.equation.terms:
            if len(term.factors) > 1 or not all(isinstance(factor, str) for factor in term.factors):
                logs = [name for name in term.variables if self.features[name].path.error.is_log]
                remedy = f" The path of {logs[0]!r} is on the log scale: write log({logs[0]})." if logs else ""
                raise ModelError(
                    f"The term {term.coefficient} is not linear in the path. The log hazard may hold a marker's value, "
                    f"slope and area, each times anything that is constant for a person.{remedy}"
                )

    def _moving(self) -> Iterator[tuple[Term, Path, str]]:
        return ((term, *self.features[term.variables[0]]) for term in self.equation.terms if term.factors)

    def shapes(self, is_random: bool) -> list[TimeFunction]:
        pairs = ((path.random if is_random else path.fixed, kind) for _, path, kind in self._moving())
        return [TimeFunction(own.factors, kind, self.span) for terms, kind in pairs for own in terms]

    def products(self) -> Derived:
        """Each coefficient of a marker, times each fixed coefficient of its path."""
        pairs = dict.fromkeys(
            (str(t.coefficient), own.coefficient) for t, path, _ in self._moving() for own in path.fixed
        )
        inputs = tuple(dict.fromkeys(name for pair in pairs for name in pair))
        positions = tuple((inputs.index(first), inputs.index(second)) for first, second in pairs)
        return Derived(tuple(" * ".join(pair) for pair in pairs), inputs, _Products(positions))

    def equations(self, basis: TimeBasis, exit: Array) -> list[Equation]:
        """The hazard, whose predictor is that at `exit`, and then the coefficient of each function of the basis."""
        equation, seen = self.equation, ~np.isnan(exit)
        names = tuple(f"{equation.name}~time[{k}]" for k in range(len(basis.shapes)))
        times = np.where(seen, exit, self.span)
        constant = tuple(term for term in equation.terms if not term.factors)
        level = replace(
            equation, likelihood=varying(equation, basis, names, self.events), response=exit, terms=constant
        )
        found = [self._with_paths(level, {shape: shape(times) for shape in basis.loadings})]
        for k, name in enumerate(names):
            empty = Equation(name, TimeCoefficient(), np.where(seen, 0.0, np.nan), role=equation.role)
            multiples = {shape: np.full(len(exit), own[k]) for shape, own in basis.loadings.items()}
            found.append(self._with_paths(empty, multiples))
        return found

    def _with_paths(self, equation: Equation, multiples: Mapping[TimeFunction, Array]) -> Equation:
        """With each marker's terms added, taking these multiples for its functions of time."""
        columns = [] if equation.design is None else list(zip(equation.coefficients, equation.design.T))
        terms = list(equation.terms)
        for term, path, kind in self._moving():
            weight = 1.0 if term.weight is None else term.weight
            for fixed in path.fixed:
                column = weight * fixed.weight * multiples[TimeFunction(fixed.factors, kind, self.span)]
                columns += [(f"{term.coefficient} * {fixed.coefficient}", column)] * bool(column.any())
            for random in path.random:
                column = weight * multiples[TimeFunction(random.factors, kind, self.span)]
                terms += [Term(term.coefficient, (random.latent,), column)] * bool(column.any())
        design = np.array([column for _, column in columns]).T if columns else None
        return replace(equation, design=design, coefficients=tuple(name for name, _ in columns), terms=tuple(terms))
