"""How kernels are compiled: on first use, without the GIL, and cached where a folder is writable.

Kernels allocate nothing; their callers pass every array in. That lets them run without reference counting, which
would dominate the work on small supernodes. Each kernel is only ever called with one signature.
"""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCE_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    # numba names the cache after the function and watches only its own file, not the files of its subroutines.
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"
    try:
        return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable.
        return numba.njit(nogil=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a subroutine into each of its callers."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class _Announcer(event.Listener):
    """Says once why the first run is slow. numba sends the event only when its cache has missed."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and str(started.data["dispatcher"].py_func.__module__).startswith("mismeasure."):
            self.announced = True
            print("mismeasure: compiling its numerical kernels, which takes a few seconds.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Nothing is said at the end."""


event.register("numba:compile", _Announcer())
