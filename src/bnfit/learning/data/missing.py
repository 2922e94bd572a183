"""The four treatments of missing values."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.moments import merged
from bnfit.engine.continuous.observed import column_moments
from bnfit.engine.e_step import Batch
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError
from bnfit.model.batches import RecordBatch, record_batches
from bnfit.parameters.layout import Layout
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Cells, Floats, summed


class Margins(NamedTuple):
    """Each column on its own, from which "mode" fills its missing values."""

    counts: list[Floats]
    columns: Floats

    @staticmethod
    def of(records: Records, _: Workers) -> "Margins":
        (codes, numbers), network = records.cells, records.network
        sizes = (len(network.states(node) or "1") + 1 for node in network.nodes)
        counts = [
            summed(at + 1, records.weights, size)[1:] for at, size in zip(codes, sizes, strict=True)
        ]
        return Margins(counts, column_moments(numbers, records.weights))

    @staticmethod
    def total(parts: Iterable["Margins"]) -> "Margins":
        counts, columns = zip(*parts, strict=True)
        return Margins(
            [np.sum(each, axis=0) for each in zip(*counts, strict=True)], merged(*columns)
        )

    def filled(self, cells: Cells) -> Cells:
        """With the commonest state, or a measurement's mean."""
        filled = cells.copy()
        for codes, counts in zip(filled.codes, self.counts, strict=True):
            codes[codes < 0] = counts.argmax()
        for numbers, (_, mean, _) in zip(filled.numbers, self.columns, strict=True):
            numbers[np.isnan(numbers)] = mean
        return filled


def treated(records: Records, missing: str, margins: Margins | None = None) -> Records:
    """The records that a treatment leaves to learn from."""
    if missing == "mode" and margins is not None and records.gaps:
        return replace(records, cells=margins.filled(records.cells))
    if missing != "drop":
        return records
    is_whole = records.cells.codes.min(axis=0) >= 0
    if (sequences := records.sequences) is not None:
        is_whole = summed(sequences.of_row, is_whole, len(sequences.length)) == sequences.length
    return records.reweighted(records.unit_weights * is_whole)


def batches(layout: Layout, records: Records, missing: str) -> Iterator[tuple[RecordBatch, Batch]]:
    """Of the units that have any weight."""
    weights = records.unit_weights
    if not weights.any():
        return
    for part in record_batches(layout, records, None if weights.all() else np.flatnonzero(weights)):
        is_static = records.sequences is None
        gaps = records.gaps_by_node if is_static else (part.cells.codes < 0).sum(axis=1)
        graph = part.factor_graph.graph._replace(infers=missing == "em")
        yield part, Batch(graph, part.cells, weights[part.units], gaps)


def require_whole_weights(part: RecordBatch, weights: Floats) -> None:
    """A record of weight w is filled in w times over. Nodes that are pruned need no filling."""
    units, graph = np.flatnonzero((weights % 1 != 0) | (weights > 2**53)), part.factor_graph.graph
    observed = part.cells.codes.take(units, axis=1) >= 0
    needed = observed | graph.wanted[:, None]
    for node in reversed(range(len(needed)) if len(units) else ()):
        needed[part.factor_graph.scope(node)] |= needed[node]
    is_hidden = (needed & ~observed).any(axis=0) | needed[graph.max_factors].any(axis=0)
    if len(bad := units[is_hidden]):
        what = "missing values or hidden causes" if len(graph.max_factors) else "missing values"
        raise BnfitError(
            f"{part.subject(bad[0])} has {what} and the fractional weight {weights[bad[0]]:g}. "
            "Draws fill in each record that a row stands for, so such rows need whole weights."
        )
