"""Tables whose rows are given by label, as in BIF and DSC."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnfit.errors import BnfitError, counted
from bnfit.utils.arrays import Floats
from bnfit.utils.parsing import numbers_in, unquoted, words_in

SPARSE_MAX = (
    "It is a noisy-MAX ('function max'), and the format does not say whether its rows include the "
    "leak. Export it as a full table."
)


class Entry(NamedTuple):
    kind: str  # "ROW", "TABLE", "DEFAULT" or "MAX"
    labels: str
    numbers: str
    line: int


def names_in(text: str, fit: Callable[[list[str]], bool]) -> list[str]:
    """Spaces part names too, unless they only fit as some tools write them: `low risk, high`."""
    words = words_in(text)
    if fit(words):
        return words
    parts = [unquoted(part) for part in text.split(",")]
    return parts if fit(parts) else words


def assembled(entries: Iterable[Entry], labels: Sequence[Sequence[str]], width: int) -> Floats:
    """Labelled rows override a `table` line, and `default` fills what neither gives."""
    by_kind: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_kind[entry.kind].append(entry)
    probs = np.zeros((math.prod(map(len, labels)), width))
    for kind in "DEFAULT", "TABLE":
        if len(by_kind[kind]) > 1:
            raise BnfitError(f"Line {by_kind[kind][1].line} is a second {kind.lower()!r} line.")
    for entry in by_kind["DEFAULT"]:
        probs[:] = _numbers(entry, width)
    for entry in by_kind["TABLE"]:  # unlike in every other layout, the child changes slowest
        probs.T.flat[:] = _numbers(entry, probs.size)
    positions = [{state: at for at, state in enumerate(states)} for states in labels]
    rows: dict[int, Floats] = {}
    for entry in by_kind["ROW"]:
        if (row := _row(entry, positions)) in rows:
            raise BnfitError(f"Line {entry.line}: the row ({entry.labels}) is given twice.")
        rows[row] = _numbers(entry, width)
    if len(rows) < len(probs) and not by_kind["DEFAULT"] and not by_kind["TABLE"]:
        raise BnfitError(f"The table lacks {len(probs) - len(rows):,} of its {len(probs):,} rows.")
    if rows:
        probs[list(rows)] = list(rows.values())
    return probs


def _row(entry: Entry, positions: Sequence[dict[str, int]]) -> int:
    def fit(names: list[str]) -> bool:
        return len(names) == len(positions) and all(map(dict.__contains__, positions, names))

    names = entry.labels.split(", ")  # as most files have it, and much quicker
    if not fit(names) and not fit(names := names_in(entry.labels, fit)):
        raise BnfitError(
            f"Line {entry.line}: ({entry.labels[:80]}) is not one state for each of its parents."
        )
    row = 0
    for position, name in zip(positions, names, strict=True):
        row = row * len(position) + position[name]
    return row


def _numbers(entry: Entry, count: int) -> Floats:
    try:
        numbers = numbers_in(entry.numbers)
    except BnfitError as error:
        raise BnfitError(f"Line {entry.line}: {error}") from None
    if len(numbers) != count:
        found = counted(len(numbers), "number")
        raise BnfitError(f"Line {entry.line} has {found}, and needs {count:,}.")
    return numbers


def require_count(states: list[str], promised: str, line: int | None) -> list[str]:
    if promised.strip("[] \t\n").lstrip("0") != str(len(states)):
        raise BnfitError(
            f"Line {line} promises {promised[:20]} states but lists {len(states)}. "
            "Put quotes round a state that holds a comma."
        )
    return states
