"""Closed forms for rows of counts under a Dirichlet prior."""

import numpy as np
from scipy import special

from bnfit.families.tables.cpd import Table
from bnfit.priors.dirichlet import LEARNED
from bnfit.utils.arrays import Floats


def beta_quantile(own: Floats, rest: Floats, chance: float) -> Floats:
    """Also where a parameter is 0, and the entry is certain."""
    found = special.betaincinv(np.where(own > 0, own, 1.0), np.where(rest > 0, rest, 1.0), chance)
    return np.where(own > 0, np.where(rest > 0, found, 1.0), 0.0)


def counts_of(table: Table) -> Floats:
    return np.asarray(table.counts)


def prior_of(table: Table) -> Floats:
    """A learned prior may all but rule a state out, which thin rows cannot warrant."""
    least = 1 / len(table.states) if table.prior.kind in LEARNED else 0.0
    prior = np.asarray(table.pseudo_counts)
    return np.maximum(prior, least * (prior > 0))


def credence_of(table: Table) -> Floats:
    """By row. A prior learned from these records counts half as evidence."""
    records, strength = (
        each.sum(axis=-1, keepdims=True) for each in (counts_of(table), prior_of(table))
    )
    discount = 0.5 if table.prior.kind in LEARNED else 0.0
    return np.asarray(1.0 - discount * strength / (records + strength))


def log_evidence(table: Table) -> float:
    counts = counts_of(table)
    if table.prior is None:  # frozen
        return float(special.xlogy(counts, table.probs).sum())
    prior, seen = prior_of(table), counts > 0
    rows = special.gammaln(prior.sum(axis=-1)) - special.gammaln((prior + counts).sum(axis=-1))
    cells = special.gammaln(prior[seen] + counts[seen]) - special.gammaln(prior[seen])
    return float(rows.sum() + cells.sum())
