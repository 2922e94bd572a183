"""The kernel densities' part of EM. Their points and bandwidths are fixed before it begins."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from bnfit.engine.values import Points
from bnfit.families.continuous import Form
from bnfit.families.kde.cpd import RowDensities, by_row
from bnfit.families.kde.density import Density, bandwidth_for, merged_points, require_in_bounds
from bnfit.families.tables.binned import Kde
from bnfit.parameters.continuous_layout import Lines
from bnfit.records.schema.states import never_shown
from bnfit.utils.arrays import Floats, Ints, summed

_LEAST_FOR_A_RULE = 5  # distinct values; a row with fewer takes its bandwidth from all the rows
_UNLIKELY = 1e-3


class _Row(NamedTuple):
    address: int
    chosen: Ints  # its points
    values: Floats  # the distinct ones
    which: Ints  # of those, each point is
    bandwidth: float
    pooled: Density  # which stands in while the row has no weight


class DensityFit:
    """`known` is each point's weight where its row is observed, and `shared` where it is not."""

    def __init__(
        self, lines: Lines, points: Points, known: Floats, shared: Floats, frozen: RowDensities
    ) -> None:
        self._points, self._known, self._shared, self._frozen = points, known, shared, frozen
        located = dict(by_row(points.rows))
        self._rows = [
            row
            for name, form in lines.blocks.items()
            if form.is_density and lines.span(name).start not in frozen
            for row in self._prepare(form, lines.addresses(name), located)
        ]
        self.is_reweighted = any(shared[row.chosen].any() for row in self._rows)
        """Whether they change from step to step. That is no true M-step."""
        self.first = self._weighed(known + _UNLIKELY * shared)

    def maximise(self, weights: Floats) -> RowDensities:
        return self._weighed(weights) if self.is_reweighted else self.first

    def around(self, lines: Floats) -> RowDensities:
        """A start in which each row takes the points near the mean that its line gives."""
        if not self.is_reweighted:
            return self.first
        rows, values = self._points
        nearness = np.exp(-2.0 * (values - lines[rows + 1]) ** 2 / lines[rows])
        return self._weighed(self._known + self._shared * (_UNLIKELY + nearness))

    def _weighed(self, weights: Floats) -> RowDensities:
        densities = RowDensities(self._frozen)
        for row in self._rows:
            own = summed(row.which, weights[row.chosen], len(row.values))
            densities[row.address] = row.pooled
            if own.sum() > 1e-100:
                densities[row.address] = Density(row.values, own, row.bandwidth, row.pooled.bounds)
        return densities

    def _prepare(self, form: Form, addresses: range, located: dict[int, Ints]) -> Iterator[_Row]:
        declared = cast(Kde, form.declaration)
        subject, none = f"The values of {form.name!r}", np.empty(0, np.int64)
        every = np.concatenate([located.get(address, none) for address in addresses])
        if len(every) == 0:
            raise never_shown(form.name)
        whole = merged_points(self._points.values[every], (self._known + self._shared)[every])
        require_in_bounds(declared, whole[0][0], whole[0][-1], subject)
        pooled = Density(*whole, bandwidth_for(declared, *whole, subject), declared.limits)
        for address in addresses:
            chosen, bandwidth = located.get(address, none), pooled.bandwidth
            values, which = np.unique(self._points.values[chosen], return_inverse=True)
            seen = merged_points(values, summed(which, self._known[chosen], len(values)))
            if len(seen[0]) >= _LEAST_FOR_A_RULE and len(addresses) > 1:
                bandwidth = bandwidth_for(declared, *seen, subject)
            yield _Row(address, chosen, values, which, bandwidth, pooled)
