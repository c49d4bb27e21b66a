"""A calibration as the measurement model of a true covariate in an outcome model.

The calibration's parameters become parameters of that model, so their uncertainty is common to all rows. What the
substudies said of them enters as one multivariate normal likelihood with the mean and covariance of their draws.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from mismeasure.arrays import Array
from mismeasure.calibration.apply.inverse import inverse_values
from mismeasure.calibration.checks.consistency import check_cohort
from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.model.tables import reader_tables, with_readings
from mismeasure.calibration.spec.readings import Roles, labels
from mismeasure.calibration.spec.scheme import Instrument, Scheme
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.model.components.base import Block
from mismeasure.model.description import Equation, Table
from mismeasure.model.likelihoods import ReplicatesLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import LOG_TWO_PI, GaussianPrior
from mismeasure.study.covariates.measurements.base import Direct
from mismeasure.study.covariates.observations import Observations
from mismeasure.study.covariates.part import Lines, StandIn
from mismeasure.study.covariates.reader import Reader
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame
from mismeasure.study.predictor.builder import Builder
from mismeasure.wording import listed

VAGUE = 100.0  # the sd of each parameter's own prior, in sds of its draws
SLACK = 1e-6  # added to the diagonal of their correlations, which are 1 where fixed slopes make two lines equal
Names = tuple[str, ...]
SMALLEST = 0.01  # of the reference's spread: the least rough value whose logarithm is taken


@dataclass(frozen=True, eq=False)
class Covariate:
    estimates: Estimates
    columns: Roles

    @property
    def covariate(self) -> "Covariate":
        """So that it can stand for its calibration, as it does in a saved fit."""
        return self

    def measurement(self, measured: Names, method: Names, reader: Names) -> "CalibratedReadings":
        return CalibratedReadings(measured, self.estimates, self.columns, method, reader)


@dataclass(frozen=True, eq=False)
class CalibratedReadings(Direct):
    """Raw readings by methods that `estimates` put on one scale. `method` and `reader` have one entry, or one for each
    of `measured`; without, the columns are those of the calibration's `roles`."""

    estimates: Estimates
    roles: Roles
    method: Names
    reader: Names

    is_estimated = False

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        """The admitted readings, and each unit's rough true value or NaN."""
        units = reader.frame.rows
        parts = [self._column(reader.source, reader.unit, position) for position in range(len(self.measured))]
        readings = pd.concat(parts, ignore_index=True)
        readings = self.estimates.admit(readings).assign(unit=readings["unit"], column=readings["column"])
        inverses = pd.Series(inverse_values(self.estimates, readings))
        rough = inverses.groupby(readings["unit"]).mean().reindex(range(units)).to_numpy()
        if reader.coding.is_log:
            scheme = self.estimates.scheme
            rough = np.log(np.maximum(rough, SMALLEST * scheme.methods[scheme.reference].spread))
        return replace(observed, assigned=rough, calibrated=readings)

    def lines(self, builder: Builder, name: str) -> Lines:
        return {None: (0.0, 1.0)}

    def stand_in(self, variable: Variable) -> StandIn:
        return StandIn(variable.observed.assigned, f"the inverse regression of {', '.join(self.measured)}")

    def describe(self, variable: Variable) -> str:
        return (
            f"{variable.name} is read by {listed(self.measured)} through a calibration, whose parameters all rows "
            "share. Their priors below are only a formality: the calibration's substudies inform them"
        )

    def _column(self, frame: Frame, unit: Array, position: int) -> pd.DataFrame:
        column, known = self.measured[position], self.estimates.scheme.methods
        value = frame.numbers(column) if column in frame else np.full(frame.rows, np.nan)
        seen = ~np.isnan(value)
        method, reader = (names[position % len(names)] if names else None for names in (self.method, self.reader))
        method = method or self.roles.method
        if seen.any() and method not in known and method not in frame:
            raise DataError(
                f"`method` must name a calibrated method or a column of {frame.title}, and {method!r} is neither. "
                + suggest(method, known)
            )
        parts = {
            "study": "",
            "subject": unit.astype(str),
            "method": method if method in known or not seen.any() else labels(frame, method, seen),
            "reader": labels(frame, reader or self.roles.reader, seen if reader and seen.any() else None),
            "occasion": labels(frame, self.roles.occasion),
            "value": value,
            "unit": unit,
            "column": column,
        }
        return pd.DataFrame(parts)[seen]

    def write(self, sample: SampleWriter) -> None:
        """Add the equations of the variable's readings, and the parameters that they use."""
        builder, variable, table = sample.builder, sample.variable, sample.table
        name, readings = variable.name, variable.observed.calibrated
        is_log = variable.error.is_log
        if readings.empty:
            return
        if not builder.is_replay:
            check_cohort(self.estimates, readings)
        writer, readings = self.estimates.writer(readings, f"{name}~"), _padded(readings, table.rows)
        laws = writer.laws(self.estimates.scheme.reference, readings)
        if exact := [method for method, law in laws.items() if law.error_sd == 0]:
            raise ModelError(f"Readings by {exact[0]!r} are exact values of {name!r}. Give them as `validation`.")
        latent = next(latent for latent in table.latents if latent.name == name)
        own, *tables = with_readings(Table(name, table.rows, ()), latent, readings, laws, writer.occasion_sd, is_log)
        for equation in own.equations:
            builder.add(table, equation)
        table.latents += own.latents
        tables += reader_tables(writer)
        draws = _declare(builder, writer.values(self.estimates.draws), writer.kinds)
        if draws and not builder.is_replay:
            tables.append(_evidence(f"{name}~calibration", draws))
        builder.blocks.append(Block(name, np.arange(table.rows), tables=tuple(tables)))


STORED = (Covariate, Roles, Estimates, Instrument, Scheme)  # the classes that a saved file may hold


def _padded(readings: pd.DataFrame, units: int) -> pd.DataFrame:
    """Give every unit a row, if an empty one, of each method that has no replicates.

    The engine then joins that method's table to the units' own, which it integrates fastest.
    """
    parts, blank = [readings], {"reader": "", "inherited": "", "occasion": "", "value": np.nan}
    for method, rows in readings.groupby("method", sort=False):
        if rows["unit"].is_unique and len(rows) < units:
            parts.append(
                pd.DataFrame({"unit": np.setdiff1d(np.arange(units), rows["unit"]), "method": method, **blank})
            )
    return pd.concat(parts).sort_values("unit", kind="stable", ignore_index=True)


def _declare(builder: Builder, draws: Mapping[str, Array], kinds: Mapping[str, str]) -> dict[str, Array]:
    """Add the parameters, and return the draws of those that are free. An sd is the exponential of one."""
    free = {}
    for name, values in draws.items():
        if np.ptp(values) == 0:
            builder.parameter(name, partial(Parameter, name, float(values[0])), "real")
            continue
        if (kind := kinds[name]) == "sd":
            builder.derive(name, (f"log({name})",), np.exp)
            name, values, kind = f"log({name})", _as_normal_logs(values), "real"
        prior = GaussianPrior(float(values.mean()), VAGUE * float(values.std()))
        free[builder.parameter(name, partial(Parameter, name, prior, kind, start=prior.mean), kind)] = values
    return free


def _as_normal_logs(values: Array) -> Array:
    """Logarithms, rescaled to those of the lognormal law with the values' own mean and variance.

    The plain logarithms of an sd that may be near zero have a long lower tail, which a normal law would mirror upwards.
    """
    logs, variance = np.log(values), np.log1p(values.var() / values.mean() ** 2)
    return np.log(values.mean()) - variance / 2 + np.sqrt(variance) * (logs - logs.mean()) / logs.std()


def _evidence(name: str, draws: Mapping[str, Array]) -> Table:
    """W mean ~ N(W parameters, I), where W whitens the draws. With the vague priors it integrates to 1."""
    values = np.array(list(draws.values()))
    size, mean, sd = len(values), values.mean(1), values.std(1)
    root = np.linalg.cholesky(np.corrcoef(values) + SLACK * np.eye(size))
    whiten = linalg.solve_triangular(root, np.eye(size), lower=True)
    log_volume = np.linalg.slogdet(np.eye(size) + VAGUE**2 * whiten @ whiten.T)[1]
    likelihood = ReplicatesLikelihood(log_weights=LOG_TWO_PI + log_volume / size)
    equation = Equation(
        name, likelihood, whiten @ (mean / sd), whiten / sd, tuple(draws), hyperparameters={"sigma": 1.0}
    )
    return Table(name, size, (equation,))
