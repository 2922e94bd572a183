"""Draw nodes given their parents."""

from bnfit.engine.discrete.counting import PARENTS_ONLY, RUN, Scan, index_records, scan_of
from bnfit.engine.factor_graph import GAUSSIAN, MAX, Graph
from bnfit.engine.runtime.hashing import scrambled, uniform
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Codes, Floats


def sample_gaps(graph: Graph, codes: Codes, values: Floats, records: range, key: int) -> None:
    """Draw each missing state given its parents. No gap may have an observed descendant.

    A cell's random number follows from `key` and the cell's place, however records are split.
    """
    _sample(graph, scan_of(codes, records), values, key)


@kernel
def _sample(graph: Graph, scan: Scan, values: Floats, key: int) -> None:
    codes = scan.codes
    for first in range(scan.start, scan.stop, RUN):
        for node in range(graph.tables):
            if graph.kind[node] >= GAUSSIAN:
                continue
            is_max, states = graph.kind[node] == MAX, i64(graph.states[node])
            count = index_records(graph, scan, node, PARENTS_ONLY, first)
            counter = u64(key) + u64(node * codes.shape[1])
            for record in range(first, first + count):
                if codes[node, u64(record)] >= 0:
                    continue
                seed = counter + u64(record)
                if is_max:
                    state = _sample_max(graph, codes, values, node, record, scrambled(seed))
                else:
                    state = _pick(values, i64(scan.addresses[u64(record - first)]), states, seed)
                codes[node, u64(record)] = state


@inline
def _pick(values: Floats, row: int, states: int, seed: int) -> int:
    chance, below, state = uniform(seed), 0.0, 0
    for lower in range(u64(row), u64(row + states - 1)):
        below += values[lower]
        state += below <= chance
    return state


@inline
def _sample_max(
    graph: Graph, codes: Codes, values: Floats, node: int, record: int, seed: int
) -> int:
    offset, levels = i64(graph.offset[node]), i64(graph.states[node])
    last = graph.scope_start[node + 1] - 1
    level = _pick(values, offset, levels, seed)
    for entry in range(graph.scope_start[node], last):
        state = codes[graph.scope_node[entry], record]
        if state != graph.scope_distinguished[entry]:
            row = offset + graph.scope_stride[entry] + (state * levels + level) * levels
            level = _pick(values, row, levels, seed + u64(entry + 1))
    return i64(abs(graph.scope_distinguished[last] - level))
