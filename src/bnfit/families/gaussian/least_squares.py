"""Regressions from moments. `engine.continuous.moments` describes the rows of both."""

from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.moments import Moments, Regression, spreads_of, squared_residuals
from bnfit.utils.arrays import Flags, Floats

_OF_A_VALUE = 1e-15  # what rounding may have done to it
_OF_A_SPREAD = 1e-12  # and what it may add up to over millions of records


def least_squares(moments: Floats) -> Floats:
    """Regressions through the means, with the sum of squared residuals in place of the variance.

    Collinear parents share their effect, and a constant one has none.
    """
    rows = np.zeros_like(moments)
    seen, fitted = Moments.of(moments), Regression.of(rows)
    fitted.centre[...] = seen.means
    if fitted.slopes.size:
        scales, left, strengths, directions = parents_spread(moments)
        along = np.einsum("...jk,...j->...k", left, seen.root[..., -1])
        along = np.divide(along, strengths, np.zeros_like(along), where=strengths > 0)
        fitted.slopes[...] = scales * np.einsum("...jk,...k->...j", directions, along)
    fitted.variance[...] = squared_residuals(moments, rows)
    return rows


class Spread(NamedTuple):
    """The singular value decomposition of the parents' root, with each parent scaled to 1."""

    scales: Floats  # 0 for a parent that is constant
    left: Floats
    strengths: Floats  # 0 where the arithmetic cannot tell them from it
    directions: Floats


def parents_spread(moments: Floats) -> Spread:
    own, noise = spreads_of(moments)[..., :-1], _resolution(moments)[..., :-1]
    scales = np.divide(1.0, own, np.zeros_like(own), where=own > noise + 1e-145)
    root = Moments.of(moments).root[..., :-1] * scales[..., None, :]
    left, strengths, right = np.linalg.svd(root, full_matrices=False)
    least = (np.abs(right) * (noise * scales)[..., None, :]).sum(axis=-1) + _OF_A_SPREAD
    return Spread(scales, left, strengths * (strengths > least), right.swapaxes(-1, -2))


def _resolution(moments: Floats) -> Floats:
    """By member: how far rounding may have moved the root of a sum of squares."""
    weight, means, _ = Moments.of(moments)
    size = np.sqrt(weight)[..., None] * np.abs(means)
    return _OF_A_VALUE * size + _OF_A_SPREAD * spreads_of(moments)


def rounding_of(moments: Floats, regressions: Floats) -> Floats:
    """By row: the sum of squared residuals that rounding alone may leave."""
    noise, slopes = _resolution(moments), Regression.of(regressions).slopes
    return (noise[..., -1] + (noise[..., :-1] * np.abs(slopes)).sum(axis=-1)) ** 2


def is_exact_fit(moments: Floats, fitted: Floats) -> Flags:
    """By row: whether the residuals of these `least_squares` are mere rounding."""
    return fitted[..., 0] <= rounding_of(moments, fitted)


def parameters_of(regressions: Floats) -> Floats:
    """Along the last axis: the intercept, each coefficient, and the variance."""
    variance, centre, slopes = Regression.of(regressions)
    intercept = centre[..., -1] - (slopes * centre[..., :-1]).sum(axis=-1)
    return np.concatenate([intercept[..., None], slopes, variance[..., None]], axis=-1)


def recentred(regressions: Floats, at: Floats) -> Floats:
    """The same regressions, each held by its point above these values of its parents."""
    moved = regressions.copy()
    _, centre, slopes = Regression.of(moved)
    centre[..., -1] += (slopes * (at[..., :-1] - centre[..., :-1])).sum(axis=-1)
    centre[..., :-1] = at[..., :-1]
    return moved
