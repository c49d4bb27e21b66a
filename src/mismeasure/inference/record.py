"""What a rule found, and the record of it that a fit keeps."""

from dataclasses import dataclass
from typing import Any

from mismeasure.arrays import Array
from mismeasure.inference.approximation import Approximation
from mismeasure.inference.log_posterior import LogPosterior

Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Attempt:
    """A rule's answer. `strain` is each coordinate's worst check as a multiple of that check's limit."""

    rule: str
    approximation: Approximation
    strain: Array

    @property
    def passes(self) -> bool:
        return bool(self.strain.max() <= 1)

    def record(self, target: LogPosterior) -> Record:
        names, strain = target.coordinates.names, self.strain
        record = {"rule": self.rule, "verified": self.passes, "strain": float(min(strain.max(), 1e6))}
        gridded = [names[column] for column in self.approximation.gridded]
        return record | {"most_strained": names[strain.argmax()]} | ({"gridded": gridded} if gridded else {})
