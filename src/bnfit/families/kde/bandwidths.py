"""Rules for a kernel density's bandwidth. Each takes distinct sorted points with their weights.

The two that look at the shape work on a cosine transform, in which smoothing is a product.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnfit.engine.continuous.gauss_transform import binned
from bnfit.errors import BnfitError, require_choice, require_number
from bnfit.utils.arrays import MAX_MEASUREMENT, Floats
from bnfit.utils.ranges import open_ended, rising

_RULES = ("isj", "scott", "silverman", "cv")
_GRID = 2**12
_STAGES = 7
_CANDIDATES = 1.15  # the ratio of one to the next
_WIDEST = 1.144  # no density's best bandwidth is over this many deviations (Terrell, 1990)
_LATTICE_FLOOR = 0.6  # of the rounding step; under it, each rounded value shows as a spike
_SPIKE = 3.0  # a heap has this many times the weight of its neighbours, and of a common point
_COMMON_SHARE = 0.2
_RESOLVED = 3.0  # grid steps
_FREQUENCIES = (np.pi * np.arange(1, _GRID + 1)) ** 2


@dataclass(frozen=True)
class Smoothing:
    """The options of a kernel density."""

    bandwidth: float | str = "isj"
    bounds: Any = None

    def __post_init__(self) -> None:
        bandwidth = self.bandwidth
        if isinstance(bandwidth, str):
            require_choice("bandwidth", bandwidth := bandwidth.lower(), _RULES)
        else:
            bandwidth = require_number("bandwidth", bandwidth, 1 / MAX_MEASUREMENT, MAX_MEASUREMENT)
        ends = rising((None, None) if self.bounds is None else self.bounds, "bounds")
        if len(ends) != 2:
            raise BnfitError(f"bounds must be (low, high), not {self.bounds!r}.")
        if not isinstance(bandwidth, str) and bandwidth > ends[1] - ends[0]:
            raise BnfitError(f"The bandwidth {bandwidth:g} is wider than the bounds.")
        bounds = open_ended(ends) if any(np.isfinite(ends)) else None
        vars(self).update(bandwidth=bandwidth, bounds=bounds)

    @property
    def limits(self) -> tuple[float, float]:
        low, high = rising(self.bounds or (None, None), "bounds")
        return low, high

    def bandwidth_for(self, points: Floats, weights: Floats, subject: str) -> float:
        if not isinstance(self.bandwidth, str):
            return self.bandwidth
        if len(points) < 2:
            raise BnfitError(
                f"{subject} are all {points[0]:g}, so no rule can choose a bandwidth. Give "
                "one as a number, or treat the column as categorical."
            )
        if points[-1] - points[0] < 1 / MAX_MEASUREMENT:
            raise BnfitError(
                f"{subject} span under {1 / MAX_MEASUREMENT:g}. Give them in other units."
            )
        return choose_bandwidth(self.bandwidth, points, weights, self.limits)

    def require_in_bounds(self, low: float, high: float, subject: str) -> None:
        if low < self.limits[0] or high > self.limits[1]:
            raise BnfitError(
                f"{subject} run from {low:g} to {high:g}, outside the bounds {self.bounds}. "
                "Correct them, or widen the bounds."
            )


def choose_bandwidth(
    rule: str, points: Floats, weights: Floats, limits: tuple[float, float]
) -> float:
    """It needs two points or more."""
    if rule in ("isj", "cv"):
        by_shape = _sheather_jones if rule == "isj" else _cross_validated
        found = _by_shape(by_shape, points, weights, limits)
    else:
        spread = _deviation(points, weights)
        if rule == "silverman":
            lower, upper = _quantiles(points, weights, np.array([0.25, 0.75]))
            spread = min(spread, (upper - lower) / 1.34 or spread)
        found = (1.06 if rule == "scott" else 0.9) * spread * _records(weights) ** -0.2
    return float(min(found, limits[1] - limits[0]))


def _records(weights: Floats) -> float:
    """Weights count records, unless they are too small for that."""
    return max(float(weights.sum()), _effective(weights))


def _effective(weights: Floats) -> float:
    return float(1.0 / np.square(weights / weights.sum()).sum())


def _deviation(points: Floats, weights: Floats) -> float:
    apart, records = points - points[len(points) // 2], _records(weights)
    variance = np.average((apart - np.average(apart, weights=weights)) ** 2, weights=weights)
    return math.sqrt(variance * records / max(records - 1, 1))


def _quantiles(points: Floats, weights: Floats, shares: Floats) -> Floats:
    """As NumPy's default would give them for the records behind whole weights."""
    below = np.cumsum(weights * (_records(weights) / weights.sum()))
    ranks = shares * (below[-1] - 1)
    lower, upper = (
        points[np.searchsorted(below, np.floor(ranks) + step).clip(max=len(points) - 1)]
        for step in (0.5, 1.5)
    )
    return lower + (upper - lower) * (ranks % 1)


_Rule = Callable[[Floats, float, Floats], float]
"""From squared cosine coefficients, records and falling candidates, on the unit interval."""


def _by_shape(rule: _Rule, points: Floats, weights: Floats, limits: tuple[float, float]) -> float:
    gaps = np.diff(points)
    step = float(np.median(gaps))
    if step <= 2.5 * np.quantile(gaps, 0.1):  # rounded to a lattice
        records, floor = _records(weights), _LATTICE_FLOOR * step
    else:  # here ties are copies or heaps, and tell nothing of fine detail
        records, floor = math.inf, 0.0
    beside = np.maximum(np.append(weights[1:], 0.0), np.append(0.0, weights[:-1]))
    by_weight = np.sort(weights)
    common = by_weight[np.searchsorted(by_weight.cumsum(), _COMMON_SHARE * by_weight.sum())]
    weights = np.minimum(weights, _SPIKE * np.maximum(beside, common))
    records = _effective(weights) if math.isinf(records) else records
    found = _WIDEST * _deviation(points, weights) * records**-0.2
    gaps = np.concatenate([[points[0] - limits[0]], gaps, [limits[1] - points[-1]]])
    reach = 5.0
    while found > floor:
        # Far groups are moved closer, until the grid resolves the bandwidth.
        ends = np.minimum(gaps, reach * found * np.where(np.isinf(gaps), 1.0, 4.0)).cumsum()
        cell = ends[-1] / _GRID * (1 + 1e-12)
        shares = binned(ends[:-1], weights / weights.sum(), 0.0, cell, _GRID + 1)
        shares[[0, -1]] *= 2.0  # a reflection counts the two end points twice
        power = np.fft.rfft(np.append(shares, shares[-2:0:-1])).real[1:] ** 2
        least = max(_RESOLVED / _GRID, floor / ends[-1])
        steps = math.ceil(math.log(max(found / ends[-1] / least, 1.0), _CANDIDATES))
        if steps == 0:
            break
        found = rule(power, records, np.geomspace(found / ends[-1], least, steps + 1)) * ends[-1]
        if found > 1.001 * least * ends[-1] or steps == 1:
            break
    return max(found, floor)


def _sheather_jones(power: Floats, records: float, candidates: Floats) -> float:
    """Botev, Grotowski and Kroese (2010). The widest fixed point is the one that ties leave be."""

    def roughness(order: int, time: float) -> float:
        used = slice(int(math.sqrt(80.0 / time) / np.pi) + 2)
        terms = _FREQUENCIES[used] ** order * power[used] * np.exp(-_FREQUENCIES[used] * time)
        return max(0.5 * float(terms.sum()), 1e-200)

    def excess(bandwidth: float) -> float:
        time = bandwidth**2
        for order in range(_STAGES - 1, 1, -1):
            factor = (1 + 0.5 ** (order + 0.5)) / 3 * math.prod(range(1, 2 * order, 2))
            ratio = factor / (records * math.sqrt(math.pi / 2) * roughness(order + 1, time))
            time = ratio ** (2 / (3 + 2 * order))
        best = (2 * records * math.sqrt(math.pi) * roughness(2, time)) ** -0.2
        return math.log(bandwidth / best)

    above: tuple[float, float] | None = None
    for bandwidth in candidates.tolist():
        if (here := excess(bandwidth)) <= 0:
            wider, there = above or (bandwidth, 1.0)
            return float(bandwidth * (wider / bandwidth) ** (here / (here - there)))
        above = bandwidth, here
    return float(candidates[-1])


def _cross_validated(power: Floats, records: float, candidates: Floats) -> float:
    """Least squares, leaving one record out at a time."""
    fine = np.geomspace(candidates[0], candidates[-1], 4 * len(candidates))
    damping = np.exp(-0.5 * np.outer(fine**2, _FREQUENCIES))
    others = records / max(records - 1, 1)
    own = (1 + damping.sum(axis=1)) / records
    squared, fitted = (1 + 0.5 * (each * power).sum(axis=1) for each in (damping**2, damping))
    return float(fine[np.argmin(squared - 2 * others * (fitted - own))])
