"""What every law shares."""

from dataclasses import dataclass

from mismeasure.model.roles import Role
from mismeasure.study.covariates.part import Part
from mismeasure.study.covariates.writer import SampleWriter


@dataclass(frozen=True, eq=False)
class Law(Part):
    """Its `write` adds the variable's latent, and the equation that explains it."""

    role = Role.EXPOSURE

    @property
    def terms(self) -> str | None:
        """Those of its regression, or None for the default."""
        return "1"

    @property
    def assigned(self) -> str | None:
        """The column about which the true value scatters. It is a setting, which must be exact, and no measurement."""
        return None


@dataclass(frozen=True, eq=False)
class OutcomeLaw(Law):
    """That of an outcome which is itself mismeasured: the formula is its equation."""

    def write(self, writer: SampleWriter) -> None:
        writer.add_latent(writer.sample.latent, writer.sample.observed.known)
