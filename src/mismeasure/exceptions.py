"""The errors this package raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class MismeasureError(Exception):
    """Base of every deliberate refusal."""


class ModelError(MismeasureError, ValueError):
    """The formula, an option or a prior is wrong, or the design does not identify the model."""


class DataError(MismeasureError, ValueError):
    """The data cannot be what the model says they are."""


class ConvergenceError(MismeasureError, RuntimeError):
    """The posterior could not be computed to the stated accuracy."""


class NotPositiveDefiniteError(MismeasureError, ArithmeticError):
    """A matrix given to the Cholesky factorisation is not positive definite."""


def suggest(word: object, known: Iterable[object]) -> str:
    """The sentence that follows "unknown name": the nearest known name, or else the choices."""
    names = [str(name) for name in known]
    folded = {name.casefold(): name for name in names}
    if nearest := get_close_matches(str(word).casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"The choices are {', '.join(map(repr, names[:20]))}{', ...' if names[20:] else ''}." if names else ""
