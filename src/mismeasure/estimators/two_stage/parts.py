"""A study's model cut in two, the outcome and the measurements, and the outcome with numbers for its true values."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.description import Equation, Function, Model, Scalar, Term
from mismeasure.study.outcome import OUTCOME
from mismeasure.study.predictor.random_effects import FRAILTY
from mismeasure.study.study import Study

LatentFactor = str | Function
NO_HAZARD = -100.0  # the log of the baseline hazard in a piece without an event, whose estimate is minus infinity


def equations_of(model: Model) -> dict[str, Equation]:
    return {equation.name: equation for table in model.tables for equation in table.equations}


def outcome_equations(study: Study) -> dict[str, Equation]:
    """The outcome's own equation, and the laws of its random effects."""
    sources, chosen = {link.name: link.source for link in study.table.links}, {OUTCOME: study.outcome}
    wanted = {sources[name] for name in study.outcome.variables if name in sources and name not in study.variables}
    wanted |= study.outcome.variables & {FRAILTY}
    for equation in reversed(equations_of(study.model).values()):
        if isinstance(equation.response, str) and equation.response in wanted:
            chosen[equation.name] = equation
            wanted |= equation.variables
    return chosen


def measurement_equations(study: Study) -> dict[str, Equation]:
    """Exposure models, readings, surrogates and instruments."""
    others = outcome_equations(study)
    return {name: equation for name, equation in equations_of(study.model).items() if name not in others}


def restricted(model: Model, equations: Mapping[str, Equation]) -> Model:
    """The model with these equations in place of its own of the same names, and with nothing that they do not need."""
    tables, sources = [], set()
    for table in model.tables:
        kept = tuple(equations[equation.name] for equation in table.equations if equation.name in equations)
        used = set().union(*(equation.variables for equation in kept))
        latents = tuple(latent for latent in table.latents if latent.name in used)
        links = tuple(link for link in table.links if link.name in used)
        tables += [replace(table, equations=kept, latents=latents, links=links)] * bool(kept)
        sources |= {link.source for link in links}
    fields = tuple(field for field in model.fields if field.name in sources)
    scalars = set[Scalar]().union(*(e.scalars for e in equations.values()), *(field.parameters for field in fields))
    for derived in reversed(model.derived):
        scalars.update(derived.inputs if scalars.intersection(derived.names) else ())
    parameters = tuple(
        parameter if scalars.issuperset(parameter.centring) else replace(parameter, centring={})
        for parameter in model.parameters
        if parameter.name in scalars
    )
    return Model(
        parameters, tuple(tables), fields, tuple(one for one in model.derived if scalars.intersection(one.names))
    )


def substituted(equation: Equation, names: Collection[str], product: Callable[[list[LatentFactor]], Array]) -> Equation:
    """The equation with `product(factors)` in place of each term's factors in the named variables."""

    def rewritten(term: Term) -> Term:
        own = [factor for factor in term.factors if any(name in names for name in variables_in([factor]))]
        if not own:
            return term
        weight = product(own) if term.weight is None else product(own) * term.weight
        return Term(term.coefficient, tuple(factor for factor in term.factors if factor not in own), weight)

    return replace(equation, terms=tuple(map(rewritten, equation.terms)))


def variables_in(factors: list[LatentFactor]) -> list[str]:
    return Term(1.0, tuple(factors)).variables


def product_at(values: Mapping[str, Array], factors: list[LatentFactor]) -> Array:
    parts = [
        values[f] if isinstance(f, str) else f.evaluate(*(values[name] for name in f.variables), *f.columns)
        for f in factors
    ]
    return np.prod(np.array(parts), axis=0)


def empty_pieces(model: Model) -> dict[str, float]:
    """Values to hold for those of the outcome's own parameters that lost all their events when rows were left out."""
    outcome = equations_of(model)[OUTCOME]
    lost = {} if isinstance(outcome.response, str) else outcome.likelihood.unbounded_below(outcome.response)
    return {str(name): NO_HAZARD for label, at in lost.items() for name in np.array(outcome.hyperparameters[label])[at]}
