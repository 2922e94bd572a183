"""What every kind of data is reduced to: for each column, its distinct values and a code a row."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Protocol, cast

import numpy as np
import polars as pl

from bnfit.utils.arrays import Flags, Floats, Ints, starts_of

PEEK_ROWS = 64
FOOT_LINES = 30  # how far from its end a sheet may have notes and totals
BATCH_CELLS = 2**22
SEQUENCE = "sequence"
"""The column that tells sequences apart, if there is one and no other is named."""

Kind = Literal["text", "number", "flag", "file", "blank"]
"""A file's cells are text of unknown meaning. A blank column has no value and no type."""


class Column(NamedTuple):
    values: list[Any]
    codes: Ints  # (rows,) into `values`, or -1 for a null
    kind: Kind
    ordered: bool = False  # `values` are the column's own categories, perhaps not all in use
    filled: Flags | None = None  # the rows that imputation changed


class StateNumber(str):
    """A case file's `#0`, which stands for a node's first state."""

    @property
    def number(self) -> int:
        return int(self.strip()[1:])


class Filling(NamedTuple):
    """Numbers for the missing values in a column of measurements."""

    rows: Ints
    numbers: Floats | Ints  # the latter for counts


class Origin(NamedTuple):
    """Of a source that is a file, or a batch of one. It is complete once the source is read."""

    sheet: Hashable | None = None  # the same for all batches of delimited text or a workbook
    is_last: bool = True
    skipped_lines: Mapping[str, int] = {}
    encodings: Collection[str] = ()


ColumnsRead = tuple[int, list[Column], list[pl.Series]]


class Source(Protocol):
    """A table of records. Columns are known by position, since names may repeat."""

    names: Sequence[str]
    origin: Origin = Origin()

    def peek(self, position: int) -> Column | None:
        """The first rows of a column that might hold fractions, which are slow to code."""

    def read(self, coded: Sequence[int], plain: Sequence[int]) -> ColumnsRead:
        """The number of rows, the `coded` columns, and the `plain` ones as they are."""

    def place(self, row: int) -> str:
        """How a user finds this row, such as `line 12`."""
        return row_place(row)

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        """The caller's data, of the same kind, with these columns in place of its own."""

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        """A frame of the caller's kind that lines up with its rows."""
        return pl.DataFrame(dict(columns))


class Line(NamedTuple):
    cells: Sequence[str]
    place: str


class Sheet(Protocol):
    """A source that people type in, and whose lines may thus be other things than records."""

    def top(self) -> Line | None:
        """The file's first line, if that is here and was not taken for the header."""

    def foot(self) -> list[Line]:
        """The file's last lines, if they are here."""

    def skip_foot(self, lines: Counter[str]) -> None:
        """Leave out this many of the last lines, by kind."""

    def skip_empty_rows(self) -> None: ...


def sheet_of(source: Source) -> Sheet | None:
    return None if source.origin.sheet is None else cast(Sheet, source)


def row_place(row: int) -> str:
    return f"row {row + 1:,}"


class Offset(NamedTuple):
    """Stands for a source, to name the places of rows that are counted from a later one."""

    first_row: int
    place_of: Callable[[int], str] = row_place

    def place(self, row: int) -> str:
        return self.place_of(self.first_row + row)


def joined(chunks: Sequence[Column]) -> Column:
    """One column of a file from its consecutive chunks, whose values may repeat or be empty."""
    values = list(dict.fromkeys(value for chunk in chunks for value in chunk.values if value))
    number = {value: position for position, value in enumerate(values)}
    starts = starts_of([len(chunk.codes) for chunk in chunks])
    codes = np.empty(starts[-1], np.min_scalar_type(-1 - len(values)))
    for chunk, (start, stop) in zip(chunks, pairwise(starts), strict=True):
        lookup = np.array([*(number.get(value, -1) for value in chunk.values), -1], codes.dtype)
        lookup.take(chunk.codes, out=codes[start:stop], mode="wrap")
    return Column(values, codes, "file")


class ReadOnce:
    """A batch whose cells go as soon as they are read, though its places may be asked for later."""

    def __init__(self, source: Any) -> None:
        self._source, self._is_read = source, False

    def read(self, coded: Sequence[int], plain: Sequence[int]) -> ColumnsRead:
        if self._is_read:
            raise RuntimeError("A batch can be read only once.")
        found: ColumnsRead = self._source.read(coded, plain)
        self._is_read = True
        self._source.release()
        return found

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)
