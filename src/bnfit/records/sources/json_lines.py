"""JSON Lines: an object on each line. A key that a record lacks is a missing value."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from bnfit.errors import BnfitError
from bnfit.records.columns import Origin
from bnfit.records.sources.csv.chunks import Chunk
from bnfit.records.sources.headers import ColumnFinder, refuse_respelled_keys, require_few_columns
from bnfit.records.sources.typed_cells import CellsSource, frame_of_cells
from bnfit.utils.arrays import Ints

_MOST_CELLS_PER_BYTE = 100  # a table emptier than this has values for keys


def json_source(
    chunks: Sequence[Chunk], name: str, encodings: Collection[str], keys: Iterable[str] = ()
) -> CellsSource:
    numbered = [each for chunk in chunks for each in _records(chunk, name)]
    records = [record for _, record in numbered]
    found = dict.fromkeys(chain.from_iterable(records))
    names = list(dict.fromkeys([*keys, *found]))
    require_few_columns(len(names), name)
    refuse_respelled_keys(records, found)
    size = sum(len(chunk.text) for chunk in chunks)
    if len(names) * len(records) > _MOST_CELLS_PER_BYTE * size:
        raise BnfitError(f"The lines of {name} share too few keys to be the rows of a table.")
    try:
        frame = frame_of_cells(names, ([*map(dict.get, records, repeat(key))] for key in names))
    except (UnicodeError, RecursionError) as error:
        raise BnfitError(f"Cannot read {name} as JSON Lines: {error}.") from None
    blank = Counter(blank=sum(chunk.lines for chunk in chunks) - len(records))
    origin = Origin(skipped_lines=+blank, encodings=encodings)
    lines = np.array([line for line, _ in numbered])
    return CellsSource(frame, names, partial(_place, lines, name), origin)


def json_batches(
    read: Callable[[], Iterator[Chunk]],
    name: str,
    encodings: Collection[str],
    expected: Sequence[str],
) -> Iterator[CellsSource]:
    """If the first lines lack an expected key, the text is read once more to search for it."""
    chunks = read()
    first = list(islice(chunks, 1))
    source = json_source(first, name, encodings)
    keys = dict.fromkeys(source.names)
    for chunk in () if _has_all(keys, expected) else read():
        keys |= dict.fromkeys(key for _, record in _records(chunk, name) for key in record)
        require_few_columns(len(keys), name)
        if _has_all(keys, expected):
            break
    yield source if len(keys) == len(source.names) else json_source(first, name, encodings, keys)
    for chunk in chunks:
        yield json_source([chunk], name, encodings, keys)


def _has_all(keys: Iterable[str], expected: Sequence[str]) -> bool:
    return all(map(ColumnFinder(list(keys), expected).find, expected))


def _records(chunk: Chunk, name: str) -> Iterable[tuple[int, dict[str, Any]]]:
    lines = chunk.text.decode().split("\n")[:-1]
    if records := _flat_records(lines):
        return enumerate(records, chunk.first_line)
    return _line_by_line(enumerate(lines, chunk.first_line), name)


def _flat_records(lines: Sequence[str]) -> list[dict[str, Any]] | None:
    """All lines parsed as one array, which is faster, where that is sure to read them alike.

    Without inner arrays, a line that starts with a brace can only start a record. Each key has a
    colon, so a repeated key would leave more colons than keys.
    """
    text = "\n,".join(lines)
    if "[" in text or not all(line.startswith("{") for line in lines):
        return None
    with suppress(ValueError, RecursionError):
        if len(json.loads(lines[0])) == lines[0].count(":"):  # or else all would be parsed twice
            records: list[dict[str, Any]] = json.loads(f"[{text}]")
            if len(records) == len(lines) and sum(map(len, records)) == text.count(":"):
                return records
    return None


def _line_by_line(lines: Iterable[tuple[int, str]], name: str) -> Iterator[tuple[int, Any]]:
    parse = json.JSONDecoder(object_pairs_hook=_without_repeats).decode
    for line, text in lines:
        if not text.strip():
            continue
        try:
            record = parse(text)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise BnfitError(f"Line {line:,} of {name} is not a JSON record: {reason}.") from None
        if not isinstance(record, dict):
            raise BnfitError(f'Line {line:,} of {name} is not one record, such as {{"a": "yes"}}.')
        yield line, record


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return record


def _place(lines: Ints, name: str, row: int) -> str:
    return f"line {lines[row]:,} of {name}"
