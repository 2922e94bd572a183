"""Continuous nodes whose parents are all known: sum them up, score them, or draw them."""

import math
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.moments import Groups, Moments, centred
from bnfit.engine.continuous.row_layout import centre_at, slope_at, square_at
from bnfit.engine.discrete.counting import (
    PARENTS_ONLY,
    RUN,
    WHOLE_SCOPE,
    Scan,
    index_records,
    scan_of,
)
from bnfit.engine.factor_graph import DENSITY, GAUSSIAN, Graph
from bnfit.engine.runtime.jit import i64, inline, inline_reassoc, kernel, u64
from bnfit.engine.runtime.threads import Workers, split
from bnfit.engine.values import Points, ScoredPoints, Values
from bnfit.utils.arrays import Cells, Flags, Floats, Ints

_CELLS_A_TASK = 2**18
_MAX_TASKS = 8
_LEAST_SHARE = 1e-6  # of a sum of squares; under it, a difference of two has too few digits left


class _Reader(NamedTuple):
    """Goes through the GAUSSIAN factors, over a run of records at a time."""

    scan: Scan
    nodes: Ints
    numbers: Floats
    columns: Ints  # the rows of those that hold the members of the factor in hand
    equation: Floats  # room for one record's members, and one more


class _Sums(NamedTuple):
    weights: Floats  # by record
    origins: Floats  # a row's first record serves as its origin
    sums: Floats


class _Refined(NamedTuple):
    """Each is laid out like the moments."""

    is_rough: Flags
    moments: Floats
    triangles: Floats  # R of a column of ones, and then of the members about their means


def observed_moments(
    graph: Graph, cells: Cells, weights: Floats, groups: Groups, workers: Workers
) -> Floats:
    """Of the GAUSSIAN factors that a record observes in full."""
    worth = min(cells.numbers.size // max(_CELLS_A_TASK, 8 * groups.size), _MAX_TASKS)
    runs = split(len(weights), worth)
    sums, origins, moments, triangles = np.zeros((4, len(runs), groups.size))
    is_rough = np.zeros(moments.shape, np.bool_)

    def add_up(task: int) -> None:
        _sum(graph, _reader(graph, cells, runs[task]), _Sums(weights, origins[task], sums[task]))

    def refine(task: int) -> None:
        out = _Refined(is_rough[task], moments[task], triangles[task])
        _factorise(graph, _reader(graph, cells, runs[task]), weights, out)

    list(workers.map(add_up, range(len(runs))))
    for summed, origin, row, rough in groups.rows(sums, origins, moments, is_rough):
        row[...], narrowest = centred(summed, origin)
        rough[..., 0] = narrowest < _LEAST_SHARE
    if rough_tasks := np.flatnonzero(is_rough.any(axis=1)).tolist():
        list(workers.map(refine, rough_tasks))
        for row, triangle, flags in groups.rows(moments, triangles, is_rough):
            chosen = flags[..., 0]
            (_, means, root), found = Moments.of(row), Moments.of(triangle[chosen])
            means[chosen] += found.means / found.weight[:, None]
            root[chosen] = found.root
    return groups.merged(*moments)


def column_moments(numbers: Floats, weights: Floats) -> Floats:
    """(columns, 3): the moments of each column's observed cells on their own."""
    out = np.zeros((len(numbers), 3))
    if len(numbers):
        _describe_columns(numbers, weights, out)
    return out


def observed_points(graph: Graph, cells: Cells, records: range) -> tuple[Points, Ints]:
    """The DENSITY factors that a record observes in full, and those records."""
    nodes, rows = _density_rows(graph, cells, records, WHOLE_SCOPE)
    which, record = np.nonzero(rows >= 0)
    values = cells.numbers[graph.column[nodes[which]], record + records.start]
    return Points(rows[which, record], values), record + records.start


def score_continuous(graph: Graph, cells: Cells, values: Values, records: range) -> Floats:
    """Each record's sum of log-densities over the factors of both those kinds."""
    scores = np.zeros(len(records))
    _score(graph, _reader(graph, cells, records), values.regressions, scores)
    points, record = observed_points(graph, cells, records)
    logs = ScoredPoints(points).under(values)
    return scores + np.bincount(record - records.start, logs, len(scores))


def sample_continuous(graph: Graph, cells: Cells, values: Values, rng: np.random.Generator) -> None:
    """Draw each missing number in place. The discrete nodes must all be known."""
    records = range(cells.codes.shape[1])
    nodes, rows = _density_rows(graph, cells, records, PARENTS_ONLY)
    which, record = np.nonzero(cells.codes[nodes] < 0)
    drawn = values.draw(rows[which, record], rng)
    cells.numbers[graph.column[nodes[which]], record] = drawn
    cells.codes[nodes] = 0
    for column in np.array_split(cells.numbers, min(len(cells.numbers), 64)):
        np.copyto(column, rng.standard_normal(column.shape), where=np.isnan(column))
    _draw(graph, _reader(graph, cells, records), values.regressions)


def _density_rows(graph: Graph, cells: Cells, records: range, left_off: int) -> tuple[Ints, Ints]:
    """The DENSITY nodes, and each one's row in each record."""
    nodes = np.flatnonzero(graph.kind == DENSITY)
    rows = np.empty((len(nodes), len(records)), np.int32)
    if len(nodes):
        _index(graph, scan_of(cells.codes, records), nodes, left_off, rows)
    return nodes, rows


def _reader(graph: Graph, cells: Cells, records: range) -> _Reader:
    widest, nodes = int(np.diff(graph.scope_start).max()), np.flatnonzero(graph.kind == GAUSSIAN)
    scan = scan_of(cells.codes, records)
    return _Reader(scan, nodes, cells.numbers, np.empty(widest, np.int64), np.empty(widest + 1))


@kernel
def _index(graph: Graph, scan: Scan, nodes: Ints, left_off: int, out: Ints) -> None:
    for position in range(len(nodes)):
        whole = Scan(scan.codes, scan.start, scan.stop, out[position])
        index_records(graph, whole, nodes[position], left_off, scan.start)


@inline
def _locate(graph: Graph, reader: _Reader, node: int, left_off: int, first: int) -> tuple[int, int]:
    """Find a factor's rows and columns in one run. Returns how many records and members it has."""
    members = 0
    for entry in range(graph.scope_start[node], graph.scope_start[node + 1]):
        reader.columns[members] = graph.column[graph.scope_node[entry]]
        members += reader.columns[members] >= 0
    return u64(index_records(graph, reader.scan, node, left_off, first)), u64(members)


@kernel
def _sum(graph: Graph, reader: _Reader, out: _Sums) -> None:
    for first in range(reader.scan.start, reader.scan.stop, RUN):
        for node in reader.nodes:
            count, members = _locate(graph, reader, node, WHOLE_SCOPE, first)
            # The common sizes are compiled apart, with their loops unrolled.
            if members == 1:
                _add(reader, u64(first), count, u64(1), out)
            elif members == 2:
                _add(reader, u64(first), count, u64(2), out)
            elif members == 3:
                _add(reader, u64(first), count, u64(3), out)
            elif members == 4:
                _add(reader, u64(first), count, u64(4), out)
            else:
                _add(reader, u64(first), count, members, out)


@inline
def _add(reader: _Reader, first: int, count: int, members: int, out: _Sums) -> None:
    (weights, origins, sums), apart = out, reader.equation
    for record in range(count):
        weight, row = weights[first + record], i64(reader.scan.addresses[record])
        if row < 0 or weight == 0.0:
            continue
        for member in range(members):
            apart[member] = reader.numbers[u64(reader.columns[member]), first + record]
        if sums[u64(row)] == 0.0:
            for member in range(members):
                origins[centre_at(row, member)] = apart[member]
        sums[u64(row)] += weight
        for member in range(members):
            apart[member] -= origins[centre_at(row, member)]
            weighted = weight * apart[member]
            sums[centre_at(row, member)] += weighted
            for other in range(member + u64(1)):
                sums[square_at(row, members, member, other)] += weighted * apart[other]


@kernel
def _score(graph: Graph, reader: _Reader, regressions: Floats, scores: Floats) -> None:
    for first in range(reader.scan.start, reader.scan.stop, RUN):
        for node in reader.nodes:
            count, members = _locate(graph, reader, node, WHOLE_SCOPE, first)
            own = u64(reader.columns[members - u64(1)])
            for index in range(count):
                row, record = i64(reader.scan.addresses[index]), u64(first) + index
                if row >= 0:
                    centre, rise = _mean(reader, members, record, row, regressions)
                    variance = regressions[u64(row)]
                    misfit = (reader.numbers[own, record] - centre - rise) ** 2 / variance
                    log_density = -0.5 * (math.log(math.tau * variance) + misfit)
                    scores[record - u64(reader.scan.start)] += log_density


@kernel
def _draw(graph: Graph, reader: _Reader, regressions: Floats) -> None:
    """The gaps hold standard normal numbers at first."""
    for first in range(reader.scan.start, reader.scan.stop, RUN):
        for node in reader.nodes:
            count, members = _locate(graph, reader, node, PARENTS_ONLY, first)
            own = u64(reader.columns[members - u64(1)])
            for index in range(count):
                row, record = i64(reader.scan.addresses[index]), u64(first) + index
                if row >= 0 and reader.scan.codes[node, record] < 0:
                    centre, rise = _mean(reader, members, record, row, regressions)
                    noise = math.sqrt(regressions[u64(row)]) * reader.numbers[own, record]
                    reader.numbers[own, record] = centre + (rise + noise)
                    reader.scan.codes[node, record] = 0


@inline
def _mean(
    reader: _Reader, members: int, record: int, row: int, flat: Floats
) -> tuple[float, float]:
    """As the regression's centre and the rise from there, which may be far smaller."""
    rise, parents = 0.0, members - u64(1)
    for parent in range(parents):
        apart = reader.numbers[u64(reader.columns[parent]), record] - flat[centre_at(row, parent)]
        rise += flat[slope_at(row, members, parent)] * apart
    return flat[centre_at(row, parents)], rise


@kernel
def _factorise(graph: Graph, reader: _Reader, weights: Floats, out: _Refined) -> None:
    """Take the rough rows again by a QR factorisation, which is slower but squares nothing."""
    for first in range(reader.scan.start, reader.scan.stop, RUN):
        for node in reader.nodes:
            count, members = _locate(graph, reader, node, WHOLE_SCOPE, first)
            for index in range(count):
                row, record = i64(reader.scan.addresses[index]), u64(first) + index
                if row >= 0 and out.is_rough[row]:
                    scale = reader.equation[0] = math.sqrt(weights[record])
                    for member in range(i64(members)):
                        value = reader.numbers[reader.columns[member], record]
                        apart = value - out.moments[centre_at(row, member)]
                        reader.equation[1 + member] = scale * apart
                    _rotate_in(reader.equation, i64(members), out.triangles, row)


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
