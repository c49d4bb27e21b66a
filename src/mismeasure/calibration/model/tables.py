"""The engine's tables for readings of a set of subjects: the same in a substudy, a new cohort and an outcome model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.calibration.model.laws import LawWriter, ReadingLaw
from mismeasure.calibration.spec.readings import number
from mismeasure.exceptions import DataError
from mismeasure.model.description import Equation, Function, Latent, Link, Scalar, Table, Term
from mismeasure.model.likelihoods import GaussianLikelihood, Likelihood
from mismeasure.model.likelihoods.power import ROUGH_ERROR, PowerVarianceLikelihood
from mismeasure.study.predictor.regression import Predictor


def gaussian_law(latent: Latent, sd: Scalar, mean: str | None = None) -> Equation:
    predictor = Predictor() if mean is None else Predictor(np.ones((len(latent.guess), 1)), (mean,))
    return predictor.equation(f"{latent.name}~law", GaussianLikelihood(), latent.name, sigma=sd)


def effects_table(name: str, size: int, sd: Scalar, scale: float) -> Table:
    """Independent N(0, sd^2) effects, as a latent called `name`."""
    latent = Latent(name, np.zeros(size), scale)
    return Table(name, size, (gaussian_law(latent, sd),), (latent,))


def reader_tables(writer: LawWriter) -> list[Table]:
    """The effects of the random readers that are latents."""
    scheme, tables = writer.scheme, []
    for stem, readers in writer.unseen.items():
        method = scheme.random_readers[stem]
        sd, scale = writer.use(scheme.reader_sd(method), "sd"), ROUGH_ERROR * scheme.methods[method].spread
        tables.append(effects_table(writer.prefix + stem, len(readers), sd, scale))
    return tables


def subject_tables(
    latent: Latent, law: Equation, readings: pd.DataFrame, laws: Mapping[str, ReadingLaw], occasion_sd: Scalar | None
) -> list[Table]:
    """A table of subjects with this latent, and the tables of their readings. `readings["unit"]` numbers them."""
    for method in [method for method, one in laws.items() if one.error_sd == 0]:
        latent = _with_exact(latent, readings[readings["method"] == method], method)
    noisy = {method: one for method, one in laws.items() if one.error_sd != 0}
    subjects = Table(f"{latent.name}~subjects", len(latent.guess), (law,), (latent,))
    return with_readings(subjects, latent, readings, noisy, occasion_sd)


def with_readings(
    subjects: Table,
    latent: Latent,
    readings: pd.DataFrame,
    laws: Mapping[str, ReadingLaw],
    occasion_sd: Scalar | None,
    is_log: bool = False,
) -> list[Table]:
    """The table that holds the latent, with the subject effects added to it; then a table for each method.

    With `is_log`, the latent is the logarithm of the value that is read.
    """
    factor = Function((latent.name,), np.exp) if is_log else latent.name
    tables, occasion = [], f"{latent.name}~occasion"
    occasions = number(readings, "unit", "occasion")
    if occasion_sd is not None:
        scale = latent.scale * (float(np.exp(latent.guess.mean())) if is_log else 1.0)
        tables.append(effects_table(occasion, occasions.max() + 1, occasion_sd, ROUGH_ERROR * scale))
    for method, law in laws.items():
        rows, name = (readings["method"] == method).to_numpy(), f"{latent.name}~{method}"
        unit = readings["unit"].to_numpy()[rows]
        links, terms = [Link(latent.name, latent.name, unit)], [Term(law.slope, (factor,))]
        if law.subject_sd is not None:
            effects = effects_table(f"{name}~subject", subjects.rows, law.subject_sd, law.scale)
            subjects = replace(
                subjects, equations=subjects.equations + effects.equations, latents=subjects.latents + effects.latents
            )
            links.append(Link(effects.name, effects.name, unit))
            terms.append(Term(1.0, (effects.name,)))
        if occasion_sd is not None:
            links.append(Link(occasion, occasion, occasions[rows]))
            terms.append(Term(law.occasion_slope, (occasion,)))
        equation = _equation(name, law, terms, readings["value"].to_numpy()[rows])
        tables.append(Table(name, len(unit), (equation,), links=(*links, *law.links)))
    return [subjects, *tables]


def _equation(name: str, law: ReadingLaw, terms: list[Term], values: Array) -> Equation:
    likelihood: Likelihood = GaussianLikelihood()
    spreads = {"sigma": law.error_sd}
    if law.power is not None and law.typical is not None:
        likelihood, spreads["power"] = PowerVarianceLikelihood(law.scale, typical=law.typical), law.power
    return law.shift.plus(terms).equation(name, likelihood, values, **spreads)


def _with_exact(latent: Latent, readings: pd.DataFrame, method: str) -> Latent:
    known = np.full(len(latent.guess), np.nan)
    known[readings["unit"]] = readings["value"]
    differing = readings["subject"][known[readings["unit"]] != readings["value"]]
    if len(differing):
        raise DataError(f"The readings of subject {differing.iloc[0]!r} by {method!r} differ, so it cannot be exact.")
    return replace(latent, known=known, guess=np.where(np.isnan(known), latent.guess, known))
