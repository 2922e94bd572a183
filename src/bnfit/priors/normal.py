"""Priors for Gaussian nodes. `usual` rows hold the observed columns' means and deviations."""

import numpy as np

from bnfit.engine.continuous.moments import Parts, joint_root, scaled, spreads_of
from bnfit.families.gaussian.cpd import (
    NormalInverseGamma,
    is_exact_fit,
    least_squares,
    parents_spread,
    recentred,
    rounding_of,
)
from bnfit.utils.arrays import Floats

_LINE_WEIGHT = 1e-2  # records, at most
_POOLED_WEIGHT = 4.0  # degrees of freedom at which a row's own spread counts as much as the pooled
_HIDDEN_SHARE = 1e-2  # of the column's variance, where no record shows the whole family
_HIDDEN_WEIGHT = 1e-8  # there a row may lie anywhere, however narrow it is
_ABOVE_ROUNDING = 1e6  # the variance of an exact fit, so that rounding does not decide its scores


def weak_prior(kind: str, moments: Floats, usual: Floats) -> NormalInverseGamma:
    """Worth one record for the variance, and at most a hundredth of one for the line.

    Its scale is the spread round each row's own line, since the column's whole variance would
    swamp a tight fit. A thin row borrows that spread, and its slopes, from the others.
    """
    records, column = moments[..., 0], Parts.of(usual).square[..., -1, -1] ** 2
    fitted, near = least_squares(moments), _near(moments, usual)
    residuals, freedom = fitted[..., 0], records - Parts.of(moments).centre.shape[-1]
    is_told = (freedom >= 1) & ~is_exact_fit(moments, fitted)
    pooled = _ABOVE_ROUNDING * rounding_of(near, fitted) * np.maximum(records, 1.0)
    if is_told.any():
        pooled = residuals[is_told].sum() / freedom[is_told].sum()
    own = np.where(is_told, residuals / np.maximum(freedom, 1), pooled)
    trust = np.maximum(freedom, 0) / (np.maximum(freedom, 0) + _POOLED_WEIGHT)
    unknown = column * (1.0 if records.any() else _HIDDEN_SHARE)
    within = np.zeros(moments.shape[-1])  # only the scatter within rows counts
    root = Parts.of(within).square
    root[...] = joint_root(Parts.of(moments).square.reshape(-1, len(root)))
    lines = np.broadcast_to(least_squares(within), moments.shape).copy()
    Parts.of(lines).centre[...] = Parts.of(near).centre
    lines[..., 0] = np.where(freedom >= 1, pooled * (own / pooled) ** trust, unknown)
    weight = np.minimum(lines[..., 0] / column, 1.0) * _LINE_WEIGHT
    weight = np.where(records.any(), weight, _HIDDEN_WEIGHT)
    return _imagined(kind, lines, near, weight, np.ones(records.shape))


def expert_prior(
    lines: Floats, moments: Floats, usual: Floats, strengths: Floats
) -> NormalInverseGamma:
    """As many records as `strengths`, on these lines, with parents like those of real ones."""
    strengths, near = np.broadcast_to(strengths, lines.shape[:-1]), _near(moments, usual)
    return _imagined("expert", recentred(lines, Parts.of(near).centre), near, strengths, strengths)


def _near(moments: Floats, usual: Floats) -> Floats:
    """`usual`, but with each row's own means and its parents' own variances, where it has any.

    An imagined record far from a row's real ones would have the leverage of many.
    """
    near = usual.copy()
    (records, means, _), (_, centre, spread) = Parts.of(moments), Parts.of(near)
    has_any, parents = records[..., None] >= 0.5, np.arange(centre.shape[-1] - 1)
    centre[...] = np.where(has_any, means, centre)
    own = spreads_of(moments)[..., :-1] / np.sqrt(np.maximum(records[..., None], 0.5))
    varies = has_any & (parents_spread(moments).scales > 0)
    spread[..., parents, parents] = np.where(varies, own, spread[..., parents, parents])
    return near


def _imagined(
    kind: str, lines: Floats, usual: Floats, weight: Floats, freedom: Floats
) -> NormalInverseGamma:
    line, moments = Parts.of(lines), scaled(usual, weight)
    _, centre, root = Parts.of(moments)
    centre[...] = line.centre
    root[..., :-1, -1] = np.diagonal(root, 0, -1, -2)[..., :-1] * line.slopes
    root[..., -1, -1] = np.sqrt(freedom * line.first)
    return NormalInverseGamma(kind, moments, np.array(freedom))
