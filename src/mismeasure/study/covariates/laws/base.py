"""What every law shares."""

import re
from dataclasses import dataclass

from mismeasure.model.roles import Role
from mismeasure.study.covariates.part import Part
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.formula.parser import Terms, parse_terms

DEFAULT_TERMS = re.compile(r"^\.(?=\s*(\+|$))")


@dataclass(frozen=True, eq=False)
class Law(Part):
    """Its `write` adds the variable's latent, and the equation that explains it."""

    role = Role.EXPOSURE

    @property
    def terms(self) -> str | None:
        """Those of its regression, or None for the default."""
        return "1"

    @property
    def takes_default(self) -> bool:
        """Whether it has the default terms, for which a leading "." stands."""
        return self.terms is None or bool(DEFAULT_TERMS.match(self.terms))

    @property
    def stated_terms(self) -> Terms:
        return parse_terms(DEFAULT_TERMS.sub("1", self.terms or "1"))

    @property
    def assigned(self) -> str | None:
        """The column about which the true value scatters. It is a setting, which must be exact, and no measurement."""
        return None

    @property
    def places(self) -> tuple[str, ...]:
        """The columns that say where a unit is. With them, it needs no measurement of its own."""
        return ()

    def default_terms(self, terms: Terms, variable: Variable) -> Terms:
        """Those that it takes, of the terms that any exposure model would have by default."""
        return terms


@dataclass(frozen=True, eq=False)
class OutcomeLaw(Law):
    """That of an outcome which is itself mismeasured: the formula is its equation."""

    def write(self, writer: SampleWriter) -> None:
        writer.add_latent(writer.sample.latent, writer.sample.observed.known)
