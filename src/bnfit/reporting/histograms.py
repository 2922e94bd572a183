"""A kernel density holds the records' own values. What leaves the model is a histogram of them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnfit.families.kde.density import Density, merged_points
from bnfit.reporting.charts import Spec
from bnfit.reporting.explorers import slider
from bnfit.utils.arrays import Floats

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

    @staticmethod
    def of(density: Density) -> "Histogram":
        points, weights = density.points, density.weights
        bins = min(_MOST_BINS, 4 * math.sqrt(max(weights.sum(), 1)))
        width = _round(max(density.bandwidth / 3, np.ptp(points) / bins))
        bandwidth = max(float(f"{density.bandwidth:.3g}"), width)
        centres = (np.floor(points / width + 0.5) * width).clip(*density.bounds)
        mean = float(np.average(points, weights=weights))
        deviation = math.sqrt(np.average((points - mean) ** 2, weights=weights))
        centres, shares = merged_points(centres, weights / weights.sum())
        return Histogram(centres, shares, width, bandwidth, density.bounds, mean, deviation)

    def smoothed(self) -> Density:
        kernel = math.sqrt(self.bandwidth**2 - self.width**2 / 12)
        return Density(self.centres, self.shares, kernel, self.bounds)

    def params(self) -> list[Spec]:
        """The bandwidth explorer's slider and constants."""
        low, high = self.smoothed().span(4)
        # Wider kernels than this would need more than one image in each bound.
        most = min(max(5 * self.bandwidth, self.deviation), np.ptp(self.bounds) / 3)
        ends = self.width, float(max(most, self.bandwidth))
        step = 10.0 ** math.floor(math.log10(self.width) - 1)
        fixed = {"bin": self.width, "low": low, "high": high, "mean": self.mean}
        fixed["deviation"] = self.deviation or self.width
        constants = ({"name": name, "value": value} for name, value in fixed.items())
        return [slider("bandwidth", "Bandwidth", self.bandwidth, *ends, step), *constants]

    def bins(self) -> list[dict[str, Any]]:
        """The bandwidth explorer's data, with each bin's image in each bound."""
        images = (2 * wall - self.centres for wall in self.bounds if math.isfinite(wall))
        return [
            {"centre": float(f"{centre:.14g}"), "share": float(f"{share:.5g}")}
            for centres in (self.centres, *images)
            for centre, share in zip(centres, self.shares, strict=True)
        ]


def _round(width: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten. Such bins hold rounded values evenly."""
    power, part = divmod(math.log10(width), 1)
    digit = min((1, 2, 5, 10), key=lambda each: abs(math.log10(each) - part))
    return float(f"{digit}e{power:.0f}")
