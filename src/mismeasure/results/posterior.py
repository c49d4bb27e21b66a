"""The posterior of a described model, as tables and draws."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, linear_algebra_guard, suggest
from mismeasure.inference import (
    PROBIT_WEIGHTS,
    Approximation,
    LogPosterior,
    Mode,
    Record,
    class_moments,
    draw_latents,
    have_density,
    integrate,
    is_curved,
    latent_moments,
    log_evidence,
    mixing_classes,
    node_quantiles,
    single_blas_thread,
)
from mismeasure.model.description import Model
from mismeasure.progress import job
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.marginals import class_quantiles, has_strong_shape, summarise, summarise_moments


@contextmanager
def _working(label: str) -> Iterator[None]:
    with single_blas_thread(), linear_algebra_guard(), job(label):
        yield


@dataclass(frozen=True, eq=False)
class Posterior:
    """`approximation` holds the parameters' posterior. Latent values are integrated again from `target` on request."""

    _target: LogPosterior
    approximation: Approximation
    record: Record

    @property
    def target(self) -> LogPosterior:
        """A fresh fork, so that no call changes the posterior."""
        return self._target.fork()

    @property
    def model(self) -> Model:
        return self.target.model

    @cached_property
    def quantiles(self) -> Array:
        """Each free parameter's marginal as reported, tabulated at `approximation.PROBITS`."""
        return self.target.coordinates.reported(self.approximation.quantiles.T).T

    @cached_property
    def reported(self) -> list[str]:
        """The free parameters that users see: all but those of a law's shape."""
        coordinates = self.target.coordinates
        return [name for name, is_reported in zip(coordinates.names, coordinates.is_reported) if is_reported]

    def summary(self, names: Sequence[str] | None = None, interval: Interval = USUAL) -> pd.DataFrame:
        """One row for each parameter that is `reported`, or for each of `names`."""
        coordinates, names = self.target.coordinates, list(self.reported if names is None else names)
        values, weights = self.quantiles, PROBIT_WEIGHTS
        if self.approximation.is_sample:
            values, weights = coordinates.reported(self.approximation.means).T, self.approximation.weights
        table = summarise(values, weights, self.quantiles, interval)
        return interval.table(table[[coordinates.column(name) for name in names]], pd.Index(names, dtype=object))

    def latent(self, name: str, transform: str | None = None, interval: Interval = USUAL) -> Array:
        """The summary's five columns for each entry of a latent or a field; with "exp", for its exponential.

        A latent of more than two classes has a column for the probability of each.
        """
        names = [v.name for table in self.model.tables for v in table.latents] + [f.name for f in self.model.fields]
        if name not in names:
            raise ModelError(f"The model has no latent {name!r}. {suggest(name, names)}")
        with _working(f"Summarising {name}"):
            curved = is_curved(self.target, name)
            is_factor = any(v.name == name and v.is_factor for table in self.model.tables for v in table.latents)
            is_wild = self.approximation.is_sample and self.record.get("rule") != "emulated"  # no smooth rule held it
            points = self.approximation.support(256 if is_wild or is_factor else 48, curved)
            points = points[self.target.coordinates.is_possible(self.target.coordinates.values(points))]
            if self.approximation.is_sample:  # matching the moments can push a stray point to where nothing is possible
                points = points[have_density(self.target, points)]
            centre, moments = latent_moments(self.target, name, points, np.full(len(points), 1 / len(points)))
            if is_factor:
                return (moments / moments.sum(0)).T
            table = summarise_moments(centre, moments, transform, interval)
            finer: Iterable[tuple[Array, Array]] = ()
            if has_strong_shape(moments):  # four moments cannot describe a second mode
                if mixing_classes(self.target, name):
                    rows, by_class = np.flatnonzero(table[:, 1] > 0), class_moments(self.target, name, points)
                    finer = [(rows, centre[rows, None] + class_quantiles(by_class[..., rows], interval.probabilities))]
                elif curved:
                    finer = node_quantiles(self.target, name, points, interval.probabilities)
            for rows, quantiles in finer:
                table[rows, 2:] = quantiles if transform is None else np.exp(quantiles)
            return table

    @linear_algebra_guard()
    def draws(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Joint draws of every parameter, fixed and derived ones too."""
        coordinates = self.target.coordinates
        points = self.approximation.sample(count, rng)
        with np.errstate(all="ignore"):
            # The far tail of an expansion can cross a limit, such as a shape of zero.
            while (impossible := ~coordinates.is_possible(values := coordinates.values(points))).any():
                points[impossible] = self.approximation.sample(int(impossible.sum()), rng)
        return dict(zip(coordinates.labels, values.T))

    def points(self, draws: Mapping[str, Array]) -> Array:
        """Draws of the parameters in the target's coordinates."""
        coordinates, count = self.target.coordinates, len(next(iter(draws.values())))
        return coordinates.internal(np.reshape([draws[name] for name in coordinates.names], (-1, count)).T)

    def latent_draws(self, draws: Mapping[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """A draw of every latent and field to go with each draw of the parameters."""
        with _working("Drawing"):
            return draw_latents(self.target, self.points(draws), rng)

    @cached_property
    def log_marginal_likelihood(self) -> float:
        with _working("Marginal likelihood"):
            return log_evidence(self.target, self.approximation, self.record)


def infer(model: Model, int_strategy: str = "auto", strategy: str = "units") -> Posterior:
    return posterior_of(LogPosterior(model, strategy), int_strategy)


def posterior_of(target: LogPosterior, int_strategy: str = "auto", mode: Mode | None = None) -> Posterior:
    """`mode` is the target's, if that has been found already."""
    with _working("Fitting"):
        return Posterior(target, *integrate(target, int_strategy, mode))
