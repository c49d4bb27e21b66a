"""Joint posterior draws, as a table and for ArviZ."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import whole
from mismeasure.analysis.assess.loo import outcome_labels, pointwise_of
from mismeasure.analysis.assess.withholding import withhold
from mismeasure.analysis.predict.forecast import Forecast
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, suggest
from mismeasure.results.baseline import baseline_state
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, joint_latents
from mismeasure.study import limits
from mismeasure.study.covariates.naive import naive_values
from mismeasure.study.study import Study

CHAINS = 4
MOST_ENTRIES = 200_000_000
BUDGET = 4e7  # in units of `Target.cost`


class Draws:
    """Independent draws of the parameters, and of the latent values asked for."""

    def __init__(self, study: Study, posterior: Posterior, count: int, rng: np.random.Generator) -> None:
        names = posterior.reported
        limits.within(count * len(names), MOST_ENTRIES, "numbers to draw", "Ask for fewer draws.")
        self.study, self.posterior, self.count, self.rng = study, posterior, count, rng
        drawn = posterior.draws(count, rng)
        self.parameters = {name: drawn[name] for name in names}
        self.points = posterior.points(drawn)

    def latents(self, include: Iterable[str], sources: Iterable[str] = ()) -> tuple[dict[str, pd.DataFrame], dict]:
        """The named true variables and random effects, a column for each row or level; and `sources` as they are."""
        study, effects = self.study, self.study.effects
        include = [include] if isinstance(include, str) else list(include)
        for name in include:
            if name not in study.variables and name not in effects:
                known = [*study.variables, *effects]
                raise ModelError(f"The fit has no true variable or random effect {name!r}. {suggest(name, known)}")
        size = sum(study.rows.frame.rows if name in study.variables else len(effects[name].levels) for name in include)
        limits.within(self.count * size, MOST_ENTRIES, "numbers to draw", "Ask for fewer draws.")
        wanted = {name if name in study.variables else effects[name].source for name in include} | set(sources)
        drawn = joint_latents(self.posterior.target, self.points, sorted(filter(None, wanted)), self.rng)
        return {name: self._table(name, drawn) for name in include}, drawn

    def _table(self, name: str, drawn: dict[str, Array]) -> pd.DataFrame:
        if variable := self.study.variables.get(name):
            values, labels = variable.natural(drawn[name])[:, variable.units.codes], self.study.rows.frame.labels
        else:
            effect = self.study.effects[name]
            values = (
                drawn[effect.source][:, effect.nodes] if effect.source else np.zeros((self.count, len(effect.nodes)))
            )
            labels = effect.labels().to_flat_index()
        return pd.DataFrame(values, columns=labels, copy=False)

    def table(self, include: Iterable[str]) -> pd.DataFrame:
        index = pd.RangeIndex(self.count, name="draw")
        parts = [pd.DataFrame(self.parameters, index)]
        for name, table in self.latents(include)[0].items():
            parts.append(table.set_axis([f"{self._title(name)}[{label}]" for label in table.columns], axis=1))
        return pd.concat(parts, axis=1).set_axis(index)

    def _title(self, name: str) -> str:
        return f"true({name})" if name in self.study.variables else f"effect({name})"

    def replicates(self, shared: dict[str, Array]) -> Array:
        """New outcomes for the rows that have one, with true values drawn given the measurements alone."""
        seen = self.study.response.seen
        forecast = Forecast(self.posterior, self.points, withhold(self.study, seen).tables[0], shared)
        outcomes, baseline = np.empty((self.count, len(seen))), baseline_state(self.posterior, self.points, self.rng)
        for block in forecast.blocks(lambda _: self.rng):
            outcomes[:, block.rows] = block.equation.likelihood.simulate(
                block.eta, {**block.state, **baseline}, self.rng
            )
        return outcomes if seen.all() else outcomes[:, seen]

    def groups(self, include: Iterable[str], pointwise: bool) -> dict[str, dict[str, tuple[Array, dict[str, Any]]]]:
        """ArviZ's groups. Each variable has its values and the labels along its last axis, if that is not the draws."""
        study, seen = self.study, self.study.response.seen
        tables, shared = self.latents(include, study.shared if pointwise else ())
        posterior: dict[str, Any] = {name: (values, {}) for name, values in self.parameters.items()}
        for name, table in tables.items():
            axis = "row" if name in study.variables else f"level({name})"
            posterior[self._title(name)] = table.to_numpy(), {axis: table.columns}
        name, rows = _outcome_name(study), {"observation": outcome_labels(study)}
        groups = {"posterior": posterior, "observed_data": {name: (_observed(study)[seen], rows)}}
        if study.family.is_survival:
            groups["constant_data"] = {name: (study.response.event[seen].astype(int), rows)}
        if pointwise and not study.survey:
            groups["log_likelihood"] = {name: (pointwise_of(study, self.posterior).log_densities(self.points), rows)}
        if pointwise:
            groups["posterior_predictive"] = {name: (self.replicates(shared).astype(_kind(study), copy=False), rows)}
        return groups


def _kind(study: Study) -> type:
    return int if study.family.is_discrete else float


def _outcome_name(study: Study) -> str:
    return study.specification.formula.response.name


def _observed(study: Study) -> Array:
    """An outcome that is itself mismeasured or censored is shown as it was recorded."""
    if isinstance(name := study.outcome.response, str):
        variable = study.variables[name]
        values = naive_values(variable).values
        return np.log(values) if variable.error.is_log else values
    return np.nan_to_num(study.response.y).astype(_kind(study))


def to_arviz(
    study: Study, posterior: Posterior, draws: int | None, rng: np.random.Generator, include: Any, pointwise: bool
) -> Any:
    try:
        import arviz
        import xarray
    except ImportError:
        raise ModelError("to_arviz needs ArviZ. Install it with: pip install arviz") from None
    work = max(posterior.target.cost, 2 * study.rows.frame.rows) if pointwise or include else 0
    count = affordable(work, BUDGET, 256, 4096) if draws is None else whole(draws, "draws", CHAINS)
    limits.within(pointwise * count * study.rows.frame.rows, MOST_ENTRIES, "numbers to draw", "Use pointwise=False.")
    groups = Draws(study, posterior, CHAINS * -(-count // CHAINS), rng).groups(include, pointwise)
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
