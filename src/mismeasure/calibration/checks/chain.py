"""Ties each method to the reference, through subjects that two methods both read or a line that they share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError, ModelError, suggest

LEAST_PAIRS = 3  # a line and the scatter about it


@dataclass(frozen=True)
class Tie:
    """A method's parent, and the rough line `intercept + slope * x` of its readings on the true value."""

    parent: str | None
    intercept: float = 0.0
    slope: float = 1.0


def tie_methods(
    readings: pd.DataFrame, reference: str, against: Mapping[str, str], share: Mapping[str, str]
) -> dict[str, Tie]:
    """Parents come before their children. A parent is the nearest link to the reference, unless `against` names one."""
    means = readings.groupby(["study", "subject", "method"])["value"].mean().unstack()
    methods, ties, queue = list(readings["method"].unique()), {reference: Tie(None)}, [reference]
    for known in queue:
        for method in (method for method in methods if method not in ties):
            if known != reference and _line_of(method, share) == _line_of(known, share):
                ties[method] = Tie(against.get(known, ties[known].parent), ties[known].intercept, ties[known].slope)
            elif len(pairs := means[[known, method]].dropna()) >= LEAST_PAIRS:
                ties[method] = _through(pairs, ties[known])
            else:
                continue
            queue.append(method)
    if loose := [method for method in methods if method not in ties]:
        raise ModelError(
            f"Nothing links {', '.join(map(repr, loose))} to the reference {reference!r}. A link is {LEAST_PAIRS} or "
            "more subjects of one substudy read by both of two methods. Add such readings; or, if a method is another "
            f"under a new name, share their line: share={{'{loose[0]}~Intercept': ..., '{loose[0]}~slope': ...}}."
        )
    return _reparented(ties, against)


def rough_true(ties: Mapping[str, Tie], readings: pd.DataFrame) -> pd.Series:
    """Each reading with its method's rough line undone."""
    intercepts = readings["method"].map({name: tie.intercept for name, tie in ties.items()})
    return (readings["value"] - intercepts) / readings["method"].map({name: tie.slope for name, tie in ties.items()})


def _line_of(method: str, share: Mapping[str, str]) -> list[str]:
    return [share.get(name, name) for name in (f"{method}~Intercept", f"{method}~slope")]


def _through(pairs: pd.DataFrame, known: Tie) -> Tie:
    """Match the means and spreads of the two columns, the first of which is tied already."""
    (x, y), (parent, method) = pairs.to_numpy().T, pairs.columns
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        raise DataError(f"The subjects that link {method!r} to {parent!r} do not vary, so they give no slope.")
    slope = np.copysign(y.std() / x.std(), np.cov(x, y)[0, 1])
    return Tie(parent, float(y.mean() + slope * (known.intercept - x.mean())), float(slope * known.slope))


def _reparented(ties: Mapping[str, Tie], against: Mapping[str, str]) -> dict[str, Tie]:
    for method, parent in against.items():
        if parent not in ties:
            raise ModelError(f"{method!r} is set against {parent!r}, which is not a method. {suggest(parent, ties)}")
    waiting = {name: Tie(against.get(name, tie.parent), tie.intercept, tie.slope) for name, tie in ties.items()}
    ordered: dict[str, Tie] = {}
    while ready := [name for name, tie in waiting.items() if tie.parent is None or tie.parent in ordered]:
        ordered |= {name: waiting.pop(name) for name in ready}
    if waiting:
        raise ModelError(
            f"The `against` options of {', '.join(map(repr, waiting))} run in a circle. They must lead to the "
            "reference, which is set against nothing."
        )
    return ordered
