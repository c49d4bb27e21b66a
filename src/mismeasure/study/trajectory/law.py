"""`Trajectory`, and the names under which a formula reads one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mismeasure.exceptions import ModelError
from mismeasure.options import checked_options
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.covariates.laws.base import Law
from mismeasure.study.covariates.part import Setting
from mismeasure.study.formula.expressions import OVER_TIME
from mismeasure.study.spec.error_options import checked_error_options

VALUE = "value"


@dataclass(frozen=True, eq=False)
class TrajectoryLaw(Law):
    """A mixed model in time. It is written by `study.trajectory.joint`, together with those of the other markers."""

    given: str | None

    @property
    def terms(self) -> str | None:
        return self.given


@checked_options
def Trajectory(
    measured: str,
    *,
    readings: Any = None,
    by: str,
    time: str,
    given: str | Sequence[str] | None = None,
    sd: Setting = None,
    transform: str | None = None,
    limit: float | str | None = None,
    above: float | str | None = None,
    flag: str | None = None,
) -> ErrorModel:
    """The true value follows a path in time, and is read with error at visits. It needs a survival outcome.

    `readings` has a row for each visit, with the person in `by`, the `time` on the outcome's clock, and the reading in
    `measured`. `given` has the path's terms, as in "ns(year, df=3) + sex + (1 + year | id)". By default each person has
    a straight line, about a mean that depends on the formula's other terms.
    """
    options = checked_error_options("Trajectory", locals())
    if len(options["measured"]) != 1 or not isinstance(time, str) or not by:
        raise ModelError("Trajectory: `measured`, `by` and `time` each name one column of `readings`.")
    if len({*options["measured"], by, time}) < 3:
        raise ModelError("Trajectory: `measured`, `by` and `time` must be three different columns.")
    if isinstance(sd, str):
        raise ModelError("Trajectory: `sd` is a number or a prior, as all readings of a marker share one error.")
    return ErrorModel(Trajectory, options, (TrajectoryLaw(options["given"]),))


def features(name: str, error: ErrorModel) -> dict[str, str]:
    """The variables that a formula may hold for a marker, with what each takes of its path."""
    inner = f"log({name})" if error.is_log else name
    return {name: VALUE} | {f"{kind}({inner})": kind for kind in OVER_TIME}
