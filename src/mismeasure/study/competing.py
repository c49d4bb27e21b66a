"""Competing causes: `competing(...)` in a formula gives each a hazard of its own, with the outcome's terms."""

from dataclasses import replace
from typing import Any

import numpy as np

from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Equation
from mismeasure.model.parameters import Parameter
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.families.response import Response
from mismeasure.study.formula.expressions import Call, Expression, Indicator, variables
from mismeasure.study.outcome import add_outcome, evaluate_outcome
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.spec.specification import Specification

MOST_CAUSES = 4
# Explicit pieces of a baseline. The default has this many in a stratum at most, and in all strata together.
PIECES_EACH, PIECES_IN_ALL = 12, 200


def cause_name(event: Expression) -> str:
    """The label or the column that an event's indicator tests: "transplant", or "status=2"."""
    if isinstance(event, Indicator):
        return str(event.level)
    numbers = [f"={one:g}" for one in event.arguments if isinstance(one, float)] if isinstance(event, Call) else []
    return ",".join(variables(event)) + "".join(numbers[:1])


def with_few_pieces(specification: Specification, response: Response) -> Specification:
    """Hazards that move, or that compete, need a Cox baseline whose pieces are parameters."""
    family: Any = specification.family
    if "pieces" not in family.options or family.pieces is not None:
        return specification
    if family.ties == "efron":
        raise ModelError("Beside a Trajectory or a competing cause the baseline is in pieces, so leave out `ties`.")
    strata = len({*zip(*(response.frame.categories(name).codes for name in response.strata))}) or 1
    limits.within(strata, limits.STRATA, "strata beside a Trajectory or a competing cause", "Merge the small ones.")
    pieces = min(np.ceil(2 * np.cbrt(family.events(response) / strata)), PIECES_EACH, PIECES_IN_ALL // strata)
    return replace(specification, family=replace(family, pieces=max(int(pieces), 1)))


def add_competing(builder: Builder, specification: Specification, response: Response) -> None:
    terms, taken = specification.formula.terms, response.event * response.seen
    if not specification.family.is_survival:
        raise ModelError("competing(...) needs a survival outcome, with family='cox' or 'weibull'.")
    if terms.groups or specification.effects or specification.family.has_frailty:
        raise ModelError("Competing causes take no random or structured effect, nor a frailty. Use strata(...).")
    limits.within(len(terms.competing), MOST_CAUSES, "competing causes")
    for event in terms.competing:
        name, happened = cause_name(event), np.zeros(len(taken))
        if response.seen.any():
            happened = evaluate_outcome(builder, event, f"The competing cause {name!r}")
            problem, remedy = f"The competing cause {name!r}", "Write a test, as in competing(status == 2)."
            response.frame.refuse(response.seen & ~np.isin(happened, (0, 1)), f"{problem} is not 0 or 1", remedy)
            taken = taken + (happened := np.where(response.seen, happened, 0.0))
            response.frame.refuse(taken > 1, f"{problem} comes with another event", "Follow-up ends at the first.")
            if not happened.any():
                raise DataError(f"{problem} never happens. Remove it from the formula.")
        _add_cause(builder, specification, replace(response, label=name, event=happened), name)


def _add_cause(builder: Builder, specification: Specification, response: Response, cause: str) -> None:
    """The outcome is written again by a builder of its own, and taken over with the cause before every name."""
    prefix, family = f"{cause}~", specification.family
    if cause in specification.errors or cause in specification.trajectories:
        raise ModelError(f"{cause!r} names both a competing cause and a true variable. Rename one.")
    priors = {key.removeprefix(prefix): value for key, value in builder.priors.items() if key.startswith(prefix)}
    own = Builder(builder.frame, priors, builder.learn(("cause", cause), dict), builder.is_replay)
    own.rows.scope, own.rows.true = builder.rows.scope, builder.rows.true
    if isinstance(getattr(family, "pieces", None), int):  # a rare cause cannot fill as many as the outcome
        rare = own.learn("family", lambda: with_few_pieces(_with_pieces(specification, None), response).family)
        specification = _with_pieces(specification, min(rare.pieces, family.pieces))  # type: ignore[attr-defined]
    add_outcome(own, specification, response)
    for parameter in own.parameters.values():
        role = Role.BASELINE if parameter.role == Role.BASELINE else Role.COMPETING
        with builder.writing(role, cause):
            builder.declare(_prefixed(parameter, prefix))
    with builder.writing(Role.COMPETING, cause):
        builder.add(builder.rows, _renamed(own.rows.equations[0], prefix))


def _with_pieces(specification: Specification, pieces: int | None) -> Specification:
    return replace(specification, family=replace(specification.family, **{"pieces": pieces}))


def _prefixed(parameter: Parameter, prefix: str) -> Parameter:
    centring = {prefix + other: weight for other, weight in parameter.centring.items()}
    return replace(parameter, name=prefix + parameter.name, centring=centring)


def _renamed(equation: Equation, prefix: str) -> Equation:
    def named(scalar: Any) -> Any:
        return tuple(map(named, scalar)) if isinstance(scalar, tuple) else prefix + scalar

    return replace(
        equation,
        name=prefix + equation.name,
        coefficients=named(equation.coefficients),
        terms=tuple(replace(term, coefficient=named(term.coefficient)) for term in equation.terms),
        hyperparameters={label: named(scalar) for label, scalar in equation.hyperparameters.items()},
    )
