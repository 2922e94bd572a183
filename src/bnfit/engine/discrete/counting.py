"""Factors whose cells are all observed need no inference: count them, or score them.

These kernels read each column in order, a short run of records at a time, so that the work on
indices vectorises and stays in cache.
"""

import numpy as np

from bnfit.engine.discrete.causal_independence import count_stride
from bnfit.engine.factor_graph import COUNT, GAUSSIAN, MAX, Graph
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Codes, Floats, Ints

RUN = 4096
_TOGETHER = 4  # factors counted in one loop, so that an update seldom waits for the one before


def count_observed(graph: Graph, codes: Codes, weights: Floats, records: range) -> Floats:
    """The weighted count of each value, over the factors that a record observes in full."""
    counts = np.zeros(graph.size + _TOGETHER)
    indices = np.empty((_TOGETHER, RUN), np.int32)
    _count(graph, codes, weights, records.start, records.stop, indices, counts)
    return counts[: graph.size]


def score_observed(graph: Graph, codes: Codes, padded_logs: Floats, records: range) -> Floats:
    """Each record's sum of logs over those same factors. `padded_logs` ends with an extra 0."""
    scores = np.zeros(len(records))
    _score(graph, codes, padded_logs, records.start, np.empty(RUN, np.int32), scores)
    return scores


@inline
def index_records(
    graph: Graph, codes: Codes, factor: int, nodes: int, first: int, count: int, indices: Ints
) -> None:
    """Each record's address by the factor's first `nodes` nodes; negative if one is missing."""
    is_max = graph.kind[factor] == MAX  # its causes are never observed
    offset = -1 if is_max else graph.offset[factor]
    for record in range(u64(count)):
        indices[record] = offset
    for entry in range(graph.scope_start[factor], graph.scope_start[factor] + nodes * (not is_max)):
        node, stride = u64(graph.scope_node[entry]), graph.scope_stride[entry]
        if graph.kind[factor] == COUNT and node != graph.child[factor]:
            for record in range(u64(count)):
                state = codes[node, u64(first) + record]
                index = indices[record]
                step = count_stride(graph, factor, i64(state))
                indices[record] = -1 if (state | index) < 0 else np.int32(index + step)
            continue
        for record in range(u64(count)):
            state = codes[node, u64(first) + record]
            index = indices[record]
            indices[record] = -1 if (state | index) < 0 else np.int32(index + stride * state)


@inline
def scope_size(graph: Graph, factor: int) -> int:
    return int(graph.scope_start[factor + 1] - graph.scope_start[factor])


@inline
def _or_else(index: int, spare: int) -> int:
    return min(np.uint32(index), np.uint32(spare))  # type: ignore[return-value]


@kernel
def _count(
    graph: Graph, codes: Codes, weights: Floats, start: int, stop: int, indices: Ints, out: Floats
) -> None:
    for first in range(start, stop, RUN):
        count = min(RUN, stop - first)
        for first_factor in range(0, graph.tables, _TOGETHER):
            for lane in range(_TOGETHER):
                factor, lane_indices = first_factor + lane, indices[lane]
                is_counted = factor < graph.tables and graph.kind[factor] < GAUSSIAN
                if is_counted:
                    nodes = scope_size(graph, factor)
                    index_records(graph, codes, factor, nodes, first, count, lane_indices)
                for record in range(u64(count)):
                    index = lane_indices[record] if is_counted else -1
                    lane_indices[record] = _or_else(index, graph.size + lane)
            for record in range(u64(count)):
                weight = weights[u64(first) + record]
                for lane in range(_TOGETHER):
                    out[u64(indices[lane, record])] += weight


@kernel
def _score(
    graph: Graph, codes: Codes, logs: Floats, start: int, indices: Ints, out: Floats
) -> None:
    for first in range(0, len(out), RUN):
        count = min(RUN, len(out) - first)
        for factor in range(graph.tables):
            if graph.kind[factor] >= GAUSSIAN:
                continue
            index_records(
                graph, codes, factor, scope_size(graph, factor), start + first, count, indices
            )
            for record in range(u64(count)):
                out[u64(first) + record] += logs[_or_else(indices[record], graph.size)]
