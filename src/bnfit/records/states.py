"""The rules for values: which are gaps, which are states, and which are ambiguous."""

import re
from collections.abc import Collection, Hashable, Sequence
from decimal import Decimal

import numpy as np

from bnfit.arrays import MAX_STATES
from bnfit.errors import BnfitError, listing
from bnfit.labels import MARKERS, folded, label, naturally_sorted, number_in, plain_spelling, tidy
from bnfit.records.columns import Column, StateNumber

_NEAR_MARKERS = {"n/a", "#n/a", "null"}
_THOUSANDS = re.compile(r"(?<=\d)[,.'\s](?=\d{3}[,.'\s])")
_UNITS = re.compile(r"[%$€£¥]")
_DASHES = {".", "..", "-", "--", "\u2013", "\u2014"}  # how some programs mark a gap among numbers
_WIDEST_SPAN = 20
_PLAIN_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.0*[1-9][0-9]*")
_VALUES_TRIED = 2_000

NULL, UNKNOWN = "empty", "unknown value"


class WholeNumbersError(BnfitError):
    """A column might hold measurements or categories."""


def is_null(value: object) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    can_be_nan = float | np.floating | np.datetime64 | np.timedelta64
    return isinstance(value, can_be_nan) and bool(value != value)


def marker_of(value: object) -> str | None:
    """The name of the gap marker that a value is, if it is one."""
    text = "" if is_null(value) else label(value).strip()
    return (text or NULL) if text in MARKERS else None


def are_measurements(column: Column) -> bool:
    """Whether most values are numbers, and some a fraction. The others are then typing slips."""
    if column.ordered or not (column.kind == "file" or float in map(_plain_type, column.values)):
        return False
    if column.kind == "number":
        return any(not (marker_of(at) or float(at).is_integer()) for at in column.values)
    values = column.values[:: len(column.values) // _VALUES_TRIED + 1]
    fractions = filter(_PLAIN_FRACTION.fullmatch, map(str, values))
    if column.kind == "file" and 2 * len([*fractions]) > len(values):  # the usual case, quickly
        return True
    numbers = [
        _quantity(
            _THOUSANDS.sub("", value).replace(",", ".") if isinstance(value, str) else value, column
        )
        for value in values
        if marker_of(value) is None
    ]
    found = [number for number in numbers if number is not None]
    has_fraction = any(number.is_infinite() or number != int(number) for number in found)
    return has_fraction and 2 * len(found) > len(numbers)


def _plain_type(value: object) -> type:
    return float if isinstance(value, np.floating | Decimal) else type(value)


def infer_states(node: str, column: Column, is_categorical: bool) -> list[str]:
    """A node's states in order, from a column whose values are all in use."""
    values = column.values
    if len(values) > MAX_STATES:
        raise BnfitError(
            f"Column {node!r} has {len(values):,} distinct values, and a node takes at most "
            f"{MAX_STATES:,} states. Group the values or, if they are measurements, declare "
            f"nodes={{{node!r}: Gaussian()}}."
        )
    if numbered := [value for value in values if isinstance(value, StateNumber)]:
        raise BnfitError(
            f"Column {node!r} holds {numbered[0]!r}, which names a state by its position. To give "
            f"their order, {_how_to_declare(node)}."
        )
    is_text = not (is_categorical or column.ordered) and len(values) > _WIDEST_SPAN
    bare = [_UNITS.sub("", label(value)) for value in values] if is_text else []
    if is_text and are_measurements(Column(bare, column.codes, "file")):
        odd = [value for value in values if number_in(label(value).replace(",", ".")) is None]
        raise BnfitError(
            f"Column {node!r} is text, yet holds numbers with fractions"
            f"{f', beside {listing(odd, 4)}' * bool(odd)}. Say what they are, with "
            f"nodes={{{node!r}: Gaussian()}} or nodes={{{node!r}: Categorical()}}."
        )
    labels = [tidy(label(value)) for value in values]
    refuse_lookalikes(node, sorted(set(labels)))
    others = {text for text in labels if number_in(text) is None}
    if others and others <= _DASHES and len(labels) > len(others) and not is_categorical:
        raise BnfitError(
            f"Column {node!r} holds {listing(sorted(others))} among numbers, which may be a gap or "
            f"a state. Write gaps as empty cells. If it is a state, {_how_to_declare(node)}."
        )
    if column.ordered:
        return list(dict.fromkeys(labels))
    numbers = [_quantity(value, column) for value in values]
    if values and None not in numbers:
        found = [number for number in numbers if number is not None]
        if not is_categorical:
            _require_few_whole_numbers(node, found)
        labels = [plain_spelling(each) if each.is_finite() else str(float(each)) for each in found]
    return naturally_sorted(set(labels))


def _quantity(value: object, column: Column) -> Decimal | None:
    """The number that a value is. Text in a frame is text, and `007` in a file is a code."""
    if isinstance(value, bool | np.bool_) or (isinstance(value, str) and column.kind != "file"):
        return None
    if isinstance(value, float | np.floating) and np.isinf(value):
        return Decimal(float(value))
    text = label(value).strip()
    return None if text[:1] == "0" and text[1:2].isdigit() else number_in(text)


def _require_few_whole_numbers(node: str, numbers: Sequence[Decimal]) -> None:
    if len(set(numbers)) > 2 and max(numbers) - min(numbers) >= _WIDEST_SPAN:
        raise WholeNumbersError(
            f"Column {node!r} holds {len(set(numbers)):,} whole numbers from {min(numbers)} to "
            f"{max(numbers)}: are they measurements or categories? Say which, with "
            f"nodes={{{node!r}: Gaussian()}} (or Kde or Binned), or "
            f"nodes={{{node!r}: Categorical()}}."
        )


def refuse_lookalikes(node: str, labels: Sequence[str], advice: str = "") -> None:
    first: dict[Hashable, str] = {}
    for text in labels:
        if folded(text) in _NEAR_MARKERS:
            raise BnfitError(
                f"Column {node!r} holds {text!r}, which may be a gap or a state. Write gaps as "
                f"{text.upper()} or empty cells. If it is a state, {_how_to_declare(node)}."
            )
        number = number_in(text)
        other = first.setdefault(folded(text) if number is None else number, text)
        if other != text:
            raise BnfitError(
                f"Column {node!r} holds both {listing([other, text])}. Are they one state or two? "
                f"To say so, {_how_to_declare(node)}, listing one spelling or both.{advice}"
            )


def _how_to_declare(node: str) -> str:
    return f"declare its states with nodes={{{node!r}: [...]}}"


def never_shown(node: str, gaps: Collection[str] = ()) -> BnfitError:
    if UNKNOWN in gaps:
        return BnfitError(
            f"No value in column {node!r} is one of its states. Check their spelling."
        )
    return BnfitError(
        f"No record shows a value of {node!r}. If it is never observed, declare it latent with "
        f"nodes={{{node!r}: Latent(k)}}, or with latent=[{node!r}] if its states are declared."
    )
