"""Pickling and deep copies of results, whose models hold closures and the user's own lambdas and classes."""

import dataclasses
import functools
import io
import pickle
from typing import Any, ClassVar


class Picklable:
    """A base for a dataclass that is pickled as its fields alone, without whatever it has computed since."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getstate__(self) -> bytes:
        import cloudpickle

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: Any) -> Any:
                """cloudpickle takes a closure, but not one that is wrapped in a cache."""
                if isinstance(value, _CACHED) and "<locals>" in value.__qualname__:
                    return _cached_again, (value.__wrapped__, value.cache_parameters())
                return super().reducer_override(value)

        stream = io.BytesIO()
        Pickler(stream).dump({field.name: getattr(self, field.name) for field in dataclasses.fields(self)})
        return stream.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


_CACHED: Any = type(functools.cache(print))


def _cached_again(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)
