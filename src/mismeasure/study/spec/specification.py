"""What the caller asked for, checked as far as it can be before any cell of the data is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.components.base import Component
from mismeasure.model.priors import Prior
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.data.frames import Frame, Source
from mismeasure.study.data.missing_codes import allowed_values
from mismeasure.study.families.base import Family
from mismeasure.study.families.registry import choices, resolve_family
from mismeasure.study.formula.expressions import Expression, Special, parse_expression, variables
from mismeasure.study.formula.parser import Formula, Terms, parse_formula, parse_terms
from mismeasure.study.residuals.correlation import Correlations
from mismeasure.study.spec.correlations import check_correlated, read_correlations
from mismeasure.study.spec.error_models import Misclassified
from mismeasure.study.survey.design import Survey
from mismeasure.study.trajectory.law import TrajectoryLaw, features
from mismeasure.study.trajectory.roles import check_trajectories, path_terms

SPREADS = ("spread", "error_spread")
MISSING = ("refuse", "model", "drop", "complete")


@dataclass(frozen=True, eq=False)
class Specification:
    formula: Formula
    family: Family
    errors: Mapping[str, ErrorModel]
    effects: Mapping[str, Component]
    priors: Mapping[str, Prior | float]
    trials: Expression | None
    offsets: tuple[Expression, ...]
    missing: str
    allow_values: tuple[float, ...]
    correlated_errors: Correlations
    written: Mapping[str, Any] = field(default_factory=dict)  # `errors`, `trials` and `offset`, to specify it again
    design: Survey | None = None
    trajectories: Mapping[str, ErrorModel] = field(default_factory=dict)  # which `errors` then leaves out

    @property
    def outcomes(self) -> list[str]:
        """The variables on the left of the formula."""
        return variables(self.formula.response.expression)

    @property
    def entry(self) -> Expression | None:
        """The time at which follow-up starts, if the outcome has one. It is known before the outcome is."""
        left = self.formula.response.expression
        return (
            left.arguments[0]
            if isinstance(left, Special) and left.name == "Surv" and len(left.arguments) == 3
            else None
        )

    @property
    def right_sides(self) -> list[Terms]:
        """The formula's, and those written out in `errors`."""
        errors = self.errors.values()
        texts = [text for error in errors for text in (*error.indirect.values(), *map(error.options.get, SPREADS))]
        laws = [error.law.stated_terms for error in errors]
        return [self.formula.terms, *laws, *(parse_terms(text) for text in texts if text)]

    @property
    def covariates(self) -> list[str]:
        """Every variable, true or error-free but constant over time, that some equation has a term in."""
        names = [name for terms in self.right_sides for name in terms.covariates]
        for error in self.trajectories.values():
            names += [name for name in path_terms(self, error).covariates if name != error.options["time"]]
        return [name for name in dict.fromkeys(names) if name not in self.moving]

    @property
    def moving(self) -> list[str]:
        """The variables that change over time, which are not among the `covariates`."""
        return [variable for name, error in self.trajectories.items() for variable in features(name, error)]

    @property
    def factors(self) -> set[Expression]:
        """The variables that some equation has as C(x)."""
        parts = (factor.expression for terms in self.right_sides for term in terms.fixed for factor in term)
        return {part.arguments[0] for part in parts if isinstance(part, Special) and part.name == "C"}

    @property
    def labels(self) -> list[str]:
        """The columns that must be exact, because they group the rows or set a true value's law."""
        names = [name for terms in self.right_sides for name in terms.labels]
        names += [column for name, effect in self.effects.items() for column in effect.columns(name)]
        for error in (*self.errors.values(), *self.trajectories.values()):
            names += [name for name in (error.by, error.law.assigned, *error.law.places) if name]
        return list(dict.fromkeys(names))

    @property
    def exposures(self) -> list[str]:
        """The columns of the offset and the trials."""
        return variables(*self.offsets, *([] if self.trials is None else [self.trials]))


def specify(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    errors: Mapping[str, ErrorModel] | None = None,
    effects: Mapping[str, Component] | None = None,
    priors: Mapping[str, Prior | float] | None = None,
    trials: Any = None,
    offset: Any = None,
    missing: str | None = None,
    pieces: int | str | None = None,
    allow_values: Any = None,
    design: Survey | None = None,
    correlated_errors: Any = None,
) -> tuple[Specification, Frame]:
    parsed, given = parse_formula(formula), {"trials": trials, "offset": offset}
    arrays = {f"<{key}>": value for key, value in given.items() if not isinstance(value, str | Real | None)}
    frame = Source(data, extra=arrays, any_case=True)
    trials, offset = (_per_row(value, f"<{key}>", frame) for key, value in given.items())
    errors = _mapping(errors, "errors", ErrorModel, "an error model, as in {'x': Classical(['w1', 'w2'])}")
    trajectories = {name: error for name, error in errors.items() if isinstance(error.law, TrajectoryLaw)}
    specification = Specification(
        parsed,
        _family(family, pieces),
        {name: _with_own_column(name, error) for name, error in errors.items() if name not in trajectories},
        _mapping(effects, "effects", Component, "a latent component, as in {'region': Besag(graph)}"),
        _mapping(priors, "priors", Prior | Real, "a prior or a number, as in {'x': GaussianPrior(0, 1)}"),
        trials,
        (*parsed.terms.offsets, *([] if offset is None else [offset])),
        one_of("refuse" if missing is None else missing, MISSING, "`missing` option"),
        allowed_values(allow_values),
        read_correlations(correlated_errors),
        trajectories=trajectories,
    )
    _check_family(specification)
    check_trajectories(specification, frame)
    _check_roles(specification, frame)
    check_correlated(specification.correlated_errors, specification.errors, specification.family, parsed.response)
    written = {key: f"<{key}>" if f"<{key}>" in arrays else value for key, value in given.items()}
    if not isinstance(design, Survey | None):
        raise ModelError(f"`design` takes a Survey, as in Survey(weights='w'), not {type(design).__name__}.")
    if design and (trajectories or parsed.terms.competing):
        raise ModelError("A survey `design` cannot be combined with a Trajectory or with competing causes.")
    return with_factors(replace(specification, written={"errors": errors, **written}, design=design)), frame


def with_factors(specification: Specification) -> Specification:
    """With each error model that can take a factor told of C(x)."""
    factors, errors = specification.factors, dict(specification.errors)
    for name in (name for name, error in errors.items() if name in factors and "categorical" in error.options):
        errors[name] = errors[name].with_options(categorical=True)
    return replace(specification, errors=errors)


def one_of(value: Any, choices: tuple[str, ...], what: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ModelError(f"Unknown {what} {value!r}. {suggest(value, choices)}")
    return value


def _mapping(value: Any, option: str, kind: Any, wanted: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ModelError(f"`{option}` is a dict from a name to {wanted}, not {type(value).__name__}.")
    for name, entry in (value or {}).items():
        if not isinstance(name, str) or not isinstance(entry, kind):
            raise ModelError(f"`{option}` maps a name to {wanted}, not {name!r} to {entry!r}.")
    return dict(value or {})


def _per_row(value: Any, alias: str, frame: Frame) -> Expression | None:
    """A number, a column, an expression in columns, or an array that the frame holds under the alias."""
    if isinstance(value, str):
        return value if value in frame else parse_expression(value)
    return None if value is None else float(value) if isinstance(value, Real) else alias


def _with_own_column(name: str, error: ErrorModel) -> ErrorModel:
    """With no measurement named, the variable's own column holds the readings."""
    if error.columns == ([error.validation] if error.validation else []) and not error.reads_own_column:
        return error if error.validation == name else error.with_options(measured=name)
    return error


def _family(given: str | Family, pieces: int | str | None) -> Family:
    family = resolve_family(given)
    if pieces is None:
        return family
    _require_option(family, "pieces", "`pieces`")
    return replace(family, **{"pieces": pieces})


def _require_option(family: Family, option: str, spelt: str) -> None:
    if option not in family.options:
        raise ModelError(f"{spelt} belongs to {choices(lambda one: option in one.options)}, not {family.label!r}.")


def _check_family(specification: Specification) -> None:
    family, response = specification.family, specification.formula.response
    is_timed = isinstance(response.expression, Special) and response.expression.name == "Surv"
    if is_timed and not family.is_survival:
        raise ModelError(f"{response.name} is a survival outcome. Choose {choices(lambda one: one.is_survival)}.")
    if family.is_survival and not is_timed:
        raise ModelError(f"family={family.label!r} needs Surv(time, event) or Surv(entry, time, event) as its outcome.")
    if specification.trials is not None:
        _require_option(family, "trials", "`trials`")
    if specification.formula.terms.strata:
        _require_option(family, "strata", "strata(...)")
    if any(terms.strata or terms.offsets or terms.competing for terms in specification.right_sides[1:]):
        raise ModelError("strata(...), offset(...) and competing(...) belong in the formula, not in `given`.")


def _check_roles(specification: Specification, frame: Frame) -> None:
    """No column may play two parts that contradict each other."""
    errors, outcomes, covariates = specification.errors, specification.outcomes, specification.covariates
    conditions = [error.law.stated_terms for error in errors.values()]
    entries = variables(specification.entry or 0.0)
    for name in outcomes:
        if any(
            name in terms.covariates for terms in (specification.formula.terms, *conditions * (name not in entries))
        ):
            raise ModelError(f"{name!r} is the outcome, so it cannot also be a covariate or be in `given`.")
    taken = dict.fromkeys(covariates, "a covariate") | dict.fromkeys(outcomes, "the outcome")
    for name, error in errors.items():
        if name in specification.labels + specification.exposures and name != error.law.assigned:
            raise ModelError(f"{name!r} groups the rows or is an offset, so it must be exact. Take it out of `errors`.")
        if name not in covariates and name not in outcomes:
            hint = f"The formula names the true variable, not its readings. {suggest(name, covariates)}"
            raise ModelError(f"`errors` describes {name!r}, which is not in the formula. {hint}")
        if name in outcomes:
            _check_outcome(name, error, specification.family)
        for column in () if error.law.assigned else error.columns:
            if column != name and column in taken:
                raise ModelError(f"{column!r} is a measurement of {name!r}, so it cannot also be {taken[column]}.")
            taken[column] = f"a measurement of {name!r}"
    for name in (*covariates, *outcomes):
        if name not in errors and name not in frame:
            hint = suggest(name, [*frame.names, *errors])
            raise ModelError(f"{name!r} is neither a column of the data nor described in `errors`. {hint}")


def _check_outcome(name: str, error: ErrorModel, family: Family) -> None:
    is_plain = not (error.law.assigned or error.is_mixture) and error.direct is error.replicates
    is_tested = error.constructor is Misclassified
    if not (family.may_be_misclassified if is_tested else family.may_be_mismeasured and is_plain):
        raise ModelError(
            f"`errors` names the outcome {name!r}: only a Gaussian one can be Classical or Censored, and only a binary "
            "one, with family='binomial', can be Misclassified."
        )
    if error.law.terms is not None or error.by:
        raise ModelError(f"The formula is the model of the outcome {name!r}: it takes no `given` or `by`.")
    if error.external is not None and not is_tested:
        raise ModelError(f"The outcome {name!r} takes no `external` study of its error, unless it is Misclassified.")
