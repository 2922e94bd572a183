"""What can be judged only once the whole input has been read. Audits of its parts merge."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnfit.errors import BnfitError
from bnfit.families.protocol.family import Binning
from bnfit.network.static import Network
from bnfit.records.columns import FOOT_LINES
from bnfit.records.schema.numbers import Grouping, grouping_in, require_clear_marks
from bnfit.records.selection import Table
from bnfit.records.sources.stray_lines import Doubt, way_out
from bnfit.utils.arrays import Floats, Ints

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


class Quantity(NamedTuple):
    """All that is kept of a column of numbers."""

    total: float
    foot: Floats
    outside_bins: int

    @staticmethod
    def of(table: Table, numbers: Floats, bins: Binning | None = None) -> "Quantity":
        total = 0.0 if table.origin.sheet is None else np.nansum(numbers)  # for a row of sums
        outside = bins.are_outside(numbers).sum() if bins else 0
        return Quantity(float(total), numbers[-FOOT_LINES:].copy(), int(outside))


class States(NamedTuple):
    codes: Ints  # by row
    in_use: Ints


def audit_of(
    table: Table, declared: Network, network: Network, read: Mapping[str, Quantity | States]
) -> Audit:
    """`network` is the `declared` one with every node decided."""
    coded = {node: each for node, each in read.items() if isinstance(each, States)}
    measured = {node: each for node, each in read.items() if isinstance(each, Quantity)}
    signs = {key: cell for key, cell in table.signs.items() if key[0] not in coded}
    audit = Audit(
        Counter(table.origin.skipped_lines),
        set(table.origin.encodings),
        +Counter({node: each.outside_bins for node, each in measured.items()}),
        signs,
        set(grouping_in(signs, "doubtful") - table.grouping),
        {
            (node, (network.states(node) or ())[state])
            for node in coded.keys() & declared.undecided
            for state in coded[node].in_use.tolist()
        },
    )

    def entered(doubt: Doubt) -> Doubt:
        """With states for its cells. Those that its line alone holds are not shown."""
        cells = {}
        for node, text in doubt.cells.items():
            if node in coded and (state := network.matcher(node).find(text)) is not None:
                cells[node] = (network.states(node) or ())[state]
                if not doubt.was_skipped and np.count_nonzero(coded[node].codes == state) == 1:
                    audit.shown.discard((node, cells[node]))
        return doubt._replace(cells=cells)

    audit.doubts = [*map(entered, table.doubts)]
    quantities = [*measured.values(), *[Quantity.of(table, table.weights)] * bool(table.weighed_by)]
    if (sheet := table.origin.sheet) is None or not quantities:
        return audit
    audit.sums[sheet] = np.array([len(table.weights), *(each.total for each in quantities)])
    foot = np.array([each.foot for each in quantities]).T
    if table.origin.is_last and len(filled := np.flatnonzero((np.abs(foot) > 0).any(axis=1))):
        row = len(table.weights) - len(foot) + int(filled[-1])
        cells = {
            node: (network.states(node) or ())[each.codes[row]]
            for node, each in coded.items()
            if each.codes[row] >= 0
        }
        if all(declared.matcher(node).find(state) is None for node, state in cells.items()):
            message = f"The numbers in {table.source.place(row)} are the sums of those above."
            doubt = entered(Doubt(f"{message} {way_out(cells)}", cells))
            audit.last_lines[sheet] = foot[filled[-1]], doubt
    return audit
