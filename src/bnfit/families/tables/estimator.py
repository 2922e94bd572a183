"""The discrete nodes' part in a fit."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bnfit.engine.values import Values, weighted_sum
from bnfit.families.protocol.cpd import Prior
from bnfit.families.protocol.estimator import Estimator, Seeds
from bnfit.families.tables import priors as dirichlets
from bnfit.utils.arrays import Array, Flags, Floats

if TYPE_CHECKING:
    from bnfit.families.tables.cpd_set import Tables

_BLEND = 1e-3


class TableEstimator(Estimator):
    """Adds `sum(added * log(probs))` to the objective, over the entries that are free.

    `added` is the prior's pseudo-counts for the posterior mean, and one less for the mode.
    """

    cpds: "Tables"
    _added: Floats
    _weighed: Any
    _ruled_out: Any
    _frozen_entries: Any
    _frozen_probs: Floats

    def first_priors(self) -> dict[str, Prior]:
        cpds, choices = self.cpds, self.choices
        found = {at: dirichlets.first(cpds, at, choices[at], self.context) for at in choices}
        return {cpds.owner[name]: prior for name, prior in found.items() if prior is not None}

    def learned_priors(
        self, names: Collection[str], statistics: Floats, complete: Mapping[str, float]
    ) -> dict[str, Prior]:
        return {**dirichlets.learned(self.cpds, names, statistics, complete, self.context.workers)}

    def at_strength(self, priors: Mapping[str, Any], strength: float) -> dict[str, Prior]:
        return {
            name: dirichlets.at_strength(self.cpds, name, strength, self.context.estimate)
            for name, prior in priors.items()
            if prior.kind == "cv" and prior.strength is None
        }

    def under(self, priors: Mapping[str, Prior]) -> Self:
        new, blocks = super().under(priors), self.cpds.parameters
        new._added = blocks.join({name: each.pseudo_counts for name, each in new.priors.items()})
        if self.context.estimate == "mode":
            new._added = np.maximum(new._added - self.cpds.multiplicity, 0.0)
        new._weighed = slice(blocks.size) if new._added.all() else np.flatnonzero(new._added)
        new._ruled_out = np.flatnonzero(ruled_out(self.cpds, new.priors))
        new._frozen_entries = np.flatnonzero(blocks.mask(self.frozen))
        frozen = blocks.join({name: self.given[name] for name in self.frozen})
        new._frozen_probs = frozen[new._frozen_entries]
        return new

    def maximise(self, statistics: Floats) -> Floats:
        return self._normalised(statistics + self._added)

    def log_prior(self, parameters: Array, values: Values) -> float:
        return weighted_sum(self._added[self._weighed], values.logs[self._weighed])

    def unconstrained(self, parameters: Array) -> Floats:
        return np.sqrt(parameters)

    def constrained(self, coordinates: Floats) -> Floats:
        return self._normalised(np.square(coordinates))

    def movement(self, parameters: tuple[Array, Array], statistics: tuple[Floats, Floats]) -> float:
        return float(np.abs(np.subtract(*parameters)).max())

    def guess(self) -> Floats:
        return self._counted

    @cached_property
    def _counted(self) -> Floats:
        """The half keeps entries above 0."""
        return self._normalised(self.observed + np.maximum(self._added, 0.5))

    def expert_guess(self) -> Floats:
        return self.maximise(self.observed)

    def random(self, seeds: Seeds) -> Floats:
        """Uniform over each row."""
        blocks, context = self.cpds.parameters, self.context
        weights = seeds.rng.standard_exponential(blocks.size)
        if context.latent:
            weights = np.where(blocks.mask(context.near_latent), weights, self._counted)
        return self._normalised(weights)

    def perturbed(self, parameters: Array, size: float, rng: np.random.Generator) -> Floats:
        return self._normalised(parameters * np.exp(size * rng.standard_normal(len(parameters))))

    def resumed(self, parameters: Array, statistics: Floats | None = None) -> Floats:
        return self._normalised(parameters) if statistics is None else self.maximise(statistics)

    def lifted(self, parameters: Array) -> Floats:
        return self._normalised(parameters + _BLEND * self._counted)

    def _normalised(self, weights: Floats) -> Floats:
        """Rows in proportion to these weights, but for frozen tables and the entries ruled out."""
        rows = self.cpds.rows
        if len(self._ruled_out) or self.cpds.schemes:
            weights = weights.copy()
            weights[self._ruled_out] = 0.0
            is_empty = rows.spread(rows.totals(weights) == 0)  # then uniform over what is allowed
            weights = np.where(is_empty, self.cpds.multiplicity, weights)
            weights[self._ruled_out] = 0.0
        probs = rows.normalised(weights)
        probs[self._frozen_entries] = self._frozen_probs
        return probs


def ruled_out(cpds: "Tables", priors: Mapping[str, Any]) -> Flags:
    """The entries to which an expert gives probability 0, and those that no table uses."""
    experts = {at: each.pseudo_counts == 0 for at, each in priors.items() if each.kind == "expert"}
    return cpds.parameters.join(experts, cpds.multiplicity == 0)
