"""Closed forms: Student's t for the coefficients, and an inverse gamma for the variance."""

import numpy as np
import scipy

from bnfit.engine.continuous.moments import Moments, Regression, merged
from bnfit.families.gaussian.least_squares import least_squares, parameters_of, parents_spread
from bnfit.families.gaussian.prior import NormalInverseGamma
from bnfit.utils.arrays import Floats, ratio

_LEAST_STRENGTH = 1e-12  # stands in for that of a direction in which the parents do not vary


class NormalInverseGammaPosterior:
    """Arrays end in the axis of `GaussianNode.parameters`. Without a prior, the intervals are the
    classical ones of least squares, and infinite where the records determine nothing."""

    def __init__(self, moments: Floats, prior: NormalInverseGamma | None) -> None:
        both = moments if prior is None else merged(moments, prior.moments)
        self._weight, centre, _ = Moments.of(both)
        self._fitted = least_squares(both)
        self._freedom = np.maximum(moments[..., 0] - centre.shape[-1], 0.0)
        self._freedom += 0.0 if prior is None else prior.freedom
        scales, _, strengths, directions = parents_spread(both)
        self._is_told = (self._freedom > 0) & scales.all(axis=-1)
        strengths = np.maximum(strengths, _LEAST_STRENGTH)
        self._root = scales[..., None] * directions / strengths[..., None, :]
        """Times a standard normal vector and the deviation, it gives the slopes' errors."""

    def mean(self) -> Floats:
        found = parameters_of(self._fitted)
        found[..., -1] = ratio(found[..., -1], self._freedom - 2)
        return found

    def std(self, is_estimate: bool = False) -> Floats:
        """Of the posterior, or else the estimates' standard errors."""
        if is_estimate:
            variance = ratio(self._fitted[..., 0], self._freedom)
            own = variance * np.sqrt(ratio(2.0, self._freedom))
        else:
            variance = self.mean()[..., -1]
            own = variance * np.sqrt(ratio(2.0, self._freedom - 4))
        return np.concatenate([self._errors(variance), own[..., None]], axis=-1)

    def quantile(self, chance: float) -> Floats:
        found = parameters_of(self._fitted)
        freedom = np.where(self._freedom > 0, self._freedom, 1.0)
        errors = self._errors(ratio(self._fitted[..., 0], self._freedom))
        found[..., :-1] += scipy.special.stdtrit(freedom, chance)[..., None] * errors
        variance = ratio(found[..., -1], scipy.special.chdtri(freedom, chance))
        found[..., -1] = np.where(self._freedom > 0, variance, np.inf if chance > 0.5 else 0.0)
        return found

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Regressions, with an axis of draws first."""
        rows = np.broadcast_to(self._fitted, (count, *self._fitted.shape)).copy()
        drawn = Regression.of(rows)
        drawn.variance[...] /= np.maximum(rng.chisquare(self._freedom, drawn.variance.shape), 1e-30)
        noise = rng.standard_normal(drawn.centre.shape) * np.sqrt(drawn.variance)[..., None]
        drawn.slopes[...] += np.einsum("...jk,...k->...j", self._root, noise[..., :-1])
        drawn.centre[..., -1] += noise[..., -1] / np.sqrt(self._weight)
        return rows

    def _errors(self, variance: Floats) -> Floats:
        centre = Regression.of(self._fitted).centre[..., :-1]
        leverage = np.square(np.einsum("...j,...jk->...k", centre, self._root)).sum(axis=-1)
        intercept = ratio(1.0, self._weight) + leverage
        shares = np.concatenate([intercept[..., None], np.square(self._root).sum(axis=-1)], axis=-1)
        shares = np.where(self._is_told[..., None], shares, np.inf)
        return np.sqrt(shares * np.maximum(variance, 1e-300)[..., None])
