"""State labels are text. This is the one rule that matches a value to a label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)

MARKERS = {"", "?", "*", "NA", "N/A", "#N/A", "NaN", "nan", "NULL"}
"""The texts that stand for a missing value."""


def label(value: object) -> str:
    """The text that stands for a value. Whole numbers lose their `.0`."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal) and value.is_finite():
        return plain_spelling(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def tidy(text: str) -> str:
    """Without outer spaces, and with accents composed."""
    return unicodedata.normalize("NFC", text.strip())


def folded(text: str) -> str:
    return tidy(text).casefold()


def spare_name(name: str, taken: Container[str]) -> str:
    """For a column of bnfit's own beside the user's."""
    return spare_name(f"{name}_", taken) if name in taken else name


def number_in(text: str) -> Decimal | None:
    """The number that a text spells, exactly."""
    text = text.strip()
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def plain_spelling(number: Decimal) -> str:
    return str(int(number)) if number == number.to_integral_value() else repr(float(number))


def naturally_sorted(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then texts with `x2` before `x10`."""

    def key(text: str) -> tuple[object, ...]:
        number = number_in(text)
        if number is not None:
            return 0, number, text
        parts = re.split(r"([0-9]+)", text.casefold())
        return 1, [Decimal(part) if at % 2 else part for at, part in enumerate(parts)], text

    return sorted(labels, key=key)


class Matcher:
    """Finds the label that a value means: exactly, or else loosely if that picks just one."""

    def __init__(self, labels: Sequence[str], titles: Sequence[str | None] = ()) -> None:
        self._labels, self._titles = labels, titles
        self._exact = {text: position for position, text in enumerate(labels)}

    def find(self, value: object) -> int | None:
        text = label(value)
        found = self._by_label(text)
        if found is None and self._titled and text.strip() not in MARKERS:
            return self._titled.get(folded(text))
        return found

    def _by_label(self, text: str) -> int | None:
        if text in self._exact:
            return self._exact[text]
        for spelling, positions in self._loosely:
            found = positions.get(spelling(text), [])
            if len(found) == 1 and (spelling is not number_in or self._is_plain(text, found[0])):
                return found[0]
        return None

    @cached_property
    def _titled(self) -> dict[str, int]:
        """Empty if one label is another's title, since a column might be read by both at once."""
        titles = {at: title for at, title in enumerate(self._titles) if title}
        if any(self._by_label(title) not in (None, at) for at, title in titles.items()):
            return {}
        uses = Counter(map(folded, titles.values()))
        return {folded(title): at for at, title in titles.items() if uses[folded(title)] == 1}

    def _is_plain(self, text: str, position: int) -> bool:
        """`1.0` is the number 1, but the codes `250.0` and `250.00` are not each other."""
        number = number_in(text)
        spellings = text.strip(), self._labels[position].strip()
        return number is not None and plain_spelling(number) in spellings

    @cached_property
    def _loosely(self) -> list[tuple[Callable[[str], Hashable], dict[Hashable, list[int]]]]:
        spellings: list[Callable[[str], Hashable]] = [tidy, folded, number_in]
        indexes = []
        for spelling in spellings:
            positions: dict[Hashable, list[int]] = {}
            for position, text in enumerate(self._labels):
                positions.setdefault(spelling(text), []).append(position)
            indexes.append((spelling, positions))
        return indexes


def extended(states: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    """These states, and then those of `more` that match none of them."""
    more, matcher = tuple(more), Matcher(states)
    if set(states) <= set(more):
        return *states, *(state for state in more if state not in states)
    return *states, *(state for state in more if matcher.find(state) is None)
