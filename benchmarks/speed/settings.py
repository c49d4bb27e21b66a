"""What the command line chose, and the clock that follows from it."""

import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

LEAST_SIZE = 500


@dataclass(frozen=True)
class Settings:
    only: str
    scale: float
    seed: int
    cpu: bool
    recorded: bool

    def size(self, full: int) -> int:
        return max(round(full * self.scale), LEAST_SIZE)

    def clock(self) -> float:
        """Wall time, or the processor time of this process and its finished children."""
        if not self.cpu:
            return time.perf_counter()
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def seconds(self, work: Callable[[], object], repeats: int = 1) -> float:
        """The median over the repeats."""
        times = []
        for _ in range(repeats):
            start = self.clock()
            work()
            times.append(self.clock() - start)
        return statistics.median(times)
