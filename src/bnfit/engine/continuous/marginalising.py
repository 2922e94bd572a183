"""Integrate the unknown numbers out of clusters, many of one pattern side by side.

Under one setting of its hidden parents, a cluster is a least-squares problem in its unknowns, with
an equation for each factor. Givens rotations make that triangular: unlike the normal equations,
they stay accurate where a variance is tiny. The triangle is banded, so a long chain of unknowns
takes linear time. It is the same for all the clusters of a pattern, which lie along the innermost
axis, the *lanes*.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bnfit.engine.continuous.components import (
    BAND,
    FACTORS,
    HEADER,
    IS_DENSITY,
    SETTINGS,
    SLOTS,
    UNKNOWNS,
    Clusters,
)
from bnfit.engine.runtime.containers import NONE
from bnfit.engine.runtime.hashing import normal
from bnfit.engine.runtime.jit import i64, inline, inline_reassoc, kernel, u64
from bnfit.utils.arrays import Floats, Ints

LOGS, SUMS, UNKNOWN = range(3)
"""Tasks: add log-densities to the sources' cells; or, under the weights in those cells, add to the
lines' sums or describe each unknown."""

NO_DRAWS = -1

_LANES, _FEW_LANES = 256, 2
_NUMBERS_IN_CACHE = 2**14


class Components(NamedTuple):
    """Each is one normal part of the distribution of a missing number."""

    place: Ints  # in the flattened records
    row: Ints  # of the node's own line
    weight: Floats
    mean: Floats
    variance: Floats


def components_for(size: int) -> Components:
    return Components(*np.empty((2, size), np.int64), *np.empty((3, size)))


class _Scratch(NamedTuple):
    numbers: Floats  # (slots, lanes), and a spare slot
    right: Floats  # (unknowns, lanes) the rotated residuals
    solved: Floats  # (unknowns, lanes)
    residual: Floats  # (lanes,)
    total: Floats  # (lanes,) log-densities, or weights
    counted: Floats  # (lanes,)
    triangle: Floats  # (unknowns, width) from the diagonal on
    covariance: Floats  # alike
    equation: Floats  # (unknowns,)
    factors: Ints  # (factors, 3): its row; where its members are in the patterns; how many
    unknowns: Ints  # (unknowns, 3): its slot; its own row; where that row holds its height
    tally: Ints  # components written; the position of the next random number


class _Job(NamedTuple):
    clusters: Clusters
    lines: Floats
    task: int
    cells: Floats
    sums: Floats
    out: Components
    draws: bool


class _Size(NamedTuple):
    factors: int
    unknowns: int
    width: int  # of the band
    lanes: int


def integrate(
    clusters: Clusters,
    lines: Floats,
    task: int,
    cells: Floats,
    sums: Floats | None = None,
    out: Components | None = None,
    key: int = NO_DRAWS,
) -> int:
    """With a `key`, unknowns are drawn, as often as their weight says. Returns `out`'s length."""
    header = clusters.patterns[clusters.pattern_start[:, None] + np.arange(HEADER)].astype(np.int64)
    most = header.max(axis=0, initial=1)
    banded = (header[:, UNKNOWNS] * (header[:, BAND] + 1)).max(initial=0)
    by_slot, by_lane = [max(most[SLOTS], _NUMBERS_IN_CACHE) + _LANES] * 3, [_LANES] * 3
    floats: list[Any] = [*map(np.empty, (*by_slot, *by_lane, banded, banded))]
    tables = [np.empty((most[field], 3), np.int64) for field in (FACTORS, UNKNOWNS)]
    scratch = _Scratch._make([*floats, np.zeros(most[UNKNOWNS]), *tables, np.array([0, key])])
    sums, out = np.empty(0) if sums is None else sums, out or components_for(0)
    _integrate(_Job(clusters, lines, task, cells, sums, out, key != NO_DRAWS), scratch)
    return int(scratch.tally[0])


@kernel
def _integrate(job: _Job, scratch: _Scratch) -> None:
    words, starts = job.clusters.patterns, job.clusters.first
    for pattern in range(len(starts) - 1):
        header, count = job.clusters.pattern_start[pattern], starts[pattern + 1] - starts[pattern]
        factors, unknowns = i64(words[header + FACTORS]), i64(words[header + UNKNOWNS])
        width, most = words[header + BAND] + 1, _NUMBERS_IN_CACHE // words[header + SLOTS]
        first = count if words[header + IS_DENSITY] else i64(0)
        while first < count:
            lanes = min(_LANES, most, count - first)
            if lanes > _FEW_LANES:
                _run(job, pattern, first, _Size(factors, unknowns, width, lanes), scratch)
            else:  # compiled apart, with the loops over lanes gone
                lanes = i64(1)
                _run(job, pattern, first, _Size(factors, unknowns, width, i64(1)), scratch)
            first += lanes


@inline
def _run(job: _Job, pattern: int, first: int, size: _Size, scratch: _Scratch) -> None:
    """Take `size.lanes` clusters of a pattern, from the `first` on, through every setting."""
    clusters, lanes, task = job.clusters, u64(size.lanes), job.task
    header, count = (
        clusters.pattern_start[pattern],
        clusters.first[pattern + 1] - clusters.first[pattern],
    )
    given, targets = clusters.number_start[pattern] + first, u64(clusters.first[pattern] + first)
    for slot in range(u64(clusters.patterns[header + SLOTS])):
        for lane in range(lanes):
            scratch.numbers[slot * lanes + lane] = clusters.numbers[
                u64(given) + slot * u64(count) + lane
            ]
    is_drawn = job.draws and size.unknowns > 0
    for setting in range(u64(clusters.patterns[header + SETTINGS])):
        if task != LOGS and _gather(job, targets, setting, lanes, scratch.total) == 0.0:
            continue
        _choose_rows(job, header + HEADER, setting, size, scratch)
        if task == LOGS or size.unknowns:
            constant = _triangulate(job, size, scratch)
            if task == LOGS:
                for lane in range(lanes):
                    cell = u64(clusters.cell[targets + lane]) + setting
                    job.cells[cell] += constant + scratch.total[lane]
                continue
        _invert(size, is_drawn, scratch)
        while _take_weights(scratch.total, is_drawn, lanes, scratch.counted) > 0.0:
            _solve(job, size, is_drawn, scratch)
            if task == SUMS:
                _add_sums(job, u64(clusters.patterns[header + SLOTS]), size, scratch)
            else:
                _describe(job, given, count, size, scratch)
            if not is_drawn:
                break


@inline
def _fill(out: Floats, start: int, count: int, value: float) -> None:
    for entry in range(u64(count)):
        out[u64(start) + entry] = value


@inline_reassoc
def _gather(job: _Job, targets: int, setting: int, lanes: int, weights: Floats) -> float:
    total = 0.0
    for lane in range(lanes):
        weights[lane] = job.cells[u64(job.clusters.cell[targets + lane]) + setting]
        total += weights[lane]
    return total


@inline_reassoc
def _take_weights(left: Floats, one_each: bool, lanes: int, taken: Floats) -> float:
    total, most = 0.0, 1.0 if one_each else math.inf
    for lane in range(lanes):
        taken[lane] = left[lane] if left[lane] < most else most
        left[lane] -= taken[lane]
        total += taken[lane]
    return total


@inline
def _choose_rows(job: _Job, position: int, setting: int, size: _Size, scratch: _Scratch) -> None:
    """Find each factor's line under this setting, and put each unknown at its line's height."""
    words = job.clusters.patterns
    for factor in range(u64(size.factors)):
        row, members = i64(words[u64(position)]), i64(words[u64(position + 2)])
        parent, stop = position + 3, position + 3 + 3 * words[u64(position + 1)]
        while parent < stop:
            above = np.uint32(np.uint32(setting) // np.uint32(words[u64(parent)]))
            row += i64(above % np.uint32(words[u64(parent + 1)])) * words[u64(parent + 2)]
            parent += 3
        scratch.factors[factor, 0], scratch.factors[factor, 1] = row, stop
        scratch.factors[factor, 2] = members
        position = stop + 2 * members
        slot, unknown = i64(words[u64(position - 2)]), words[u64(position - 1)]
        if unknown != NONE:
            scratch.unknowns[u64(unknown), 0], scratch.unknowns[u64(unknown), 1] = slot, row
            scratch.unknowns[u64(unknown), 2] = row + members
            _fill(scratch.numbers, slot * size.lanes, size.lanes, job.lines[u64(row + members)])


@inline
def _triangulate(job: _Job, size: _Size, scratch: _Scratch) -> float:
    """For LOGS, the log-densities are the result plus `scratch.total`."""
    words, lines, lanes, scores = (
        job.clusters.patterns,
        job.lines,
        u64(size.lanes),
        job.task == LOGS,
    )
    _fill(scratch.triangle, i64(0), size.unknowns * size.width, 0.0)
    _fill(scratch.right, i64(0), size.unknowns * size.lanes, 0.0)
    if scores:
        _fill(scratch.total, i64(0), size.lanes, 0.0)
    constant, product = 0.5 * (size.unknowns - size.factors) * math.log(math.tau), 1.0
    latest = i64(-1)
    for factor in range(u64(size.factors)):
        row, position = scratch.factors[factor, 0], scratch.factors[factor, 1]
        members, earliest = scratch.factors[factor, 2], size.unknowns
        scale = 1.0 / math.sqrt(lines[u64(row)])
        for member in range(members):
            slot, unknown = words[u64(position + 2 * member)], words[u64(position + 2 * member + 1)]
            along = scale * _along(lines, row, members, member)
            centre = lines[u64(row + 1 + member)]
            for lane in range(lanes):
                so_far = scratch.residual[lane] if member else 0.0
                scratch.residual[lane] = so_far + along * (
                    scratch.numbers[u64(slot) * lanes + lane] - centre
                )
            if unknown != NONE:
                scratch.equation[u64(unknown)] = along
                earliest, latest = min(earliest, unknown), max(latest, unknown)
        for unknown in range(earliest, latest + 1):
            if scratch.equation[u64(unknown)] != 0.0:
                _rotate(unknown, latest, size, scratch)
        if scores:
            constant, product = _times(constant, product, scale)
            for lane in range(lanes):
                scratch.total[lane] -= 0.5 * scratch.residual[lane] * scratch.residual[lane]
    if not scores:
        return 0.0
    for unknown in range(size.unknowns):
        constant, product = _times(
            constant, product, 1.0 / scratch.triangle[u64(unknown * size.width)]
        )
    return constant + math.log(product)


@inline
def _times(logarithm: float, product: float, factor: float) -> tuple[float, float]:
    """A running product, moved into its logarithm before it can leave the floats' range."""
    product *= factor
    return (
        (logarithm, product) if 1e-100 < product < 1e100 else (logarithm + math.log(product), 1.0)
    )


@inline
def _rotate(unknown: int, latest: int, size: _Size, scratch: _Scratch) -> None:
    """Clear this unknown from the equation in hand."""
    row, lanes = u64(unknown * size.width), u64(size.lanes)
    kept, left = scratch.triangle[row], scratch.equation[u64(unknown)]
    length = math.sqrt(kept * kept + left * left)
    cosine, sine = kept / length, left / length
    scratch.triangle[row], scratch.equation[u64(unknown)] = length, 0.0
    step = u64(1)
    while step < u64(min(size.width, latest + 1 - unknown)):
        _turn(scratch.triangle, row + step, scratch.equation, u64(unknown) + step, cosine, sine)
        step += u64(1)
    for lane in range(lanes):
        _turn(scratch.right, u64(unknown) * lanes + lane, scratch.residual, lane, cosine, sine)


@inline
def _turn(kept: Floats, here: int, left: Floats, there: int, cosine: float, sine: float) -> None:
    one, other = kept[here], left[there]
    kept[here], left[there] = cosine * one + sine * other, cosine * other - sine * one


@inline
def _invert(size: _Size, is_drawn: bool, scratch: _Scratch) -> None:
    """The unknowns' covariances within the band, by Takahashi's recurrence. A draw has none.

    The triangle's diagonal is left as its reciprocal.
    """
    for unknown in range(size.unknowns - 1, -1, -1):
        row, reach = unknown * size.width, min(size.width, size.unknowns - unknown)
        reciprocal = scratch.triangle[u64(row)] = 1.0 / scratch.triangle[u64(row)]
        for ahead in range(reach - 1, -1, -1):
            total = reciprocal if ahead == 0 and not is_drawn else 0.0
            for step in range(1, reach):
                between = _covariance(unknown + step, unknown + ahead, size, scratch)
                total -= scratch.triangle[u64(row + step)] * between
            scratch.covariance[u64(row + ahead)] = total * reciprocal


@inline
def _covariance(one: int, other: int, size: _Size, scratch: _Scratch) -> float:
    return float(scratch.covariance[u64(min(one, other) * size.width + abs(one - other))])


@inline
def _solve(job: _Job, size: _Size, is_drawn: bool, scratch: _Scratch) -> None:
    """Put each unknown at its mean, or at a draw."""
    lanes, solved = u64(size.lanes), scratch.solved
    for unknown in range(size.unknowns - 1, -1, -1):
        row, own = unknown * size.width, u64(unknown) * lanes
        for lane in range(lanes):
            solved[own + lane] = scratch.right[own + lane]
        for lane in range(lanes * u64(is_drawn)):
            if scratch.counted[lane] > 0.0:
                solved[own + lane] += normal(u64(scratch.tally[1]))
                scratch.tally[1] += 1
        for step in range(1, min(size.width, size.unknowns - unknown)):
            factor = scratch.triangle[u64(row + step)]
            for lane in range(lanes):
                solved[own + lane] += factor * solved[own + u64(step) * lanes + lane]
        slot = u64(scratch.unknowns[u64(unknown), 0]) * lanes
        height, factor = (
            job.lines[u64(scratch.unknowns[u64(unknown), 2])],
            -scratch.triangle[u64(row)],
        )
        for lane in range(lanes):
            solved[own + lane] *= factor
            scratch.numbers[slot + lane] = height + solved[own + lane]


@inline
def _add_sums(job: _Job, spare: int, size: _Size, scratch: _Scratch) -> None:
    """About each line, as `moments` describes."""
    words, lines, sums, lanes = job.clusters.patterns, job.lines, job.sums, u64(size.lanes)
    weight = _total(scratch.counted, lanes)
    for factor in range(u64(size.factors)):
        row, position = scratch.factors[factor, 0], scratch.factors[factor, 1]
        members = scratch.factors[factor, 2]
        sums[u64(row)] += weight
        for member in range(max(members - 1, 1)):
            slot, unknown = words[u64(position + 2 * member)], words[u64(position + 2 * member + 1)]
            sums[u64(row + 1 + member)] += _weigh(
                u64(slot), lines[u64(row + 1 + member)], lanes, scratch
            )
            for other in range(member + 1):
                slot, fellow = (
                    words[u64(position + 2 * other)],
                    words[u64(position + 2 * other + 1)],
                )
                total = _product(u64(slot), lines[u64(row + 1 + other)], lanes, scratch)
                if (unknown | fellow) >= 0:
                    total += weight * _covariance(i64(unknown), i64(fellow), size, scratch)
                sums[u64(row + 1 + members + member * members + other)] += total
        if members > 1:
            _add_residuals(job, factor, spare, weight, size, scratch)


@inline
def _add_residuals(
    job: _Job, factor: int, spare: int, weight: float, size: _Size, scratch: _Scratch
) -> None:
    """The sums of a node that has continuous parents. The spare slot takes its residuals."""
    words, lines, sums, lanes = job.clusters.patterns, job.lines, job.sums, u64(size.lanes)
    row, position = scratch.factors[factor, 0], scratch.factors[factor, 1]
    members = scratch.factors[factor, 2]
    for member in range(members):
        first, centre = u64(words[u64(position + 2 * member)]) * lanes, lines[u64(row + 1 + member)]
        along = _along(lines, row, members, member)
        for lane in range(lanes):
            so_far = scratch.numbers[spare * lanes + lane] if member else 0.0
            apart = scratch.numbers[first + lane] - centre
            scratch.numbers[spare * lanes + lane] = so_far + along * apart
    sums[u64(row + members)] += _weigh(spare, 0.0, lanes, scratch)
    products, variance = row + 1 + members * members, 0.0
    for other in range(members):
        slot, fellow = words[u64(position + 2 * other)], words[u64(position + 2 * other + 1)]
        between = 0.0
        for member in range(members * (fellow >= 0)):
            unknown = words[u64(position + 2 * member + 1)]
            if unknown >= 0:
                covariance = _covariance(i64(unknown), i64(fellow), size, scratch)
                between += _along(lines, row, members, member) * covariance
        variance += _along(lines, row, members, other) * between
        if other < members - 1:
            total = _product(u64(slot), lines[u64(row + 1 + other)], lanes, scratch)
            sums[u64(products + other)] += total + weight * between
    variance = min(max(variance, 0.0), lines[u64(row)])  # only rounding can take it outside
    sums[u64(products + members - 1)] += _product(spare, 0.0, lanes, scratch) + weight * variance


@inline
def _along(lines: Floats, row: int, members: int, member: int) -> float:
    """A member's coefficient in its line's residual."""
    return 1.0 if member == members - 1 else -lines[u64(row + 1 + members + member)]


@inline_reassoc
def _total(weights: Floats, lanes: int) -> float:
    total = 0.0
    for lane in range(lanes):
        total += weights[lane]
    return total


@inline_reassoc
def _weigh(slot: int, centre: float, lanes: int, scratch: _Scratch) -> float:
    """Leave the slot's weighted deviations in `residual`, and return their sum."""
    total = 0.0
    for lane in range(lanes):
        weighted = scratch.counted[lane] * (scratch.numbers[slot * lanes + lane] - centre)
        scratch.residual[lane] = weighted
        total += weighted
    return total


@inline_reassoc
def _product(slot: int, centre: float, lanes: int, scratch: _Scratch) -> float:
    total = 0.0
    for lane in range(lanes):
        total += scratch.residual[lane] * (scratch.numbers[slot * lanes + lane] - centre)
    return total


@inline
def _describe(job: _Job, given: int, count: int, size: _Size, scratch: _Scratch) -> None:
    for unknown in range(size.unknowns):
        slot, out = scratch.unknowns[unknown, 0], job.out
        for lane in range(size.lanes):
            if scratch.counted[lane] > 0.0:
                written = scratch.tally[0]
                out.place[written] = job.clusters.places[given + slot * count + lane]
                out.row[written] = scratch.unknowns[unknown, 1]
                out.weight[written] = scratch.counted[lane]
                out.mean[written] = scratch.numbers[slot * size.lanes + lane]
                out.variance[written] = _covariance(unknown, unknown, size, scratch)
                scratch.tally[0] += 1
