"""The declaration of a Gaussian node, and all such nodes of a network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from bnfit.engine.continuous.moments import (
    Moments,
    Regression,
    root_of,
    row_width,
    scaled,
    squared_residuals,
)
from bnfit.engine.e_step import CompiledRecords
from bnfit.engine.factor_graph import GAUSSIAN
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Expectation, Values
from bnfit.errors import BnfitError, listing, require_choice
from bnfit.families.continuous import Continuous, ContinuousCpdSet, numbers_in
from bnfit.families.gaussian.cpd import GaussianNode
from bnfit.families.gaussian.estimator import GaussianEstimator
from bnfit.families.gaussian.prior import NormalInverseGamma
from bnfit.families.protocol.cpd import Cpd
from bnfit.families.protocol.family import Family, Scope
from bnfit.utils.arrays import Array, Floats, as_floats


class Gaussians(ContinuousCpdSet):
    """Their parameters are the engine's regressions, and their statistics its moments."""

    cpd_class, estimator, kind = GaussianNode, GaussianEstimator, GAUSSIAN
    parameter_width = statistic_width = staticmethod(row_width)

    def values(self, parameters: Array) -> Values:
        return Values(np.empty(0), np.empty(0), parameters)

    def statistics_from(
        self, expected: Expectation, parameters: Array | None, rng: np.random.Generator | None
    ) -> Floats:
        return expected.moments[self.start.regressions : self.stop.regressions]

    def read_block(self, scope: Scope, given: Any) -> Floats:
        name, block = scope.name, np.zeros(self.parameters.shapes[scope.tied_to])
        variance, centre, slopes = Regression.of(block)
        parts = {"intercept": centre[..., -1], "variance": variance}
        parts |= {"coefficients": slopes} if scope.continuous_parents else {}
        keys = set(given) if isinstance(given, Mapping) else set()
        if not parts.keys() <= keys <= {*parts, "coefficients"}:
            raise BnfitError(f"The Gaussian {name!r} needs a dict of {listing(sorted(parts))}.")
        for key, part in parts.items():
            numbers = as_floats(given[key], f"The {key} of {name!r}")
            if numbers.shape not in (part.shape, part.shape[variance.ndim :], ()):
                axes = (*scope.axes.parents, *["its continuous parents"] * (key == "coefficients"))
                raise BnfitError(
                    f"The {key} of {name!r} has the shape {numbers.shape}, but needs "
                    f"{part.shape}: one axis for each of [{listing(axes)}]."
                )
            part[...] = numbers
        return _checked(name, block)

    def from_dict(self, name: str, data: Mapping[str, Any], is_fitted: bool) -> Cpd:
        block, prior = np.zeros(self.parameters.shapes[name]), None
        keys = "variance", "through", "coefficients"
        for key, part in zip(keys, Regression.of(block), strict=True):
            part[...] = numbers_in(data, key, part.shape)
        if "prior" in data:
            require_choice("kind", kind := data["prior"]["kind"], ("auto", "weak", "expert"))
            freedom = numbers_in(data["prior"], "freedom", block.shape[:-1], 0)
            prior = NormalInverseGamma(kind, _read_moments(data["prior"], block.shape), freedom)
        moments = _read_moments(data, block.shape) if is_fitted else None
        return self.cpd(name, _checked(name, block), statistics=moments, prior=prior)

    def restore(
        self, name: str, stored: Cpd, fading: float, compiled: CompiledRecords, workers: Workers
    ) -> None:
        old = cast(GaussianNode, stored)
        moments = scaled(old.moments_for(np.asarray(old.statistics), self.scopes[name]), fading)
        self.statistics.part(compiled.moments[self.start.regressions :], name)[...] = moments

    def expected_logs(self, statistics: Floats, draws: Floats) -> Floats:
        misfit = squared_residuals(statistics, draws) / draws[..., 0]
        return -0.5 * (statistics[..., 0] * np.log(draws[..., 0]) + misfit)


def _checked(name: str, block: Floats) -> Floats:
    if not (np.isfinite(block).all() and (block[..., 0] > 0).all()):
        raise BnfitError(f"The numbers of {name!r} must be finite, with a variance above 0.")
    return block


def _read_moments(data: Mapping[str, Any], shape: tuple[int, ...]) -> Floats:
    counts, means, root = Moments.of(moments := np.zeros(shape))
    counts[...] = numbers_in(data, "counts", counts.shape, 0)
    means[...] = numbers_in(data, "means", means.shape)
    scatter = numbers_in(data, "scatter", root.shape)
    squares = np.diagonal(scatter, 0, -1, -2)
    if (squares < -1e-6 * np.abs(scatter).max()).any():  # rounding may leave one just below 0
        raise ValueError("the scatter of a continuous node is out of range")
    has_root = "root" in data
    root[...] = numbers_in(data, "root", root.shape) if has_root else root_of(scatter, squares)[0]
    return moments


@dataclass(frozen=True)
class Gaussian(Continuous):
    """A normal variable whose mean is linear in its continuous parents.

    Each row of its discrete parents has its own intercept, coefficients and variance.
    `model[node]` is a `GaussianNode`.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("x -> y", {"x": bnfit.Gaussian(), "y": bnfit.Gaussian()})
        >>> model = bnfit.fit(network, {"x": [0, 1, 2, 3], "y": [1, 4, 4, 7]}, prior=None)
        >>> model["y"].parameters.round(2).tolist()  # intercept, slope, variance
        [1.3, 1.8, 0.45]
    """

    name, title, cpd_set = "gaussian", GaussianNode.title, Gaussians

    @classmethod
    def suggested_by(cls, numbers: Any) -> Family | None:
        return cls() if isinstance(numbers, Mapping) and "variance" in numbers else None
