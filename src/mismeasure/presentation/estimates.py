"""A classical fit in words, and several fits side by side."""

from collections.abc import Mapping

import pandas as pd

from mismeasure.estimators.method import Estimate, Method
from mismeasure.model.roles import Role
from mismeasure.presentation.printout import MODELS, opening, split
from mismeasure.presentation.sections import Section, estimate_cells, printout
from mismeasure.study.study import Study


def method_sections(
    study: Study, method: Method, estimate: Estimate, summary: pd.DataFrame, answer: Section
) -> list[Section]:
    table = summary.drop(index=study.names(Role.BASELINE), errors="ignore")
    (title, *account), (main, rest) = opening(study), split(study, summary)
    notes = [f"The outcome's regression has {estimate.rows:,} rows.", *estimate.notes]
    if on_bound := list(table.index[table["sd"].isna()]):
        notes.append(f"On or beside a bound, so with no standard error: {', '.join(on_bound)}.")
    if unbounded := [name for name in table.index if name in estimate.runaway.limits]:
        notes.append(
            f"Unbounded, as the likelihood has no finite maximum there: {', '.join(unbounded)}. A level without events "
            "does this. The other estimates are those in that limit, and method='bayes' gives finite ones for all."
        )
    if method.name != "mi" and any(study.parameters[name].is_free for name in study.stated):
        notes.append("This method reads no prior; only a number fixes a parameter.")
    estimates = Section(f"{method.title} (the outcome's coefficients are {study.family.meaning})", notes, _rows(main))
    return [title, answer, *account, estimates, Section(MODELS, (), _rows(rest) if len(rest) else (), is_detail=True)]


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [["", "estimate", "se", "95% interval"], *([str(name), *_cells(row)] for name, row in table.iterrows())]


def side_by_side(studies: Mapping[str, Study], tables: Mapping[str, pd.DataFrame], failures: Mapping[str, str]) -> str:
    """Each parameter's table has a summary row for each fit, with the rows that it used."""
    study = min(studies.values(), key=lambda study: len(study.widenings))
    parts = [Section(opening(study)[0].heading, [f"The outcome's coefficients are {study.family.meaning}."])]
    for name, table in tables.items():
        rows = [[str(label), *_cells(row), f"{row['rows']:,.0f}"] for label, row in table.iterrows()]
        parts.append(Section(name, (), [["", "estimate", "se or sd", "95% interval", "rows"], *rows]))
    found = [f"{label}: {one}." for label, own in studies.items() for one in (own.imputer or own).widenings]
    parts.append(Section("How the data widened the model", found))
    return printout([*parts, Section("Not fitted", [f"{label}: {reason}" for label, reason in failures.items()])])


def _cells(row: pd.Series) -> list[str]:
    return [cell.replace("(nan, nan)", "").replace("nan", "-") for cell in estimate_cells(row)]
