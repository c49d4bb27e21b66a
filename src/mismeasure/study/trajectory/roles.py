"""What a specification must satisfy if it has trajectories."""

from typing import TYPE_CHECKING

from mismeasure.exceptions import ModelError, suggest
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.data.frames import Frame
from mismeasure.study.formula.expressions import OVER_TIME, variables
from mismeasure.study.formula.parser import Grouped, TermFactor, Terms, names_in, parse_terms
from mismeasure.study.trajectory.law import features

if TYPE_CHECKING:
    from mismeasure.study.spec.specification import Specification


def path_terms(specification: "Specification", error: ErrorModel) -> Terms:
    """By default a straight line for each person, and every term of the formula that holds no marker."""
    if error.law.terms is not None:
        return parse_terms(error.law.terms or "1")
    time, moving = error.options["time"], specification.moving
    line = ((), (TermFactor(time, time),))
    exact = [t for t in specification.formula.terms.fixed if t and not {time, *moving}.intersection(names_in(t))]
    return Terms((*line, *exact), (Grouped(line, (str(error.by),)),))


def check_trajectories(specification: "Specification", frame: Frame) -> None:
    markers, terms = specification.trajectories, specification.formula.terms
    for name, error in markers.items():
        _check_marker(specification, name, error)
    for name in set(terms.covariates) - {*specification.moving, *frame.names}:
        if name.startswith(tuple(f"{kind}(" for kind in OVER_TIME)):
            raise ModelError(f"{name} needs a Trajectory of that name in `errors`.")
    if not markers:
        return
    if not specification.family.is_survival:
        raise ModelError(
            "A Trajectory needs a survival outcome, with family='cox' or 'weibull'. For repeated outcomes, give each "
            "visit a row and use Classical."
        )
    if specification.errors or specification.missing == "model":
        raise ModelError("A Trajectory cannot be combined with other kinds of error model, or with missing='model'.")
    if terms.groups or specification.effects or specification.family.has_frailty:
        raise ModelError(
            "Beside a Trajectory the hazard takes no random or structured effect, nor a frailty. Use strata(...)."
        )
    if len({error.by for error in markers.values()}) > 1:
        raise ModelError("Every Trajectory must name the same column in `by`.")


def _check_marker(specification: "Specification", name: str, error: ErrorModel) -> None:
    used, own = specification.formula.terms.covariates, features(name, error)
    for kind in OVER_TIME:
        right = next(feature for feature, what in own.items() if what == kind)
        for wrong in {f"{kind}({name})", f"{kind}(log({name}))"}.intersection(used) - {right}:
            raise ModelError(f"{wrong} is not on the scale of the path of {name!r}. Write {right}.")
    if not own.keys() & set(used):
        hint = f"The formula names the true variable, not its readings. {suggest(name, used)}"
        raise ModelError(f"`errors` describes {name!r}, which is not in the formula. {hint}")
    if name in (*specification.outcomes, *specification.labels, *specification.exposures):
        raise ModelError(f"{name!r} changes over time, so it can only be a covariate.")
    if error.readings is None:
        raise ModelError(f"The Trajectory of {name!r} needs `readings`, a table with a row for each visit.")
    terms, time = path_terms(specification, error), error.options["time"]
    if terms.strata or terms.offsets or terms.competing:
        raise ModelError("strata(...), offset(...) and competing(...) belong in the formula, not in `given`.")
    if not terms.groups or any(group.columns != (error.by,) for group in terms.groups):
        raise ModelError(f"The path of {name!r} needs random terms by {error.by!r} alone: (1 + {time} | {error.by}).")
    for other in set(names_in(*(term for group in terms.groups for term in group.terms))) - {time}:
        raise ModelError(f"{other!r} is constant within a person, so it cannot have a random coefficient in {name!r}.")
    entry = variables(*getattr(specification.formula.response.expression, "arguments", ())[:-2])
    for other in {*specification.moving, *specification.outcomes}.intersection(terms.covariates) - {time, *entry}:
        raise ModelError(f"The path of {name!r} cannot be given {other!r}, which is a marker or part of the outcome.")
