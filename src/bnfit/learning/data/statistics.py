"""All that learning needs of some records, in a form that merges with that of any others."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from bnfit.engine.e_step import MAX_CUTS, CompiledRecords
from bnfit.engine.runtime.threads import Workers
from bnfit.families.protocol.patterns import Patterns, distinct
from bnfit.learning.data.folds import deal_folds, thinned
from bnfit.learning.data.missing import Margins, batches, treated
from bnfit.network.static import Network
from bnfit.parameters.layout import Layout
from bnfit.records.encoded import Records
from bnfit.records.totals import DataTotals, totals_of


class Fold(NamedTuple):
    seed: int
    folds: int
    number: int
    is_held_out: bool  # the fold itself, or else all the others


class RecordSelection(NamedTuple):
    """How to take the records."""

    missing: str
    approximate: bool | float = False
    margins: Margins | None = None
    changes: Mapping[str, Mapping[str, Any]] = {}  # by node, to the options of its declaration
    fold: Fold | None = None
    thinning: float = 0.0  # the weight that each record of a sample stands for

    def layout(self, network: Network) -> Layout:
        changed = {at: network.declaration(at).changed(**each) for at, each in self.changes.items()}
        return Layout(network.redeclared(changed))

    def records(self, records: Records) -> Records:
        if (fold := self.fold) is not None:
            weights, rng = records.unit_weights, np.random.default_rng(fold.seed)
            held = next(islice(deal_folds(weights, fold.folds, rng), fold.number, None))
            records = records.reweighted(held if fold.is_held_out else weights - held)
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
    used, compiled, every = selection.records(records), layout.no_records(), []
    for unrolled, batch in batches(layout, used, selection.missing):
        with unrolled.exactly() if batch.graph.infers else nullcontext():
            compiled.add(batch, workers, cuts, selection.approximate)
        every.append(batch)
    patterns = {at: [each] for cpds in layout.families for at, each in cpds.patterns(every).items()}
    return PartialStatistics(compiled, totals_of(records, used, workers), patterns)
