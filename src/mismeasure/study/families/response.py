"""The outcome's data, checked against its family."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.study.data.frames import not_binary, refuse_huge
from mismeasure.study.formula.expressions import Expression, Special, variables
from mismeasure.study.formula.model_matrix import freeze
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.spec.specification import Specification

WIDEST_OFFSET = 40.0  # a ratio of 1e17 between two rows' exposures


@dataclass(frozen=True, eq=False)
class Response:
    """`y` is the outcome or the exit time, and NaN in a row without one. The other columns are finite."""

    y: Array
    event: Array
    entry: Array
    trials: Array
    offset: Array | None

    @cached_property
    def seen(self) -> Array:
        return ~np.isnan(self.y)


def read_response(builder: Builder, specification: Specification, usable: Array) -> Response:
    """The outcome in the `usable` rows. With none, the outcome's columns are not read and need not exist."""
    rows, (label, left) = builder.frame.rows, specification.formula.response
    parts = {"y": left}
    if isinstance(left, Special) and left.name == "Surv":
        parts = dict(zip(("event", "y", "entry"), reversed(left.arguments)))
    columns = {"y": np.full(rows, np.nan), "event": np.zeros(rows), "entry": np.zeros(rows), "trials": np.ones(rows)}
    if is_wanted := usable.any():
        columns |= {role: _evaluate(builder, part, f"The outcome {label}") for role, part in parts.items()}
    seen = usable & ~np.isnan(columns["y"] + columns["event"] + columns["entry"])
    needed = seen if is_wanted else ~seen
    if specification.trials is not None and (
        is_wanted or all(n in builder.frame for n in variables(specification.trials))
    ):
        columns["trials"] = _filled(builder, specification.trials, "`trials`", needed)
    offsets = [_filled(builder, offset, "The offset", needed) for offset in specification.offsets]
    y = np.where(seen, columns.pop("y"), np.nan)
    finite = {role: np.where(np.isnan(values), 0.0, values) for role, values in columns.items()}
    response = Response(y, **finite, offset=np.sum(offsets, axis=0) if offsets else None)
    _check(builder, specification.family, response, label)
    if offsets and specification.family != "gaussian" and seen.any():
        _refuse_unlogged(np.sum(offsets, axis=0)[seen])
    return response


def _evaluate(builder: Builder, expression: Expression, what: str) -> Array:
    scope = builder.rows.scope
    values = scope.column(builder.learn(("frozen", expression), lambda: freeze(expression, scope)))
    if not isinstance(expression, str) and (bad := ~np.isfinite(values)).any():
        for name in variables(expression):
            bad &= ~np.isnan(scope.values[name]) if name in scope.values else ~scope.frame.empty(name)
        remedy = "Look for a division by zero, or the logarithm of a value that is not positive."
        scope.frame.refuse(bad, f"{what} is not a finite number", remedy)
    refuse_huge(scope.frame, values, what)
    return values


def _filled(builder: Builder, expression: Expression, what: str, needed: Array) -> Array:
    values = _evaluate(builder, expression, what)
    builder.frame.refuse(np.isnan(values) & needed, f"{what} is empty", "Fill those cells in.")
    return np.where(np.isnan(values), 0.0, values)


def _refuse_unlogged(offset: Array) -> None:
    if np.ptp(offset) > WIDEST_OFFSET:
        raise DataError(
            f"The offset runs from {offset.min():.4g} to {offset.max():.4g}, but it is added on the log scale. "
            "For a time or a population at risk, give its logarithm, as in offset='log(years)'."
        )


def _check(builder: Builder, family: str, response: Response, label: str) -> None:
    refuse, y, seen, trials = builder.frame.refuse, response.y, response.seen, response.trials
    if family in ("binomial", "poisson"):
        remedy = "Give counts; for a rate use `offset`, and for a proportion give its successes and `trials`."
        refuse(y < 0, f"The outcome {label!r} is negative", "A count cannot be. Leave an unknown outcome empty.")
        refuse(y > np.floor(y), f"The outcome {label!r} is not a whole number", remedy)
    if family == "binomial":
        whole = (trials >= 0) & (trials == np.floor(trials))
        refuse(seen & ~whole, "`trials` is negative or not a whole number", "Correct those cells.")
        refuse(y > trials, f"The outcome {label!r} exceeds its trials", "Code it as 0/1, or give `trials`.")
    if family in ("weibull", "cox"):
        refuse(y <= 0, f"The time in {label} is not positive", "Remove those rows, or give them a short follow-up.")
        remedy = "Code an event as 1 and censoring as 0, or write a test such as Surv(t, status == 2)."
        refuse(seen & not_binary(response.event), f"The event indicator in {label} is not 0 or 1", remedy)
        late = seen & ((response.entry < 0) | (response.entry >= y))
        refuse(
            late, f"The entry in {label} is negative or not before the exit", "The order is Surv(entry, exit, event)."
        )
