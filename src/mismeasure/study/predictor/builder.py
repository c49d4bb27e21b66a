"""Collects the parameters and tables of a model while a study is compiled."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.components.base import Block
from mismeasure.model.components.effect import Effect
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.description import Equation, Latent, Link, Model, Table
from mismeasure.model.parameters import Derived, Parameter
from mismeasure.model.priors import Prior
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.data.frames import Collapsed, Frame
from mismeasure.study.formula.expressions import Expression
from mismeasure.study.formula.scope import Scope
from mismeasure.study.predictor.units import ROWS, Units, combine, levels_of

Learnt = TypeVar("Learnt")
Names = TypeVar("Names", str, tuple[str, ...])


class TableBuilder:
    """A table of the description under construction, with a row for each of its `units`."""

    def __init__(self, units: Units) -> None:
        self.units, self.frame, self.rows = units, units.frame, units.rows
        self.scope = Scope(units.frame)
        self.true: dict[str, Expression] = {}  # each true variable within reach, as a function of its latent
        self.equations: list[Equation] = []
        self.latents: list[Latent] = []
        self.links: dict[str, Link] = {}

    def link(self, name: str, index: Array) -> None:
        self.links[name] = Link(name, name, index)

    def build(self) -> Table:
        parts = tuple(self.equations), tuple(self.latents), tuple(self.links.values())
        return Table(self.units.name, self.rows, *parts)


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """A random or structured effect: level k has entry `nodes[k]` of `source`. With no source it is fixed at zero.

    A structured one has its settled `component`. In a replay, `beyond` holds the points and copies of the rows that lie
    where the fit has no value. They link to entries past the source's end, which prediction must supply.
    """

    levels: tuple[Any, ...]
    source: str | None
    nodes: Array
    component: Effect | None = None
    beyond: tuple[Array, Array] | None = None

    def labels(self, name: str | None = None) -> pd.Index:
        return pd.Index(self.levels, name=name) if self.component is None else self.component.labels


@dataclass(eq=False)
class Builder:
    """`learnt` holds all that the first compilation took from the data. A replay reads it and adds nothing."""

    frame: Frame
    priors: Mapping[str, Prior | float]
    learnt: dict[Hashable, Any] = field(default_factory=dict)
    is_replay: bool = False

    def __post_init__(self) -> None:
        self.tables: dict[str, TableBuilder] = {}
        self.rows = self.table(Units(ROWS, self.frame))
        self.parameters: dict[str, Parameter] = {}
        self.stated: set[str] = set()  # the parameters whose prior or value the caller gave
        self.derived: list[Derived] = []
        self.blocks: list[Block] = []
        self.effects: dict[str, RandomEffect] = {}
        self.long_tables: dict[str, Frame] = {}  # each true variable's `readings`
        self._done: set[Hashable] = set()
        self._role, self._owner = Role.OUTCOME, ""

    @contextmanager
    def writing(self, role: Role, owner: str | None = None) -> Iterator[None]:
        """The parameters and equations that are added meanwhile get this role and, if it is given, this owner."""
        before = self._role, self._owner
        self._role, self._owner = role, self._owner if owner is None else owner
        yield
        self._role, self._owner = before

    def add(self, table: TableBuilder, equation: Equation) -> None:
        table.equations.append(replace(equation, role=self._role, owner=self._owner))

    def table(self, units: Units) -> TableBuilder:
        if units.name not in self.tables:
            self.tables[units.name] = TableBuilder(units)
        return self.tables[units.name]

    def learn(self, key: Hashable, compute: Callable[[], Learnt]) -> Learnt:
        if key not in self.learnt:
            if self.is_replay:
                raise DataError(f"These rows need {key}, which the data of the fit did not determine.")
            self.learnt[key] = compute()
        return self.learnt[key]

    def is_first(self, key: Hashable) -> bool:
        """Whether this is the first call with the key, for parameters that several equations share."""
        is_new = key not in self._done
        self._done.add(key)
        return is_new

    def setting(self, name: str, given: Any = None) -> Any:
        """The caller's prior or number: the one in `priors`, or else the one `given` to a constructor."""
        return self.priors.get(name, given)

    def parameter(self, name: str, default: Callable[[], Parameter], kind: str, given: Any = None) -> str:
        """Declare a parameter. The caller's prior is on it as reported, so it replaces the default's centring too."""
        if name in self.parameters:
            raise ModelError(f"Two parameters would be called {name!r}. Rename the column, or drop the repeated term.")
        limits.within(len(self.parameters) + 1, limits.PARAMETERS, "parameters")
        setting = self.setting(name, given)
        if setting is not None:
            self.stated.add(name)
        make = default if setting is None else lambda: Parameter(name, setting, kind)
        self.parameters[name] = self.learn(
            ("parameter", name), lambda: replace(make(), role=self._role, owner=self._owner)
        )
        return name

    def declare(self, parameter: Parameter) -> str:
        """Declare a parameter whose default is at hand."""
        return self.parameter(parameter.name, lambda: parameter, parameter.kind)

    def spread(self, name: str, scale: float, given: Any = None, if_zero: str | None = None) -> str:
        """Declare a standard deviation. If it may not be fixed at zero, `if_zero` says what to do instead."""
        self.parameter(name, lambda: spread_parameter(name, None, scale), "sd", given)
        if if_zero and self.is_zero(name):
            raise ModelError(f"{name!r} cannot be fixed at zero. {if_zero}")
        return name

    def start(self, name: str, value: float) -> None:
        if self.parameters[name].is_free:
            self.parameters[name] = replace(self.parameters[name], start=float(value))

    def is_zero(self, name: str) -> bool:
        return self.parameters[name].prior == 0

    def derive(self, name: Names, inputs: tuple[str, ...], function: Callable[..., Any]) -> Names:
        self.derived.append(Derived(name, inputs, function))
        return name

    def grouping(self, columns: tuple[str, ...]) -> TableBuilder:
        """The table with one row for each level of the combined columns."""
        label = ":".join(columns)
        if (name := levels_of(label)) not in self.tables:
            groups = combine(self.frame, columns)
            self.table(Units(name, Collapsed(self.frame, groups, label), groups))
        return self.tables[name]

    def model(self) -> Model:
        tables = [table.build() for table in self.tables.values() if table.equations]
        tables += [table for block in self.blocks for table in block.tables]
        fields = tuple(one for block in self.blocks for one in block.fields)
        return Model(tuple(self.parameters.values()), tuple(tables), fields, tuple(self.derived))
