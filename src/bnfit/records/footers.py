"""What people write under a sheet's records. Notes are skipped, and rows of sums refused."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from bnfit.arrays import Floats, Ints
from bnfit.errors import BnfitError
from bnfit.labels import folded, label
from bnfit.records.columns import Column, Source

FOOT_ROWS = 30
_NOTE = re.compile(r"(?i)\W*((data )?sources?|(foot)?notes?|n\.?b\.?)\s*:")
_STARRED = re.compile(r"[*†‡]+\s*\w+\s+\w")
_MORE_WORDS = 3
_FIGURE = re.compile(r"\d")
_SUMS = {"total", "totals", "subtotal", "grand total", "sum", "mean", "median"}
_OTHER_SUMS = {"average", "count"}  # which might be states, and so count only beside the nodes
_BESIDE_SUMS = {"n", "sd", "se", "std", "stdev", "std dev", "min", "max", "variance", "%"}
_FEWEST_SUMMED = 2


def foot_length(
    rows: Sequence[Sequence[str]],
    is_read: Sequence[bool],
    occurrences: Callable[[str], int],
    place: Callable[[int], str],
) -> int:
    """How many of a sheet's last `rows` are notes, or blank rows round them.

    A note fills the first cell alone, once, and says that it is one or is unlike the cells above.
    `is_read` is by column, `occurrences` counts cells, and `place` takes a position in `rows`.
    """
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in rows]
    lone = len(rows)
    while lone and len(is_read) > 1 and filled[lone - 1] in ([], [0]):
        lone -= 1
    repeated = (at for at in range(lone, len(rows)) if filled[at] and occurrences(rows[at][0]) > 1)
    lone = max(repeated, default=lone - 1) + 1
    end, above = len(rows), [row[0] for row in rows[:lone] if row]
    for at in (at for at in range(lone, len(rows)) if filled[at]):
        text, is_apart = rows[at][0], at > 0 and not filled[at - 1]
        may_be_record = len(rows[at]) > 1
        if _NOTE.match(text) or _stands_out(text, above * may_be_record, is_apart):
            if is_read[0] and may_be_record and not _NOTE.match(text):
                raise BnfitError(
                    f"{text!r}, in {place(at)}, looks like a note under the records. Remove it, "
                    "or if it is a record, move it up."
                )
            end = at
            break
    while 0 < end < len(rows) and not filled[end - 1]:
        end -= 1
    _refuse_labelled_sums(rows[:end], is_read, occurrences, place)
    return len(rows) - end


def _stands_out(text: str, above: Sequence[str], is_apart: bool) -> bool:
    if _STARRED.match(text):
        return not any(map(_STARRED.match, above))
    usual = max((len(each.split()) for each in above), default=0)
    return is_apart and len(text.split()) >= usual + _MORE_WORDS


def _refuse_labelled_sums(
    rows: Sequence[Sequence[str]],
    is_read: Sequence[bool],
    occurrences: Callable[[str], int],
    place: Callable[[int], str],
) -> None:
    for at in reversed(range(len(rows))):
        if not (filled := {column: cell for column, cell in enumerate(rows[at]) if cell.strip()}):
            continue
        text = filled.pop(column := min(filled))
        if (word := _word(text)) not in _SUMS | _OTHER_SUMS | _BESIDE_SUMS:
            return
        is_label = not any(is_read[column : column + 1]) and occurrences(text) < 2
        has_figures = any(map(_FIGURE.search, filled.values()))
        if word not in _BESIDE_SUMS and is_label and has_figures:
            raise BnfitError(
                f"The row {text!r}, in {place(at)}, looks like sums of those above. Remove it, or "
                "if it is a record, move it up."
            )


def refuse_total_row(source: Source, node: str, column: Column) -> None:
    """A spreadsheet's closing sums must not become a record with a state of its own."""
    if column.kind != "file" or len(column.codes) <= _FEWEST_SUMMED:
        return
    for code in (at for at, value in enumerate(column.values) if _word(label(value)) in _SUMS):
        rows = np.flatnonzero(column.codes == code)
        if len(rows) == 1 and len(below := column.codes[rows[0] :]) <= FOOT_ROWS:
            words = [_word(label(column.values[each])) for each in below if each >= 0]
            if len({*words} & (_SUMS | _OTHER_SUMS | _BESIDE_SUMS)) == len(words):
                raise BnfitError(
                    f"Column {node!r} ends with {column.values[code]!r}, in "
                    f"{source.place(int(rows[0]))}. Remove that row of sums or, if this really is "
                    "a state, declare the states."
                )


def refuse_closing_sums(
    source: Source, quantities: Sequence[Floats], states: Iterable[Ints]
) -> None:
    """The last row with numbers, if it has no state and each number is the sum of those above."""
    has_number = np.any([np.abs(each[-FOOT_ROWS:]) > 0 for each in quantities], axis=0)
    if not has_number.any():
        return
    row = len(quantities[0]) - 1 - int(has_number[::-1].argmax())
    closing = [each for each in quantities if not math.isnan(each[row])]
    if row < _FEWEST_SUMMED or any(each[row] >= 0 for each in states):
        return
    if all(math.isclose(np.nansum(each[:row]), each[row], rel_tol=1e-6) for each in closing):
        raise BnfitError(
            f"The numbers in {source.place(row)} are the sums of those above. "
            "Remove that row, or if it is a record, move it up."
        )


def _word(text: str) -> str:
    return folded(text).rstrip(":.")
