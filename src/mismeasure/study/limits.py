"""Limits on the size of a study, well above real use. Anything larger is refused before it is built."""

from mismeasure.exceptions import ModelError

FORMULA_LENGTH = 10_000
NESTING = 30
EXPANDED_TERMS = 20_000  # products formed while `*` and `**` are multiplied out
FACTORS_IN_A_TERM = 8
COLUMNS = 500
PARAMETERS = 2_500  # enough for sixty incomplete covariates, each regressed on those before it
TRUE_VARIABLES = 64
TRUE_LEVELS = 20  # of a missing or misclassified factor, each of which has a regression of its own
CORRELATED_EFFECTS = 4
STRATA = 50  # that have parameters of their own: pieces of a baseline, or coefficients in an exposure model
BASELINE_PIECES = 100
DIFFERENTIAL_LEVELS = 10
SEPARATE_READINGS = 30  # censored or binary readings of one true value, which no sufficient statistic replaces
READING_PATTERNS = 64  # of the earlier readings that one with a correlated error is conditioned on
CLASSES = 8
DEGREE = 10
MAGNITUDE = 1e30  # of a cell; products of a few such numbers still have finite squares
TERM_MAGNITUDE = 1e120  # of a term or an outcome, whose square must be finite; the least is its reciprocal


def within(count: float, limit: int, what: str, remedy: str = "") -> None:
    if count > limit:
        raise ModelError(f"Too many {what}: {count:,.0f}, where the limit is {limit:,}. {remedy}".strip())
