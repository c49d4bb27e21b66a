"""The engine's use of the processor. Work is cut up without regard to the number of threads and is summed in a fixed
order, so the answer never depends on it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

MOST_THREADS = 4  # NumPy holds the interpreter's lock between operations, so more would only queue

Task = TypeVar("Task")
Result = TypeVar("Result")


@cache
def _controller() -> ThreadpoolController:
    # glibc returns freed blocks to the system, to fault them in again, unless it has seen a larger one freed.
    np.empty(4_000_000)
    return ThreadpoolController()


class _BlasLimit:
    """BLAS has one setting for the whole process, so the first to enter sets it, and the last to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._holders, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._undo.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._undo.close()


_BLAS_LIMIT = _BlasLimit()


def single_blas_thread() -> AbstractContextManager[None]:
    """The engine's matrix products are small, and it runs threads of its own."""
    return _BLAS_LIMIT


def thread_count() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS, which joblib and Dask set in their workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, MOST_THREADS, max(int(limit), 1) if limit.isdecimal() else cores)


def in_order(work: Callable[[Task], Result], tasks: Sequence[Task], parallel: bool) -> Iterator[Result]:
    """`map`, on threads if `parallel`, with only a few results held at once."""
    threads = min(thread_count(), len(tasks)) if parallel else 1
    if threads <= 1:
        yield from map(work, tasks)
        return
    errors = np.geterr()

    def guarded(task: Task) -> Result:
        with np.errstate(**errors):
            return work(task)

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for task in tasks:
            pending.append(pool.submit(guarded, task))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
