"""Quantiles from a distribution function."""

from collections.abc import Callable

import numpy as np

from bnfit.utils.arrays import Floats

_MOST_TRIES = 200


def inverted(cdf: Callable[[Floats], Floats], shares: Floats, low: float, high: float) -> Floats:
    """Quantiles by the Illinois rule of false position, to 1e-12 of the range."""
    kept, latest = np.full(shares.shape, float(low)), np.full(shares.shape, float(high))
    kept_miss, miss = -shares, 1.0 - shares
    for _ in range(_MOST_TRIES):
        step = (kept - latest) * miss / np.where(miss == kept_miss, 1.0, miss - kept_miss)
        new_miss = cdf(latest + step) - shares
        has_crossed = new_miss * miss < 0
        kept = np.where(has_crossed, latest, kept)
        kept_miss = np.where(has_crossed, miss, kept_miss / 2)
        latest, miss = latest + step, new_miss
        is_near = np.abs(miss) <= 1e-12 * shares
        tolerance = 1e-12 * (high - low) + np.abs(np.spacing(latest))
        if (is_near | (np.abs(kept - latest) <= tolerance)).all():
            break
    return latest


def stepped(cdf: Callable[[Floats], Floats], shares: Floats, low: float, high: float) -> Floats:
    """The same for whole numbers, by bisection: the least at which each share is reached."""
    below, above = np.full(shares.shape, np.floor(low) - 1), np.full(shares.shape, np.ceil(high))
    while (above - below > 1).any():
        is_reached = cdf(middle := np.ceil((below + above) / 2)) >= shares
        below, above = np.where(is_reached, below, middle), np.where(is_reached, middle, above)
    return above + 0.0  # and not -0
