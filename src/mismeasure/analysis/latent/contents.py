"""What a result holds, in the terms of the description: its outcomes and its latent values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.assess.withholding import read_given_outcome, withhold
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.assembly.builder import Compiled
from mismeasure.model.description import Equation, Model, Table
from mismeasure.study.covariates.naive import naive_values
from mismeasure.study.study import Study


@dataclass(frozen=True, eq=False)
class OutcomeRows:
    """One outcome's `equation` in its `table`, whose rows are at the positions `kept` among the `labels`.

    The rows `seen` have an outcome, `recorded` as it stands in the data. `withheld(chosen)` is the model without the
    outcome in those rows, and `scored` names all that goes with it.
    """

    name: str
    table: Table
    equation: Equation
    labels: pd.Index
    kept: Array
    seen: Array
    recorded: Array
    withheld: Callable[[Array], Model]
    scored: tuple[str, ...]
    event: Array | None = None
    is_surveyed: bool = False

    @property
    def seen_labels(self) -> pd.Index:
        return self.labels[self.kept[self.seen]]


@dataclass(frozen=True, eq=False)
class LatentValues:
    """A true variable or an effect. The value with the k-th label is `natural(source[nodes[k]])`; with no source, zero.

    `title` heads its draws, and `axis` names its labels in ArviZ.
    """

    title: str
    axis: str
    source: str | None
    nodes: Array
    labels: pd.Index
    natural: Callable[[Array], Array] = np.asarray
    is_discrete: bool = False

    def of(self, drawn: Mapping[str, Array], count: int) -> Array:
        """As (draw, label), from draws of the sources."""
        return self.natural(drawn[self.source][:, self.nodes]) if self.source else np.zeros((count, len(self.nodes)))

    def position(self, label: Any) -> int:
        return _position(self.labels, label, f"value of {self.title}")

    @property
    def example(self) -> str:
        return repr(self.labels[:1].tolist()[0])


@dataclass(frozen=True, eq=False)
class Contents:
    outcomes: tuple[OutcomeRows, ...]
    latents: Mapping[str, LatentValues]

    def latent(self, name: str, others: Any = ()) -> LatentValues:
        """`others` are further names that the caller would have taken."""
        if not isinstance(name, str) or name not in self.latents:
            what = "parameter, true variable or random effect" if others else "true variable or random effect"
            raise ModelError(f"The fit has no {what} {name!r}. {suggest(name, [*self.latents, *others])}")
        return self.latents[name]

    def row(self, label: Any) -> tuple[OutcomeRows, int]:
        """The outcome and the row of its table that have this label, which among several is (outcome, row)."""
        rows = [
            pd.DataFrame({"outcome": k, "row": range(len(one.kept))}, one.labels[one.kept])
            for k, one in enumerate(self.outcomes)
        ]
        table = self.joined(rows)
        outcome, row = table.iloc[_position(table.index, label, "row of the fit")]
        return self.outcomes[outcome], int(row)

    def joined(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        """One table for each outcome. Several are stacked under their names."""
        names = [outcome.name for outcome in self.outcomes]
        return tables[0] if len(tables) == 1 else pd.concat(tables, keys=names, names=["outcome", "row"])


def _position(labels: pd.Index, label: Any, what: str) -> int:
    wanted = pd.Index([label], tupleize_cols=False)
    found = labels.to_flat_index().get_indexer_for(wanted) if pd.api.types.is_hashable(label) else []
    if len(found) != 1 or found[0] < 0:
        raise ModelError(f"{label!r} is not the label of exactly one {what}, as {labels[:1].tolist()[0]!r} may be.")
    return int(found[0])


def outcome_of(study: Study) -> OutcomeRows:
    """An outcome that is itself mismeasured or censored is `recorded` as it was read."""
    response, name = study.response, study.specification.formula.response.name
    recorded = np.nan_to_num(response.y).astype(int if study.family.is_discrete else float)
    if isinstance(latent := study.outcome.response, str) and latent in study.variables:
        recorded = naive_values(study.variables[latent]).values
        recorded = np.log(recorded) if study.variables[latent].error.is_log else recorded
    scored = (*study.scored, *(f"the readings of {x}" for x in read_given_outcome(study)))
    rows = study.rows.source.labels, study.rows.kept, response.seen, recorded
    event = response.event if study.family.is_survival else None
    return OutcomeRows(
        name, study.table, study.outcome, *rows, partial(withhold, study), scored, event, bool(study.survey)
    )


def of_study(study: Study) -> Contents:
    latents = {
        name: LatentValues(f"effect({name})", f"level({name})", effect.source, effect.nodes, effect.labels())
        for name, effect in study.effects.items()
    }
    for name, variable in study.variables.items():
        placed = variable.units.codes, study.rows.frame.labels
        latents[name] = LatentValues(f"true({name})", "row", name, *placed, variable.natural, bool(variable.levels))
    return Contents((outcome_of(study),), latents)


def of_compiled(compiled: Compiled) -> Contents:
    latents = {
        name: LatentValues(
            f"effect({name})", f"level({name})", None if one.vanishes else one.block.source, one.block.nodes, one.labels
        )
        for name, one in compiled.effects.items()
    }
    tables = (table for table in compiled.model.tables if table.name in compiled.outcomes)
    return Contents(tuple(_own_outcome(compiled.model, table) for table in tables), latents)


def _own_outcome(model: Model, table: Table) -> OutcomeRows:
    (equation,) = table.equations
    columns = equation.likelihood.columns(np.asarray(equation.response))
    rows = pd.RangeIndex(table.rows), np.arange(table.rows), ~np.isnan(columns["y"]), columns["y"]
    withheld = partial(_without, model, table)
    return OutcomeRows(table.name, table, equation, *rows, withheld, (table.name,), columns.get("event"))


def _without(model: Model, table: Table, chosen: Array) -> Model:
    (equation,) = table.equations
    bare = replace(table, equations=(replace(equation, response=np.where(chosen, np.nan, equation.response)),))
    return replace(model, tables=tuple(bare if one is table else one for one in model.tables))
