"""The structured components of `effects`, in the outcome's equation or in an exposure model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.model.components.base import Component
from mismeasure.model.components.effect import Effect
from mismeasure.model.description import Term
from mismeasure.model.roles import Role
from mismeasure.study.data.columns import as_numbered
from mismeasure.study.data.frames import Frame
from mismeasure.study.predictor.builder import Builder, RandomEffect, TableBuilder
from mismeasure.study.predictor.regression import Naming


def structured_terms(
    builder: Builder,
    table: TableBuilder,
    effects: Mapping[str, Component],
    naming: Naming,
    unit: float,
    others: Sequence[Frame] = (),
) -> list[Term]:
    """Link the effects into a table. `others` are the frames of any tables that will share them, in later calls."""
    terms = []
    for key, component in effects.items():
        settle = partial(_settle, key, component, [table.frame, *others], naming, unit)
        effect = builder.learn(("effect", naming(key)), settle)
        if builder.is_replay and not effect.block.fields:  # independent levels, so new rows may bring new ones
            effect = settle()
        if builder.is_first(("effect", effect.name)):
            _declare(builder, effect)
        if source := builder.effects[effect.name].source:
            table.link(source, _entries(builder, table, key, effect))
            terms.append(Term(1.0, (source,)))
    return terms


def _settle(key: str, component: Component, frames: list[Frame], naming: Naming, unit: float) -> Effect:
    columns = component.key_columns(key)
    if component.is_continuous:
        seen = np.unique(np.concatenate([points_in(frame, component, key) for frame in frames]))
    else:
        seen = _seen(frames, columns[0], component.all_levels(None))
    stated = component.copy_levels
    copies = {role: _seen(frames, name, stated.get(role)) for role, name in component.copy_columns(key).items()}
    component, name = component.with_copies(copies), naming(key)
    levels = component.all_levels(seen)
    assert levels is not None
    block = component.describe(name, levels, unit)
    if naming.owner:
        block = block.renamed({p.name: naming(p.name.replace(name, key)) for p in block.parameters})
    return Effect(name, component, levels, block)


def _seen(frames: list[Frame], column: str, own: Array | None) -> Array:
    found = [frame.categories(column).levels for frame in frames]
    if own is not None and pd.Index(own).dtype.kind in "if":  # a text file gives a graph's "01" as 1
        found = [as_numbered(levels) for levels in found]
    first, *others = map(pd.Index, found)
    return (first.append(others).unique().sort_values() if others else first).to_numpy()


def points_in(frame: Frame, component: Component, key: str) -> Array:
    """Each row's level of a component that has coordinates."""
    columns = component.key_columns(key)
    for name in columns:
        frame.refuse(frame.empty(name), f"Column {name!r} is empty", "Every row needs its coordinates.")
    return component.as_levels({name: frame.numbers(name) for name in columns}, key).to_numpy()


def _declare(builder: Builder, effect: Effect) -> None:
    block = effect.block
    with builder.writing(Role.EFFECT):
        for parameter in block.parameters:
            builder.declare(parameter)
    vanishes = block.amplitude is not None and builder.is_zero(block.amplitude)
    for parameter in (builder.parameters[own.name] for own in block.parameters if vanishes):
        if parameter.is_free:  # nothing informs it, so it must not be reported as an estimate
            builder.parameters[parameter.name] = replace(parameter, prior=float(parameter.prior_quantile(0.5)))
    source = None if vanishes else block.source
    builder.effects[effect.name] = RandomEffect(tuple(effect.labels.tolist()), source, block.nodes, effect)
    builder.blocks += [block] * (not vanishes)


def copies_in(table: TableBuilder, key: str, effect: Effect) -> Array:
    """The position of each row's replicate and group."""
    copy, columns = np.zeros(table.rows, int), effect.component.copy_columns(key)
    for role, levels in effect.component.copy_levels.items():
        copy = copy * len(levels) + _codes(table, columns[role], levels)
    return copy


def _codes(table: TableBuilder, column: str, levels: Any) -> Array:
    table.frame.refuse(table.frame.empty(column), f"Column {column!r} is empty", "Every row needs its level.")
    return table.scope.codes(column, tuple(pd.Index(levels).tolist()))


def _entries(builder: Builder, table: TableBuilder, key: str, effect: Effect) -> Array:
    """Each row's entry of the source. New rows at new points get entries past its end: see `RandomEffect.beyond`."""
    component, copy = effect.component, copies_in(table, key, effect)
    if not component.is_continuous:
        return effect.block.nodes[
            copy * len(effect.levels) + _codes(table, component.key_columns(key)[0], effect.levels)
        ]
    points = points_in(table.frame, component, key)
    position = pd.Index(effect.levels).get_indexer(pd.Index(points))
    entries = effect.block.nodes[copy * len(effect.levels) + position]
    if (is_new := position < 0).any():
        entries[is_new] = effect.block.fields[0].size + np.arange(is_new.sum())
        builder.effects[effect.name] = replace(builder.effects[effect.name], beyond=(points[is_new], copy[is_new]))
    return entries
