"""A table of effects for a paper, in four formats. Every label is text in each of them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mismeasure.exceptions import ModelError
from mismeasure.options import checked_options
from mismeasure.presentation import markup
from mismeasure.presentation.markup import Markup, tag
from mismeasure.presentation.sections import Section, printout
from mismeasure.storage.atomic import PathLike, replacing

# What Markdown would read as formatting, a table's edge, HTML, mathematics, or the start of a bare link.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#^@]|:(?=\S)|\.(?=[^\W\d])")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, these two would be its options
    "*": "{*}",
}
_UNPRINTED = re.compile(r"[\s\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]+")


@dataclass(frozen=True, eq=False, repr=False)
class EffectsTable:
    """`rows` are the cells as text, the first row being the heading. `figures` has the numbers behind them."""

    title: str
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    figures: pd.DataFrame

    @property
    def _cells(self) -> list[list[str]]:
        return [[_line(cell) for cell in row] for row in self.rows]

    def to_markdown(self) -> str:
        def escaped(text: str) -> str:
            return _MARKDOWN.sub(lambda found: f"\\{found[0]}", _line(text))

        heading, *rows = (f"| {' | '.join(map(escaped, row))} |" for row in self.rows)
        rule = f"| {' | '.join(['---', *['---:'] * (len(self.rows[0]) - 1)])} |"
        return "\n".join([heading, rule, *rows, "", escaped(" ".join(self.notes)), ""])

    def to_latex(self) -> str:
        """A `tabular` and its notes, which need no package."""
        escapes = str.maketrans(_LATEX)
        heading, *rows = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in self._cells)
        lines = [rf"\begin{{tabular}}{{l{'r' * (len(self.rows[0]) - 1)}}}", r"\hline", heading, r"\hline", *rows]
        return "\n".join([*lines, r"\hline", r"\end{tabular}", "", _line(" ".join(self.notes)).translate(escapes), ""])

    def to_html(self) -> Markup:
        return tag("div", markup.table(self._cells), tag("p", tag("small", " ".join(self.notes))))

    @checked_options
    def save(self, path: PathLike) -> None:
        """Write it in the format that the name ends in: .md, .html, .tex or .xlsx."""
        texts = {
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".html": lambda: markup.page(self.title, [self.to_html()]),
        }
        if (suffix := Path(path).suffix.lower()) not in (*texts, ".xlsx"):
            raise ModelError(
                f"A table is written as .md, .html, .tex or .xlsx, and {str(path)!r} ends in none of them."
            )
        with replacing(path) as draft:
            if suffix in texts:
                draft.write_text(texts[suffix](), encoding="utf-8", errors="xmlcharrefreplace")
            else:
                self._write_workbook(draft)

    def _write_workbook(self, path: Path) -> None:
        """The table as it is printed, and on a second sheet its figures as numbers."""
        from openpyxl import Workbook
        from openpyxl.styles import Font

        book, figures = Workbook(), self.figures.reset_index()
        numbers = [list(figures), *([_stored(value) for value in row] for row in figures.itertuples(index=False))]
        book.remove(book.worksheets[0])
        for name, rows, notes in (("Table", self._cells, self.notes), ("Figures", numbers, ())):
            sheet = book.create_sheet(name)
            for row in (*rows, *([note] for note in notes)):
                sheet.append([_line(value) if isinstance(value, str) else value for value in row])
            for column, values in zip(sheet.columns, zip(*rows)):
                column[0].font = Font(bold=True)
                width = max(len(value) if isinstance(value, str) else 10 for value in values)
                sheet.column_dimensions[column[0].column_letter].width = min(width + 2, 60)
                for cell in (cell for cell in column if isinstance(cell.value, str)):
                    cell.data_type, cell.quotePrefix = "s", True  # neither a formula now, nor one when it is edited
        with path.open("wb") as stream:
            book.save(stream)

    def __repr__(self) -> str:
        return printout([Section(self.title, self.notes, self._cells)])

    def _repr_html_(self) -> str:
        return markup.fragment(self.to_html())


def _line(text: str) -> str:
    return _UNPRINTED.sub(" ", text)


def _stored(value: str | float) -> str | float | None:
    """A workbook has no NaN or infinity."""
    return value if isinstance(value, str) or math.isfinite(value) else None if math.isnan(value) else str(value)
