"""Settles the scheme of a calibration from the caller's options and the readings."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from mismeasure.calibration.checks.chain import Tie, tie_methods
from mismeasure.calibration.spec.options import MethodOptions
from mismeasure.calibration.spec.readings import in_order
from mismeasure.calibration.spec.scheme import Instrument, Scheme
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.study import limits
from mismeasure.study.data.columns import spell

MOST_METHODS, MOST_SUBSTUDIES, MOST_FIXED_READERS = 40, 40, 200
STRAY_SHARE = 0.05  # of the readings on a positive scale, which error may push to zero or below


def method_options(
    readings: pd.DataFrame, reference: str, defaults: MethodOptions, given: Mapping[str, MethodOptions]
) -> dict[str, MethodOptions]:
    methods = list(readings["method"].unique())
    limits.within(len(methods), MOST_METHODS, "methods", "Check that `method` names the right column.")
    limits.within(readings["study"].nunique(), MOST_SUBSTUDIES, "substudies", "Pool those of one population.")
    given = {spell(name): options for name, options in given.items()}
    for name in (reference, *given):
        if name not in methods:
            raise ModelError(f"The readings have no method {name!r}. {suggest(name, methods)}")
        if not isinstance(given.get(name, defaults), MethodOptions):
            raise ModelError(f"`methods` takes a Method(...) for {name!r}, not {given[name]!r}.")
    if len(methods) == 1 and readings["reader"].nunique() == 1:
        raise DataError(f"{reference!r} is the only method and has no readers to compare, so nothing is calibrated.")
    # The reference defines the true value, so it has subject effects only when they are asked of it by name.
    plain = replace(defaults, subject_effects=False)
    return {name: given.get(name, MethodOptions()).over(plain if name == reference else defaults) for name in methods}


def settle(
    readings: pd.DataFrame, reference: str, options: Mapping[str, MethodOptions], share: Mapping[str, str]
) -> tuple[Scheme, dict[str, Tie]]:
    """The scheme, without the subject effects that are left to the design."""
    share = _resolved(share)
    against = {name: spell(one.against) for name, one in options.items() if one.against is not None}
    ties = tie_methods(readings, reference, against, share)
    methods = {name: _instrument(name, tie.parent, readings, options, share) for name, tie in ties.items()}
    for name, instrument in methods.items():
        if instrument.inherits and (instrument.parent is None or not methods[instrument.parent].readers):
            raise ModelError(f"{name!r} cannot inherit readers: it is not set against a method with reader effects.")
    present = readings.groupby("study", sort=False)["method"].unique()
    anchors = {study: next(name for name in methods if name in names) for study, names in present.items()}
    return Scheme(methods, anchors, share, bool((readings["occasion"] != "").any())), ties


def _resolved(share: Mapping[str, str]) -> dict[str, str]:
    """Follow each name to the end of its chain."""
    if not all(isinstance(name, str) for pair in share.items() for name in pair):
        raise ModelError("`share` maps names of parameters to names, as in {'reread~error_sd': 'toshiba~error_sd'}.")
    resolved = dict(share)
    for _ in share:
        resolved = {name: share.get(target, target) for name, target in resolved.items()}
    if circle := [name for name, target in resolved.items() if target in share]:
        raise ModelError(f"`share` runs in a circle through {circle[0]!r}. One name must stand for the others.")
    return resolved


def _pool(method: str, part: str, methods: Mapping[str, MethodOptions], share: Mapping[str, str]) -> list[str]:
    """The methods that have this part in common with `method`, its owner first."""
    owners = {name: share.get(f"{name}~{part}", f"{name}~{part}") for name in methods}
    pool = [name for name in methods if owners[name] == owners[method]]
    return sorted(pool, key=lambda name: f"{name}~{part}" in share)


def _instrument(
    name: str,
    parent: str | None,
    readings: pd.DataFrame,
    options: Mapping[str, MethodOptions],
    share: Mapping[str, str],
) -> Instrument:
    own, pool = options[name], _pool(name, "reader", options, share)
    if any(options[other].readers != own.readers for other in pool):
        raise ModelError(
            f"{' and '.join(map(repr, pool))} share their readers, so they need the same `readers` option."
        )
    readers = _readers(name, readings, options, share)
    kind = str(own.readers) if readers else "none"
    baseline = _baseline(name, readings, options, share) if kind == "fixed" else None
    if own.baseline is not None and kind != "fixed":
        raise ModelError(f"{name!r} has no fixed readers, so it takes no `baseline`.")
    typical = _typical(name, readings, options, share) if own.variance == "power" else None
    values = readings["value"][readings["method"] == name]
    if values.nunique() < 2:
        raise DataError(f"The readings by {name!r} do not vary, so it cannot be calibrated.")
    spread = float(values.std(ddof=0))
    return Instrument(
        parent, kind, readers, baseline, own.inherit_readers, typical, spread, own.subject_effects is True
    )


def _readers(
    name: str, readings: pd.DataFrame, options: Mapping[str, MethodOptions], share: Mapping[str, str]
) -> tuple[str, ...]:
    column = readings["reader"][readings["method"].isin(_pool(name, "reader", options, share))]
    if options[name].readers == "none" or (column == "").all():
        return ()
    if empty := int((column == "").sum()):
        raise DataError(
            f"{empty:,} of the {len(column):,} readings by {name!r} have no reader. Fill them in, give them a label "
            "of their own, or set readers='none'."
        )
    if options[name].readers == "fixed":
        limits.within(column.nunique(), MOST_FIXED_READERS, f"fixed readers of {name!r}", "Set readers='random'.")
    return in_order(column.unique())


def _baseline(name: str, readings: pd.DataFrame, options: Mapping[str, MethodOptions], share: Mapping[str, str]) -> str:
    """An intercept is that of the baseline reader, so methods that share one must agree on who that is."""
    readers = _readers(name, readings, options, share)
    pool = _pool(name, "reader", options, share)
    if stated := [spell(options[other].baseline) for other in pool if options[other].baseline is not None]:
        if stated[0] not in readers:
            raise ModelError(f"The baseline {stated[0]!r} is not a reader of {name!r}. {suggest(stated[0], readers)}")
        return stated[0]
    twins = [other for other in _pool(name, "Intercept", options, share) if options[other].readers == "fixed"]
    wanted = [spell(options[other].baseline) for other in twins if options[other].baseline is not None]
    teams = [team for other in twins if (team := _readers(other, readings, options, share))]
    common = [reader for reader in wanted or readers if all(reader in team for team in teams)]
    if not common:
        raise ModelError(
            f"{' and '.join(map(repr, twins))} share an intercept but have no baseline reader in common. Name each "
            "one's `baseline`, which says that those readers agree, or set readers='random'."
        )
    return common[0]


def _typical(
    name: str, readings: pd.DataFrame, options: Mapping[str, MethodOptions], share: Mapping[str, str]
) -> float:
    """Methods that share an error sd must state it at the same mean."""
    values = readings["value"][readings["method"] == name]
    if (count := int((values <= 0).sum())) > STRAY_SHARE * len(values):
        raise DataError(
            f"{count:,} of the readings by {name!r} are zero or negative, but a variance that is a power of the mean "
            "needs a positive scale. Set variance='constant' for it."
        )
    pool = _pool(name, "error_sd", options, share)
    stated = {options[other].typical for other in pool} - {None}
    if len(stated) > 1:
        raise ModelError(f"{' and '.join(map(repr, pool))} share an error sd, so they need the same `typical`.")
    return float(next(iter(stated), None) or readings["value"][readings["method"].isin(pool)].median())
