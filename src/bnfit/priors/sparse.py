"""The candidate for tables of rules: in each row, a few states are about equally likely and the
others impossible. No Dirichlet says that, since it cannot favour both zeros and even splits.

Each state is possible with the same chance, and the possible ones share a Dirichlet.
"""

import math

from bnfit.engine.runtime.jit import inline, u64
from bnfit.utils.arrays import Floats

EVENNESS = 8.0
"""The pseudo-count of a possible state."""

_POSSIBLE_STATES = 1.5  # in a row, on average
_MOST_UNSEEN = 16  # more possible states than this, none of them seen, have no chance to speak of


@inline
def fit_sparse(counts: Floats, first: int, states: int, least: float) -> tuple[float, float, float]:
    """A row's log marginal likelihood, and its posterior mean as `share * (count + pseudo-count)`.

    Returns that likelihood, the share, and the pseudo-count of a state with under `least` records.
    """
    chance = _POSSIBLE_STATES / states
    seen, records, log_fit = 0, 0.0, -math.log(1.0 - (1.0 - chance) ** float(states))
    for cell in range(u64(first), u64(first + states)):
        if counts[cell] > least:
            seen += 1
            records += counts[cell]
            log_fit += log_rising(EVENNESS, counts[cell]) + math.log(chance)
    unseen = states - seen
    base = log_rising(EVENNESS * max(seen, 1), records)
    total, share, spare, ways = 0.0, 0.0, 0.0, 1.0
    for extra in range(min(unseen, _MOST_UNSEEN) + 1):
        strength = EVENNESS * max(seen + extra, 1)
        weight = ways * math.exp(base - log_rising(strength, records))
        total += weight
        share += weight / (records + strength)
        spare += weight / (records + strength) * extra
        ways *= (unseen - extra) / (extra + 1.0) * chance / (1.0 - chance)
    log_fit += unseen * math.log(1.0 - chance) - base + math.log(total)
    return log_fit, share / total, EVENNESS * spare / share / max(unseen, 1)


@inline
def log_rising(start: float, steps: float) -> float:
    return math.lgamma(start + steps) - math.lgamma(start)
