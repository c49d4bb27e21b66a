"""The errors this package raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class MismeasureError(Exception):
    """Base of every deliberate refusal."""


class ModelError(MismeasureError, ValueError):
    """The formula, an option or a prior is wrong, or the design does not identify the model."""


class DataError(MismeasureError, ValueError):
    """The data cannot be what the model says they are."""


class ConvergenceError(MismeasureError, RuntimeError):
    """The posterior could not be computed to the stated accuracy."""


class NoModeError(ConvergenceError):
    """The search for a mode failed. `finding` is one clause that says how, without a remedy. `parameter` names the one
    at fault, if that is known, and `is_exact_fit` says that it is an sd which falls to zero."""

    def __init__(self, finding: str, remedy: str, parameter: str | None = None, is_exact_fit: bool = False) -> None:
        super().__init__(finding, remedy, parameter, is_exact_fit)  # these are what a pickle restores
        self.finding, self.remedy, self.parameter, self.is_exact_fit = finding, remedy, parameter, is_exact_fit

    def __str__(self) -> str:
        return f"{self.finding}. {self.remedy}"


class NotPositiveDefiniteError(MismeasureError, ArithmeticError):
    """A matrix given to the Cholesky factorisation is not positive definite."""


@contextmanager
def linear_algebra_guard() -> Iterator[None]:
    """Turns NumPy's and SciPy's failure to factorise a matrix into a refusal. It is also a decorator."""
    from numpy.linalg import LinAlgError

    try:
        yield
    except LinAlgError as error:
        raise ConvergenceError(
            "A matrix in the computation is singular to rounding, so the data fix some combination of the parameters "
            "exactly or say nothing of it. Drop terms that repeat others, or fix the parameters that are in doubt."
        ) from error


def suggest(word: object, known: Iterable[object]) -> str:
    """The sentence that follows "unknown name": the nearest known name, or else the choices."""
    names = [str(name) for name in known]
    folded = {name.casefold(): name for name in names}
    if nearest := get_close_matches(str(word).casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"The choices are {', '.join(map(repr, names[:20]))}{', ...' if names[20:] else ''}." if names else ""
