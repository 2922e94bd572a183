"""Checks of continuous nodes: thin rows, collinear parents, and residuals that are not normal."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bnfit.analysis.checks.findings import Finding, graded
from bnfit.engine.continuous.moments import Parts
from bnfit.errors import counted, listing
from bnfit.families.gaussian.cpd import (
    GaussianNode,
    is_exact_fit,
    least_squares,
    parents_spread,
    recentred,
)
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Floats

_PEAK = 1 / math.sqrt(math.tau)  # a shift of one deviation moves a probability by up to this
_FEW = 10  # records for each number of a row
_COLLINEAR = 1e-3
_COLLAPSED = 1e-6  # of the widest row's variance
_LEAST_FOR_A_SHAPE = 50


def odd_rows(node: Any) -> Iterator[Finding]:
    if node.is_density or not node.counts.any():
        return
    name, used = node.name, node.counts >= _FEW * node.members
    if node.members > 2 and (parents_spread(node.moments).strengths[used] ** 2 < _COLLINEAR).any():
        yield Finding(
            "medium",
            "collinear",
            name,
            f"{name}: its parents {listing(node.continuous_parents)} are nearly collinear, or one "
            "is constant in some row. Predictions hold, but single coefficients mean little.",
            "Drop one of those edges, or read the coefficients with their intervals.",
            0.1,
        )
    fitted = least_squares(node.moments)
    spread = fitted[..., 0] / np.maximum(node.counts, 1e-300)
    is_flat = is_exact_fit(node.moments, fitted) | (spread <= _COLLAPSED * spread.max())
    if len(flat := np.argwhere((node.counts > node.members) & is_flat)):
        row = node.row_name(flat[0])
        yield Finding(
            "medium",
            "collapsed",
            name,
            f"{name}: its records have next to no spread{f' given {row}' * bool(row)}, so its "
            "variance there is all but 0, and new records may score very badly.",
            "Use fewer classes; or, if the column is derived or heaped, leave it out or bin it.",
            0.2,
        )


def not_normal(node: GaussianNode, records: Records) -> Iterator[Finding]:
    """Jarque and Bera's test, on the records that show the whole family."""
    network, (codes, numbers) = records.network, records.cells
    if any(name not in network.nodes for name in (*node.parents, node.name)):
        return
    states = codes[[network.nodes.index(name) for name in node.discrete_parents]]
    values = numbers[[network.continuous.index(at) for at in (*node.continuous_parents, node.name)]]
    is_whole = (states >= 0).all(axis=0) & ~np.isnan(values).any(axis=0)
    if (total := (weights := records.weights[is_whole]).sum()) < _LEAST_FOR_A_SHAPE:
        return
    rows = np.broadcast_to(node.lines[*states[:, is_whole]], (len(weights), node.block_shape[-1]))
    line = Parts.of(recentred(rows, values[:, is_whole].T))
    residuals = (values[-1, is_whole] - line.centre[:, -1]) / np.sqrt(line.first)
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
            node.name,
            f"{node.name} is not Gaussian given its parents: over {counted(total, 'record')}, its "
            f"residuals have the skewness {skew:.2f} and the excess kurtosis {tails:.2f}. Its "
            "quantiles and draws will be off.",
            "Transform the column, such as by its logarithm, or declare it Kde or Binned.",
            min(size / 10, 0.3),
        )


def line_moves(model_node: Any, first: Any, second: Any) -> Floats:
    """By row: about how far two fits differ in a probability."""
    if model_node.is_density:
        places = (each.quantile(np.linspace(0.1, 0.9, 5)) for each in model_node.densities)
        pairs = zip(places, first.densities, second.densities, strict=True)
        moves = [np.abs(one.cdf(x) - other.cdf(x)).max() for x, one, other in pairs]
        return np.reshape(moves, model_node.unseen.shape)
    centre = Parts.of(model_node.lines).centre
    one, other = (Parts.of(recentred(each.lines, centre)) for each in (first, second))
    shift = np.abs(one.centre[..., -1] - other.centre[..., -1]) / np.sqrt(model_node.lines[..., 0])
    return np.minimum(_PEAK * shift + np.abs(np.log(one.first / other.first)) / 8, 1.0)
