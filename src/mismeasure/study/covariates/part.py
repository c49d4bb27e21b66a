"""The contract of the parts that an error model is made of: its law and its measurements."""

from abc import ABC
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

from mismeasure.arrays import Array
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior
from mismeasure.model.roles import Role
from mismeasure.study.checks.identification import Identification
from mismeasure.study.covariates.observations import Observations
from mismeasure.study.covariates.reader import CellCoding, Reader
from mismeasure.study.covariates.variable import Sample, Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame
from mismeasure.study.predictor.builder import Builder

Setting: TypeAlias = float | Prior | None  # known, estimated under this prior, or left to the design
Lines: TypeAlias = dict[str | None, tuple[float, float]]


class StandIn(NamedTuple):
    """Values that an analysis which ignores the error would use, with NaN where there is none, and what they are."""

    values: Array
    description: str


@dataclass(frozen=True, eq=False)
class Part(ABC):
    """The methods are in the order in which a study calls them. What `write` adds gets the part's `role`."""

    role: ClassVar[Role]
    reads_own_column: ClassVar[bool] = False  # the column that has the variable's own name

    @property
    def columns(self) -> tuple[str, ...]:
        """The other columns that hold a measurement."""
        return ()

    def settle(self, name: str, coding: CellCoding, frame: Frame) -> CellCoding:
        """Learn from the fit's data whatever is needed to read them, and later rows alike."""
        return coding

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        """The observations, with this part's own added."""
        return observed

    def relate(self, builder: Builder, name: str, samples: tuple[Sample, ...]) -> tuple[Sample, ...]:
        """The samples, with whatever the observations of some units say about others."""
        return samples

    def check_observed(self, name: str, observed: Observations) -> None:  # noqa: B027
        """Refuse a main study from which no rough values can be had."""

    def lines(self, builder: Builder, name: str) -> Lines:
        """For each indirect measurement, and under None for an assigned value, a line that gives a rough true value."""
        return {}

    def splits(self, builder: Builder, variable: Variable) -> bool:
        """Whether it puts a further error between what the readings measure and the true value."""
        return False

    def write(self, writer: SampleWriter) -> None:  # noqa: B027
        """Add its latents, parameters and equations for one sample."""

    def check(self, identification: Identification, variable: Variable) -> None:  # noqa: B027
        """Refuse data that contradict it, and any parameter of its own that only a default prior would decide."""

    def stand_in(self, variable: Variable) -> StandIn | None:
        """For each unit, on the scale of the law."""
        return None

    def describe(self, variable: Variable) -> str | None:
        """A sentence for the printout, without its full stop."""
        return None


def typical(builder: Builder, name: str, given: Any = None) -> float:
    """The caller's number for a parameter, or the median of the caller's prior, or else zero."""
    setting = builder.setting(name, given)
    if isinstance(setting, Prior):
        return float(Parameter(name, setting).prior_quantile(0.5))
    return float(setting or 0)
