"""The audit of one table, from its cells as they were coded."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bnfit.families.protocol.family import Binning
from bnfit.network.static import Network
from bnfit.records.audit import Audit
from bnfit.records.columns import FOOT_LINES
from bnfit.records.schema.numbers import grouping_in
from bnfit.records.selection import Table
from bnfit.records.sources.stray_lines import Doubt, way_out
from bnfit.utils.arrays import Floats, Ints


class Quantity(NamedTuple):
    """All that is kept of a column of numbers."""

    total: float
    foot: Floats
    outside_bins: int

    @staticmethod
    def of(numbers: Floats, bins: Binning | None = None) -> "Quantity":
        total = numbers.sum()
        total = np.nansum(numbers) if np.isnan(total) else total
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
    quantities = [*measured.values(), *[Quantity.of(table.weights)] * bool(table.weighed_by)]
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
