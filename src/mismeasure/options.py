"""A misspelt option is a `ModelError` that gives the nearest name, wherever users write one."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mismeasure.exceptions import ModelError, linear_algebra_guard, suggest

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def refuse_unknown(owner: str, options: Iterable[str], known: Sequence[str]) -> None:
    for name in options:
        if name not in known:
            raise ModelError(f"{owner} has no option {name!r}. {suggest(name, known)}")


def checked_options(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For every public door: a misspelt or absent argument is a ModelError that gives the nearest name, and no
    failure of linear algebra escapes raw."""
    signature = inspect.signature(function)
    known = [name for name in signature.parameters if name != "self"]
    passes_on = any(one.kind is one.VAR_KEYWORD for one in signature.parameters.values())

    @wraps(function)
    def checked(*values: Arguments.args, **options: Arguments.kwargs) -> Result:
        if not passes_on:
            refuse_unknown(function.__name__, options, known)
        try:
            signature.bind(*values, **options)
        except TypeError as error:
            raise ModelError(f"{function.__name__}: {error}.") from None
        with linear_algebra_guard():
            return function(*values, **options)

    return checked


class CheckedConstructor:
    """A base for classes that users construct. It covers their subclasses, whose options may differ."""

    def __new__(cls, *values: Any, **options: Any) -> Any:
        if options and not (found := inspect.getfullargspec(cls.__init__)).varkw:
            refuse_unknown(cls.__name__, options, found.args[1:] + found.kwonlyargs)
        return super().__new__(cls)
