"""Checks of Gaussian nodes: collinear parents, rows without spread, and skewed residuals."""

import math
from collections.abc import Iterator

import numpy as np

from bnfit.engine.continuous.moments import Regression
from bnfit.errors import counted, listing
from bnfit.families.continuous import ContinuousCpd
from bnfit.families.gaussian.least_squares import (
    is_exact_fit,
    least_squares,
    parents_spread,
    recentred,
)
from bnfit.families.protocol.cpd import CompleteRecords
from bnfit.families.protocol.findings import Finding, graded

_FEW = 10  # records for each number of a row
_COLLINEAR = 1e-3  # an eigenvalue of the parents' correlations
_COLLAPSED = 1e-6  # of the widest row's variance
_LEAST_FOR_A_SHAPE = 50


def odd_rows(cpd: ContinuousCpd) -> Iterator[Finding]:
    moments, members = np.asarray(cpd.statistics), len(cpd.continuous_parents) + 1
    name, counts = cpd.name, moments[..., 0]
    strengths = parents_spread(moments).strengths[counts >= _FEW * members]
    if members > 2 and (strengths**2 < _COLLINEAR).any():
        yield Finding(
            "medium",
            "collinear",
            name,
            f"{name}: its parents {listing(cpd.continuous_parents)} are nearly collinear, or one "
            "is constant in some row. Predictions hold, but single coefficients mean little.",
            "Drop one of those edges, or read the coefficients with their intervals.",
            0.1,
        )
    fitted = least_squares(moments)
    spread = fitted[..., 0] / np.maximum(counts, 1e-300)
    is_flat = is_exact_fit(moments, fitted) | (spread <= _COLLAPSED * spread.max())
    if len(flat := np.argwhere((counts > members) & is_flat)):
        row = cpd.axes.row_name(flat[0])
        yield Finding(
            "medium",
            "collapsed",
            name,
            f"{name}: its records have next to no spread{f' given {row}' * bool(row)}, so its "
            "variance there is all but 0, and new records may score very badly.",
            "Use fewer classes; or, if the column is derived or heaped, leave it out or bin it.",
            0.2,
        )


def not_normal(cpd: ContinuousCpd, records: CompleteRecords) -> Iterator[Finding]:
    """Jarque and Bera's test."""
    states, values, weights = records
    if (total := weights.sum()) < _LEAST_FOR_A_SHAPE:
        return
    rows = np.broadcast_to(cpd.block[*states], (len(weights), cpd.block.shape[-1]))
    variance, centre, _ = Regression.of(recentred(rows, values.T))
    residuals = (values[-1] - centre[:, -1]) / np.sqrt(variance)
    residuals -= np.average(residuals, weights=weights)
    second, third, fourth = (np.average(residuals**power, weights=weights) for power in (2, 3, 4))
    if second < 0.1:
        return
    skew, tails = third / second**1.5, fourth / second**2 - 3
    size = max(abs(skew), tails / 3, -tails)
    if size > 0.7 and total * (skew**2 / 6 + tails**2 / 24) > 14:
        yield Finding(
            graded(size, 1, math.inf),
            "not-normal",
            cpd.name,
            f"{cpd.name} is not Gaussian given its parents: over {counted(total, 'record')}, its "
            f"residuals have the skewness {skew:.2f} and the excess kurtosis {tails:.2f}. Its "
            "quantiles and draws will be off.",
            "Transform the column, such as by its logarithm, or declare it Kde or Binned.",
            min(size / 10, 0.3),
        )
