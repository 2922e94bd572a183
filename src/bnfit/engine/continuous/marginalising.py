"""Integrate the missing numbers out of Gaussian components, many of one signature side by side.

Under one configuration of its hidden parents, a component is a least-squares problem in its
unknowns, with an equation for each factor. Givens rotations make that triangular, as in a
square-root information filter: unlike the normal equations, they stay accurate where a variance is
tiny. The triangle is banded, so a long chain of unknowns takes linear time. It is the same for all
the components of a signature, which lie along the innermost axis, the *lanes*.
"""

import math
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous import components as fields
from bnfit.engine.continuous.components import GaussianComponents
from bnfit.engine.continuous.row_layout import centre_at, slope_at, square_at
from bnfit.engine.runtime.containers import NONE, Struct, new_struct, struct_type
from bnfit.engine.runtime.hashing import normal
from bnfit.engine.runtime.jit import i64, inline, inline_reassoc, kernel, u64
from bnfit.utils.arrays import Floats, Ints

NO_DRAWS = -1

_LOG_DENSITIES, _SUMS, _MIXTURES = range(3)  # the outputs, which share one kernel's code
_LANES, _FEW_LANES = 256, 2
_NUMBERS_IN_CACHE = 2**14
_FACTOR = struct_type("row members first_member")
_UNKNOWN = struct_type("slot row centre")  # of its own regression: its address, and its centre's
_CURSOR = struct_type("written random")


class MixtureTerms(NamedTuple):
    """Each is one normal term of the mixture that a missing number follows."""

    place: Ints  # in the flattened records
    row: Ints  # of the node's own regression
    weight: Floats
    mean: Floats
    variance: Floats


def empty_mixtures(size: int) -> MixtureTerms:
    return MixtureTerms(*np.empty((2, size), np.int64), *np.empty((3, size)))


class _Task(NamedTuple):
    output: int
    components: GaussianComponents
    regressions: Floats
    cells: Floats  # of the likelihood factors: they take log-densities, or give weights
    key: int = NO_DRAWS  # with one, unknowns are drawn, as often as their weight says
    sums: Floats = np.empty(0)
    mixtures: MixtureTerms = empty_mixtures(0)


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
    factors: Struct  # an array of _FACTOR
    unknowns: Struct  # an array of _UNKNOWN
    cursor: Struct


class _Size(NamedTuple):
    factors: int
    unknowns: int
    width: int  # of the band
    lanes: int


def add_log_densities(found: GaussianComponents, regressions: Floats, cells: Floats) -> None:
    _carry_out(_Task(_LOG_DENSITIES, found, regressions, cells))


def add_expected_sums(
    found: GaussianComponents, regressions: Floats, weights: Floats, key: int, sums: Floats
) -> None:
    _carry_out(_Task(_SUMS, found, regressions, weights, key, sums))


def mixtures(
    found: GaussianComponents, regressions: Floats, weights: Floats, key: int
) -> MixtureTerms:
    groups = found.groups
    out = empty_mixtures((groups["count"] * groups["unknowns"] * groups["configurations"]).sum())
    written = _carry_out(_Task(_MIXTURES, found, regressions, weights, key, mixtures=out))
    return MixtureTerms._make(each[:written] for each in out)


def _carry_out(task: _Task) -> int:
    groups, cursor = task.components.groups, new_struct(_CURSOR)
    slots, factors, unknowns = (
        groups[at].max(initial=1) for at in ("slots", "factors", "unknowns")
    )
    banded = (groups["unknowns"] * (groups["band"] + 1)).max(initial=0)
    sizes = [max(slots, _NUMBERS_IN_CACHE) + _LANES] * 3 + [_LANES] * 3 + [banded] * 2
    tables = np.zeros(unknowns), np.empty(factors, _FACTOR), np.empty(unknowns, _UNKNOWN)
    cursor["random"] = task.key
    _integrate(task, _Scratch._make([*map(np.empty, sizes), *tables, cursor]))
    return int(cursor["written"])


@kernel
def _integrate(task: _Task, scratch: _Scratch) -> None:
    for group in task.components.groups:
        factors, unknowns, width = group.factors, group.unknowns, group.band + 1
        first = group.count if group.is_density else i64(0)
        while first < group.count:
            lanes = min(_LANES, _NUMBERS_IN_CACHE // group.slots, group.count - first)
            if lanes > _FEW_LANES:
                _run(task, group, first, _Size(factors, unknowns, width, lanes), scratch)
            else:  # compiled apart, with the loops over lanes gone
                lanes = i64(1)
                _run(task, group, first, _Size(factors, unknowns, width, i64(1)), scratch)
            first += lanes


@inline
def _run(task: _Task, group: Struct, first: int, size: _Size, scratch: _Scratch) -> None:
    """Take `size.lanes` components of a group, from the `first` on, through every configuration."""
    found, lanes, scores = task.components, u64(size.lanes), task.output == _LOG_DENSITIES
    given, count, targets = u64(group.given + first), u64(group.count), u64(group.first + first)
    for slot in range(u64(group.slots)):
        for lane in range(lanes):
            scratch.numbers[slot * lanes + lane] = found.numbers[given + slot * count + lane]
    is_drawn = task.key != NO_DRAWS and size.unknowns > 0
    for configuration in range(u64(group.configurations)):
        if not scores and _gather(task, targets, configuration, lanes, scratch.total) == 0.0:
            continue
        _choose_rows(task, group.body, configuration, size, scratch)
        if scores or size.unknowns:
            constant = _triangulate(task, size, scratch)
            if scores:
                for lane in range(lanes):
                    cell = u64(found.cell[targets + lane]) + configuration
                    task.cells[cell] += constant + scratch.total[lane]
                continue
        _invert(size, is_drawn, scratch)
        while _take_weights(scratch.total, is_drawn, lanes, scratch.counted) > 0.0:
            _solve(task.regressions, size, is_drawn, scratch)
            if task.output == _SUMS:
                _add_sums(task, u64(group.slots), size, scratch)
            else:
                _describe(task, group, first, size, scratch)
            if not is_drawn:
                break


@inline
def _fill(out: Floats, start: int, count: int, value: float) -> None:
    for entry in range(u64(count)):
        out[u64(start) + entry] = value


@inline_reassoc
def _gather(task: _Task, targets: int, configuration: int, lanes: int, weights: Floats) -> float:
    total = 0.0
    for lane in range(lanes):
        weights[lane] = task.cells[u64(task.components.cell[targets + lane]) + configuration]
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
def _member(words: Ints, first: int, member: int) -> tuple[int, int]:
    """Its slot, unsigned; and which unknown it is, or NONE."""
    position = first + fields.MEMBER_WORDS * member
    return u64(words[u64(position + fields.SLOT)]), i64(words[u64(position + fields.UNKNOWN)])


@inline
def _choose_rows(
    task: _Task, position: int, configuration: int, size: _Size, out: _Scratch
) -> None:
    """Find each factor's regression, and put each unknown at the centre of its own."""
    words = task.components.words
    for index in range(u64(size.factors)):
        row = i64(words[u64(position + fields.ADDRESS)])
        members = i64(words[u64(position + fields.MEMBERS)])
        parents, position = words[u64(position + fields.PARENTS)], position + fields.HEAD_WORDS
        stop = position + fields.PARENT_WORDS * parents
        while position < stop:
            above = np.uint32(configuration) // np.uint32(words[u64(position + fields.CELL_STRIDE)])
            state = np.uint32(above) % np.uint32(words[u64(position + fields.STATES)])
            row += i64(state) * words[u64(position + fields.ROW_STRIDE)]
            position += fields.PARENT_WORDS
        factor, position = out.factors[index], stop + fields.MEMBER_WORDS * members
        factor.row, factor.members, factor.first_member = row, members, stop
        slot, unknown = _member(words, stop, members - 1)
        if unknown != NONE:
            own, centre = out.unknowns[u64(unknown)], centre_at(row, members - 1)
            own.slot, own.row, own.centre = slot, row, centre
            _fill(out.numbers, i64(slot) * size.lanes, size.lanes, task.regressions[centre])


@inline
def _triangulate(task: _Task, size: _Size, scratch: _Scratch) -> float:
    """Where log-densities are the output, they are the result plus `scratch.total`."""
    regressions, lanes, scores = task.regressions, u64(size.lanes), task.output == _LOG_DENSITIES
    _fill(scratch.triangle, i64(0), size.unknowns * size.width, 0.0)
    _fill(scratch.right, i64(0), size.unknowns * size.lanes, 0.0)
    if scores:
        _fill(scratch.total, i64(0), size.lanes, 0.0)
    constant, product = 0.5 * (size.unknowns - size.factors) * math.log(math.tau), 1.0
    latest = i64(-1)
    for index in range(u64(size.factors)):
        factor, earliest = scratch.factors[index], size.unknowns
        row, members, first = factor.row, factor.members, factor.first_member
        scale = 1.0 / math.sqrt(regressions[u64(row)])
        for member in range(members):
            slot, unknown = _member(task.components.words, first, member)
            along = scale * _along(regressions, row, members, member)
            centre = regressions[centre_at(row, member)]
            for lane in range(lanes):
                so_far = scratch.residual[lane] if member else 0.0
                apart = scratch.numbers[slot * lanes + lane] - centre
                scratch.residual[lane] = so_far + along * apart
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
        diagonal = scratch.triangle[u64(unknown * size.width)]
        constant, product = _times(constant, product, 1.0 / diagonal)
    return constant + math.log(product)


@inline
def _times(log: float, product: float, factor: float) -> tuple[float, float]:
    """A running product, moved into its logarithm before it can leave the floats' range."""
    product *= factor
    return (log, product) if 1e-100 < product < 1e100 else (log + math.log(product), 1.0)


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
def _solve(regressions: Floats, size: _Size, is_drawn: bool, scratch: _Scratch) -> None:
    """Put each unknown at its mean, or at a draw."""
    lanes, solved = u64(size.lanes), scratch.solved
    for unknown in range(size.unknowns - 1, -1, -1):
        row, own = unknown * size.width, u64(unknown) * lanes
        for lane in range(lanes):
            solved[own + lane] = scratch.right[own + lane]
        for lane in range(lanes * u64(is_drawn)):
            if scratch.counted[lane] > 0.0:
                solved[own + lane] += normal(u64(scratch.cursor.random))
                scratch.cursor.random += 1
        for step in range(1, min(size.width, size.unknowns - unknown)):
            factor = scratch.triangle[u64(row + step)]
            for lane in range(lanes):
                solved[own + lane] += factor * solved[own + u64(step) * lanes + lane]
        where, factor = scratch.unknowns[u64(unknown)], -scratch.triangle[u64(row)]
        slot, centre = u64(where.slot) * lanes, regressions[u64(where.centre)]
        for lane in range(lanes):
            solved[own + lane] *= factor
            scratch.numbers[slot + lane] = centre + solved[own + lane]


@inline
def _add_sums(task: _Task, spare: int, size: _Size, scratch: _Scratch) -> None:
    """About each regression, as `moments` describes."""
    words, regressions, lanes = task.components.words, task.regressions, u64(size.lanes)
    weight = _total(scratch.counted, lanes)
    for index in range(u64(size.factors)):
        factor = scratch.factors[index]
        row, members, first = factor.row, factor.members, factor.first_member
        task.sums[u64(row)] += weight
        for member in range(max(members - 1, 1)):
            (slot, unknown), centre = _member(words, first, member), centre_at(row, member)
            task.sums[centre] += _weigh(slot, regressions[centre], lanes, scratch)
            for other in range(member + 1):
                slot, fellow = _member(words, first, other)
                total = _product(slot, regressions[centre_at(row, other)], lanes, scratch)
                if (unknown | fellow) >= 0:
                    total += weight * _covariance(unknown, fellow, size, scratch)
                task.sums[square_at(row, members, member, other)] += total
        if members > 1:
            _add_residuals(task, factor, spare, weight, size, scratch)


@inline
def _add_residuals(
    task: _Task, factor: Struct, spare: int, weight: float, size: _Size, scratch: _Scratch
) -> None:
    """The sums of a node that has continuous parents. The spare slot takes its residuals."""
    words, regressions, lanes = task.components.words, task.regressions, u64(size.lanes)
    row, members, first = factor.row, factor.members, factor.first_member
    for member in range(members):
        slot, centre = _member(words, first, member)[0], regressions[centre_at(row, member)]
        along = _along(regressions, row, members, member)
        for lane in range(lanes):
            so_far = scratch.numbers[spare * lanes + lane] if member else 0.0
            apart = scratch.numbers[slot * lanes + lane] - centre
            scratch.numbers[spare * lanes + lane] = so_far + along * apart
    own, variance = members - 1, 0.0
    task.sums[centre_at(row, own)] += _weigh(spare, 0.0, lanes, scratch)
    for other in range(members):
        (slot, fellow), between = _member(words, first, other), 0.0
        for member in range(members * (fellow >= 0)):
            unknown = _member(words, first, member)[1]
            if unknown >= 0:
                covariance = _covariance(unknown, fellow, size, scratch)
                between += _along(regressions, row, members, member) * covariance
        variance += _along(regressions, row, members, other) * between
        if other < own:
            total = _product(slot, regressions[centre_at(row, other)], lanes, scratch)
            task.sums[square_at(row, members, own, other)] += total + weight * between
    variance = min(max(variance, 0.0), regressions[u64(row)])  # only rounding can take it outside
    squares = _product(spare, 0.0, lanes, scratch) + weight * variance
    task.sums[square_at(row, members, own, own)] += squares


@inline
def _along(regressions: Floats, row: int, members: int, member: int) -> float:
    """A member's coefficient in its regression's residual."""
    return 1.0 if member == members - 1 else -regressions[slope_at(row, members, member)]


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
def _describe(task: _Task, group: Struct, first: int, size: _Size, scratch: _Scratch) -> None:
    for unknown in range(size.unknowns):
        where, out = scratch.unknowns[unknown], task.mixtures
        given = group.given + where.slot * group.count + first
        for lane in range(size.lanes):
            if scratch.counted[lane] > 0.0:
                term = scratch.cursor.written
                out.place[term], out.row[term] = task.components.places[given + lane], where.row
                out.weight[term] = scratch.counted[lane]
                out.mean[term] = scratch.numbers[where.slot * size.lanes + lane]
                out.variance[term] = _covariance(unknown, unknown, size, scratch)
                scratch.cursor.written += 1
