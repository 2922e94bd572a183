"""Count observed factors over many records.

Adding 1 to a table in memory is what counting costs. So factors over columns without gaps are
bundled: one small joint table is counted for several of them, and summed down afterwards.
"""

import math
from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.counting import count_observed
from bnfit.engine.factor_graph import GAUSSIAN, Graph, build_graph, table_factor
from bnfit.engine.runtime.threads import Workers, split
from bnfit.utils.arrays import Codes, Floats, Ints, starts_of

_BUNDLE_CELLS = 4096
_RECORDS_WORTH_BUNDLING = 2**16
_CANDIDATES = 12  # how many of the latest bundles a factor may join
_CELLS_A_TASK = 2**20
_MAX_TASKS = 8


class _Bundle(NamedTuple):
    nodes: list[int]
    factors: list[int]


def observed_counts(
    graph: Graph, codes: Codes, weights: Floats, gaps: Ints, workers: Workers
) -> Floats:
    tables = np.flatnonzero(graph.kind < GAUSSIAN)  # continuous nodes have moments instead
    if len(weights) < _RECORDS_WORTH_BUNDLING or gaps[tables].all() or graph.kind[tables].any():
        return _count(graph, codes, weights, workers)
    states, every = graph.states.tolist(), np.split(graph.scope_node, graph.scope_start[1:-1])
    scopes = {factor: every[factor].tolist() for factor in tables.tolist()}
    bundles = _bundle(states, scopes, set(np.flatnonzero(gaps).tolist()))
    shapes = [[states[node] for node in bundle.nodes] for bundle in bundles]
    starts = starts_of([math.prod(shape) for shape in shapes]).tolist()
    factors = [
        table_factor(each.nodes, states, at) for each, at in zip(bundles, starts, strict=False)
    ]
    bundled = build_graph(states, factors, starts[-1])
    joint = np.split(_count(bundled, codes, weights, workers), starts[1:-1])
    counts = np.zeros(graph.size)
    for bundle, shape, cells in zip(bundles, shapes, joint, strict=True):
        for factor in bundle.factors:
            kept = [bundle.nodes.index(node) for node in scopes[factor]]
            table = np.moveaxis(cells.reshape(shape), kept, range(len(kept)))
            size = math.prod(table.shape[: len(kept)])
            counts[graph.offset[factor] :][:size] += table.reshape(size, -1).sum(axis=1)
    return counts


def _bundle(states: list[int], scopes: dict[int, list[int]], holed: set[int]) -> list[_Bundle]:
    """Each factor joins the bundle that it enlarges least."""
    shared: list[_Bundle] = []
    alone: list[_Bundle] = []
    for factor, scope in scopes.items():
        if not holed.isdisjoint(scope):
            alone.append(_Bundle(scope, [factor]))
            continue
        best, least = None, math.inf
        for bundle in shared[-_CANDIDATES:]:
            # A one-state node counts as two, which bounds the number of axes too.
            growth = math.prod(max(states[node], 2) for node in scope if node not in bundle.nodes)
            cells = math.prod(max(states[node], 2) for node in bundle.nodes)
            if growth < least and growth * cells <= _BUNDLE_CELLS:
                best, least = bundle, growth
        if best is None:
            shared.append(best := _Bundle([], []))
        best.nodes.extend([node for node in scope if node not in best.nodes])
        best.factors.append(factor)
    return shared + alone


def _count(graph: Graph, codes: Codes, weights: Floats, workers: Workers) -> Floats:
    runs = split(len(weights), min(codes.size // max(_CELLS_A_TASK, 8 * graph.size), _MAX_TASKS))
    counts = workers.map(lambda records: count_observed(graph, codes, weights, records), runs)
    return sum(counts, np.zeros(graph.size))
