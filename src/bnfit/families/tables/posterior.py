"""Closed forms for rows of counts under a Dirichlet prior."""

from collections.abc import Callable

import numpy as np
import scipy

from bnfit.families.protocol.cpd import Cpd
from bnfit.priors.choices import LEARNED
from bnfit.utils.arrays import Floats


class Betas:
    """Each entry of a Dirichlet against the rest of its row."""

    def __init__(self, dirichlet: Floats, reported: Callable[[Floats], Floats]) -> None:
        self._own, self._reported = dirichlet, reported
        self._rest = np.maximum(dirichlet.sum(axis=-1, keepdims=True) - dirichlet, 0.0)

    def mean(self) -> Floats:
        return self._reported(self._own / (self._own + self._rest))

    def std(self) -> Floats:
        total = self._own + self._rest
        return self._reported(np.sqrt(self._own / total * self._rest / total / (total + 1.0)))

    def quantile(self, chance: float) -> Floats:
        return self._reported(beta_quantile(self._own, self._rest, chance))


def beta_quantile(own: Floats, rest: Floats, chance: float) -> Floats:
    """Also where a parameter is 0, and the entry is certain."""
    shapes = np.where(own > 0, own, 1.0), np.where(rest > 0, rest, 1.0)
    found = scipy.special.betaincinv(*shapes, chance)
    return np.where(own > 0, np.where(rest > 0, found, 1.0), 0.0)


def prior_of(table: Cpd) -> Floats:
    """A learned prior may all but rule a state out, which thin rows cannot warrant."""
    least = 1 / table.block.shape[-1] if table.prior.kind in LEARNED else 0.0
    prior = np.broadcast_to(table.prior.pseudo_counts, table.block.shape)
    return np.maximum(prior, least * (prior > 0))


def tempering_of(table: Cpd) -> Floats:
    """By row, what tempers its Dirichlet: a prior learned from these records counts half."""
    records = np.asarray(table.statistics).sum(axis=-1, keepdims=True)
    strength = prior_of(table).sum(axis=-1, keepdims=True)
    if table.prior.kind not in LEARNED:
        return np.ones(records.shape)
    return np.asarray(1.0 - 0.5 * strength / (records + strength))
