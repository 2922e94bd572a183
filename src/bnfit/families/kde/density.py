"""A Gaussian kernel density of one variable."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bnfit.display.histograms import Histogram
from bnfit.engine.continuous.gauss_transform import (
    Boxes,
    binned,
    boxes_of,
    cumulative_sums,
    log_sums,
)
from bnfit.errors import BnfitError, require_number, require_whole
from bnfit.families.kde.bandwidths import Smoothing
from bnfit.utils.arrays import MAX_MEASUREMENT, Floats, as_floats, merged_points
from bnfit.utils.quantiles import inverted

_REACH = 8.5  # bandwidths; a kernel is 2e-16 of its top there
_GRID_MARGIN = 4.0
_BINS_A_BANDWIDTH = 32
_MAX_BINS = 2**17
_CELLS_A_BANDWIDTH = 256  # merging points this close moves the distribution function under 2e-7
_CELLS_TO_REDRAW = 16  # and this close, under 5e-5
_MAX_SAMPLE = 2**30


class Density:
    """Get one from `bnfit.kde`, or from a `Kde` node. At a bound, each kernel is reflected.

    `pdf` and `logpdf` have a relative error under 1e-6, however far out, and take at most
    about a microsecond a place whatever the number of points.

    Examples:
        >>> import bnfit
        >>> density = bnfit.kde([1.0, 3.0], bandwidth=0.5)
        >>> density.mean, density.variance
        (2.0, 1.25)
    """

    def __init__(
        self, values: Floats, weights: Floats | None, bandwidth: float, limits: tuple[float, float]
    ) -> None:
        self._values, self._weights, self._limits = values, weights, limits
        self._bandwidth = bandwidth

    @property
    def bandwidth(self) -> float:
        """The kernel's standard deviation."""
        return self._bandwidth

    @property
    def points(self) -> Floats:
        """The distinct values, in order."""
        return self._merged[0].copy()

    @property
    def weights(self) -> Floats:
        """How many records each of `points` stands for."""
        return self._merged[1].copy()

    @property
    def bounds(self) -> tuple[float, float]:
        """The low and the high bound, infinite where there is none."""
        return self._limits

    def pdf(self, x: Any) -> Any:
        """The density.

        Args:
            x: A number, or an array of any shape.

        Returns:
            The density at each of `x`, in its shape.
        """
        return np.exp(self.logpdf(x))

    def logpdf(self, x: Any) -> Any:
        """The logarithm of the density, which is finite everywhere within the bounds.

        Args:
            x: A number, or an array of any shape.

        Returns:
            The log density at each of `x`, in its shape.
        """
        places = as_floats(x, "x")
        logs = np.where(np.isnan(places), np.nan, -np.inf)
        inside = (places >= self._limits[0]) & (places <= self._limits[1]) & np.isfinite(places)
        scale = math.log(self._total * self.bandwidth) + 0.5 * math.log(math.tau)
        logs[inside] = log_sums(self._boxes, places[inside]) - scale
        return logs[()]

    def cdf(self, x: Any) -> Any:
        """The distribution function.

        Args:
            x: A number, or an array of any shape.

        Returns:
            The probability of at most each of `x`, in its shape.
        """
        places = as_floats(x, "x")
        within = np.append(np.nan_to_num(places).clip(*self._limits), self._limits[0])
        sums = cumulative_sums(*self._coarse, self.bandwidth, within)
        found = ((sums[:-1] - sums[-1]) / self._total).clip(0.0, 1.0).reshape(places.shape)
        return np.where(np.isnan(places), np.nan, found)[()]

    def quantile(self, share: Any) -> Any:
        """The inverse of `cdf`.

        Args:
            share: A probability, or an array of any shape.

        Returns:
            The value below which each share lies, in the shape of `share`.
        """
        shares = as_floats(share, "The share")
        if not ((shares >= 0) & (shares <= 1)).all():
            raise BnfitError(f"A quantile's share must lie from 0 to 1, unlike {share!r}.")
        return inverted(self.cdf, shares, *self.span(_REACH))[()]

    def sample(self, n: int, seed: int | np.random.Generator = 0) -> Floats:
        """Draw values.

        Args:
            n: How many.
            seed: A number, or a NumPy generator.

        Returns:
            An array of shape `(n,)`.
        """
        if not isinstance(seed, np.random.Generator):
            seed = np.random.default_rng(require_whole("seed", seed, 0))
        n = require_whole("n", require_number("n", n, 0, _MAX_SAMPLE), 0)
        (points, weights), (low, high) = self._merged, self._limits
        drawn = seed.choice(points, n, p=weights / weights.sum())
        drawn += seed.normal(0, self.bandwidth, n)
        while ((drawn < low) | (drawn > high)).any():
            drawn = np.where(drawn < low, 2 * low - drawn, drawn)
            drawn = np.where(drawn > high, 2 * high - drawn, drawn)
        return drawn

    def grid(
        self, points: int = 1024, low: float | None = None, high: float | None = None
    ) -> tuple[Floats, Floats]:
        """The density on an even grid, to within 1e-4 of its top: the fast way to plot.

        Args:
            points: How many places.
            low: The first place; by default four bandwidths below the least value.
            high: The last place; by default four bandwidths above the greatest.

        Returns:
            The places and the density at each, both of shape `(points,)`.
        """
        usual = self.span(_GRID_MARGIN)
        low, high = (
            require_number(name, own if given is None else given, -math.inf)
            for name, given, own in zip(("low", "high"), (low, high), usual, strict=True)
        )
        if not low < high:
            raise BnfitError(f"A grid's low end, {low:g}, must be under its high end, {high:g}.")
        points = require_whole("points", require_number("points", points, 2, _MAX_SAMPLE), 2)
        places = np.linspace(low, high, points)
        finer = math.ceil((high - low) / (points - 1) / self.bandwidth * _BINS_A_BANDWIDTH)
        step = (high - low) / (points - 1) / finer
        margin = math.ceil(_REACH * self.bandwidth / step)
        size = (points - 1) * finer + 1 + 2 * margin
        if size > min(_MAX_BINS, len(self._values)) or np.isfinite(self._limits).any():
            return places, self.pdf(places)
        bins = binned(self._values, self._weights, low - margin * step, step, size)
        # Splitting a value between two bins has already spread it by a sixth of a step squared.
        variance = self.bandwidth**2 - step**2 / 6
        kernel = np.exp(-0.5 * (np.arange(-margin, margin + 1) * step) ** 2 / variance)
        windows = np.lib.stride_tricks.sliding_window_view(bins, len(kernel))[::finer]
        return places, np.einsum("pk,k->p", windows, kernel) / (self._total * kernel.sum() * step)

    @property
    def mean(self) -> float:
        """Of the density."""
        return self._moments[0]

    @property
    def variance(self) -> float:
        """Of the density, and so with the kernel's own."""
        return self._moments[1]

    def span(self, bandwidths: float) -> tuple[float, float]:
        """From this far below the least value to as far above the greatest, within the bounds."""
        reach = bandwidths * self.bandwidth
        low, high = self.extremes
        return max(low - reach, self._limits[0]), min(high + reach, self._limits[1])

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(self._values.min()), float(self._values.max())

    def histogram(self, given: None = None) -> Histogram:
        return Histogram(*self._merged, self.bandwidth, self._limits)

    def bootstrapped(self, rng: np.random.Generator) -> "Density":
        """With its weights drawn from the Dirichlet that they are the counts of."""
        points, weights = self._rough
        return Density(points, rng.standard_gamma(weights) + 1e-200, self.bandwidth, self._limits)

    @cached_property
    def _total(self) -> float:
        return float(len(self._values) if self._weights is None else self._weights.sum())

    @cached_property
    def _merged(self) -> tuple[Floats, Floats]:
        return merged_points(self._values, self._weights)

    @cached_property
    def _mirrored(self) -> tuple[Floats, Floats]:
        """The points and their images in the bounds, in order."""
        (points, weights), (low, high) = self._merged, self._limits
        parts = [(points, weights)]
        walls = [(low, -1.0), (high, 1.0)]
        images = 1 if math.isinf(high - low) else math.ceil(_REACH * self.bandwidth / (high - low))
        for wall, side in (each for each in walls if math.isfinite(each[0])):
            image = points, weights
            for _ in range(images):
                image = wall + (wall - image[0][::-1]), image[1][::-1]
                parts.insert(0 if side < 0 else len(parts), image)
                wall += side * (high - low)
        if len(parts) == 1:
            return points, weights
        every, their_weights = map(np.concatenate, zip(*parts, strict=True))
        return np.maximum.accumulate(every), their_weights

    @cached_property
    def _boxes(self) -> Boxes:
        return boxes_of(*self._mirrored, self.bandwidth)

    @cached_property
    def _coarse(self) -> tuple[Floats, Floats]:
        return _gathered(*self._mirrored, self.bandwidth / _CELLS_A_BANDWIDTH)

    @cached_property
    def _rough(self) -> tuple[Floats, Floats]:
        return _gathered(*self._merged, self.bandwidth / _CELLS_TO_REDRAW)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        (points, weights), origin = self._mirrored, float(self._merged[0][0])
        apart = (points - origin) / self.bandwidth
        inside, pull, squeeze = np.ones(1), np.zeros(1), np.zeros(1)
        for wall, side in zip(self._limits, (1.0, -1.0), strict=True):
            if math.isfinite(wall):  # each kernel is cut off there
                from scipy.special import ndtr

                depth = side * (points - wall) / self.bandwidth
                height = np.exp(-0.5 * depth**2) / math.sqrt(math.tau)
                inside, pull = inside - ndtr(-depth), pull + side * height
                squeeze = squeeze + depth * height
        mean = (weights * (apart * inside + pull)).sum() / self._total
        apart -= mean
        squares = (apart * inside + 2 * pull) * apart + (inside - squeeze)
        variance = (weights * squares).sum() / self._total
        return float(origin + mean * self.bandwidth), float(variance * self.bandwidth**2)

    def __repr__(self) -> str:
        return f"<Density of {self._total:,.10g} records, bandwidth {self.bandwidth:.4g}>"


def kde(
    values: Any, bandwidth: float | str = "isj", *, weights: Any = None, bounds: Any = None
) -> Density:
    """Estimate the density of one column with a Gaussian kernel.

    Args:
        values: One column of numbers. Missing values (None and NaN) are left out.
        bandwidth: The kernel's standard deviation, or a rule, as for `Kde`.
        weights: How many records each value stands for.
        bounds: (low, high), with None for an open side.

    Returns:
        The density.

    Examples:
        >>> import bnfit
        >>> round(float(bnfit.kde([0.0, None, 0.0], bandwidth=1.0).pdf(0.0)), 4)
        0.3989
    """
    declared, numbers = Smoothing(bandwidth, bounds), as_floats(values, "The values")
    counted = None if weights is None else as_floats(weights, "The weights")
    if numbers.ndim != 1 or (counted is not None and counted.shape != numbers.shape):
        raise BnfitError("The values must be one column of numbers, with one weight each if any.")
    if counted is not None and not ((counted >= 0) & (counted < MAX_MEASUREMENT)).all():
        raise BnfitError("A weight says how many records a value is: a finite number, 0 or more.")
    low, high = numbers.min(initial=math.inf), numbers.max(initial=-math.inf)
    if math.isnan(low) or (counted is not None and not counted.all()):
        kept = ~np.isnan(numbers) & (counted is None or counted > 0)
        weights = None if counted is None else counted[kept]
        return kde(numbers[kept], bandwidth, weights=weights, bounds=bounds)
    if not (len(numbers) and max(-low, high) < MAX_MEASUREMENT):
        raise BnfitError(f"A density needs some values, each finite and under {MAX_MEASUREMENT:g}.")
    declared.require_in_bounds(low, high, "The values")
    if not isinstance(declared.bandwidth, str):
        density = Density(numbers, counted, declared.bandwidth, declared.limits)
        density.extremes = float(low), float(high)
        return density
    merged = merged_points(numbers, counted)
    return Density(*merged, declared.bandwidth_for(*merged, "The values"), declared.limits)


def _gathered(points: Floats, weights: Floats, width: float) -> tuple[Floats, Floats]:
    """Sorted points, with those in each cell of this width at their mean."""
    first = np.flatnonzero(np.diff(np.floor((points - points[0]) / width), prepend=-1.0))
    totals = np.add.reduceat(weights, first)
    apart = points - points[first].repeat(np.diff(first, append=len(points)))
    return points[first] + np.add.reduceat(weights * apart, first) / totals, totals
