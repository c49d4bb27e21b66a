"""What becomes of rows with empty cells. None is dropped without being counted."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.description import Model
from mismeasure.study.covariates.reading import read_samples
from mismeasure.study.data.frames import Frame, Subset
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.spec.error_models import Missing
from mismeasure.study.spec.specification import Specification, with_factors
from mismeasure.study.survey.sample import SurveySample, read_sample


@dataclass(frozen=True, eq=False)
class KeptRows:
    """`kept` are the positions in `source` of the rows of `frame`. `dropped` counts the others by their reason."""

    source: Frame
    frame: Frame
    kept: Array
    dropped: dict[str, int]
    survey: SurveySample | None = None

    @classmethod
    def all_of(cls, source: Frame) -> "KeptRows":
        return cls(source, source, np.arange(source.rows), {})

    def weighted(self, model: Model) -> Model:
        return self.survey.weighted(model) if self.survey else model

    def without(self, unwanted: Array, reason: str) -> "KeptRows":
        if not unwanted.any():
            return self
        if unwanted.all():
            raise DataError(f"No row is left after dropping those {reason}.")
        kept = self.kept[~unwanted]
        return KeptRows(self.source, Subset(self.source, kept), kept, self.dropped | {reason: int(unwanted.sum())})


def select_rows(specification: Specification, source: Frame) -> tuple[Specification, KeptRows]:
    """Apply any survey design, and `missing`. A row that is not kept still has its place in the design."""
    rows, design = KeptRows.all_of(source), specification.design
    for unwanted, reason in design.left_out(source) if design else ():
        rows = rows.without(unwanted[rows.kept], reason)
    specification, rows = _apply_missing(specification, rows)
    return specification, replace(rows, survey=read_sample(design, source, rows.kept, rows.frame)) if design else rows


def _apply_missing(specification: Specification, rows: KeptRows) -> tuple[Specification, KeptRows]:
    """Under "model", the specification gains a `Missing()` for each incomplete covariate."""
    if _gaps(specification, rows.frame):
        rows = rows.without(_blank(specification, rows.frame), "that are blank")
    gaps = _gaps(specification, rows.frame)
    if specification.missing == "model":
        fixed = {*specification.labels, *specification.exposures, *specification.outcomes}
        modelled = {name: Missing() for name in specification.covariates if name in gaps and name not in fixed}
        specification = with_factors(replace(specification, errors={**specification.errors, **modelled}))
        gaps = {name: empty for name, empty in gaps.items() if name not in modelled}
    if gaps and specification.missing in ("refuse", "model"):
        raise _refusal(gaps, rows.frame, specification.missing)
    if gaps:
        rows = rows.without(np.any(list(gaps.values()), axis=0), f"with an empty cell in {', '.join(gaps)}")
    for name, error in specification.errors.items() if specification.missing == "complete" else ():
        if name not in specification.outcomes:
            main = read_samples(Builder(rows.frame, specification.priors), name, error, rows.source)[1][0]
            rows = rows.without(~main.observed.is_informed[main.units.codes], f"with no reading of {name}")
    return specification, rows


def _gaps(specification: Specification, frame: Frame) -> dict[str, Array]:
    """The empty cells of each column that no error model covers. An offset matters only beside an outcome."""
    errors = specification.errors
    names = [name for name in specification.covariates if name not in errors] + specification.labels
    names += [error.differential for error in errors.values() if error.differential and error.differential in frame]
    gaps = {name: frame.empty(name) for name in specification.exposures}
    if any(empty.any() for empty in gaps.values()):
        absent = np.any([frame.empty(name) for name in specification.outcomes if name not in errors], axis=0)
        gaps = {name: empty & ~absent for name, empty in gaps.items()}
    gaps |= {name: frame.empty(name) for name in names}
    return {name: empty for name, empty in gaps.items() if empty.any()}


def _blank(specification: Specification, frame: Frame) -> Array:
    """Rows with nothing in any column that the model reads."""
    names = [*specification.outcomes, *specification.covariates, *specification.labels]
    names = [name for name in names if name not in specification.errors or name in frame.names]
    names += [name for error in specification.errors.values() for name in (*error.columns, *error.flags)]
    return np.all([frame.empty(name) for name in names if name in frame], axis=0)


def _refusal(gaps: dict[str, Array], frame: Frame, missing: str) -> DataError:
    listed = "; ".join(f"{name!r} in {frame.where(empty)}" for name, empty in gaps.items())
    remedies = "missing='drop' to drop those rows, or missing='complete' to drop also the rows with no reading"
    if missing == "model":
        return DataError(f"Some cells are empty that cannot be modelled: {listed}. Fill them in, or use {remedies}.")
    return DataError(f"Some cells are empty: {listed}. Use missing='model' to model them as Missing(), {remedies}.")
