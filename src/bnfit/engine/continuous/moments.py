"""Rows of linear Gaussians, and their statistics.

A row has q *members*: its continuous parents, then its own node. It takes 1 + q + q * q numbers of
a flat array, in one of three forms:

    regression:  variance; a point on its line (q); slopes (q - 1); then zeros
    moments:     weight; means (q); a root R of the scatter about those means, R'R (q, q)
    sums:        weight; sums (q) and products (q, q, lower triangle only) of the parents' distances
                 from a regression's point, and of the node's residual

Every number is taken about a nearby point, so values like 1e9 ± 1 keep their digits. The root keeps
those of a residual that is small beside its column's spread, which the scatter itself would lose.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnfit.utils.arrays import Floats

LEAST_WEIGHT = 1e-100
"""A row with less counts as empty, since its scatter would soon underflow."""

_ROUNDING_OF_SUMS = 1e-13  # an eigenvalue of their correlations that is under this is noise


def row_width(members: int) -> int:
    return 1 + members + members**2


class Regression(NamedTuple):
    """Views of rows with equally many members. The leading axes are those of the rows."""

    variance: Floats
    centre: Floats
    slopes: Floats

    @staticmethod
    def of(rows: Floats) -> "Regression":
        members = math.isqrt(rows.shape[-1] - 1)
        slopes = rows[..., 1 + members : 2 * members]
        return Regression(rows[..., 0], rows[..., 1 : 1 + members], slopes)


class Moments(NamedTuple):
    """Such views of moments."""

    weight: Floats
    means: Floats
    root: Floats

    @staticmethod
    def of(rows: Floats) -> "Moments":
        members = math.isqrt(rows.shape[-1] - 1)
        root = rows[..., 1 + members :].reshape(*rows.shape[:-1], members, members)
        return Moments(rows[..., 0], rows[..., 1 : 1 + members], root)


def outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]


def scatter_of(moments: Floats) -> Floats:
    root = Moments.of(moments).root
    return np.einsum("...ij,...ik->...jk", root, root)


def spreads_of(moments: Floats) -> Floats:
    """By member: the root of its own scatter."""
    return np.sqrt(np.square(Moments.of(moments).root).sum(axis=-2))


def joint_root(roots: Floats) -> Floats:
    """One square root for all those that are stacked along the last axis but one."""
    if roots.shape[-1] == 1:
        return np.sqrt(np.square(roots).sum(axis=-2, keepdims=True))
    return np.asarray(np.linalg.qr(roots, mode="r"))


def root_of(scatter: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """From its lower triangle, and the members' sums of `squares`, which bound its rounding.

    Also, by row, the share of those squares that is left in the narrowest direction.
    """
    scales = np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = scatter / outer(scales) + (squares <= 0)[..., None] * np.eye(squares.shape[-1])
    if squares.shape[-1] == 1:
        return np.sqrt(np.maximum(scatter, 0.0)), scaled[..., 0, 0]
    shares, directions = np.linalg.eigh(scaled)
    lengths = np.sqrt(np.where(shares > _ROUNDING_OF_SUMS, shares, 0.0))
    root = lengths[..., None] * directions.swapaxes(-1, -2) * (scales * (squares > 0))[..., None, :]
    return root, shares[..., 0]


def merged(*parts: Floats) -> Floats:
    """The moments of several sets of records together, taken about the heaviest one's means."""
    weights, means, roots = Moments.of(stacked := np.stack(parts, axis=-2))
    whole = Moments.of(out := stacked.sum(axis=-2))
    origin = np.take_along_axis(means, weights.argmax(axis=-1)[..., None, None], axis=-2)
    shares = weights / np.where(whole.weight > 0, whole.weight, 1.0)[..., None]
    shift = (shares[..., None] * (apart := means - origin)).sum(axis=-2, keepdims=True)
    whole.means[...] = (origin + shift)[..., 0, :]
    between = (apart - shift) * np.sqrt(weights)[..., None]
    whole.root[...] = joint_root(np.concatenate([*np.moveaxis(roots, -3, 0), between], axis=-2))
    return out


def centred(sums: Floats, regressions: Floats) -> tuple[Floats, Floats]:
    """Moments from sums about these regressions; and by row, the share that `root_of` gives."""
    out = sums.copy()
    (weight, centre, square), fitted = Moments.of(out), Regression.of(regressions)
    shift = centre / np.where(weight > 0, weight, 1.0)[..., None]
    scatter = square - outer(shift) * weight[..., None, None]
    square[...], narrowest = root_of(scatter, np.diagonal(square, 0, -1, -2))
    if fitted.slopes.size:
        shift[..., -1] += (shift[..., :-1] * fitted.slopes).sum(axis=-1)
        square[..., -1] += (square[..., :-1] * fitted.slopes[..., None, :]).sum(axis=-1)
    centre[...] = (fitted.centre + shift) * (weight > 0)[..., None]
    return out, narrowest


def scaled(moments: Floats, factor: Floats | float) -> Floats:
    """With each record's weight multiplied by `factor`: one for all, or by row."""
    out = moments.copy()
    weight, _, root = Moments.of(out)
    weight *= factor
    root *= np.sqrt(factor)[..., None, None]
    return out * (out[..., :1] > LEAST_WEIGHT)


def squared_residuals(moments: Floats, regressions: Floats) -> Floats:
    """By row: their weighted sum over the records behind these moments."""
    (weight, means, root), fitted = Moments.of(moments), Regression.of(regressions)
    along = np.concatenate([-fitted.slopes, np.ones((*fitted.variance.shape, 1))], axis=-1)
    bias = ((means - fitted.centre) * along).sum(axis=-1)
    return np.square((root * along[..., None, :]).sum(axis=-1)).sum(axis=-1) + weight * bias**2


class Groups:
    """A flat array of rows, in runs of equal width."""

    def __init__(self, runs: Sequence[tuple[int, int]] = ()) -> None:
        """`runs` holds (members, rows)."""
        self._runs, self.size = [], 0
        for members, rows in runs:
            width = row_width(members)
            self._runs.append((slice(self.size, self.size + rows * width), width))
            self.size += rows * width

    def rows(self, *flats: NDArray[Any]) -> Iterator[list[NDArray[Any]]]:
        """For each run, a (..., rows, width) view of each array."""
        for span, width in self._runs:
            yield [flat[..., span].reshape(*flat.shape[:-1], -1, width) for flat in flats]

    def merged(self, *parts: Floats) -> Floats:
        filled = [part for part in parts if part.any()] or parts[:1]
        return self.joined(merged(*rows) if filled[1:] else rows[0] for rows in self.rows(*filled))

    def centred(self, sums: Floats, regressions: Floats) -> Floats:
        return self.joined(centred(*rows)[0] for rows in self.rows(sums, regressions))

    def log_likelihood(self, moments: Floats, regressions: Floats) -> float:
        total = 0.0
        for seen, fitted in self.rows(moments, regressions):
            misfit = squared_residuals(seen, fitted) / fitted[:, 0]
            total -= 0.5 * float((seen[:, 0] * np.log(math.tau * fitted[:, 0]) + misfit).sum())
        return total

    @staticmethod
    def joined(runs: Iterator[Floats]) -> Floats:
        return np.concatenate([np.empty(0), *(rows.ravel() for rows in runs)])
