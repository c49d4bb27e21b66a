"""Joint posterior draws, as a table and for ArviZ."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import whole
from mismeasure.analysis.assess.loo import pointwise_of
from mismeasure.analysis.latent.contents import Contents, LatentValues, OutcomeRows
from mismeasure.analysis.predict.forecast import Forecast
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.likelihoods.base import IncompleteLikelihoodError
from mismeasure.results.baseline import BaselineModes, baseline_state
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, joint_latents
from mismeasure.study import limits

CHAINS = 4
MOST_ENTRIES = 200_000_000
BUDGET = 1.5e7  # in units of `Target.cost`


Imputer = tuple[Contents, Posterior] | None
Group = dict[str, tuple[Array, dict[str, Any]]]  # each variable's values, and any labels along its last axis


class Draws:
    """Independent draws of the parameters, and of the latent values asked for. Those come from any `imputer`."""

    def __init__(
        self, contents: Contents, posterior: Posterior, count: int, rng: np.random.Generator, imputer: Imputer = None
    ) -> None:
        names = posterior.reported
        limits.within(count * len(names), MOST_ENTRIES, "numbers to draw", "Ask for fewer draws.")
        self.contents, self.posterior, self.count, self.rng = contents, posterior, count, rng
        self.imputer = imputer
        drawn = posterior.draws(count, rng)
        self.parameters = {name: drawn[name] for name in names}
        self.points, self.jumps_at = posterior.points(drawn), BaselineModes(posterior)

    def latents(self, include: Iterable[str], sources: Iterable[str] = ()) -> tuple[dict[LatentValues, Array], dict]:
        """Draws of the named true variables and random effects, and of the other `sources`."""
        if self.imputer and include:
            return Draws(*self.imputer, self.count, self.rng).latents(include)[0], self.latents((), sources)[1]
        chosen = [self.contents.latent(name) for name in ([include] if isinstance(include, str) else include)]
        size = sum(len(values.nodes) for values in chosen)
        limits.within(self.count * size, MOST_ENTRIES, "numbers to draw", "Ask for fewer draws.")
        wanted = {values.source for values in chosen if values.source} | set(sources)
        drawn = joint_latents(self.posterior.target, self.points, sorted(wanted), self.rng)
        return {values: values.of(drawn, self.count) for values in chosen}, drawn

    def table(self, include: Iterable[str]) -> pd.DataFrame:
        index = pd.RangeIndex(self.count, name="draw")
        parts = [pd.DataFrame(self.parameters, index)]
        for values, drawn in self.latents(include)[0].items():
            names = [f"{values.title}[{label}]" for label in values.labels]
            parts.append(pd.DataFrame(drawn, index, names, copy=False))
        return pd.concat(parts, axis=1)

    def replicates(self, outcome: OutcomeRows, shared: dict[str, Array]) -> Array:
        """New outcomes for the rows that have one. A row's own latents are drawn given its measurements alone."""
        seen = outcome.seen
        table = next(table for table in outcome.withheld(seen).tables if table.name == outcome.table.name)
        forecast = Forecast(self.posterior, self.points, table, shared, outcome.equation.name)
        outcomes = np.empty((self.count, len(seen)))
        baseline = baseline_state(self.posterior, self.points, self.rng, self.jumps_at)
        for block in forecast.blocks(lambda _: self.rng):
            outcomes[:, block.rows] = block.equation.likelihood.simulate(
                block.eta, {**block.state, **baseline}, self.rng
            )
        return (outcomes if seen.all() else outcomes[:, seen]).astype(outcome.recorded.dtype, copy=False)

    def groups(self, include: Iterable[str], pointwise: bool) -> dict[str, Group]:
        """ArviZ's groups."""
        outcomes = self.contents.outcomes
        chosen, drawn = self.latents(include, [k.source for one in outcomes for k in one.table.links if pointwise])
        groups: dict[str, Group] = defaultdict(dict)
        groups["posterior"] = {name: (values, {}) for name, values in self.parameters.items()}
        groups["posterior"] |= {one.title: (values, {one.axis: one.labels}) for one, values in chosen.items()}
        for outcome in outcomes:
            name, seen = outcome.name, outcome.seen
            rows = {"observation" if len(outcomes) == 1 else f"observation({name})": outcome.seen_labels}
            groups["observed_data"][name] = outcome.recorded[seen], rows
            if outcome.event is not None:
                groups["constant_data"][name] = outcome.event[seen].astype(int), rows
            if pointwise and not outcome.is_surveyed:
                logs = pointwise_of(outcome, self.posterior).interpolated(self.points, self.jumps_at)
                groups["log_likelihood"][name] = logs, rows
            if pointwise:
                with suppress(IncompleteLikelihoodError):  # a user's likelihood need not say how to simulate
                    replicates = self.replicates(outcome, drawn)
                    groups["posterior_predictive"][name] = replicates, rows
        return groups


def to_arviz(
    contents: Contents,
    posterior: Posterior,
    draws: int | None,
    rng: np.random.Generator,
    include: Any,
    pointwise: bool,
    imputer: Imputer,
) -> Any:
    try:
        import arviz
        import xarray
    except ImportError:
        raise ModelError("to_arviz needs ArviZ. Install it with: pip install arviz") from None
    rows = sum(outcome.table.rows for outcome in contents.outcomes)
    work = max(posterior.target.cost, 2 * rows) if pointwise or include else 0
    count = affordable(work, BUDGET, 256, 4096) if draws is None else whole(draws, "draws", CHAINS)
    limits.within(pointwise * count * rows, MOST_ENTRIES, "numbers to draw", "Use pointwise=False.")
    groups = Draws(contents, posterior, CHAINS * -(-count // CHAINS), rng, imputer).groups(include, pointwise)
    attributes = {"inference_library": "mismeasure", "inference_library_version": version("mismeasure")}
    datasets: dict[str, Any] = {
        group: xarray.Dataset({_variable_name(name): _array(*entry, group) for name, entry in entries.items()})
        for group, entries in groups.items()
    }
    datasets = {group: dataset.assign_attrs(attributes) for group, dataset in datasets.items()}
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


def _variable_name(name: str) -> str:
    """A slash would make a path in a tree of datasets, and no variable may share the name of an axis."""
    return name.replace("/", "÷") + "_" * (name in ("chain", "draw", "sample", "row", "observation"))


def _array(values: Array, labels: dict[str, pd.Index], group: str) -> Any:
    from xarray import DataArray

    axes = {_variable_name(axis).rstrip("_"): _coordinate(index) for axis, index in labels.items()}
    if not group.endswith("_data"):
        values = values.reshape(CHAINS, -1, *values.shape[1:])
        axes = {"chain": np.arange(CHAINS), "draw": np.arange(values.shape[1]), **axes}
    return DataArray(values, axes, list(axes))


def _coordinate(index: pd.Index) -> Array:
    """The labels, or positions where they are not one distinct value a row."""
    return index.to_numpy() if index.is_unique and index.nlevels == 1 else np.arange(len(index))
