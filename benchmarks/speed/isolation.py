"""Work in a process of its own, so that its peak memory can be told."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from speed.settings import Settings
from speed.studies import Design, analyse, generate, slope_error

WARM_UP_ROWS = 500


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: float  # megabytes, of the whole process
    added: float  # the part of the peak that came after the data were made
    slope_error: float
    rule: str


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    # On Linux a spawned process inherits its parent's peak memory, and one forked from a small server does not.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _cost(settings: Settings, design: Design, rows: int, warm_up: Design) -> Cost:
    analyse(generate(warm_up, WARM_UP_ROWS, settings.seed))
    arguments = generate(design, rows, settings.seed)
    before, start = peak_megabytes(), settings.clock()
    fit, summary, _ = analyse(arguments)
    seconds, peak = settings.clock() - start, peak_megabytes()
    return Cost(seconds, peak, peak - before, slope_error(summary, 1.0), fit.record["rule"])


def cost(settings: Settings, design: Design, rows: int, warm_up: Design) -> Cost:
    """Of one analysis of a design whose slope is 1, after a small one has loaded the code."""
    return isolated(_cost, settings, design, rows, warm_up)
