"""The weight at each value of a column, in bounded memory and whatever the order of its rows."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnfit.families.protocol.family import Binning
from bnfit.utils.arrays import Floats

MOST_POINTS = 2**16


class Histogram(NamedTuple):
    points: Floats
    weights: Floats
    dropped_bits: int = 0  # of each point's mantissa


def pooled(parts: Sequence[Histogram], bins: Binning) -> Histogram:
    """Exact up to `MOST_POINTS`. Beyond, points lose the fewest last bits that bring them within
    it, but stay in their bins. That is the same rounding however the parts were cut."""
    points = np.concatenate([part.points for part in parts])
    order = np.argsort(points, kind="stable")  # it merges sorted runs
    points, weights = points[order], np.concatenate([part.weights for part in parts])[order]
    states, bits = bins.states_of(points), points.view(np.uint64)
    # Two neighbours stay apart until the highest bit in which they differ is dropped.
    apart = np.where(np.diff(states), ~np.uint64(0), bits[1:] ^ bits[:-1])
    dropped = bisect_left(
        range(63),
        True,
        max(part.dropped_bits for part in parts),
        key=lambda at: int(np.count_nonzero(apart >= np.uint64(2**at))) < MOST_POINTS,
    )
    first = np.flatnonzero(np.append(True, apart >= np.uint64(2**dropped))[: len(points)])
    cut = (bits[first] >> np.uint64(dropped) << np.uint64(dropped)).view(np.float64)
    ends = np.array([-np.inf, *(bins.edges or ())[1:-1], np.inf])
    cut = cut.clip(ends[states[first]], np.nextafter(ends[states[first] + 1], -np.inf))
    return Histogram(cut, np.add.reduceat(weights, first), dropped)
