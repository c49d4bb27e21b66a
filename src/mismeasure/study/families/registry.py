"""The families by name."""

from typing import Any

from mismeasure.exceptions import ModelError, suggest
from mismeasure.study.families import cox, gaussian, weibull
from mismeasure.study.families.base import Family
from mismeasure.study.families.categorical import beta_binomial, binomial, ordinal
from mismeasure.study.families.continuous import gamma, student
from mismeasure.study.families.counts import negative_binomial, poisson, zero_inflated

BUILT_IN: tuple[type[Family], ...] = (
    gaussian.Gaussian,
    student.Student,
    gamma.Gamma,
    binomial.Binomial,
    beta_binomial.BetaBinomial,
    ordinal.Ordinal,
    poisson.Poisson,
    negative_binomial.NegativeBinomial,
    zero_inflated.ZeroInflatedPoisson,
    zero_inflated.ZeroInflatedNegativeBinomial,
    weibull.Weibull,
    cox.Cox,
)
FAMILIES = {family.name: family for family in BUILT_IN}


def resolve_family(family: Any) -> Family:
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        raise ModelError(f"`family` takes a name or an object, not a class: write {family.__name__}().")
    if not isinstance(family, str) or family not in FAMILIES:
        raise ModelError(f"Unknown family {family!r}. {suggest(family, FAMILIES)}")
    return FAMILIES[family]()


def choices(chosen: Any) -> str:
    """The families for which `chosen(family)` holds, as a message offers them."""
    return " or ".join(f"family={name!r}" for name, family in FAMILIES.items() if chosen(family))
