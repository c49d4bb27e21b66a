"""Writes a calibration as a model for the engine.

A substudy's latent is the error-free value of its anchor, the method in it that is nearest the reference. What the
substudy itself determines is then kept apart from what it borrows along the chain.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mismeasure.calibration.checks.chain import Tie, rough_true
from mismeasure.calibration.model.laws import LawWriter
from mismeasure.calibration.model.tables import gaussian_law, reader_tables, subject_tables
from mismeasure.calibration.spec.readings import number
from mismeasure.calibration.spec.scheme import LEVEL, TRUE_SD, Scheme
from mismeasure.model.description import Latent, Model, Table
from mismeasure.model.parameters import Parameter


def compile_model(
    scheme: Scheme, ties: Mapping[str, Tie], parameters: Mapping[str, Parameter], readings: pd.DataFrame
) -> Model:
    unseen = {stem: scheme.methods[method].readers for stem, method in scheme.random_readers.items()}
    writer = LawWriter(scheme, unseen, [name for name, parameter in parameters.items() if parameter.prior == 0])
    studies = readings.assign(inherited=scheme.inherited(readings)).groupby("study", sort=False)
    tables = [table for study, rows in studies for table in _substudy(writer, ties, study, rows)]
    return Model(tuple(parameters.values()), (*tables, *reader_tables(writer)), derived=tuple(writer.derived.values()))


def _substudy(writer: LawWriter, ties: Mapping[str, Tie], study: str, readings: pd.DataFrame) -> list[Table]:
    scheme, anchor = writer.scheme, writer.scheme.anchors[study]
    readings = readings.assign(unit=number(readings, "subject"))
    true = rough_true(ties, readings).groupby(readings["unit"]).mean().to_numpy()
    guess = ties[anchor].intercept + ties[anchor].slope * true
    latent, sd = Latent(f"value[{study}]", guess, scheme.methods[anchor].spread), scheme.shared(TRUE_SD(study))
    if anchor != scheme.reference:
        slope = str(writer.line(scheme.reference, anchor)[1])
        sd = writer.derive(f"spread[{study}]", [sd, slope], lambda true, slope: true * np.abs(slope))
    law = gaussian_law(latent, sd, scheme.shared(LEVEL(study)))
    return subject_tables(latent, law, readings, writer.laws(anchor, readings), writer.occasion_sd)
