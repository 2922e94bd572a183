"""The rules for values: which are missing, which are states, and which are ambiguous."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

import numpy as np

from bnfit.errors import BnfitError, listing
from bnfit.records.columns import PEEK_ROWS, Column, StateNumber
from bnfit.utils.arrays import MAX_STATES
from bnfit.utils.labels import (
    MARKERS,
    folded,
    label,
    naturally_sorted,
    number_in,
    plain_spelling,
    tidy,
)

_NEAR_MARKERS = {"n/a", "#n/a", "null"}
_THOUSANDS = re.compile(r"(?<=\d)[,.'\s](?=\d{3}[,.'\s])")
_WITH_UNIT = re.compile(r"([$€£¥]?)\s*([-+]?\d[\d.,]*)\s*([^\d\s.,+-]\D{0,10}\d?)?")
_DASHES = {".", "..", "-", "--", "\u2013", "\u2014"}  # how some programs mark a missing number
_WIDEST_SPAN = 20
_PLAIN_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.0*[1-9][0-9]*")

NULL, UNKNOWN = "empty", "unknown value"


class WholeNumbersError(BnfitError):
    """A column might hold measurements or categories."""


class Unknown(NamedTuple):
    """What becomes of a value that its node cannot take."""

    is_error: bool
    is_optional: bool = False  # the caller could have it treated as missing

    def advice(self, do_others_fit: bool) -> str:
        """To treat every value of a column as missing would hide the fault."""
        if not do_others_fit:
            return "Recode the column."
        remedy = "use unknown='missing'" if self.is_optional else "leave the cell empty"
        return f"Correct the value or, if it stands for a missing value, {remedy}."


def is_null(value: object) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    can_be_nan = float | np.floating | np.datetime64 | np.timedelta64
    return isinstance(value, can_be_nan) and bool(value != value)


def marker_of(value: object) -> str | None:
    """The name of the missing-value marker that a value is, if it is one."""
    text = "" if is_null(value) else label(value).strip()
    return (text or NULL) if text in MARKERS else None


def are_measurements(column: Column, is_part: bool = False) -> bool:
    """Whether some value is a fraction, and many or most are numbers. The others are then typing
    slips. If it `is_part` of the input, this is true only where no other part could change it."""
    if column.ordered or not (column.kind == "file" or float in map(_plain_type, column.values)):
        return False
    if column.kind == "number":
        return any(not (marker_of(at) or float(at).is_integer()) for at in column.values)
    distinct = dict.fromkeys(column.values)
    fractions = filter(_PLAIN_FRACTION.fullmatch, map(str, islice(distinct, PEEK_ROWS)))
    if column.kind == "file" and len([*fractions]) > _WIDEST_SPAN:  # the usual case, quickly
        return True
    values = numbers = 0
    has_fraction = False
    for value in (value for value in distinct if marker_of(value) is None):
        values += 1
        bare = _THOUSANDS.sub("", value).replace(",", ".") if isinstance(value, str) else value
        if (number := _quantity(bare, column)) is not None:
            numbers += 1
            has_fraction = has_fraction or number.is_infinite() or number != int(number)
            if has_fraction and numbers > _WIDEST_SPAN:
                return True
    return has_fraction and not is_part and 2 * numbers > values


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
    if not (is_categorical or column.ordered) and len(values) > _WIDEST_SPAN:
        _refuse_numbers_as_text(node, [label(value).strip() for value in values])
    labels = [tidy(label(value)) for value in values]
    refuse_lookalikes(node, sorted(set(labels)))
    others = {text for text in labels if number_in(text) is None}
    if others and others <= _DASHES and len(labels) > len(others) and not is_categorical:
        raise BnfitError(
            f"Column {node!r} holds {listing(sorted(others))} among numbers, which may be a "
            "missing value or a state. Write missing values as empty cells. If it is a state, "
            f"{_how_to_declare(node)}."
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


def _refuse_numbers_as_text(node: str, texts: Sequence[str]) -> None:
    """Many values, most of them numbers with a unit or a fraction, are unlikely to be states."""
    found = [each for each in map(_WITH_UNIT.fullmatch, texts) if each]
    units = Counter(each[1] or each[3] or "" for each in found)
    has_fraction = any(re.search(r"[.,]\d*[1-9]", each[2]) for each in found)
    unit, cells = max(units.items(), key=lambda each: each[::-1], default=("", 0))
    if 2 * (len(found) if has_fraction else cells) <= len(texts) or not (has_fraction or unit):
        return
    categorical = f"If they are states, declare nodes={{{node!r}: Categorical()}}."
    if with_unit := sorted(each[0] for each in found if each[1] or each[3]):
        raise BnfitError(
            f"Column {node!r} is text, yet holds numbers with a unit, such as {with_unit[0]!r}. If "
            f"they are measurements, remove the unit from the cells. {categorical}"
        )
    odd = sorted(set(texts) - {each[0] for each in found})
    raise BnfitError(
        f"Column {node!r} is text, yet holds numbers with fractions"
        f"{f', beside {listing(odd, 4)}' * bool(odd)}. If they are measurements, "
        f"{'correct the others and ' * bool(odd)}declare nodes={{{node!r}: Gaussian()}}. "
        f"{categorical}"
    )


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
            f"nodes={{{node!r}: Gaussian()}} (or Poisson, Kde or Binned), or "
            f"nodes={{{node!r}: Categorical()}}."
        )


def refuse_lookalikes(node: str, labels: Sequence[str], advice: str = "") -> None:
    first: dict[Hashable, str] = {}
    for text in labels:
        if folded(text) in _NEAR_MARKERS:
            raise BnfitError(
                f"Column {node!r} holds {text!r}, which may be a missing value or a state. Write "
                f"missing values as {text.upper()} or empty cells. If it is a state, "
                f"{_how_to_declare(node)}."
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
