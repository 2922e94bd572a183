"""Records from Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from uuid import uuid4

import polars as pl

from bnfit.errors import BnfitError, counted, listing, suggestion
from bnfit.records.columns import FOOT_LINES, Line, Origin
from bnfit.records.sources.headers import TITLE_LINES, are_same_names, check_header, find_header
from bnfit.records.sources.typed_cells import CellsSource, frame_of_cells
from bnfit.utils.labels import folded, label

MOST_WORKBOOK_BYTES = 2**31  # also once unzipped
MOST_SHEET_CELLS = 10**8


class SheetSource(CellsSource):
    """Its columns take their types once it is known which rows are records."""

    def __init__(
        self, rows: dict[int, list[Any]], names: Sequence[str], where: str, has_header: bool
    ) -> None:
        """`rows` are those below any header, by number."""
        self._rows, self._where, self._has_header = rows, where, has_header
        self.names, self.origin = list(names), Origin(uuid4())

    @cached_property
    def _frame(self) -> pl.DataFrame:  # type: ignore[override]
        columns = [*zip(*self._rows.values(), strict=True)] or [()] * len(self.names)
        self._numbers, self._rows = list(self._rows), {}
        return frame_of_cells(self.names, map(_values, columns))

    def place(self, row: int) -> str:
        return f"row {self._numbers[row]:,} of {self._where}"

    def top(self) -> Line | None:
        return None if self._has_header else self._line(min(self._rows))

    def foot(self) -> list[Line]:
        return [*map(self._line, list(self._rows)[-FOOT_LINES:])]

    def skip_foot(self, lines: Counter[str]) -> None:
        for _ in range(lines.total()):
            self._rows.popitem()
        self.count_skipped(lines)

    def skip_empty_rows(self) -> None:
        kept = {at: row for at, row in self._rows.items() if row.count("") < len(row)}
        self.count_skipped({"blank": len(self._rows) - len(kept)})
        self._rows = kept

    def count_skipped(self, lines: Mapping[str, int]) -> None:
        skipped = Counter(self.origin.skipped_lines) + Counter(lines)
        self.origin = self.origin._replace(skipped_lines=skipped)

    def _line(self, number: int) -> Line:
        return Line([*map(label, self._rows[number])], f"row {number:,} of {self._where}")


def workbook_source(
    content: bytes, name: str, expected: Sequence[str], sheet: str | None, names: Sequence[str]
) -> SheetSource:
    from python_calamine import CalamineWorkbook

    with _failing_as(name):
        _require_within_limits(content, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {at: _sheet(book, at) for at in _titles(book.sheet_names, sheet, name)}
        tops = {
            title: [list(map(label, row)) for row in _rows(each, TITLE_LINES)]
            for title, (each, _) in sheets.items()
        }
        headers = {at: find_header(top, () if names else expected) for at, top in tops.items()}
        chosen, merged = sheets[title := _best(headers, name)]
        rows, (_, left) = _rows(chosen), chosen.start
    for (top, column), (bottom, right) in merged:  # each cell shows the first one's value
        for row in rows[top : bottom + 1]:
            if cells := row[column : right + 1]:
                row[column : right + 1] = [rows[top][column]] * len(cells)
    where, number = f"sheet {title!r} of {name}", headers[title][1]
    header, first = tops[title][number][left:], number + 1
    if names and len(names) != len(header):
        raise BnfitError(
            f"There are {counted(len(header), 'column')} in {where}, but "
            f"{counted(len(names), 'name')} were given. Name every column."
        )
    if names and not are_same_names(header, names):
        header, first = list(names), number
    check_header(header, expected, f"row {number + 1} of {where}")
    below = {at + 1: rows[at][left:] if left else rows[at] for at in range(first, len(rows))}
    source = SheetSource(below, header, where, has_header=first > number)
    source.count_skipped({"above the header" if first > number else "blank": number})
    return source


def _titles(titles: Sequence[str], sheet: str | None, name: str) -> Sequence[str]:
    if sheet is None:
        return titles
    if found := [title for title in titles if folded(title) == folded(sheet)]:
        return found
    hint = suggestion(sheet, titles) or f" Its sheets are {listing(titles)}."
    raise BnfitError(f"{name} has no sheet {sheet!r}.{hint}")


def _sheet(book: Any, title: str) -> tuple[Any, list[Any]]:
    """With the corners of its merged cells, which OpenDocument does not give."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(title, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _rows(sheet: Any, most: int | None = None) -> list[list[Any]]:
    return sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)


def _best(headers: dict[str, tuple[int, int]], name: str) -> str:
    """The one sheet whose header names the most columns."""
    most = max((named for named, _ in headers.values()), default=-1)
    if most < 0:
        raise BnfitError(f"{name} is empty. It needs a header row that names the nodes.")
    titles = [title for title, (named, _) in headers.items() if named == most]
    if len(titles) > 1:
        raise BnfitError(
            f"The sheets {listing(titles)} of {name} fit the network equally. Choose one with "
            f"sheet={titles[0]!r}."
        )
    return titles[0]


def _values(cells: Sequence[Any]) -> list[Any]:
    """A sheet has floats alone, and empty text in its empty cells."""
    kinds = set(map(type, cells))
    if not kinds <= {str, float}:  # an error, such as #DIV/0!, is the text that CSV would have
        cells = [getattr(cell, "value", cell) for cell in cells]
    if float in kinds:
        cells = [
            int(at) if type(at) is float and at % 1 == 0 and abs(at) < 2**53 else at for at in cells
        ]
    return [None if cell == "" else cell for cell in cells]


def _require_within_limits(content: bytes, name: str) -> None:
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
            raise BnfitError(f"{name} unzips to over {MOST_WORKBOOK_BYTES:,} bytes, the limit.")
        for member in archive.namelist():
            with archive.open(member) as file:
                corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', file.read(4096))
            if corner and _column_number(corner[1]) * int(corner[2]) > MOST_SHEET_CELLS:
                raise BnfitError(
                    f"A sheet of {name} reaches to cell {(corner[1] + corner[2]).decode()}, over "
                    f"the limit of {MOST_SHEET_CELLS:,} cells. Delete what lies beyond the records."
                )


def _column_number(letters: bytes) -> int:
    return sum(26**place * (code - ord("A") + 1) for place, code in enumerate(letters[::-1]))


@contextmanager
def _failing_as(name: str) -> Iterator[None]:
    try:
        yield
    except (BnfitError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # the parser's panics have no class that can be imported
        raise BnfitError(f"Cannot read {name} as a workbook: {error}") from None
