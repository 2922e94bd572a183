"""Columns of categories: read as the numbers of their states, and filled in their own spelling."""

from collections import Counter
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from bnfit.engine.runtime.jit import kernel, u64
from bnfit.errors import BnfitError, listing, suggestion
from bnfit.network.static import Network
from bnfit.records.columns import Column, Kind, Source, StateNumber
from bnfit.records.schema.states import NULL, UNKNOWN, Unknown, marker_of
from bnfit.utils.arrays import MAX_STATES, MISSING, Flags, Ints
from bnfit.utils.labels import folded, label, number_in, tidy


class UnknownStateError(BnfitError):
    pass


class Categories(NamedTuple):
    """What one node's column turned out to hold."""

    column: Column
    states: Sequence[str]
    lookup: Ints  # the state of each of the column's values, and last that of a null


def refuse_other_case(node: str, categories: Categories) -> None:
    """For states that records gave: one fit of all the records would not pool `AA` and `aa`."""
    for value, found in zip(categories.column.values, categories.lookup, strict=False):
        if isinstance(value, str) and found >= 0 and folded(value) not in ("true", "false"):
            state = categories.states[found]
            if tidy(value) != state and folded(value) == folded(state):
                raise BnfitError(
                    f"Column {node!r} holds {value!r}, and earlier records held {state!r}. Are "
                    "they one state or two? Spell them alike, or fit with its states declared."
                )


def values_in_use(column: Column, counted_rows: Any) -> list[Any]:
    """Without missing values. A column's own categories all count, or else those in these rows."""
    is_used = np.array([marker_of(value) is None for value in column.values], np.bool_)
    if not column.ordered and (counted_rows is not None or column.kind == "flag"):
        is_used &= _tally(column, counted_rows)[:-1] > 0
    return [column.values[position] for position in np.flatnonzero(is_used)]


def refuse_repeated_header(source: Source, positions: list[int], columns: list[Column]) -> None:
    """Files that were joined end to end keep their headers, which must not become states."""
    names = [source.names[position] for position in positions]
    pairs = list(zip(names, columns, strict=True))
    if len(pairs) > 1 and all(each.kind == "file" and name in each.values for name, each in pairs):
        first, *others = (each.codes == each.values.index(name) for name, each in pairs)
        if all(np.array_equal(first, other) for other in others):
            raise BnfitError(
                f"The header is repeated in {source.place(int(first.argmax()))}. Remove that line "
                "or, if these really are states, declare them."
            )


def match_states(
    node: str, column: Column, network: Network, source: Source, unknown: Unknown
) -> Categories:
    states, matcher = network.states(node) or (), network.matcher(node)
    found = [None if value is None else matcher.find(value) for value in column.values]
    for position, value in enumerate(column.values):
        if isinstance(value, StateNumber) and found[position] is None:
            found[position] = value.number if value.number < len(states) else None
    strangers = [
        position
        for position, state in enumerate(found)
        if state is None and marker_of(column.values[position]) is None
    ]
    is_refused = unknown.is_error and strangers
    if is_refused and len(rows := np.flatnonzero(np.isin(column.codes, strangers))):
        value = label(column.values[column.codes[rows[0]]])
        others = any(state is not None for state in found)
        raise UnknownStateError(
            f"Column {node!r} holds {value!r} in {source.place(int(rows[0]))}, but its states are "
            f"{listing(states, 20)}.{suggestion(value, states)} {unknown.advice(others)}"
        )
    lookup = np.array([MISSING if state is None else state for state in [*found, None]], np.int16)
    return Categories(column, states, lookup)


def write_states(categories: Categories, out: Ints) -> Counter[str]:
    """Write the column's states, and count its missing values by marker."""
    column, _, lookup = categories
    if len(lookup) > MAX_STATES:
        out[:] = lookup[column.codes]
    else:
        out[:] = column.codes
        if lookup[:-1].tolist() != list(range(len(lookup) - 1)):
            _look_up(out, np.roll(lookup, 1))
    if lookup[:-1].min(initial=0) >= 0:  # no value is a marker
        has_nulls = column.codes.dtype.kind == "i" and column.codes.min(initial=0) < 0
        return Counter({NULL: int(np.count_nonzero(out < 0))} if has_nulls else {})
    gaps: Counter[str] = Counter()
    tally, values = _tally(column, out < 0), [*column.values, None]
    for position in np.flatnonzero(tally):
        gaps[marker_of(values[position]) or UNKNOWN] += int(tally[position])
    return gaps


@kernel
def _look_up(codes: Ints, null_first: Ints) -> None:
    for row in range(len(codes)):
        codes[row] = null_first[u64(codes[row] + 1)]


def _tally(column: Column, rows: Any) -> Ints:
    """How often each value, and last a null, occurs in these rows."""
    codes = column.codes if rows is None else column.codes[rows]
    return np.roll(np.bincount(codes.astype(np.intp) + 1, minlength=len(column.values) + 1), -1)


def fill_column(categories: Categories, is_gap: Flags, states: Ints, beside: Set[Kind]) -> Column:
    """Write each row's state into the missing cells, in the column's own spelling and type.

    A column with no value and no type to go by follows the kinds of the columns `beside` it.
    """
    column, labels, lookup = categories
    values, kind = list(column.values), column.kind
    if kind == "blank":
        kind = _kind_of_labels(labels, beside)
    rows, spelled = np.flatnonzero(is_gap), np.zeros(len(labels), np.int32)
    for state in np.flatnonzero(np.bincount(states[rows])).tolist():
        spellings = np.flatnonzero(lookup == state).tolist()
        exact = [each for each in spellings if values[each] == labels[state]]
        spelled[state] = (exact or spellings or [len(values)])[0]
        if not spellings:
            values.append(_typed(labels[state], kind))
    if kind in ("number", "flag") and str in map(type, values[len(column.values) :]):
        kind, values = "text", [label(value) for value in values]
    codes = column.codes.astype(np.min_scalar_type(-1 - len(values)))
    codes[rows] = spelled[states[rows]]
    return Column(values, codes, kind, column.ordered, is_gap)


def _kind_of_labels(labels: Sequence[str], beside: Set[Kind]) -> Kind:
    if set(labels) <= {"False", "True"}:
        return "flag"  # the text "False" would count as true
    are_numbers = all(number_in(text) is not None for text in labels)
    return "number" if are_numbers and "number" in beside and "text" not in beside else "text"


def _typed(state: str, kind: Kind) -> object:
    if kind == "flag" and state.casefold() in ("false", "true"):
        return state.casefold() == "true"
    if kind == "number" and (number := number_in(state)) is not None:
        return int(number) if number == int(number) else float(number)
    return state
