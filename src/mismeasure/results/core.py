"""What every result is: a value with a summary, whose public methods all refuse and compute alike."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.inference import single_blas_thread
from mismeasure.options import checked_options
from mismeasure.results.intervals import Interval
from mismeasure.results.pickling import Picklable
from mismeasure.results.posterior import Posterior


@contextmanager
def computing() -> Iterator[None]:
    """As the engine runs: on one thread, and with overflow at nodes that carry no weight passing in silence."""
    with single_blas_thread(), np.errstate(all="ignore"):
        yield


class Result(Picklable, ABC):
    """A base for a frozen dataclass. Each public method of a subclass gets `checked_options` and runs `computing`."""

    def __init_subclass__(cls) -> None:
        for name, method in list(vars(cls).items()):
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(cls, name, checked_options(computing()(method)))

    @checked_options
    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each parameter that is not fixed: mean, sd, q2.5, q50 and q97.5.

        At another `level` the ends are named for it: 0.9 gives q5 and q95. A classical method's estimate stands under
        both mean and q50, and its standard error under sd.
        """
        return self._summary(Interval(level))

    @abstractmethod
    def _summary(self, interval: Interval) -> pd.DataFrame: ...

    @abstractmethod
    def __repr__(self) -> str: ...


class PosteriorResult(Result):
    """A result that is the posterior of a described model."""

    posterior: Posterior

    def _summary(self, interval: Interval) -> pd.DataFrame:
        return self.posterior.summary(interval=interval)

    @property
    def log_marginal_likelihood(self) -> float:
        """The log density of the outcome and of every measurement, each on the scale on which it is modelled."""
        return float(self.posterior.log_marginal_likelihood)

    @property
    def record(self) -> Mapping[str, Any]:
        """How the posterior was computed, and the outcome of its checks."""
        return self.posterior.record
