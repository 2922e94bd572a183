"""The kernel densities' part in a fit. Their points and bandwidths are fixed before EM begins."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np

from bnfit.errors import never_shown
from bnfit.families.continuous import ContinuousEstimator, PointCpdSet
from bnfit.families.kde.bandwidths import Smoothing
from bnfit.families.kde.density import Density
from bnfit.families.protocol.estimator import Seeds
from bnfit.utils.arrays import Array, Floats, Ints, grouped, merged_points, summed

_LEAST_FOR_A_RULE = 5  # distinct values; a row with fewer takes its bandwidth from all the rows
_UNLIKELY = 1e-3


class _Row(NamedTuple):
    number: int
    chosen: Ints  # its points
    values: Floats  # the distinct ones
    which: Ints  # of those, each point is
    bandwidth: float
    pooled: Density  # which stands in while the row has no weight


class KdeEstimator(ContinuousEstimator):
    """Where a point's row is hidden, each step weighs it anew. That is no true M-step."""

    cpds: PointCpdSet

    def __post_init__(self) -> None:
        super().__post_init__()
        cpds, context = self.cpds, self.context
        chosen, self._point_rows = context.points.among(self.cpds.addresses)
        self._values = context.points.values[chosen]
        self._known, self._shared = context.known[chosen], context.shared[chosen]
        located = dict(grouped(self._point_rows))
        free = (name for name in cpds.parameters.shapes if name not in self.frozen)
        self._rows = [row for name in free for row in self._prepare(name, located)]
        self.is_monotone = not any(self._shared[row.chosen].any() for row in self._rows)
        frozen = {name: self.given[name] for name in self.frozen}
        self._frozen_values = cpds.parameters.join(frozen, cpds.blank())
        self._first = self._weighed(self._known + _UNLIKELY * self._shared)

    def maximise(self, statistics: Floats) -> Array:
        weights = statistics[self.cpds.statistics.size :]
        return self._first if self.is_monotone else self._weighed(weights)

    def unconstrained(self, parameters: Array) -> Floats:
        return np.zeros(len(parameters))

    def constrained(self, coordinates: Floats) -> Array:
        return self._first

    def movement(self, parameters: tuple[Array, Array], statistics: tuple[Floats, Floats]) -> float:
        """In a point's share of its record."""
        before, after = (each[self.cpds.statistics.size :] for each in statistics)
        return float(np.abs(after - before).max(initial=0.0) / after.max(initial=1e-300))

    def guess(self) -> Array:
        return self._first

    def random(self, seeds: Seeds) -> Array:
        """Each row takes the points near its latent class's record."""
        if self.is_monotone or not self.context.latent:
            return self._first
        means, variances = np.zeros(len(self._first)), np.full(len(self._first), np.inf)
        for name in self.cpds.owners(self.context.near_latent):
            (weight, mean, root), rows = self.column(name), self.cpds.rows(name)
            variances[rows] = root**2 / weight if root else np.inf
            means[rows] = mean + self.class_centres(name, seeds) * root / np.sqrt(weight or 1.0)
        apart = self._values - means[self._point_rows]
        nearness = np.exp(-2.0 * apart**2 / variances[self._point_rows])
        return self._weighed(self._known + self._shared * (_UNLIKELY + nearness))

    def perturbed(self, parameters: Array, size: float, rng: np.random.Generator) -> Array:
        return parameters

    def resumed(self, parameters: Array, statistics: Floats | None = None) -> Array:
        return self._first if self.is_monotone else parameters

    def _weighed(self, weights: Floats) -> Array:
        densities = self._frozen_values.copy()
        for row in self._rows:
            own = summed(row.which, weights[row.chosen], len(row.values))
            densities[row.number] = row.pooled
            if own.sum() > 1e-100:
                densities[row.number] = Density(row.values, own, row.bandwidth, row.pooled.bounds)
        return densities

    def _prepare(self, name: str, located: Mapping[int, Ints]) -> Iterator[_Row]:
        smoothing = cast(Smoothing, self.cpds.scopes[name].family)
        numbers = self.cpds.rows(name).ravel().tolist()
        subject, none = f"The values of {name!r}", np.empty(0, np.int64)
        every = np.concatenate([located.get(number, none) for number in numbers])
        if len(every) == 0:
            raise never_shown(name)
        whole = merged_points(self._values[every], (self._known + self._shared)[every])
        smoothing.require_in_bounds(whole[0][0], whole[0][-1], subject)
        pooled = Density(*whole, smoothing.bandwidth_for(*whole, subject), smoothing.limits)
        for number in numbers:
            chosen, bandwidth = located.get(number, none), pooled.bandwidth
            values, which = np.unique(self._values[chosen], return_inverse=True)
            seen = merged_points(values, summed(which, self._known[chosen], len(values)))
            if len(seen[0]) >= _LEAST_FOR_A_RULE and len(numbers) > 1:
                bandwidth = smoothing.bandwidth_for(*seen, subject)
            yield _Row(number, chosen, values, which, bandwidth, pooled)
