"""Kernels over delimited text. They look at eight bytes at a time, as one little-endian word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bnfit.engine.runtime.hashing import GOLDEN
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.records.columns import Column
from bnfit.utils.arrays import Ints

_QUOTE, _FEED, _RETURN, _SPACE, _TAB = b'"\n\r \t'
_ONES, _HIGH_BITS = u64(0x0101010101010101), u64(0x8080808080808080)
_SLOT_BITS = 16
_MOST_VALUES = 2**15 - 1  # in all columns together


class _Values(NamedTuple):
    """The distinct pairs of a column and a cell's text, in a hash table."""

    slots: Ints  # (2 ** _SLOT_BITS,) the place of a value in the last five arrays, from 1
    found: Ints  # (columns,) how many values each has
    digest: Ints  # under eight bytes, the text itself
    column: Ints
    start: Ints  # of the first such cell
    length: Ints
    code: Ints  # within its column


def code_cells(
    text: bytes, lines: int, separator: str, width: int, coded: Sequence[int]
) -> tuple[int, list[Column]] | None:
    """The number of rows and these columns, of text that ends in a line feed.

    None if there are too many values, or the text is irregular: it has a blank line, a ragged
    row, a quote inside a cell or a control character.
    """
    padded = np.concatenate([np.frombuffer(text, np.uint8), np.zeros(8, np.uint8)])
    words = np.ndarray(len(text) + 1, np.uint64, padded, strides=(1,))  # one starts at each byte
    targets = np.full(width, -1)
    targets[list(coded)] = np.arange(len(coded))
    codes = np.empty((len(coded), min(lines, len(text) // width + 1)), np.int16)
    values = _Values(
        np.zeros(2**_SLOT_BITS, np.int16),
        np.zeros(len(coded), np.int32),
        np.empty(_MOST_VALUES + 1, np.uint64),
        *np.empty((4, _MOST_VALUES + 1), np.int32),
    )
    rows = _code_rows(padded, words, ord(separator), targets, values, codes)
    if rows < 0:
        return None
    columns = [Column([], each[:rows], "file") for each in codes]
    used = slice(1, values.found.sum() + 1)
    listed = (each[used].tolist() for each in (values.column, values.start, values.length))
    for column, start, length in zip(*listed, strict=True):
        cell = text[start : start + length].decode()
        columns[column].values.append(cell[1:-1].replace('""', '"') if cell[:1] == '"' else cell)
    return rows, columns


def end_of_records(text: bytes, separator: str) -> int:
    """Just past the last line feed that is outside quotes, or 0."""
    if b'"' not in text:
        return text.rfind(b"\n") + 1
    return _end_of_records(np.frombuffer(text, np.uint8), ord(separator))


@kernel
def _end_of_records(text: Ints, separator: int) -> int:
    end, is_quoted, may_open = 0, False, True
    for position in range(len(text)):
        byte = text[position]
        if byte == _QUOTE and (is_quoted or may_open):
            is_quoted, may_open = not is_quoted, True  # a doubled quote closes, and opens again
        elif not is_quoted:
            end = position + 1 if byte == _FEED else end
            is_parting = byte == separator or (byte == _TAB and separator == _SPACE)
            may_open = is_parting or byte == _FEED or (may_open and byte == _SPACE)
    return end


@kernel
def _code_rows(
    text: Ints, words: Ints, separator: int, targets: Ints, values: _Values, codes: Ints
) -> int:
    """Returns the number of rows, or -1. `targets` has each column's row in `codes`, or -1."""
    start = row = count = 0
    last = len(targets) - 1
    while start < len(words) - 1:
        for position in range(last + 1):
            end = _end_of_cell(text, words, start, separator)
            following = end + 1
            if position == last and text[u64(end)] == _RETURN:
                following += 1
            if text[u64(following - 1)] != (_FEED if position == last else separator):
                return -1
            column = targets[u64(position)]
            if column >= 0:
                value = _find(words, start, end - start, column, values, count + 1)
                count = max(count, value)
                if count == _MOST_VALUES:
                    return -1
                codes[u64(column), u64(row)] = values.code[u64(value)]
            start = following
        row += 1
    return row


@inline
def _end_of_cell(text: Ints, words: Ints, start: int, separator: int) -> int:
    """Where the cell stops. If it is irregular, no separator or line end is there."""
    end, is_quoted = start, text[u64(start)] == _QUOTE
    end += is_quoted
    while end < len(words) - 1:
        word = words[u64(end)]
        stops = _equal(word, _QUOTE)
        if not is_quoted:
            stops |= _equal(word, separator) | _below(word, _RETURN + 1)
        if not stops:
            end += 8
            continue
        end += _first_marked(stops)
        if not is_quoted:
            return end
        if text[u64(end + 1)] != _QUOTE:
            return end + 1
        end += 2
    return len(words) - 1


@inline
def _below(word: int, byte: int) -> int:
    """Marks the first of the word's bytes that is below this one, and perhaps later ones."""
    return (word - _ONES * u64(byte)) & ~word & _HIGH_BITS


@inline
def _equal(word: int, byte: int) -> int:
    return _below(word ^ (_ONES * u64(byte)), 1)


@inline
def _first_marked(marks: int) -> int:
    return i64(trailing_zeros(marks)) >> 3


@inline
def _find(words: Ints, start: int, length: int, column: int, values: _Values, unused: int) -> int:
    """The cell's place among the values, which is `unused` if it is new."""
    whole = length & ~7
    digest = words[u64(start + whole)] & ((u64(1) << u64(8 * (length & 7))) - u64(1))
    for offset in range(0, whole, 8):
        digest ^= (words[u64(start + offset)] + (digest >> u64(29))) * GOLDEN
    slot = ((digest * GOLDEN + u64(column)) * GOLDEN) >> u64(64 - _SLOT_BITS)
    while values.slots[slot]:
        known = u64(values.slots[slot])
        is_same = values.digest[known] == digest and values.column[known] == column
        is_same = is_same and values.length[known] == length
        for offset in range(0, whole if is_same else 0, 8):
            is_same &= words[u64(start + offset)] == words[u64(values.start[known] + offset)]
        if is_same:
            return i64(known)
        slot = (slot + u64(1)) & u64(2**_SLOT_BITS - 1)
    values.slots[slot], values.digest[unused], values.column[unused] = unused, digest, column
    values.start[unused], values.length[unused] = start, length
    values.code[unused] = values.found[column]
    values.found[column] += 1
    return unused
