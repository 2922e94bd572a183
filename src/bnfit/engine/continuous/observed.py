"""Continuous nodes whose parents are all known: sum them up, score them, or draw them."""

import math
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.moments import Groups, Moments, centred
from bnfit.engine.discrete.counting import RUN, index_records, scope_size
from bnfit.engine.factor_graph import DENSITY, GAUSSIAN, Graph
from bnfit.engine.runtime.jit import i64, inline, inline_reassoc, kernel, u64
from bnfit.engine.runtime.threads import Workers, split
from bnfit.engine.values import Points, ScoredPoints, Values
from bnfit.utils.arrays import Cells, Flags, Floats, Ints

_SUM, _SCORE, _DRAW = range(3)
_CELLS_A_TASK = 2**18
_MAX_TASKS = 8
_LEAST_SHARE = 1e-6  # of a sum of squares; under it, a difference of two has too few digits left


class _Run(NamedTuple):
    """One factor over some records."""

    numbers: Floats
    members: Ints  # its rows of those
    first: int
    rows: Ints
    weights: Floats


class _Rough(NamedTuple):
    """The first three are laid out like the lines."""

    is_rough: Flags
    moments: Floats
    triangles: Floats  # R of a column of ones, and then of the members about their means
    equation: Floats
    columns: Ints


def observed_moments(
    graph: Graph, cells: Cells, weights: Floats, groups: Groups, workers: Workers
) -> Floats:
    """Of the GAUSSIAN factors that a record observes in full."""

    def run(records: range) -> Floats:
        sums, origins = np.zeros((2, groups.size))
        _visit_all(graph, cells, records, _SUM, origins, weights[records.start :], sums)
        moments, is_rough = np.empty(groups.size), np.zeros(groups.size, np.bool_)
        for summed, origin, row, rough in groups.rows(sums, origins, moments, is_rough):
            row[...], narrowest = centred(summed, origin)
            rough[:, 0] = narrowest < _LEAST_SHARE
        if is_rough.any():
            _refine(graph, cells, weights, records, groups, is_rough, moments)
        return moments

    worth = min(cells.numbers.size // max(_CELLS_A_TASK, 8 * groups.size), _MAX_TASKS)
    moments = np.zeros(groups.size)
    for part in workers.map(run, split(len(weights), worth)):
        moments = groups.merged(moments, part)
    return moments


def _refine(
    graph: Graph,
    cells: Cells,
    weights: Floats,
    records: range,
    groups: Groups,
    is_rough: Flags,
    moments: Floats,
) -> None:
    """Take the rough rows again by a QR factorisation, which is slower but squares nothing."""
    widest, triangles = int(np.diff(graph.scope_start).max()), np.zeros(groups.size)
    rough = _Rough(is_rough, moments, triangles, np.empty(widest + 1), np.empty(widest, np.int64))
    _factorise(graph, cells, weights, records.start, records.stop, np.empty(RUN, np.int32), rough)
    for row, triangle, flags in groups.rows(moments, triangles, is_rough):
        chosen = flags[:, 0]
        (_, means, root), found = Moments.of(row), Moments.of(triangle[chosen])
        means[chosen] += found.means / found.weight[:, None]
        root[chosen] = found.root


def column_moments(numbers: Floats, weights: Floats) -> Floats:
    """(columns, 3): the moments of each column's observed cells on their own."""
    out = np.zeros((len(numbers), 3))
    if len(numbers):
        _describe_columns(numbers, weights, out)
    return out


def observed_points(graph: Graph, cells: Cells, records: range) -> tuple[Points, Ints]:
    """The DENSITY factors that a record observes in full, and those records."""
    nodes, rows = _density_rows(graph, cells, records, 0)
    which, record = np.nonzero(rows >= 0)
    values = cells.numbers[graph.column[nodes[which]], record + records.start]
    return Points(rows[which, record], values), record + records.start


def score_measured(graph: Graph, cells: Cells, values: Values, records: range) -> Floats:
    """Each record's sum of log-densities over the factors of both those kinds."""
    scores = np.zeros(len(records))
    _visit_all(graph, cells, records, _SCORE, values.regressions, scores, np.empty(0))
    points, record = observed_points(graph, cells, records)
    return scores + np.bincount(
        record - records.start, ScoredPoints(points).under(values), len(scores)
    )


def sample_measured(graph: Graph, cells: Cells, values: Values, rng: np.random.Generator) -> None:
    """Draw each missing number in place. The discrete nodes must all be known."""
    records = range(cells.codes.shape[1])
    nodes, rows = _density_rows(graph, cells, records, 1)
    which, record = np.nonzero(cells.codes[nodes] < 0)
    drawn = values.draw(rows[which, record], rng)
    cells.numbers[graph.column[nodes[which]], record] = drawn
    cells.codes[nodes] = 0
    for column in np.array_split(cells.numbers, min(len(cells.numbers), 64)):
        np.copyto(column, rng.standard_normal(column.shape), where=np.isnan(column))
    _visit_all(graph, cells, records, _DRAW, values.regressions, np.empty(0), np.empty(0))


def _density_rows(graph: Graph, cells: Cells, records: range, less: int) -> tuple[Ints, Ints]:
    """The DENSITY nodes, and each one's row in each record, by all its scope but `less` nodes."""
    nodes = np.flatnonzero(graph.kind == DENSITY)
    rows = np.empty((len(nodes), len(records)), np.int32)
    if len(nodes):
        _index(graph, cells, nodes, less, records.start, rows)
    return nodes, rows


def _visit_all(
    graph: Graph, cells: Cells, records: range, task: int, lines: Floats, each: Floats, sums: Floats
) -> None:
    widest = int(np.diff(graph.scope_start).max())
    scratch = np.empty(RUN, np.int32), np.empty(widest, np.int64), np.empty(widest)
    _visit(graph, cells, records.start, records.stop, task, lines, each, sums, *scratch)


@kernel
def _index(graph: Graph, cells: Cells, nodes: Ints, less: int, first: int, out: Ints) -> None:
    for position in range(len(nodes)):
        node, rows = nodes[position], out[position]
        index_records(
            graph, cells.codes, node, scope_size(graph, node) - less, first, len(rows), rows
        )


@kernel
def _visit(
    graph: Graph,
    cells: Cells,
    start: int,
    stop: int,
    task: int,
    lines: Floats,
    each: Floats,
    sums: Floats,
    rows: Ints,
    columns: Ints,
    apart: Floats,
) -> None:
    """`each` holds weights or takes scores. To sum, `lines` takes each row's origin."""
    numbers = cells.numbers
    for first in range(start, stop, RUN):
        count = min(RUN, stop - first)
        for node in graph.continuous:
            if graph.kind[node] != GAUSSIAN:
                continue
            known = scope_size(graph, node) - (task == _DRAW)
            index_records(graph, cells.codes, i64(node), known, first, count, rows)
            members = columns[: _list_members(graph, node, columns)]
            if task == _SUM:
                run = _Run(numbers, members, u64(first), rows[:count], each[first - start :])
                # The common sizes are compiled apart, with their loops unrolled.
                if len(members) == 1:
                    _add(run, u64(1), lines, sums, apart)
                elif len(members) == 2:
                    _add(run, u64(2), lines, sums, apart)
                elif len(members) == 3:
                    _add(run, u64(3), lines, sums, apart)
                else:
                    _add(run, u64(len(members)), lines, sums, apart)
                continue
            for record in range(u64(first), u64(first + count)):
                row = rows[record - u64(first)]
                if row < 0:
                    continue
                variance, own = lines[u64(row)], u64(members[-1])
                rise = _rise(numbers, members, record, u64(row), lines)
                height = lines[u64(row + len(members))]
                if task == _SCORE:
                    misfit = (numbers[own, record] - height - rise) ** 2 / variance
                    each[record - u64(start)] -= 0.5 * (math.log(math.tau * variance) + misfit)
                elif cells.codes[node, record] < 0:
                    noise = math.sqrt(variance) * numbers[own, record]
                    numbers[own, record] = height + (rise + noise)
                    cells.codes[node, record] = 0


@inline
def _list_members(graph: Graph, node: int, columns: Ints) -> int:
    members = 0
    for entry in range(graph.scope_start[node], graph.scope_start[node + 1]):
        columns[members] = graph.column[graph.scope_node[entry]]
        members += columns[members] >= 0
    return members


@inline
def _rise(numbers: Floats, members: Ints, record: int, row: int, lines: Floats) -> float:
    rise, size = 0.0, u64(len(members))
    for parent in range(size - u64(1)):
        centre = row + u64(1) + parent
        rise += lines[centre + size] * (numbers[u64(members[parent]), record] - lines[centre])
    return rise


@inline
def _add(run: _Run, size: int, origins: Floats, sums: Floats, apart: Floats) -> None:
    """A row's first record serves as its origin."""
    for record in range(u64(len(run.rows))):
        weight, row = run.weights[record], u64(run.rows[record])
        if run.rows[record] < 0 or weight == 0.0:
            continue
        centre = row + u64(1)
        for member in range(size):
            apart[member] = run.numbers[u64(run.members[member]), run.first + record]
        if sums[row] == 0.0:
            for member in range(size):
                origins[centre + member] = apart[member]
        sums[row] += weight
        for member in range(size):
            apart[member] -= origins[centre + member]
            weighted = weight * apart[member]
            sums[centre + member] += weighted
            for other in range(member + u64(1)):
                sums[centre + size + member * size + other] += weighted * apart[other]


@kernel
def _factorise(
    graph: Graph, cells: Cells, weights: Floats, start: int, stop: int, rows: Ints, rough: _Rough
) -> None:
    for first in range(start, stop, RUN):
        count = min(RUN, stop - first)
        for node in graph.continuous:
            if graph.kind[node] != GAUSSIAN:
                continue
            index_records(
                graph, cells.codes, i64(node), scope_size(graph, node), first, count, rows
            )
            members = _list_members(graph, node, rough.columns)
            for record in range(first, first + count):
                row = i64(rows[record - first])
                if row >= 0 and rough.is_rough[row]:
                    scale = rough.equation[0] = math.sqrt(weights[record])
                    for member in range(members):
                        value = cells.numbers[rough.columns[member], record]
                        apart = value - rough.moments[row + 1 + member]
                        rough.equation[1 + member] = scale * apart
                    _rotate_in(rough.equation, members, rough.triangles, row)


@inline
def _rotate_in(equation: Floats, members: int, triangles: Floats, row: int) -> None:
    """By Givens rotations. Entry (i, j) of the triangle lies at `row + i * members + j`."""
    for pivot in range(members + 1):
        if equation[pivot] != 0.0:
            first = row + pivot * members
            length = math.hypot(triangles[first + pivot], equation[pivot])
            cosine, sine = triangles[first + pivot] / length, equation[pivot] / length
            for column in range(pivot, members + 1):
                kept, left = triangles[first + column], equation[column]
                triangles[first + column] = cosine * kept + sine * left
                equation[column] = cosine * left - sine * kept


@kernel
def _describe_columns(numbers: Floats, weights: Floats, out: Floats) -> None:
    for column in range(len(numbers)):
        origin = 0.0
        for record in range(len(weights)):
            if weights[record] > 0.0 and not math.isnan(numbers[column, record]):
                origin = numbers[column, record]
                break
        weight, total, squares = _sum_observed(numbers[column], weights, origin)
        if weight > 0.0:
            out[column, 0], out[column, 1] = weight, origin + total / weight
            out[column, 2] = math.sqrt(max(squares - total * total / weight, 0.0))


@inline_reassoc
def _sum_observed(column: Floats, weights: Floats, origin: float) -> tuple[float, float, float]:
    weight = total = squares = 0.0
    for record in range(u64(len(weights))):
        apart = column[record] - origin
        counted = weights[record] if apart == apart else 0.0
        apart = apart if apart == apart else 0.0
        weight += counted
        total += counted * apart
        squares += counted * apart * apart
    return weight, total, squares
