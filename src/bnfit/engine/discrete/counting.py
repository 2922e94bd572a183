"""Factors whose cells are all observed need no inference: count them, or score them.

These kernels read each column in order, a short run of records at a time, so that the work on
indices vectorises and stays in cache.
"""

from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.causal_independence import count_stride
from bnfit.engine.factor_graph import COUNT, GAUSSIAN, MAX, Graph
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Codes, Floats, Ints

RUN = 4096
_TOGETHER = 4  # factors counted in one loop, so that an update seldom waits for the one before
WHOLE_SCOPE, PARENTS_ONLY = i64(0), i64(1)  # how many nodes are left off the end of a scope


class Scan(NamedTuple):
    """Records to go through, a run at a time."""

    codes: Codes
    start: int
    stop: int
    addresses: Ints  # for one factor, in each record of the run in hand


def scan_of(codes: Codes, records: range) -> Scan:
    return Scan(codes, records.start, records.stop, np.empty(RUN, np.int32))


def count_observed(graph: Graph, codes: Codes, weights: Floats, records: range) -> Floats:
    """The weighted count of each value, over the factors that a record observes in full."""
    counts = np.zeros(graph.size + _TOGETHER)
    _count(graph, scan_of(codes, records), weights, np.empty((_TOGETHER, RUN), np.int32), counts)
    return counts[: graph.size]


def score_observed(graph: Graph, codes: Codes, padded_logs: Floats, records: range) -> Floats:
    """Each record's sum of logs over those same factors. `padded_logs` ends with an extra 0."""
    scores = np.zeros(len(records))
    _score(graph, scan_of(codes, records), padded_logs, scores)
    return scores


@inline
def index_records(graph: Graph, scan: Scan, factor: int, left_off: int, first: int) -> int:
    """Fill the addresses of the run from `first` on, with -1 for a gap. Returns its length."""
    addresses, count = scan.addresses, min(len(scan.addresses), scan.stop - first)
    is_max = graph.kind[factor] == MAX  # its causes are never observed
    offset = -1 if is_max else graph.offset[factor]
    for record in range(u64(count)):
        addresses[record] = offset
    stop = 0 if is_max else graph.scope_start[factor + 1] - left_off
    for entry in range(graph.scope_start[factor], stop):
        node, stride = u64(graph.scope_node[entry]), graph.scope_stride[entry]
        if graph.kind[factor] == COUNT and node != graph.child[factor]:
            for record in range(u64(count)):
                state, index = scan.codes[node, u64(first) + record], addresses[record]
                step = count_stride(graph, factor, i64(state))
                addresses[record] = -1 if (state | index) < 0 else np.int32(index + step)
            continue
        for record in range(u64(count)):
            state, index = scan.codes[node, u64(first) + record], addresses[record]
            addresses[record] = -1 if (state | index) < 0 else np.int32(index + stride * state)
    return count


@inline
def _or_else(index: int, spare: int) -> int:
    return min(np.uint32(index), np.uint32(spare))  # type: ignore[return-value]


@kernel
def _count(graph: Graph, scan: Scan, weights: Floats, lanes: Ints, out: Floats) -> None:
    for first in range(scan.start, scan.stop, RUN):
        count = min(RUN, scan.stop - first)
        for first_factor in range(0, graph.tables, _TOGETHER):
            for lane in range(_TOGETHER):
                factor, addresses = first_factor + lane, lanes[lane]
                is_counted = factor < graph.tables and graph.kind[factor] < GAUSSIAN
                if is_counted:
                    into_lane = Scan(scan.codes, scan.start, scan.stop, addresses)
                    index_records(graph, into_lane, factor, WHOLE_SCOPE, first)
                for record in range(u64(count)):
                    index = addresses[record] if is_counted else -1
                    addresses[record] = _or_else(index, graph.size + lane)
            for record in range(u64(count)):
                weight = weights[u64(first) + record]
                for lane in range(_TOGETHER):
                    out[u64(lanes[lane, record])] += weight


@kernel
def _score(graph: Graph, scan: Scan, logs: Floats, out: Floats) -> None:
    for first in range(scan.start, scan.stop, RUN):
        for factor in range(graph.tables):
            if graph.kind[factor] < GAUSSIAN:
                for record in range(u64(index_records(graph, scan, factor, WHOLE_SCOPE, first))):
                    address = _or_else(scan.addresses[record], graph.size)
                    out[u64(first - scan.start) + record] += logs[address]
