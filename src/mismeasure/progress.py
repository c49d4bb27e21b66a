"""Progress on a terminal or in a notebook, once work has gone on for a few seconds. Only the outermost job shows."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY = 2.0  # seconds


class Job:
    """With a `total` the line is a bar that `advance` fills. Without, it names the stage and the time so far."""

    def __init__(self, label: str, total: int | None, is_shown: bool) -> None:
        self.label, self.total, self.done, self.stage = label, total, 0, ""
        self._due, self._line = time.monotonic() + DELAY if is_shown else float("inf"), None

    def advance(self, count: int = 1) -> None:
        self.done += count
        if time.monotonic() < self._due:
            return
        line = self._line = self._open() if self._line is None else self._line
        line.n = self.done
        line.set_description_str(f"{self.label}: {self.stage}" if self.stage and self.total is None else self.label)
        self._due = time.monotonic() + 0.25

    def _open(self) -> Any:
        from tqdm import tqdm

        layout = None if self.total else "{desc} [{elapsed}]"
        line = tqdm(desc=self.label, total=self.total or float("inf"), bar_format=layout, leave=False)
        line.start_t -= DELAY
        return line

    def close(self) -> None:
        if self._line is not None:
            self._line.close()


_OUTERMOST: ContextVar[Job | None] = ContextVar("outermost", default=None)


@contextmanager
def job(label: str, total: int | None = None, quiet: bool = False) -> Iterator[Job]:
    """A `quiet` job shows nothing, and so silences the jobs inside it."""
    is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    outer = _OUTERMOST.get()
    own = Job(label, total, is_watched and not quiet and outer is None)
    token = _OUTERMOST.set(outer or own)
    try:
        yield own
    finally:
        _OUTERMOST.reset(token)
        own.close()


def beat(stage: str | None = None) -> None:
    """Keep the outermost job's clock moving, and name the stage that it has reached."""
    if current := _OUTERMOST.get():
        current.stage = stage or current.stage
        current.advance(0)
