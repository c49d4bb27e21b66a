"""Tables of data. A column is read once, on first use, and a bad cell is refused by its column and row."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, suggest
from mismeasure.study import limits
from mismeasure.study.data.columns import Cells, Coded, as_categories, take
from mismeasure.study.data.containers import declares_order, read_cells
from mismeasure.study.data.text import EMPTY_WORDS, parse_limits, parse_numbers, says_above, says_below

LISTED = 5
LABELLED_CODES = "labelled_codes"  # the key of `DataFrame.attrs` under which a file's reader notes them


class Frame(ABC):
    """Named columns of one length. `labels` name the rows in messages, and `title` names the table."""

    def __init__(self, names: Collection[Any], labels: pd.Index, title: str, noun: str = "row") -> None:
        self.names, self.labels, self.title, self.noun = names, labels, title, noun
        self.rows = len(labels)
        self.numeric: dict[str, Array] = {}  # the columns that have been read as numbers
        self._cells: dict[str, Cells] = {}
        self._categories: dict[str, Coded] = {}

    @abstractmethod
    def _load(self, name: str) -> Cells: ...

    def __contains__(self, name: object) -> bool:
        return self.header(name) in self.names

    def header(self, name: Any) -> Any:
        """The entry of `names` that a name stands for."""
        return name

    def labelled_codes(self, name: str) -> dict[float, str]:
        """The numbers of a column that may mean missing, with the labels that their file gave them."""
        return {}

    def is_ordered(self, name: str) -> bool:
        """Whether a column's type declares an order of its labels. A saved column has passed that test already."""
        return True

    def cells(self, name: str) -> Cells:
        if name not in self._cells:
            if name not in self:
                raise DataError(f"There is no column {name!r} in {self.title}. {suggest(name, self.names)}")
            self._cells[name] = self._load(name)
        return self._cells[name]

    def refuse_miscased(self, name: str, others: Collection[str] = ()) -> None:
        """A column that may be absent must not be passed over for its capitals or spaces. `others` are in use."""
        if name not in self:
            for found in (found for found in self.names if found not in others):
                if str(found).strip().casefold() == name.strip().casefold():
                    raise DataError(f"There is no column {name!r} in {self.title}, but there is {found!r}. Rename it.")

    @property
    def used(self) -> dict[str, Cells]:
        """The columns that have been read so far."""
        return dict(self._cells)

    def peek(self, name: str) -> Cells:
        """A column's cells, which does not count as using it."""
        return self._cells[name] if name in self._cells else self._load(name)

    def empty(self, name: str) -> Array:
        cells = self.cells(name)
        return cells.codes < 0 if isinstance(cells, Coded) else np.isnan(cells)

    def is_factor(self, name: str) -> bool:
        """Whether the column holds labels. Text that looks like measurements is refused, as it may be either."""
        cells = self.cells(name)
        if isinstance(cells, Coded) and cells.origin == "written":
            self.numbers(name)  # a word among the numbers is the likelier cause, and this names it
            raise DataError(
                f"Column {name!r} of {self.title} is text, but holds {len(cells.levels):,} numbers such as "
                f"{cells.levels[0]!r}. If they are measurements, convert the column or write I(1 * {name}); if they "
                f"are labels, write C({name}) or (1 | {name})."
            )
        return isinstance(cells, Coded) and cells.origin in ("text", "categorical")

    def categories(self, name: str) -> Coded:
        if name not in self._categories:
            self._categories[name] = as_categories(self.cells(name))
        return self._categories[name]

    def numbers(self, name: str, ignore: Array | None = None) -> Array:
        """Finite numbers, with NaN in empty cells and in the rows to `ignore`, whatever those hold."""
        cells = self.cells(name)
        values = self._parse(name, cells, ignore) if isinstance(cells, Coded) else cells
        values = values if ignore is None else np.where(ignore, np.nan, values)
        self.refuse(np.isinf(values), f"Column {name!r} is infinite", "Correct those cells, or leave them empty.")
        fault = f"Column {name!r} is over {limits.MAGNITUDE:g} in size"
        self.refuse(np.abs(values) > limits.MAGNITUDE, fault, "Rescale it, or empty the cells that mean missing.")
        self.numeric[name] = values
        return values

    def _parse(self, name: str, cells: Coded, ignore: Array | None) -> Array:
        if cells.origin == "date":
            raise DataError(f"Column {name!r} holds dates or times. Turn them into numbers, such as days since entry.")
        values = cells.translate(parse_numbers(cells.words))
        stray = np.isnan(values) & (cells.codes >= 0) & (True if ignore is None else ~ignore)
        if stray.any():
            words = [str(cells.levels[code]) for code in np.unique(cells.codes[stray])[:LISTED]]
            remedy = f"Correct those cells or leave them empty; if these are labels of a covariate, write C({name})."
            if set(words) <= EMPTY_WORDS:
                remedy = "Text in a table is a label. If it means that the value is missing, make it None or NaN."
            elif cells.origin != "written" and len(cells.levels) == 2 and not says_below(cells.words).any():
                tests = " or ".join(f"I({name} == {level!r})" for level in cells.levels)
                remedy = f"Code the two labels as 0 and 1; in a formula, write {tests} for the one that counts as 1."
            elif ignore is not None:
                remedy = "Mark a value below its limit with `flag`, or write it as '<0.2' or '<LOD'."
                remedy = "Write a value above its limit as '>200' or '>ULOQ'." if words[0].startswith(">") else remedy
            elif words[0].startswith(("<", "\u2264")):
                remedy = "For values below a limit, use Censored(), or give Classical its `limit`."
            elif words[0].startswith((">", "\u2265")):
                remedy = "For values above a limit, use Censored(), or give Classical its `above`."
            elif "," in words[0]:
                remedy = "If the comma is a decimal mark, read the file with decimal=','."
            self.refuse(stray, f"Column {name!r} must hold numbers, but has {', '.join(map(repr, words))}", remedy)
        return values

    def binary(self, name: str) -> Array:
        """0, 1 or NaN, from numbers, yes/no or true/false."""
        values = self.numbers(name)
        self.refuse(not_binary(values), f"Column {name!r} is not binary", "Code it as 0/1, yes/no or true/false.")
        return values

    def numbers_among(self, name: str) -> Array:
        """The cells that spell a number, and NaN in the others, whatever they hold."""
        cells = self.cells(name)
        return cells.translate(parse_numbers(cells.words)) if isinstance(cells, Coded) else cells

    def written_limits(self, name: str) -> Array:
        """The limit in each cell that is written like "<0.2" or ">200", and NaN elsewhere."""
        cells = self.cells(name)
        return cells.translate(parse_limits(cells.words)) if isinstance(cells, Coded) else np.full(self.rows, np.nan)

    def marked_below(self, name: str) -> Array:
        """The cells that are written like "<0.2" or "<LOD"."""
        cells = self.cells(name)
        return (
            cells.translate(says_below(cells.words), False) if isinstance(cells, Coded) else np.zeros(self.rows, bool)
        )

    def marked_above(self, name: str) -> Array:
        """The cells that are written like ">200" or ">ULOQ"."""
        cells = self.cells(name)
        return (
            cells.translate(says_above(cells.words), False) if isinstance(cells, Coded) else np.zeros(self.rows, bool)
        )

    def number_or_column(self, value: float | str | None) -> Array:
        if isinstance(value, str):
            return self.numbers(value)
        return np.full(self.rows, np.nan if value is None else float(value))

    def where(self, bad: Array) -> str:
        rows = np.flatnonzero(bad)
        listed = ", ".join(map(str, self.labels[rows[:LISTED]])) + ", ..." * (len(rows) > LISTED)
        return f"{len(rows):,} {self.noun}{'s' * (len(rows) > 1)} of {self.title} ({listed})"

    def refuse(self, bad: Array, problem: str, remedy: str) -> None:
        if bad.any():
            raise DataError(f"{problem} in {self.where(bad)}. {remedy}")


def refuse_huge(frame: Frame, values: Array, what: str) -> None:
    """For what a formula makes of the cells."""
    fault = f"{what} is over {limits.TERM_MAGNITUDE:g} in size"
    frame.refuse(np.abs(values) > limits.TERM_MAGNITUDE, fault, "Rescale it.")


def not_binary(values: Array) -> Array:
    return np.abs(values * (1 - values)) > 0


class Source(Frame):
    """A pandas, Polars or Arrow table or a dict of columns, or another frame, with `extra` columns beside its own.

    Under `any_case`, a name that no column has stands for the one column that differs from it only in letter case.
    """

    def __init__(
        self, data: Any, title: str = "the data", extra: Mapping[str, Any] | None = None, any_case: bool = False
    ) -> None:
        self._extra, self._any_case = dict(extra or {}), any_case
        self._spellings: dict[Any, str] = {}  # the name under which each header was read
        if isinstance(data, pd.DataFrame):
            names, labels = data.columns.tolist(), data.index
        elif isinstance(data, Frame):
            names, labels = list(data.names), data.labels
        elif isinstance(data, Mapping):
            names, labels = list(data), _labels_of(data, title)
        else:
            table = _through_narwhals(data, title)
            names, labels = table.columns, pd.RangeIndex(len(table))
            data = {name: table[name].to_native() for name in names}
        # Results are built on these labels, and naming their index must not rename the user's.
        super().__init__([*names, *self._extra], labels.copy(), title)
        self._data = data
        for name, values in self._extra.items():
            if isinstance(values, pd.Series) and _is_reordered(values.index, labels):
                raise DataError(f"The index of {name} is in another order than that of {title}. Make it a column.")
        if not self.rows:
            raise DataError(f"There are no rows in {title}.")

    def header(self, name: Any) -> Any:
        if isinstance(self._data, Frame):  # which has settled its names already, as a saved one must
            return self._data.header(name)
        return header_for(name, self.names) if self._any_case else name

    def cells(self, name: str) -> Cells:
        if name not in self._cells and (first := self._spellings.setdefault(self.header(name), name)) != name:
            raise DataError(f"{first!r} and {name!r} are the same column of {self.title}. Spell it one way.")
        return super().cells(name)

    def _load(self, name: str) -> Cells:
        spelling, name = name, self.header(name)
        if list(self.names).count(name) > 1:
            raise DataError(f"Several columns of {self.title} are called {name!r}. Rename all but one.")
        if isinstance(self._data, Frame) and name not in self._extra:
            return self._data.cells(spelling)
        values = self._extra[name] if name in self._extra else self._data[name]
        if isinstance(self._data, Mapping) and name not in self._extra and pd.api.types.is_scalar(values):
            values = [values] * self.rows
        try:
            cells = read_cells(values)
        except (TypeError, ValueError, OverflowError) as error:
            raise DataError(f"Column {name!r} must hold one number or label in each row: {error}") from error
        shape = (cells.codes if isinstance(cells, Coded) else cells).shape
        if shape != (self.rows,):
            raise DataError(f"Column {name!r} has shape {shape}, but there are {self.rows:,} rows in {self.title}.")
        return cells

    def labelled_codes(self, name: str) -> dict[float, str]:
        if isinstance(self._data, pd.DataFrame):
            return dict(self._data.attrs.get(LABELLED_CODES, {}).get(self.header(name), ()))
        return self._data.labelled_codes(name) if isinstance(self._data, Frame) else {}

    def is_ordered(self, name: str) -> bool:
        data = self._data
        return data.is_ordered(name) if isinstance(data, Frame) else declares_order(data[self.header(name)])


def header_for(name: Any, headers: Collection[Any]) -> Any:
    """The name itself, unless it is not among the headers and just one of them differs from it only in case."""
    if name in headers or not isinstance(name, str):
        return name
    alike = [header for header in headers if isinstance(header, str) and header.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def _is_reordered(index: pd.Index, labels: pd.Index) -> bool:
    """Whether matching by label, as pandas would, differs from matching by position."""
    return len(index) == len(labels) and not index.equals(labels) and bool(index.isin(labels).all())


def _labels_of(columns: Mapping[str, Any], title: str) -> pd.Index:
    """Columns are matched by position, so pandas columns must not say otherwise. Single values alone make one row."""
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    if any(not index.equals(indexes[0]) for index in indexes[1:]):
        raise DataError(f"The columns of {title} have different indexes. Align them in one DataFrame.")
    lengths = [len(values) for values in columns.values() if pd.api.types.is_list_like(values)]
    return indexes[0] if indexes else pd.RangeIndex(max(lengths, default=min(len(columns), 1)))


def _through_narwhals(data: Any, title: str) -> Any:
    import narwhals

    try:
        return narwhals.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        wanted = "a pandas or Polars DataFrame, an Arrow table or a dict of columns"
        raise DataError(f"{title.capitalize()} must be {wanted}, not {type(data).__name__}.") from error


class View(Frame):
    """A frame whose columns are those of its `parent`, in other rows."""

    def __init__(self, parent: Frame, labels: pd.Index, title: str, noun: str) -> None:
        super().__init__(parent.names, labels, title, noun)
        self._parent = parent

    def header(self, name: Any) -> Any:
        return self._parent.header(name)

    def labelled_codes(self, name: str) -> dict[float, str]:
        return self._parent.labelled_codes(name)

    def is_ordered(self, name: str) -> bool:
        return self._parent.is_ordered(name)


class Subset(View):
    """Some rows of another frame."""

    def __init__(self, parent: Frame, rows: Array) -> None:
        super().__init__(parent, parent.labels[rows], parent.title, parent.noun)
        self._rows = rows

    def _load(self, name: str) -> Cells:
        return take(self._parent.cells(name), self._rows)


class Respelt(Frame):
    """New rows, under the `spellings` of the columns that a fit read.

    No other name matches in another case: a column "X" must not pass for the exact value of a true variable "x".
    """

    def __init__(self, parent: Frame, spellings: Collection[str]) -> None:
        renamed = {header_for(name, parent.names): name for name in spellings}
        self._headers = {h if h in spellings else renamed.get(h, h): h for h in parent.names}
        super().__init__(list(self._headers), parent.labels, parent.title)
        self._parent = parent

    def labelled_codes(self, name: str) -> dict[float, str]:
        return self._parent.labelled_codes(self._headers.get(name, name))

    def _load(self, name: str) -> Cells:
        return self._parent.cells(self._headers[name])


class Collapsed(View):
    """One row for each level of a grouping. A column must be constant within a level, apart from empty cells."""

    def __init__(self, parent: Frame, groups: Coded, name: str) -> None:
        super().__init__(parent, pd.Index(groups.levels, tupleize_cols=False), repr(name), "level")
        self._codes = groups.codes

    def _gather(self, name: str) -> tuple[Cells, Array]:
        """Each level's cell, and the levels whose rows disagree."""
        cells, filled = self._parent.cells(name), np.flatnonzero(~self._parent.empty(name))
        chosen = np.empty(self.rows, dtype=np.intp)
        chosen[self._codes] = np.arange(len(self._codes))
        chosen[self._codes[filled]] = filled
        values = cells.codes if isinstance(cells, Coded) else cells
        differs = filled[values[filled] != values[chosen][self._codes[filled]]]
        return take(cells, chosen), np.bincount(self._codes[differs], minlength=self.rows) > 0

    def is_constant(self, name: str) -> bool:
        return not self._gather(name)[1].any()

    def _load(self, name: str) -> Cells:
        cells, conflicts = self._gather(name)
        remedy = "A level has one true value, so what describes it must be constant; pass replicates as `readings=`."
        self.refuse(conflicts, f"Column {name!r} has conflicting values", remedy)
        return cells


class Joined(Frame):
    """A long table, which borrows the columns that it lacks from row `index` of a wider one."""

    def __init__(self, long: Frame, wide: Frame, index: Array) -> None:
        super().__init__([*long.names, *wide.names], long.labels, long.title)
        self._long, self._wide, self._index = long, wide, index

    def __contains__(self, name: object) -> bool:
        return name in self._long or name in self._wide

    def labelled_codes(self, name: str) -> dict[float, str]:
        return (self._long if name in self._long else self._wide).labelled_codes(name)

    def _load(self, name: str) -> Cells:
        return self._long.cells(name) if name in self._long else take(self._wide.cells(name), self._index)
