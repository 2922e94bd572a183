"""The discrete nodes' part of EM."""

from collections.abc import Mapping

import numpy as np

from bnfit.engine.values import weighted_sum
from bnfit.parameters.layout import Layout
from bnfit.priors.dirichlet import Dirichlet
from bnfit.utils.arrays import Flags, Floats


class TableFit:
    """Adds `sum(added * log(probs))` to the objective, over the entries that are free.

    `added` is the prior's pseudo-counts for the posterior mean, and one less for the mode.
    """

    def __init__(
        self,
        layout: Layout,
        priors: Mapping[str, Dirichlet],
        estimate: str,
        frozen: Mapping[str, Floats],
    ) -> None:
        self.layout = layout
        self.added = pseudo_counts(layout, priors)
        if estimate == "mode":
            self.added = np.maximum(self.added - layout.multiplicity, 0.0)
        self._weighed = slice(None) if self.added.all() else np.flatnonzero(self.added)
        self._ruled_out = np.flatnonzero(ruled_out(layout, priors))
        self._frozen = np.flatnonzero(layout.mask(frozen))
        self._frozen_probs = layout.join(frozen)[self._frozen]

    def maximise(self, counts: Floats) -> Floats:
        return self.probabilities(counts + self.added)

    def log_prior(self, logs: Floats) -> float:
        return weighted_sum(self.added[self._weighed], logs[: len(self.added)][self._weighed])

    def probabilities(self, weights: Floats) -> Floats:
        """Rows in proportion to these weights, but for frozen tables and the entries ruled out."""
        if len(self._ruled_out) or self.layout.schemes:
            is_empty = self.layout.rows.spread(self._is_empty(weights))
            weights = np.where(is_empty, self.layout.multiplicity, weights)
            weights[self._ruled_out] = 0.0
        probs = self.layout.rows.normalised(weights)
        probs[self._frozen] = self._frozen_probs
        return probs

    def _is_empty(self, weights: Floats) -> Floats:
        """By row. Such a row is to be uniform over the states that are allowed."""
        allowed = weights.copy()
        allowed[self._ruled_out] = 0.0
        return np.asarray(self.layout.rows.totals(allowed) == 0.0, np.float64)


def pseudo_counts(layout: Layout, priors: Mapping[str, Dirichlet]) -> Floats:
    return layout.join({node: prior.pseudo_counts for node, prior in priors.items()})


def ruled_out(layout: Layout, priors: Mapping[str, Dirichlet]) -> Flags:
    """The entries to which an expert gives probability 0, and those that no table uses."""
    experts = {node: prior for node, prior in priors.items() if prior.kind == "expert"}
    return np.where(
        layout.mask(experts), pseudo_counts(layout, experts) == 0, layout.multiplicity == 0
    )
