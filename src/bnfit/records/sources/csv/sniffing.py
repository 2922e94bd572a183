"""How a delimited file is laid out: its separator, its header, and the habits of case files."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple

from bnfit.errors import BnfitError, counted
from bnfit.records.columns import FOOT_LINES, Line
from bnfit.records.sources.csv.chunks import MOST_RECORD_BYTES, Chunk, in_chunks
from bnfit.records.sources.csv.tokenizer import end_of_records
from bnfit.records.sources.headers import (
    TITLE_LINES,
    are_same_names,
    check_header,
    find_header,
    require_few_columns,
)

BLANKS = " "  # as a separator, any run of spaces and tabs
_SEPARATORS = ",;\t|"
_NETICA_COMMENT = re.compile(r"(^|\s)//.*|/\*.*?\*/")


class Dialect(NamedTuple):
    name: str  # of the file
    format: str
    separator: str
    names: Sequence[str]
    title_lines: int = 0
    top: Line | None = None  # the first line, in a file that was given its names

    @property
    def is_case_file(self) -> bool:
        return self.format in ("cas", "dat")

    def reader(self, lines: Iterable[str], is_padded: bool = True, strict: bool = False) -> Any:
        """A `csv.reader`. Spaces before a cell are its own, unless the text `is_padded`."""
        if self.format == "cas":
            lines = (_NETICA_COMMENT.sub("", line) for line in lines)
        if self.separator == BLANKS:
            lines, is_padded = (line.replace("\t", " ").strip() for line in lines), True
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=is_padded, strict=strict
        )


def read_dialect(
    blocks: Iterator[bytes], given: Dialect, expected: Sequence[str]
) -> tuple[Dialect, Iterator[Chunk]]:
    """What `given` leaves empty, from the first lines; and the text below the header."""
    head = next(blocks, b"")
    if b"\0" in head:
        raise BnfitError(
            f"{given.name} is not plain text. Save it as UTF-8 or, if it is a workbook, "
            "Parquet or Arrow, give it that format's ending."
        )
    if re.match(rb"[^\r\n]*\r(?!\r*(\n|\Z))", head):  # as old Macs end their lines
        blocks = (re.sub(rb"\r\n?", b"\n", block) for block in chain([head], blocks))
        head = next(blocks)
    while len(lines := [*islice(io.BytesIO(head), TITLE_LINES + 1)]) <= TITLE_LINES:
        if len(head) > MOST_RECORD_BYTES or not (block := next(blocks, b"")):
            break
        head += block
    if len(lines) == 1 and len(head) > MOST_RECORD_BYTES:
        raise BnfitError(f"Line 1 of {given.name} is over {MOST_RECORD_BYTES:,} bytes, the limit.")
    texts = [line.decode() for line in lines[:TITLE_LINES]]
    if b"~->[CASE-1]->~" in b"".join(lines[:3]):
        given = given._replace(format="cas")
    dialect, skipped = _with_names(texts, given) if given.names else _headed(texts, given, expected)
    check_header(dialect.names, expected, f"line {max(skipped, 1)} of {given.name}")
    body = chain([head[sum(map(len, lines[:skipped])) :]], blocks)
    end = partial(end_of_records, separator=dialect.separator)
    return dialect, _with_whole_foot(in_chunks(body, given.name, skipped + 1, end))


def _with_whole_foot(text: Iterator[Chunk]) -> Iterator[Chunk]:
    """The last chunk has all of the last lines."""
    held: list[Chunk] = []
    for chunk in text:
        held.append(chunk)
        if len(held) > 2:
            yield held.pop(0)
    if len(held) == 2 and held[1].lines <= FOOT_LINES:
        before, last = held
        held = [Chunk(before.text + last.text, before.first_line, before.lines + last.lines)]
    yield from held


def last_lines(chunk: Chunk, dialect: Dialect) -> list[Line]:
    """Those below any cell that spans lines."""
    lines = chunk.text.rsplit(b"\n", FOOT_LINES + 1)[-FOOT_LINES - 1 : -1]
    lines = [*takewhile(lambda line: line.count(b'"') % 2 == 0, lines[::-1])][::-1]
    return [
        Line(_row_at([line.decode()], 0, dialect)[0], f"line {number:,} of {dialect.name}")
        for number, line in enumerate(lines, chunk.first_line + chunk.lines - len(lines))
    ]


def _candidates(given: Dialect) -> list[Dialect]:
    separators = given.separator or (",;" if given.format == "cas" else _SEPARATORS) + BLANKS
    return [given._replace(separator=separator) for separator in separators]


def _row_at(lines: Sequence[str], number: int, dialect: Dialect) -> tuple[list[str], int]:
    """The cells of a row that starts on this line, and the line after it."""
    reader, cells = dialect.reader(lines[number:]), []
    with suppress(csv.Error):
        cells = next(reader)
    require_few_columns(len(cells), f"line {number + 1} of {dialect.name}")
    return cells, number + reader.line_num


def _headed(lines: list[str], given: Dialect, expected: Sequence[str]) -> tuple[Dialect, int]:
    """With the separator by which a line names the most columns, and the lines to that one."""
    found = []
    for dialect in _candidates(given):
        if given.format == "dat":  # Hugin's mark for a count need not be parted from the names
            mark = "#" + dialect.separator
            marked = [re.sub(r"^\s*#[ \t,;|]*", mark, line) for line in lines[:1]] + lines[1:]
        else:
            marked = lines
        rows = [_row_at(marked, number, dialect) for number in range(len(lines))]
        named, number = find_header([cells for cells, _ in rows], expected)
        if number >= 0:
            names, skipped = rows[number]
            # Any title falls into words, so blanks must do better than the others.
            score = named, dialect.separator != BLANKS, -number, len(names)
            found.append((score, dialect._replace(names=names, title_lines=number), skipped))
            if named == len(set(expected)) > 1:
                break
    if not found:
        raise BnfitError(f"{given.name} is empty. It needs a header line that names the nodes.")
    return max(found, key=lambda each: each[0])[1:]


def _with_names(lines: list[str], given: Dialect) -> tuple[Dialect, int]:
    """With the separator that gives the first row a cell for each name. If those cells are the
    names, that row is skipped."""
    widths: list[int] = []
    for dialect in _candidates(given):
        rows = ((number, *_row_at(lines, number, dialect)) for number in range(len(lines)))
        filled = (row for row in rows if "".join(row[1]).strip())
        number, cells, after = next(filled, (0, given.names, 0))
        if len(cells) == len(given.names) and (len(cells) > 1 or not widths):
            if are_same_names(cells, given.names):
                return dialect._replace(title_lines=number), after
            return dialect._replace(top=Line(cells, f"line {number + 1} of {given.name}")), 0
        widths.append(len(cells))
    raise BnfitError(
        f"The first row of {given.name} has {counted(max(widths), 'cell')}, but "
        f"{counted(len(given.names), 'name')} were given. Name every column."
    )
