"""All that learning needs of some records, in a form that merges with that of any others."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from bnfit.engine.e_step import MAX_CUTS, Batch, CompiledRecords
from bnfit.engine.runtime.threads import Workers
from bnfit.families.tables.noisy import Noisy
from bnfit.learning.data.folds import deal_folds, thinned
from bnfit.learning.data.missing import Margins, batches, treated
from bnfit.model.extra_statistics import Patterns, distinct
from bnfit.network.static import Network
from bnfit.parameters.layout import Layout
from bnfit.records.encoded import Records
from bnfit.records.totals import DataTotals, totals_of


class Fold(NamedTuple):
    seed: int
    folds: int
    number: int
    is_held: bool  # the fold itself, or else all the others


class RecordSelection(NamedTuple):
    """How to take the records."""

    missing: str
    approximate: bool | float = False
    margins: Margins | None = None
    tie_rows: Mapping[str, Any] | None = None  # in place of those declared
    fold: Fold | None = None
    thinning: float = 0.0  # the weight that each record of a sample stands for

    def layout(self, network: Network) -> Layout:
        ties = (self.tie_rows or {}).items()
        return Layout(
            network.redeclared(
                {at: network.declaration(at).changed(tie_rows=new) for at, new in ties}
            )
        )

    def records(self, records: Records) -> Records:
        if (fold := self.fold) is not None:
            weights, rng = records.unit_weights, np.random.default_rng(fold.seed)
            held = next(islice(deal_folds(weights, fold.folds, rng), fold.number, None))
            records = records.reweighted(held if fold.is_held else weights - held)
        if self.thinning:
            records = thinned(records, self.thinning)
        return treated(records, self.missing, self.margins)


@dataclass
class PartialStatistics:
    compiled: CompiledRecords
    totals: DataTotals
    patterns: dict[str, list[Patterns]]

    def absorb(self, other: "PartialStatistics") -> "PartialStatistics":
        self.compiled.absorb(other.compiled)
        self.totals = self.totals.merged(other.totals)
        for name, parts in self.patterns.items():
            parts += other.patterns[name]
            # Merging only when they have doubled keeps the total work linear.
            if sum(len(each.weights) for each in parts) >= 2 * len(parts[0].weights):
                parts[:] = [distinct(parts)]
        return self


def statistics_of(
    records: Records,
    layout: Layout,
    selection: RecordSelection,
    workers: Workers,
    cuts: int = MAX_CUTS,
) -> PartialStatistics:
    used, prepared = (
        selection.records(records),
        CompiledRecords(layout.value_size, layout.lines.groups),
    )
    noisy = [name for name in layout.blocks if isinstance(layout.schemes.get(name), Noisy)]
    patterns = {
        name: [Patterns(np.empty((len(layout.axes[name].shape), 0), np.int16), np.empty(0))]
        for name in noisy
    }
    for part, batch in batches(layout, used, selection.missing):
        with part.exactly() if batch.graph.infers else nullcontext():
            prepared.add(batch, workers, cuts, selection.approximate)
        for name, parts in patterns.items():
            parts.append(_patterns(batch, layout.offsets[name], len(parts[0].codes)))
    totals = totals_of(records, used, workers)
    return PartialStatistics(
        prepared, totals, {name: [distinct(parts)] for name, parts in patterns.items()}
    )


def _patterns(batch: Batch, offset: int, members: int) -> Patterns:
    graph = batch.graph
    gates = graph.max_gates[graph.offset[graph.max_gates] == offset]
    scopes = graph.scope_node[graph.scope_start[gates] + np.arange(members)[:, None]]
    return Patterns(
        batch.cells.codes[scopes].reshape(members, -1), np.tile(batch.weights, len(gates))
    )
