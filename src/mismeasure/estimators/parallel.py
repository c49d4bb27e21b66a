"""Repeated work on joblib. Each task has its own stream of random numbers, so the workers do not affect the result."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mismeasure.estimators.method import at_least
from mismeasure.inference import single_blas_thread
from mismeasure.progress import job
from mismeasure.randomness import own_stream

Result = TypeVar("Result")


def generator(seed: int | None, *path: int) -> np.random.Generator:
    """The stream at `path` under the seed. No seed is seed 0, so that a fit can always be repeated."""
    return own_stream(at_least(0 if seed is None else seed, 0, "seed"), *path)


def in_parallel(task: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """`task` on each item, in order, on whatever `joblib.parallel_config` has chosen."""
    from joblib import Parallel, delayed

    items = list(items)
    with job("Refitting", len(items)) as bar:

        class Reporting(Parallel):
            def print_progress(self) -> None:
                """joblib calls this after each batch, on every back end."""
                bar.advance(self.n_completed_tasks - bar.done)

        # Dask scatters large arguments to one worker and cannot recover them if it dies, so data go in the function.
        return list(Reporting()(map(delayed(partial(_alone, task)), items)))


def _alone(task: Callable[[Any], Result], item: Any) -> Result:
    from joblib import parallel_config

    with parallel_config(backend="sequential"), single_blas_thread(), job("Task", quiet=True):
        return task(item)
