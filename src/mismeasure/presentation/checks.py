"""The outcome of a fit's checks."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from mismeasure.presentation.markup import Markup, fragment, tag
from mismeasure.presentation.sections import WIDTH

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OK, NOTE, WARNING = "ok", "note", "warning"
SIGNIFICANT = 0.005  # a warning needs size as well as this evidence: in a large study every departure is significant


class Finding(NamedTuple):
    """`status` is "ok", "warning", or "note" for what is worth knowing but is no fault."""

    check: str
    status: str
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """What `Fit.check` found, with the figures behind it.

    `residuals` holds each true variable's standardised exposure residuals beside their fitted values, `replicates` the
    scaled differences between two measurements beside their level, and `priors` each parameter's debt to the priors.
    """

    findings: tuple[Finding, ...]
    residuals: Mapping[str, pd.DataFrame]
    replicates: Mapping[str, pd.DataFrame]
    priors: pd.DataFrame

    @property
    def ok(self) -> bool:
        return all(finding.status != WARNING for finding in self.findings)

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(self.findings).set_index("check")

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        from mismeasure.presentation.plots.diagnostics import plot_checks

        return plot_checks(self.residuals, self.replicates, self.priors, figure)

    def __repr__(self) -> str:
        wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent=" " * 9, break_on_hyphens=False)
        return "\n".join(wrapper.fill(f"{status:8} {check}: {message}") for check, status, message in self.findings)

    def markup(self) -> Markup:
        rows = (
            tag("tr", tag("td", status, kind=status), tag("td", check, kind="words"), tag("td", message, kind="words"))
            for check, status, message in self.findings
        )
        return tag("table", *rows)

    def _repr_html_(self) -> str:
        return fragment(self.markup())
