"""Write states back into a column, in the column's own spelling and type."""

from collections.abc import Sequence, Set

import numpy as np

from bnfit.records.columns import Column, Kind
from bnfit.utils.arrays import Flags, Ints
from bnfit.utils.labels import label, number_in


def fill_column(
    column: Column,
    labels: Sequence[str],
    lookup: Ints,
    is_gap: Flags,
    states: Ints,
    beside: Set[Kind],
) -> Column:
    """`lookup` has the state of each of the column's values, and `states` that of each row.

    A column with no value and no type to go by follows the kinds of the columns `beside` it.
    """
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
