"""A kernel density holds the records' own values. What leaves the model is a histogram of them."""

import math
from dataclasses import dataclass

import numpy as np

from bnfit.utils.arrays import Floats, merged_points

FEWEST = 5
"""A report describes the values or the gaps of no smaller group of records than this."""

_MOST_BINS = 120


@dataclass(frozen=True)
class Histogram:
    """Its centres are multiples of a round width, and so do not follow any one record."""

    centres: Floats
    shares: Floats
    width: float
    bandwidth: float  # the density's own, unless that is finer than the bins
    bounds: tuple[float, float]
    mean: float
    deviation: float
    records: float
    hides_detail: bool

    @staticmethod
    def of(
        points: Floats, weights: Floats, bandwidth: float, bounds: tuple[float, float]
    ) -> "Histogram":
        bins = min(_MOST_BINS, 4 * math.sqrt(max(weights.sum(), 1)))
        width = _round(max(bandwidth / 3, np.ptp(points) / bins))
        hides_detail, bandwidth = width > bandwidth, max(float(f"{bandwidth:.3g}"), width)
        centres = (np.floor(points / width + 0.5) * width).clip(*bounds)
        mean = float(np.average(points, weights=weights))
        deviation = math.sqrt(np.average((points - mean) ** 2, weights=weights))
        centres, shares = merged_points(centres, weights / weights.sum())
        return Histogram(
            centres,
            shares,
            width,
            bandwidth,
            bounds,
            mean,
            deviation,
            float(weights.sum()),
            hides_detail,
        )

    @property
    def kernel(self) -> float:
        """The bandwidth that gives the density back from the bins."""
        return math.sqrt(self.bandwidth**2 - self.width**2 / 12)


def _round(width: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten. Such bins hold rounded values evenly."""
    power, part = divmod(math.log10(width), 1)
    digit = min((1, 2, 5, 10), key=lambda each: abs(math.log10(each) - part))
    return float(f"{digit}e{power:.0f}")
