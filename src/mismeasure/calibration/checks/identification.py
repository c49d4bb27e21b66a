"""Refuses a calibration that only its default priors would identify.

The readings' covariances must determine the slopes and spreads, and their means the rest. A parameter is determined
if no change to it, offset by changes to the others, leaves all those moments as they were. Slopes get no credit for
a difference between the means of substudies, nor spreads for the shape of the variance: both are too weak to rely on.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from mismeasure.arrays import Array, Numeric
from mismeasure.calibration.checks.chain import LEAST_PAIRS
from mismeasure.calibration.spec.readings import number
from mismeasure.calibration.spec.scheme import OCCASION_SD, TRUE_SD, Scheme
from mismeasure.exceptions import ModelError
from mismeasure.model.parameters import Parameter

Values = Mapping[str, Numeric]
APART, SAME_OCCASION, SAME_READING = range(3)


@dataclass(frozen=True, eq=False)
class Moments:
    """The means and covariances that a set of readings shows."""

    readings: pd.DataFrame

    @cached_property
    def pairs(self) -> list[tuple[str, str, str, int]]:
        """(substudy, method, method, closeness) for each way in which two readings of a subject occur often enough."""
        found = []
        for study, rows in self.readings.groupby("study", sort=False):
            codes, methods = pd.factorize(rows["method"])
            groups = number(rows, "subject"), number(rows, "subject", "occasion"), np.arange(len(rows))
            counts = [sparse.csr_array((np.ones(len(rows)), (group, codes))) for group in groups]
            within = np.array([(count.T @ count).toarray() for count in counts])
            exactly = -np.diff(within, axis=0, append=0)
            found += [(study, methods[i], methods[j], k) for k, i, j in np.argwhere(exactly >= LEAST_PAIRS) if i <= j]
        return found

    def covariances(self, scheme: Scheme, values: Values) -> list[Numeric]:
        result = []
        for study, first, second, closeness in self.pairs:
            true = values[scheme.shared(TRUE_SD(study))] ** 2
            true = true + (closeness != APART) * values.get(OCCASION_SD, 0.0) ** 2
            own = values.get(scheme.name(first, "subject_sd"), 0.0) ** 2
            own = own + (closeness == SAME_READING) * values[scheme.name(first, "error_sd")] ** 2
            result.append(
                scheme.line(values, first)[1] * scheme.line(values, second)[1] * true + (first == second) * own
            )
        return result

    def means(self, scheme: Scheme, values: Values) -> list[Numeric]:
        cells = self.readings[["study", "method", "reader"]].assign(inherited=scheme.inherited(self.readings))
        result = []
        for study, method, reader, inherited in cells.drop_duplicates().itertuples(index=False):
            intercept, slope = scheme.line(values, method)
            mean = intercept + slope * scheme.true_mean(values, study)
            if inherited:
                effect = scheme.effect(str(scheme.methods[method].parent), inherited)
                mean = mean + values[scheme.name(method, "slope")] * values.get(effect or "", 0.0)
            result.append(mean + values.get(scheme.effect(method, reader) or "", 0.0))
        return result


def _undetermined(moments: Callable[[Values], list[Numeric]], every: Collection[str], unknown: list[str]) -> list[str]:
    """Those in the null space of the moments' Jacobian, taken by complex steps at a point with no coincidences."""
    if not unknown:
        return []
    point = dict(zip(every, np.random.default_rng(0).uniform(0.8, 1.25, len(every))))
    steps = dict(zip(unknown, 1e-20j * np.eye(len(unknown))))
    values = {name: value + steps.get(name, np.zeros(len(unknown))) for name, value in point.items()}
    jacobian = 1e20 * np.imag([np.zeros(len(unknown)), *moments(values)])
    null: Array = linalg.null_space(np.linalg.qr(jacobian, mode="r"), rcond=1e-9)
    return [name for name, row in zip(unknown, null) if np.linalg.norm(row) > 1e-6]


def _open_spreads(scheme: Scheme, moments: Moments, stated: Collection[str]) -> list[str]:
    """Of the slopes and sds. The intercepts are left to the means."""
    names, intercepts = _spread_names(scheme), {scheme.name(method, "Intercept") for method in scheme.methods}
    unknown = [name for name in names if name not in stated and name not in intercepts]
    return _undetermined(lambda values: moments.covariances(scheme, values), names, unknown)


def with_subject_effects(scheme: Scheme, moments: Moments, methods: Collection[str], stated: Collection[str]) -> Scheme:
    """Give them to each of these methods whose replicates tell them from its error, or whose prior is stated."""
    for method in methods:
        trial = replace(
            scheme, methods={**scheme.methods, method: replace(scheme.methods[method], has_subject_effects=True)}
        )
        name = scheme.name(method, "subject_sd")
        is_asked = name in stated or f"{method}~subject_sd" in (*scheme.share, *scheme.share.values())
        if is_asked or name not in _open_spreads(trial, moments, stated):
            scheme = trial
    return scheme


def _spread_names(scheme: Scheme) -> list[str]:
    """The names that `Moments.covariances` reads."""
    names = [scheme.shared(TRUE_SD(study)) for study in scheme.anchors] + [OCCASION_SD] * scheme.has_occasions
    for method, instrument in scheme.methods.items():
        parts = ["error_sd", *["subject_sd"] * instrument.has_subject_effects]
        names += [scheme.name(method, part) for part in parts + ["Intercept", "slope"] * bool(instrument.parent)]
    return list(dict.fromkeys(names))


def check_identified(
    scheme: Scheme, moments: Moments, parameters: Mapping[str, Parameter], stated: Collection[str]
) -> None:
    _refuse(
        _open_spreads(scheme, moments, stated),
        "add replicates or a third method on the same subjects, `share` an error sd with a method that has them",
    )
    unknown = [name for name, one in parameters.items() if one.kind == "coefficient" and name not in stated]
    _refuse(
        _undetermined(lambda values: moments.means(scheme, values), parameters, unknown),
        "add subjects that these readers and methods have in common with the others, set readers='random'",
    )
    for method, instrument in scheme.methods.items():
        name = scheme.reader_sd(method)
        teams = [other.readers for key, other in scheme.methods.items() if scheme.reader_sd(key) == name]
        if instrument.reader_effects == "random" and max(map(len, teams)) < 2 and name not in stated:
            _refuse([name], f"give {method!r}, which has one reader, Method(readers='fixed')")


def _refuse(names: list[str], remedies: str) -> None:
    if names:
        raise ModelError(
            f"These readings do not identify {', '.join(map(repr, names))}, so only default priors would decide. To "
            f"mend this, {remedies}, or state what you know, as priors={{{names[0]!r}: ...}}."
        )
