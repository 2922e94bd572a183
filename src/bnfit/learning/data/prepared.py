"""One set of records, compiled once for any number of runs of EM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnfit.engine.e_step import EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, listing
from bnfit.families.protocol.estimator import Context, Estimator
from bnfit.learning.data.dataset import Dataset
from bnfit.learning.data.statistics import RecordSelection
from bnfit.learning.data.stored_statistics import StoredStatistics
from bnfit.learning.options import FitOptions
from bnfit.parameters.layout import Statistics
from bnfit.records.sequences import require_consecutive_steps
from bnfit.utils.arrays import Floats


class PreparedRecords:
    """With the statistics of any `earlier` fits, and an estimator for each family."""

    def __init__(
        self,
        options: FitOptions,
        dataset: Dataset,
        selection: RecordSelection,
        workers: Workers,
        earlier: Sequence[StoredStatistics] = (),
    ) -> None:
        self.options, self.dataset, self.selection = options, dataset, selection
        self.workers, self.earlier = workers, earlier
        self.layout, partial, remote = layout, _, _ = dataset.gather(selection)
        require_consecutive_steps(partial.totals.least_jump, str(options.time))
        if not (earlier or selection.fold or selection.thinning):
            options.require_shown(partial.totals)
        self.observed = layout.statistics(partial.compiled.observed())
        """The statistics that need no inference."""
        self._complete = layout.weights(self.observed)
        for stored in earlier:
            partial.absorb(stored.partial(layout, workers))
        if earlier:
            self.observed = layout.statistics(partial.compiled.observed())
        self.totals, self.patterns = partial.totals, partial.patterns
        self.e_step = EStep(partial.compiled, workers, remote)
        pinned = (
            name
            for cpds in layout.families
            for name in cpds.estimator.pinned(cpds, options.latent, options.priors)
        )
        self.frozen = layout.sharing((*options.frozen, *pinned))
        self.estimators = self._estimators()

    def with_selection(self, selection: RecordSelection) -> "PreparedRecords":
        """A fold or a sample of the same records, without any earlier fits."""
        return PreparedRecords(self.options, self.dataset, selection, self.workers)

    def _estimators(self) -> list[Estimator]:
        options, layout, network = self.options, self.layout, self.layout.network
        context = Context(
            options.priors_by_block(layout, self.frozen),
            options.named_priors,
            options.estimate,
            self.frozen,
            options.latent,
            set(layout.sharing(network.with_children(options.latent))),
            self.totals.summary.weight,
            dict(zip(network.continuous, self.totals.columns, strict=True)),
            *self.e_step.point_shares(),
            self.workers,
        )
        # Beside old statistics, which are the better start, only the frozen tables are taken.
        model: Any = options.start or {}
        start = {at: model[at] for at in model if at in self.frozen or not self.earlier}
        given = [
            cpds.imported(own, exact=self.frozen)
            for cpds, own in zip(layout.families, layout.by_family(start), strict=True)
        ]
        if lacking := set(layout.owners(options.frozen)).difference(*given):
            raise BnfitError(
                f"To freeze {listing(layout.sharing(lacking))}, start must hold them all."
            )
        parts = zip(layout.families, self.observed, given, strict=True)
        return [cpds.estimator(cpds, context, observed, blocks) for cpds, observed, blocks in parts]

    def examples(self) -> dict[str, Floats]:
        """Some records' values by continuous node, in deviations from the mean."""
        weight, mean, root = self.totals.columns.T[..., None]
        spread = np.where(root, root / np.sqrt(np.maximum(weight, 1e-300)), 1.0)
        deviations = (self.totals.examples - mean) / spread
        return dict(zip(self.layout.network.continuous, deviations, strict=True))

    def partly_observed(self, statistics: Statistics) -> dict[str, float]:
        """The tables that inference or imputation adds to, with their complete records."""
        layout, observed = self.layout, self.layout.weights(self.observed)
        tables = [at for at, weight in layout.weights(statistics).items() if weight != observed[at]]
        tables += self.patterns
        if self.options.missing == "mode":
            incomplete = (at for at, gaps in self.totals.gaps.items() if gaps)
            tables += layout.network.with_children(incomplete)
        tables += [name for stored in self.earlier for name in stored.fit.history.inexact]

        def complete(name: str) -> float:
            if (patterns := self.patterns.get(layout.owner[name])) is not None:
                return sum(float(each.weights.sum()) for each in patterns)
            stored = sum(at.complete_weight(name) for at in self.earlier)
            return self._complete[layout.owner[name]] + stored

        return {name: complete(name) for name in layout.sharing(tables)}
