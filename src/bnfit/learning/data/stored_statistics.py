"""A fitted model's statistics, to stand beside new records."""

from dataclasses import replace

import numpy as np

from bnfit.engine.continuous.moments import scaled
from bnfit.engine.e_step import CompiledRecords, EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.families.protocol.patterns import Patterns
from bnfit.learning.data.statistics import PartialStatistics
from bnfit.model.model import Model, fitted
from bnfit.parameters.layout import Layout
from bnfit.records.totals import DataTotals


class StoredStatistics:
    def __init__(self, model: Model, fading: float = 1.0) -> None:
        self.fit, self._state, self._fading = fitted(model), model.state, fading

    def partial(self, layout: Layout, workers: Workers) -> PartialStatistics:
        """In a layout that may have more states, or its parents and states in another order."""
        (own, parameters, _), history, fading = self._state, self.fit.history, self._fading
        compiled, patterns = self._compiled(layout, fading, workers)
        # What the statistics leave out of the log-likelihood is the entropy of what was hidden.
        shown = EStep(self._compiled(own, 1.0, workers)[0], workers).run(own.values(parameters))
        compiled.constant += fading * (history.trace.log_likelihood - shown.log_likelihood)
        compiled.approximated = fading * history.trace.approximated
        summary, continuous = history.census.faded(fading), layout.network.continuous
        if any(own.network.states(at) != layout.network.states(at) for at in own.network.nodes):
            summary = replace(summary, fingerprint="")
        columns = scaled(self.fit.columns[[*map(own.network.continuous.index, continuous)]], fading)
        used, no_examples = fading * history.trace.records, np.empty((len(continuous), 0))
        totals = DataTotals(summary, used, 0.0, {}, frozenset(), columns, no_examples)
        return PartialStatistics(compiled, totals, patterns)

    def complete_weight(self, name: str) -> float:
        """Of the records in which this table's node and all its parents were observed."""
        total = np.sum(np.asarray(self._state.cpd(name).compact.counts))
        return self._fading * float(self.fit.history.inexact.get(name, total))

    def _compiled(
        self, layout: Layout, fading: float, workers: Workers
    ) -> tuple[CompiledRecords, dict[str, list[Patterns]]]:
        compiled = layout.no_records()
        found = {
            name: layout.family(name).restore(
                name, self._state.cpd(name), fading, compiled, workers
            )
            for name in layout.owners()
        }
        return compiled, {name: [each] for name, each in found.items() if each is not None}
