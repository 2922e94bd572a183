"""JSON Lines: an object on each line. A key that a record lacks is a gap."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from bnfit.errors import BnfitError
from bnfit.records.columns import Origin
from bnfit.records.forks import polars_has_threads
from bnfit.records.sources.csv.chunks import Passage
from bnfit.records.sources.headers import ColumnFinder, refuse_respelled_keys, require_few_columns
from bnfit.records.sources.typed_cells import CellsSource, frame_of_cells
from bnfit.utils.arrays import Ints
from bnfit.utils.labels import folded

_MOST_CELLS_A_BYTE = 100  # a table emptier than this has values for keys
_GLANCE = 200  # lines

Numbered = tuple[int, dict[str, Any]]


def json_source(
    passages: Iterable[Passage], name: str, encodings: Collection[str], keys: Iterable[str] = ()
) -> CellsSource:
    passages = list(passages)
    if (frame := _regular(passages)) is not None:
        lines = range(passages[0].first_line, passages[0].first_line + frame.height)
        shown = set(frame.columns)
        lacking = (pl.lit(None).alias(key) for key in keys if key not in shown)
        frame = frame.with_columns(lacking)
        return CellsSource(
            frame, frame.columns, partial(_place, lines, name), Origin(encodings=encodings)
        )
    numbered = [each for passage in passages for each in _records(passage, name)]
    records = [record for _, record in numbered]
    names = list(dict.fromkeys(chain(keys, *records)))
    require_few_columns(len(names), name)
    refuse_respelled_keys(records, dict.fromkeys(chain(*records)))
    size = sum(len(passage.text) for passage in passages)
    if len(names) * len(records) > _MOST_CELLS_A_BYTE * size:
        raise BnfitError(f"The lines of {name} share too few keys to be the rows of a table.")
    try:
        frame = frame_of_cells(names, ([record.get(key) for record in records] for key in names))
    except (UnicodeError, RecursionError) as error:
        raise BnfitError(f"Cannot read {name} as JSON Lines: {error}.") from None
    blank = Counter(blank=sum(passage.lines for passage in passages) - len(records))
    origin = Origin(skipped_lines=+blank, encodings=encodings)
    return CellsSource(
        frame, names, partial(_place, np.array([at for at, _ in numbered]), name), origin
    )


def _regular(passages: Sequence[Passage]) -> pl.DataFrame | None:
    """Polars' reading, if it accounts for every line, key and flag. It would pass over a repeated
    key and turn a flag among numbers into one, and it cannot name a line at fault."""
    text, lines = b"".join(each.text for each in passages), sum(each.lines for each in passages)
    if not (lines and polars_has_threads()) or text.count(b"{") != lines or _defies_counting(text):
        return None
    try:
        frame = pl.read_ndjson(text, infer_schema_length=_GLANCE)
    except pl.exceptions.PolarsError:
        return None
    flags = frame.select(cs.boolean())
    cells, flagged = (
        at.height * at.width - np.sum(at.null_count().rows()) for at in (frame, flags)
    )
    trues, falses = _bare(text, b"true"), _bare(text, b"false")
    nulls = text.count(b'":null') + text.count(b'": null')
    floats = frame.select(cs.float().abs().max()).rows()
    is_whole = (frame.height, text.count(b'":'), trues + falses) == (lines, cells + nulls, flagged)
    is_exact = all((each or 0) < 2**53 for row in floats for each in row)
    is_plain = set(frame.dtypes) <= {pl.String, pl.Int64, pl.Float64, pl.Boolean, pl.Null}
    are_distinct = len(set(map(folded, frame.columns))) == frame.width
    return frame if is_whole and is_exact and is_plain and are_distinct else None


def _defies_counting(text: bytes) -> bool:
    """Whether a key may end otherwise than in `":`, or Polars might mend half a character."""
    has_escapes = b"\\" in text and any(each in text for each in (b'\\"', b"\\ud", b"\\uD"))
    return has_escapes or any(each in text for each in (b"[", b"\t", b'" '))


def _bare(text: bytes, word: bytes) -> int:
    return found - text.count(b'"%b"' % word) if (found := text.count(word)) else 0


def json_batches(
    passages: Iterable[Passage],
    name: str,
    encodings: Collection[str],
    expected: Sequence[str],
    again: Callable[[], Iterable[Passage]] | None,
) -> Iterator[CellsSource]:
    """If the first lines lack an expected key, the text is searched for it, by reading `again`."""
    passages = iter(passages)
    first = [*filter(None, [next(passages, None)])]
    source = json_source(first, name, encodings)
    keys = dict.fromkeys(source.names)
    for passage in again() if again and not _has_all(keys, expected) else ():
        keys |= dict.fromkeys(key for _, record in _records(passage, name) for key in record)
        require_few_columns(len(keys), name)
        if _has_all(keys, expected):
            break
    yield source if len(keys) == len(source.names) else json_source(first, name, encodings, keys)
    for passage in passages:
        yield json_source([passage], name, encodings, keys)


def _has_all(keys: Iterable[str], expected: Sequence[str]) -> bool:
    return all(map(ColumnFinder(list(keys), expected).find, expected))


def _records(passage: Passage, name: str) -> Iterator[Numbered]:
    parse = json.JSONDecoder(object_pairs_hook=_without_repeats).decode
    for line, text in enumerate(passage.text.decode().split("\n"), passage.first_line):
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


def _place(lines: Ints | range, name: str, row: int) -> str:
    return f"line {lines[row]:,} of {name}"
