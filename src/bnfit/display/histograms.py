"""A kernel density holds the records' own values. What leaves the model is a histogram of them."""

import math

import numpy as np

from bnfit.utils.arrays import Floats, merged_points

FEWEST = 5
"""A report describes the values or the gaps of no smaller group of records than this."""

_MOST_BINS = 120


class Histogram:
    """Its centres are multiples of a round width, and so do not follow any one record."""

    def __init__(
        self, points: Floats, weights: Floats, bandwidth: float, bounds: tuple[float, float]
    ) -> None:
        self.bounds, self.records = bounds, float(weights.sum())
        bins = min(_MOST_BINS, 4 * math.sqrt(max(self.records, 1)))
        self.width = width = _round(max(bandwidth / 3, np.ptp(points) / bins))
        self.hides_detail = width > bandwidth
        self.bandwidth = max(float(f"{bandwidth:.3g}"), width)  # never finer than the bins
        centres = (np.floor(points / width + 0.5) * width).clip(*bounds)
        self.centres, self.shares = merged_points(centres, weights / self.records)
        self.mean = float(np.average(points, weights=weights))
        self.deviation = math.sqrt(np.average((points - self.mean) ** 2, weights=weights))

    @property
    def kernel(self) -> float:
        """The bandwidth that gives the density back from the bins."""
        return math.sqrt(self.bandwidth**2 - self.width**2 / 12)


def _round(width: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten. Such bins hold rounded values evenly."""
    power, part = divmod(math.log10(width), 1)
    digit = min((1, 2, 5, 10), key=lambda each: abs(math.log10(each) - part))
    return float(f"{digit}e{power:.0f}")
