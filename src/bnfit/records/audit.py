"""What can be judged only once the whole input has been read. Audits of its parts merge."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from bnfit.errors import BnfitError
from bnfit.records.schema.numbers import Grouping, grouping_in, require_clear_marks
from bnfit.records.sources.stray_lines import Doubt
from bnfit.utils.arrays import Floats

_FEWEST_SUMMED = 2


@dataclass
class Audit:
    skipped_lines: Counter[str] = field(default_factory=Counter)
    encodings: set[str] = field(default_factory=set)
    outside_bins: Counter[str] = field(default_factory=Counter)
    signs: dict[tuple[str, str, str], str] = field(default_factory=dict)
    read_as_decimal: set[tuple[str, str]] = field(default_factory=set)  # doubtful marks
    shown: set[tuple[str, str]] = field(default_factory=set)  # states, in lines beyond doubt
    doubts: list[Doubt] = field(default_factory=list)  # their cells are states
    sums: dict[Hashable, Floats] = field(default_factory=dict)
    """By sheet: its rows, and then the sum of each column of numbers."""
    last_lines: dict[Hashable, tuple[Floats, Doubt]] = field(default_factory=dict)
    """By sheet: the last numbers in it, and the doubt if they are the sums of the others."""

    def absorb(self, later: "Audit") -> "Audit":
        self.skipped_lines += later.skipped_lines
        self.encodings |= later.encodings
        self.outside_bins += later.outside_bins
        self.signs = later.signs | self.signs
        self.read_as_decimal |= later.read_as_decimal
        self.shown |= later.shown
        self.doubts += later.doubts
        self.sums |= {at: each + self.sums.get(at, 0.0) for at, each in later.sums.items()}
        self.last_lines |= later.last_lines
        return self

    @property
    def misread(self) -> Grouping:
        """The marks that one part took for decimal, and another shows to group thousands."""
        return grouping_in(self.signs) & self.read_as_decimal

    def verify(self) -> None:
        require_clear_marks(self.signs)
        for name, mark in self.misread:
            raise BnfitError(
                f"In column {name!r}, {self.signs[name, mark, 'grouping']} shows that the {mark!r} "
                "groups thousands, after earlier records were read otherwise. They cannot be read "
                "again. Save the column without grouping."
            )
        totals = (
            doubt
            for sheet, (numbers, doubt) in self.last_lines.items()
            if _are_sums(numbers, self.sums[sheet])
        )
        for doubt in (*self.doubts, *totals):
            if self.shown.isdisjoint(doubt.cells.items()) != doubt.was_skipped:
                raise BnfitError(doubt.message)


def _are_sums(last: Floats, sums: Floats) -> bool:
    pairs = zip(last[~np.isnan(last)], sums[1:][~np.isnan(last)], strict=True)
    return bool(sums[0] > _FEWEST_SUMMED) and all(
        math.isclose(number, total - number, rel_tol=1e-6) for number, total in pairs
    )
