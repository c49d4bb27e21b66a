"""Markdown tables, printed a row at a time as each is measured."""

import math
import re
import textwrap
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


class Skipped(Exception):
    """Something that the row needs is absent."""


@dataclass(frozen=True)
class Table:
    """Each of `rows` measures the cells after its name, by column. `footer` sums up those that were measured."""

    title: str
    method: str
    columns: Sequence[str]
    rows: Mapping[str, Callable[[], Row]]
    footer: Callable[[dict[str, Row]], str] | None = None


def cell(value: Any) -> str:
    """Numbers that are not whole get three significant figures."""
    if isinstance(value, bool):
        return "yes" if value else "**no**"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float) and not math.isinf(value):
        return "" if math.isnan(value) else f"{value:,.{max(2 - math.floor(math.log10(abs(value) or 1)), 0)}f}"
    return str(value).replace("|", r"\|")


def line(cells: Iterable[Any]) -> None:
    print("|", " | ".join(map(cell, cells)), "|", flush=True)


def paragraph(text: str) -> None:
    print("\n" + textwrap.fill(" ".join(text.split()), 120, break_on_hyphens=False), flush=True)


def show(table: Table, only: str) -> int:
    """Measure and print the rows whose names match. Returns how many failed."""
    print(f"\n## {table.title}")
    paragraph(table.method)
    print()
    line(table.columns)
    line("---" for _ in table.columns)
    measured, failures, start = {}, 0, time.perf_counter()
    for name in filter(re.compile(only).search, table.rows):
        try:
            row = measured[name] = table.rows[name]()
        except Skipped as reason:
            row = {table.columns[1]: f"skipped: {reason}"}
        except Exception as error:
            traceback.print_exc()
            row, failures = {table.columns[1]: f"**failed**: {type(error).__name__}"}, failures + 1
        line([name, *(row.get(column, "") for column in table.columns[1:])])
    footer = table.footer(measured) if table.footer and measured else ""
    paragraph(f"{footer} This section took {time.perf_counter() - start:.0f} s.")
    return failures


def tally(rows: dict[str, Row]) -> str:
    verdicts = [row["met"] for row in rows.values() if "met" in row]
    return f"Met in {sum(verdicts)} of {len(verdicts)}." if verdicts else ""
