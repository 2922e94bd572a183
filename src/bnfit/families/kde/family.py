"""The declaration of a kernel density node, and all such nodes of a network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from bnfit.engine.continuous.moments import LEAST_WEIGHT
from bnfit.engine.e_step import CompiledRecords
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Expectation, PointLikelihood, Points
from bnfit.errors import BnfitError
from bnfit.families.continuous import Continuous, PointCpdSet, numbers_in
from bnfit.families.kde.bandwidths import Smoothing
from bnfit.families.kde.cpd import KdeNode
from bnfit.families.kde.density import Density, kde
from bnfit.families.kde.estimator import KdeEstimator
from bnfit.families.protocol.cpd import Cpd
from bnfit.families.protocol.family import Family, Scope
from bnfit.families.protocol.patterns import faded
from bnfit.utils.arrays import Array, Floats, Ints, grouped, summed


class _Likelihood(PointLikelihood):
    def moments(self) -> tuple[Floats, Floats]:
        means, variances = np.array([(each.mean, each.variance) for each in self.parameters]).T
        return means, variances

    def logs(self, rows: Ints, values: Floats) -> Floats:
        logs = np.empty(len(rows))
        for row, chosen in grouped(rows):
            logs[chosen] = self.parameters[row].logpdf(values[chosen])
        return logs

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        drawn = np.empty(len(rows))
        for row, chosen in grouped(rows):
            drawn[chosen] = self.parameters[row].sample(len(chosen), rng)
        return drawn

    def cdf(self, row: int, x: Floats) -> Floats:
        return self.parameters[row].cdf(x)


class Densities(PointCpdSet):
    """A row's parameter is its `Density`. Its statistic is its weight; the points' follow those."""

    cpd_class, estimator, likelihood, dtype = KdeNode, KdeEstimator, _Likelihood, object
    parameter_width = statistic_width = staticmethod(lambda members: 1)

    def statistics_from(
        self, expected: Expectation, parameters: Array | None, rng: np.random.Generator | None
    ) -> Floats:
        chosen, rows = expected.points.among(self.addresses)
        weights = expected.point_weights[chosen]
        return np.append(summed(rows, weights, len(self.addresses)), weights)

    def read_block(self, scope: Scope, given: Any) -> Array:
        array, limits = np.array(given, object), cast(Kde, scope.family).limits
        are_densities = all(isinstance(at, Density) and at.bounds == limits for at in array.flat)
        if array.shape != scope.axes.shape[:-1] or not are_densities:
            raise BnfitError(
                f"{scope.name!r} needs a density from bnfit.kde, with the node's bounds, for "
                f"each row of its parents: nested lists of the shape {scope.axes.shape[:-1]}."
            )
        return array[..., None]

    def from_dict(self, name: str, data: Mapping[str, Any], is_fitted: bool) -> Cpd:
        bounds, shape = cast(Kde, self.scopes[name].family).bounds, self.parameters.shapes[name]
        densities: list[Density] = []
        for each in data["densities"]:
            densities.append(
                densities[each["same_as"]]
                if "same_as" in each
                else kde(each["points"], each["bandwidth"], weights=each["weights"], bounds=bounds)
            )
        counts = numbers_in(data, "counts", shape, 0) if is_fitted else None
        return self.cpd(name, np.array(densities, object).reshape(shape), statistics=counts)

    def restore(
        self, name: str, stored: Cpd, fading: float, compiled: CompiledRecords, workers: Workers
    ) -> None:
        if stored.is_frozen:  # its points are not those of the records
            return
        densities, counts = (
            stored.axes.embedded(np.asarray(each), self.scopes[name].axes).flat
            for each in (stored.block, stored.statistics)
        )
        for row, density, count in zip(self.rows(name).flat, densities, counts, strict=True):
            if fading * count > LEAST_WEIGHT:
                weights = faded(density.weights, fading)
                values = density.points[weights > 0]
                points = Points(np.full(len(values), self.addresses[row]), values)
                compiled.points.append((points, weights[weights > 0]))


@dataclass(frozen=True)
class Kde(Smoothing, Continuous):
    """A Gaussian kernel density for each row of its parents, which must be discrete.

    `model[node]` is a `KdeNode`.

    Args:
        bandwidth: The kernel's standard deviation, or a rule: "isj" (improved Sheather-Jones),
            "scott", "silverman" or "cv".
        bounds: (low, high), with None for an open side.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("jam -> minutes", {"minutes": bnfit.Kde(bounds=(0, None))})
        >>> model = bnfit.fit(network, "examples/trips.csv")
        >>> float(model["minutes"].pdf(-1, {"jam": "no"}))
        0.0
    """

    name, title, cpd_set = "kde", KdeNode.title, Densities
    keys, about = ("bandwidth", "bounds"), "A kernel density."

    @classmethod
    def suggested_by(cls, numbers: Any) -> Family | None:
        first = next(np.array(numbers, object).flat, None)
        return cls(bounds=first.bounds) if isinstance(first, Density) else None
