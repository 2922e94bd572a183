"""Normal-inverse-gamma priors. A `marginal` row is one record with its columns' moments."""

from dataclasses import dataclass

import numpy as np

from bnfit.engine.continuous.moments import Moments, Regression, joint_root, scaled, spreads_of
from bnfit.families.gaussian.least_squares import (
    is_exact_fit,
    least_squares,
    parents_spread,
    recentred,
    rounding_of,
)
from bnfit.utils.arrays import Floats

_MEAN_WEIGHT = 1e-2  # records, at most
_POOLED_WEIGHT = 4.0  # degrees of freedom at which a row's own spread counts as much as the pooled
_HIDDEN_SHARE = 1e-2  # of the column's variance, where no record is complete
_HIDDEN_WEIGHT = 1e-8  # there a row may lie anywhere, however narrow it is
_ABOVE_ROUNDING = 1e6  # the variance of an exact fit, so that rounding does not decide its scores


@dataclass(frozen=True, eq=False)
class NormalInverseGamma:
    """The prior that a Gaussian node was given, as imagined records in each row."""

    kind: str
    """It is "weak", "expert", or "auto": weak, with a scale that the fit's statistics gave."""
    moments: Floats
    freedom: Floats
    """How many records its variance is worth."""

    learned = None

    def __post_init__(self) -> None:
        self.moments.flags.writeable = self.freedom.flags.writeable = False

    @property
    def records(self) -> Floats:
        return self.moments[..., :1]

    @property
    def name(self) -> str:
        return "an expert's" if self.kind == "expert" else "weak normal-inverse-gamma"


def weak_prior(kind: str, moments: Floats, marginal: Floats) -> NormalInverseGamma:
    """Worth one record for the variance, and at most a hundredth of one for the mean.

    Its scale is the spread round each row's own regression, since the column's whole variance would
    swamp a tight fit. A thin row borrows that spread, and its slopes, from the others.
    """
    (records, means, roots), column = Moments.of(moments), spreads_of(marginal)[..., -1] ** 2
    fitted, near = least_squares(moments), _near(moments, marginal)
    residuals, freedom = fitted[..., 0], records - means.shape[-1]
    is_told = (freedom >= 1) & ~is_exact_fit(moments, fitted)
    pooled = _ABOVE_ROUNDING * rounding_of(near, fitted) * np.maximum(records, 1.0)
    if is_told.any():
        pooled = residuals[is_told].sum() / freedom[is_told].sum()
    own = np.where(is_told, residuals / np.maximum(freedom, 1), pooled)
    trust = np.maximum(freedom, 0) / (np.maximum(freedom, 0) + _POOLED_WEIGHT)
    unknown = column * (1.0 if records.any() else _HIDDEN_SHARE)
    within = np.zeros(moments.shape[-1])  # only the scatter within rows counts
    Moments.of(within).root[...] = joint_root(roots.reshape(-1, means.shape[-1]))
    believed = np.broadcast_to(least_squares(within), moments.shape).copy()
    variance, centre, _ = Regression.of(believed)
    centre[...] = Moments.of(near).means
    variance[...] = np.where(freedom >= 1, pooled * (own / pooled) ** trust, unknown)
    weight = np.minimum(variance / column, 1.0) * _MEAN_WEIGHT
    weight = np.where(records.any(), weight, _HIDDEN_WEIGHT)
    return _imagined(kind, believed, near, weight, np.ones(records.shape))


def expert_prior(
    believed: Floats, strengths: Floats, moments: Floats, marginal: Floats
) -> NormalInverseGamma:
    """As many records as `strengths`, on these regressions, with parents like those of real ones.

    A row without strength takes the weak prior.
    """
    near, weak = _near(moments, marginal), weak_prior("weak", moments, marginal)
    believed = recentred(believed, Moments.of(near).means)
    given = _imagined("expert", believed, near, strengths, strengths).moments
    return NormalInverseGamma(
        "expert",
        np.where(strengths[..., None] > 0, given, weak.moments),
        np.where(strengths > 0, strengths, weak.freedom),
    )


def _near(moments: Floats, marginal: Floats) -> Floats:
    """`marginal`, but with each row's own means and its parents' own spreads, where it has any.

    An imagined record far from a row's real ones would have the leverage of many.
    """
    near = marginal.copy()
    (records, means, _), (_, centre, spread) = Moments.of(moments), Moments.of(near)
    has_any, parents = records[..., None] >= 0.5, np.arange(centre.shape[-1] - 1)
    centre[...] = np.where(has_any, means, centre)
    own = spreads_of(moments)[..., :-1] / np.sqrt(np.maximum(records[..., None], 0.5))
    varies = has_any & (parents_spread(moments).scales > 0)
    spread[..., parents, parents] = np.where(varies, own, spread[..., parents, parents])
    return near


def _imagined(
    kind: str, believed: Floats, near: Floats, weight: Floats, freedom: Floats
) -> NormalInverseGamma:
    (variance, centre, slopes), moments = Regression.of(believed), scaled(near, weight)
    _, means, root = Moments.of(moments)
    means[...] = centre
    root[..., :-1, -1] = np.diagonal(root, 0, -1, -2)[..., :-1] * slopes
    root[..., -1, -1] = np.sqrt(freedom * variance)
    return NormalInverseGamma(kind, moments, np.array(freedom))
