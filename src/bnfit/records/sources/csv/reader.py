"""CSV and its kin, as people save them.

A kernel splits and codes a regular chunk in one pass. Any other goes through the slower `csv`
module, which can say which line is wrong, and so does a small one, which spares compiling.
"""

import csv
import io
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import polars as pl

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, counted
from bnfit.records.columns import (
    BATCH_CELLS,
    PEEK_ROWS,
    Column,
    ColumnsRead,
    Filling,
    Line,
    Origin,
    Source,
    StateNumber,
    joined,
)
from bnfit.records.schema.numbers import decimal_mark, signs_in
from bnfit.records.sources.csv.chunks import Chunk
from bnfit.records.sources.csv.sniffing import BLANKS, Dialect, last_lines
from bnfit.records.sources.csv.tokenizer import code_cells
from bnfit.records.sources.headers import distinct
from bnfit.records.sources.polars import code_texts, read_texts, refilled
from bnfit.utils.arrays import Ints

_SMALL_BYTES = 2**17
_ROWS_WORTH_A_THREAD = 4096
_BATCH_BYTES = 13 * 2**20  # as measurements, a batch takes several times this in memory


class _Parsed(NamedTuple):
    lines: range | Ints  # on which each row starts
    coded: list[Column]
    plain: list[pl.Series]
    skipped: Mapping[str, int] = {}


def delimited_batches(
    dialect: Dialect, chunks: Iterable[Chunk], encodings: Collection[str], whole: bool = False
) -> Iterator["DelimitedSource"]:
    held: list[Chunk] = []
    origin = Origin(uuid4(), False, encodings=encodings)
    for chunk in chunks:
        cells = sum(each.lines for each in held) * len(dialect.names)
        size = sum(len(each.text) for each in (*held, chunk))
        if held and not whole and (cells >= BATCH_CELLS or size > _BATCH_BYTES):
            yield DelimitedSource(dialect, held, origin)
            held, dialect = [], dialect._replace(title_lines=0, top=None)
        held.append(chunk)
    yield DelimitedSource(dialect, held, origin._replace(is_last=True))


class DelimitedSource(Source):
    def __init__(self, dialect: Dialect, chunks: list[Chunk], origin: Origin) -> None:
        self._dialect, self._chunks, self.origin = dialect, chunks, origin
        self.names, self.separator = dialect.names, dialect.separator
        self.weights = "#" if dialect.format == "dat" and "#" in self.names else None  # Hugin's
        self._lines: list[range | Ints] = []
        self._skipped_ends = Counter({"above the header": dialect.title_lines})
        self._keeps_empty_rows = True
        self.marks = [*filter(self._may_hold, ".,")]

    def _may_hold(self, mark: str) -> bool:
        """Whether any cell might. It spares a search of each column."""
        sought = b'"' if mark == self.separator else mark.encode()
        return any(sought in chunk.text for chunk in self._chunks)

    def top(self) -> Line | None:
        return self._dialect.top

    def foot(self) -> list[Line]:
        has_foot = self.origin.is_last and self._chunks and not self._dialect.is_case_file
        return last_lines(self._chunks[-1], self._dialect) if has_foot else []

    def skip_foot(self, lines: Counter[str]) -> None:
        if count := lines.total():
            text, first, held = self._chunks.pop()
            if count < held:
                kept = text.rsplit(b"\n", count + 1)[0] + b"\n"
                self._chunks.append(Chunk(kept, first, held - count))
            self._skipped_ends += lines

    def skip_empty_rows(self) -> None:
        self._keeps_empty_rows = False

    def release(self) -> None:
        self._chunks.clear()

    def peek(self, position: int) -> Column:
        cells = [row[position] for row in self._first_rows]
        return Column(cells, np.arange(len(cells)), "file")

    def read(self, coded: Sequence[int], plain: Sequence[int]) -> ColumnsRead:
        with Workers() as workers:
            parsed = list(workers.map(partial(self._parse, coded, plain), self._chunks))
            by_column = [[chunk.coded[at] for chunk in parsed] for at in range(len(coded))]
            is_long = len(parsed) > 1 and len(parsed[0].lines) > _ROWS_WORTH_A_THREAD
            columns = list((workers.map if is_long else map)(joined, by_column))
        self._lines = [chunk.lines for chunk in parsed]
        skipped = sum((Counter(chunk.skipped) for chunk in parsed), +self._skipped_ends)
        self.origin = self.origin._replace(skipped_lines=skipped)
        for column in columns if self._dialect.is_case_file else ():
            column.values[:] = map(_state_or_number, column.values)
        series = [
            pl.concat([pl.Series(dtype=pl.String), *(chunk.plain[at] for chunk in parsed)])
            for at in range(len(plain))
        ]
        return sum(map(len, self._lines)), columns, series

    def place(self, row: int) -> str:
        starts = [0, *accumulate(map(len, self._lines))]
        which = bisect_right(starts, row) - 1
        return f"line {self._lines[which][row - starts[which]]:,} of {self._dialect.name}"

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        """Every column stays text, so that no cell is respelled."""
        unknown = [at for at in range(len(self.names)) if not isinstance(columns.get(at), Column)]
        series = dict(zip(unknown, self.read([], unknown)[2], strict=True))
        for at, column in columns.items():
            cells = series.get(at, pl.Series(dtype=pl.String))
            series[at] = refilled(cells, column, decimal_mark(signs_in(cells, "", self)))
        return pl.DataFrame({name: series[at] for at, name in enumerate(distinct(self.names))})

    @cached_property
    def _first_rows(self) -> list[list[str]]:
        rows = chain.from_iterable(map(self._rows, self._chunks))
        return [cells for _, cells in islice(rows, PEEK_ROWS - 1)]

    def _parse(self, coded: Sequence[int], plain: Sequence[int], chunk: Chunk) -> _Parsed:
        text, first, lines = chunk
        found = None
        is_plain = self.separator != BLANKS and self._dialect.format != "cas"
        empty_row = b"\n" + self.separator.encode() * (len(self.names) - 1)
        is_plain = is_plain and (self._keeps_empty_rows or empty_row not in b"\n" + text)
        if len(text) >= _SMALL_BYTES and is_plain:
            split = partial(code_cells, text, lines, self.separator, len(self.names))
            found = split(coded) or (split([]) if coded else None)
        if found is None:
            skipped: Counter[str] = Counter()
            starts, text = self._rewritten(self._rows(chunk, skipped))
            return _Parsed(starts, *self._parse_regular(text, ",", coded, plain), skipped)
        rows, columns = found
        more, series = self._parse_regular(text, self.separator, coded[len(columns) :], plain)
        if rows == lines:
            return _Parsed(range(first, first + rows), columns + more, series)
        return _Parsed(np.array([line for line, _ in self._rows(chunk)]), columns + more, series)

    def _parse_regular(
        self, text: bytes, separator: str, coded: Sequence[int], plain: Sequence[int]
    ) -> tuple[list[Column], list[pl.Series]]:
        if not (wanted := list(dict.fromkeys(map(str, [*coded, *plain])))):
            return [], []
        frame = read_texts(text, separator, len(self.names), wanted)
        return code_texts(frame, range(len(coded))), [frame[str(at)] for at in plain]

    def _rewritten(self, rows: Iterable[tuple[int, list[str]]]) -> tuple[Ints, bytes]:
        regular, starts = io.StringIO(), []
        writer = csv.writer(regular)
        for line, cells in rows:
            starts.append(line)
            writer.writerow(cells)
        return np.array(starts, np.int64), regular.getvalue().encode()

    def _rows(
        self, chunk: Chunk, skipped: Counter[str] | None = None
    ) -> Iterator[tuple[int, list[str]]]:
        """Each record, with the line on which it starts."""
        line = following = chunk.first_line
        text = ""

        def lines() -> Iterator[str]:
            nonlocal following, text
            for text in io.TextIOWrapper(io.BytesIO(chunk.text), "utf-8", newline=""):
                following += text.endswith("\n")
                yield text

        width, name = len(self.names), self._dialect.name
        padded_quote = rb"(?:^|[\n%b]) +\"" % re.escape(self.separator.encode())
        is_padded = b' "' in chunk.text and re.search(padded_quote, chunk.text) is not None
        try:
            for cells in self._dialect.reader(lines(), is_padded, strict=True):
                if len(cells) == width and self._keeps_empty_rows:
                    yield line, cells
                elif "".join(cells).strip() or (width == 1 and not self._dialect.is_case_file):
                    yield line, self._fitted(cells or [""], line)
                elif skipped is not None:
                    skipped["comments" if "/" in text else "blank"] += 1
                line = following
        except csv.Error as error:
            if "field limit" in str(error):
                raise BnfitError(
                    f"Line {line:,} of {name} has a quote that is never closed, or a cell "
                    f"of over {csv.field_size_limit():,} characters."
                ) from None
            raise BnfitError(
                f"Line {line:,} of {name} has a quote that is not closed at the end of its "
                f'cell ({error}). Inside a quoted cell, write a quote twice: "5"" nail".'
            ) from None

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """Without the empty cells that follow the last column."""
        width = len(self.names)
        if len(cells) < width or "".join(cells[width:]).strip():
            raise BnfitError(
                f"Line {line:,} of {self._dialect.name} has {counted(len(cells), 'cell')}, but "
                f"the header has {width}. Put quotes around a value that contains "
                f"{self.separator!r}, and write NA or an empty cell for a missing value."
            )
        return cells[:width]


def _state_or_number(cell: str) -> str:
    return StateNumber(cell) if re.fullmatch(r"\s*#[0-9]{1,9}\s*", cell) else cell
