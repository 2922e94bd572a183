"""Sums of Gaussian kernels, with distances in bandwidths.

Sorted points are gathered in boxes half a bandwidth wide. For a point at u from its box's centre
and a place at t, exp(-(t - u)² / 2) = exp(-t² / 2) exp(-u² / 2) exp(t u), and the last factor's
series lets the box be summed once for all places (Yang, Duraiswami, Gumerov and Davis, 2003). Each
box's *relative* error is under 1e-7, so the tails are as right as the middle.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from bnfit.engine.runtime.jit import i64, inline, inline_reassoc, kernel, u64
from bnfit.utils.arrays import Floats, Ints

_RUN = 1024
_BOX = 0.5
_TERMS = 24
_LEAST_TERMS = 8  # and one more for each bandwidth of distance
_FEW_POINTS = 3
_NEGLIGIBLE = 1e-8
_REACH = 8.5  # beyond this, a kernel's distribution function is 0 or 1
_STRETCH = 0.5
_NODES = chebyshev.chebpts1(8)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_LAST_TERMS = 1e-7
_CROWD, _FEW_PLACES = 2 * len(_NODES), 500


class Boxes(NamedTuple):
    points: Floats
    weights: Floats
    bandwidth: float
    total: float
    start: Ints  # (boxes + 1,) into the points
    series: Floats  # (boxes that have more than a few points, terms)
    series_of: Ints  # (boxes,) or -1


class _Grid(NamedTuple):
    low: float
    per_unit: float
    sums: Floats  # by the point below: all weight, and what goes to the next
    below: Ints  # for a run of values
    share: Floats


class _Interpolant(NamedTuple):
    low: float
    width: float  # of each stretch
    series_of: Ints  # (stretches,) or -1
    series: Floats


def boxes_of(points: Floats, weights: Floats, bandwidth: float) -> Boxes:
    """For points that are sorted, with weights above 0."""
    start, series_of = np.empty((2, len(points) + 1), np.int64)
    series = np.empty((len(points) // (_FEW_POINTS + 1), _TERMS))
    boxes = Boxes(points, weights, bandwidth, float(weights.sum()), start, series, series_of)
    count, used = _fill_boxes(boxes, np.empty((2, len(points))))
    return boxes._replace(
        start=start[: count + 1].copy(),
        series=series[:used].copy(),
        series_of=series_of[:count].copy(),
    )


def log_sums(boxes: Boxes, places: Floats) -> Floats:
    """The logarithm of the weighted sum of exp(-distance² / 2) at each finite place.

    Where places crowd, it is interpolated between a few, if its Chebyshev series has died out.
    """
    width = _STRETCH * boxes.bandwidth
    low, high = boxes.points[0] - _REACH * width, boxes.points[-1] + _REACH * width
    if len(places) < max(_FEW_PLACES, (high - low) / width):
        return _log_sums_at(boxes, places)
    within = places.clip(low, high)
    stretch = ((within - low) / width).astype(np.intp)
    crowded = np.flatnonzero(np.bincount(stretch)[1 : int((high - low) / width)] > _CROWD) + 1
    # Rounding moves the nodes of a stretch far from 0, and then its series does not die out.
    nodes = low + (crowded[:, None] + (_NODES + 1) / 2) * width
    series = _log_sums_at(boxes, nodes.ravel()).reshape(nodes.shape)
    series = np.einsum("sn,tn->st", series, _TO_SERIES)
    is_smooth = np.abs(series[:, -2:]).sum(axis=1) < _LAST_TERMS
    series_of = np.full(stretch.max() + 1, -1)
    series_of[crowded[is_smooth]] = np.flatnonzero(is_smooth)
    out = np.empty(len(places))
    _interpolate(_Interpolant(low, width, series_of, series), within, stretch, out)
    left = np.flatnonzero(np.isnan(out))
    out[left] = _log_sums_at(boxes, places[left])
    return out


def _log_sums_at(boxes: Boxes, places: Floats) -> Floats:
    distinct, which = np.unique(places, return_inverse=True)
    out, above = np.empty(len(distinct)), np.searchsorted(boxes.points, distinct)
    _log_sums(boxes, distinct, above, np.searchsorted(boxes.start, above, "right") - 1, out)
    return out[which]


def cumulative_sums(points: Floats, weights: Floats, bandwidth: float, places: Floats) -> Floats:
    """The weighted sum of the kernels' distribution functions."""
    near = np.searchsorted(points, places[:, None] + _REACH * bandwidth * np.array([-1.0, 1.0]))
    out = np.append(0.0, weights.cumsum())[near[:, 0]]
    _add_cumulative(points, weights, 1.0 / (bandwidth * math.sqrt(2.0)), places, near, out)
    return out


def binned(values: Floats, weights: Floats | None, low: float, step: float, size: int) -> Floats:
    """Each value's weight, split between the grid points on either side. It ignores the rest."""
    sums = np.zeros((size + 1, 2))
    grid = _Grid(low, 1.0 / step, sums, np.empty(_RUN, np.int32), np.empty(_RUN))
    _bin(values, np.empty(0) if weights is None else weights, grid)
    return sums[:size, 0] + np.diff(-sums[:size, 1], prepend=0.0)


@kernel
def _bin(values: Floats, weights: Floats, grid: _Grid) -> None:
    low, per_unit, sums, below, share = grid
    spare = len(sums) - 1.0
    for first in range(u64(0), u64(len(values)), u64(_RUN)):
        count = min(u64(_RUN), u64(len(values)) - first)
        for index in range(count):
            position = (values[first + index] - low) * per_unit
            position = position if (position >= 0.0) & (position <= spare - 1.0) else spare
            below[index] = np.int32(position)
            share[index] = position - np.int32(position)
        for index in range(count):
            weight, point = weights[first + index] if len(weights) else 1.0, u64(below[index])
            sums[point, 0] += weight
            sums[point, 1] += weight * share[index]


@kernel
def _fill_boxes(boxes: Boxes, scratch: Floats) -> tuple[int, int]:
    points, count, used, first = boxes.points, 0, 0, 0
    while first < len(points):
        stop = first + 1
        while stop < len(points) and points[stop] - points[first] <= _BOX * boxes.bandwidth:
            stop += 1
        boxes.start[count], boxes.series_of[count] = first, -1
        if stop - first > _FEW_POINTS:
            offsets, terms = scratch[0][: stop - first], scratch[1][: stop - first]
            for point in range(stop - first):
                offset = (points[first + point] - points[first]) / boxes.bandwidth - _BOX / 2
                offsets[point] = offset
                terms[point] = boxes.weights[first + point] * math.exp(-0.5 * offset * offset)
            for power in range(_TERMS):
                boxes.series[used, power] = _sum_and_raise(terms, offsets, 1.0 / (power + 1))
            boxes.series_of[count] = used
            used += 1
        count, first = count + 1, stop
    boxes.start[count] = len(points)
    return count, used


@inline_reassoc
def _sum_and_raise(terms: Floats, offsets: Floats, factor: float) -> float:
    total = 0.0
    for point in range(u64(len(terms))):
        total += terms[point]
        terms[point] *= offsets[point] * factor
    return total


@kernel
def _log_sums(boxes: Boxes, places: Floats, above: Ints, box_above: Ints, out: Floats) -> None:
    points, scale = boxes.points, 1.0 / boxes.bandwidth
    for index in range(len(places)):
        place, nearest = places[index], math.inf
        for point in range(max(above[index] - 1, 0), min(above[index] + 1, len(points))):
            nearest = min(nearest, abs(place - points[point]) * scale)
        # Terms are taken relative to the nearest kernel, so that nothing underflows.
        total, lower, upper = 0.0, box_above[index] - 1, box_above[index]
        reach, reckoned = math.inf, 0.0
        while lower >= 0 or upper < len(boxes.series_of):
            left = place - points[boxes.start[lower + 1] - 1] if lower >= 0 else math.inf
            right = points[boxes.start[upper]] - place if upper < len(boxes.series_of) else math.inf
            if total > 4.0 * reckoned:
                spare = 2.0 * (math.log(boxes.total / _NEGLIGIBLE) - math.log(total))
                reach, reckoned = math.sqrt(nearest * nearest + spare) * (1.0 + 1e-15), total
            if min(left, right) * scale > reach:
                break
            total += _box_sum(boxes, lower if left < right else upper, place, scale, nearest)
            lower, upper = (lower - 1, upper) if left < right else (lower, upper + 1)
        out[index] = math.log(total) - 0.5 * nearest * nearest


@kernel
def _interpolate(interpolant: _Interpolant, places: Floats, stretch: Ints, out: Floats) -> None:
    """By Clenshaw's recurrence; NaN where a stretch has no series."""
    low, width, series_of, series = interpolant
    for index in range(len(places)):
        row, out[index] = series_of[u64(stretch[index])], math.nan
        if row >= 0:
            x = 2.0 * ((places[index] - low) / width - stretch[index]) - 1.0
            ahead = further = 0.0
            for term in range(len(_NODES) - 1, 0, -1):
                ahead, further = series[u64(row), u64(term)] + 2.0 * x * ahead - further, ahead
            out[index] = series[u64(row), 0] + x * ahead - further


@inline
def _box_sum(boxes: Boxes, box: int, place: float, scale: float, nearest: float) -> float:
    first, series = boxes.start[u64(box)], boxes.series_of[u64(box)]
    distance, total = (place - boxes.points[u64(first)]) * scale - _BOX / 2, 0.0
    if series >= 0 and abs(distance) <= _TERMS - _LEAST_TERMS:
        for power in range(_LEAST_TERMS + i64(abs(distance)) - 1, -1, -1):
            total = total * distance + boxes.series[u64(series), u64(power)]
        return total * math.exp(0.5 * (nearest - distance) * (nearest + distance))
    for point in range(u64(first), u64(boxes.start[u64(box + 1)])):
        distance = abs(place - boxes.points[point]) * scale
        total += boxes.weights[point] * math.exp(0.5 * (nearest - distance) * (nearest + distance))
    return total


@kernel
def _add_cumulative(
    points: Floats, weights: Floats, scale: float, places: Floats, near: Ints, out: Floats
) -> None:
    for index in range(len(places)):
        first, stop = near[index]
        for point in range(first, stop):
            out[index] += 0.5 * weights[point] * math.erfc((points[point] - places[index]) * scale)
