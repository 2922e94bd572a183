"""Prune one record and split its gaps into connected components."""

from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.causal_independence import describe_chain
from bnfit.engine.discrete.signatures import (
    Draft,
    VirtualEvidence,
    add_node,
    begin_factor,
    end_factor,
)
from bnfit.engine.factor_graph import GAUSSIAN, TABLE, Graph
from bnfit.engine.runtime.containers import (
    NONE,
    Queues,
    enqueue,
    int32_buffer,
    leader,
    queues,
    span,
)
from bnfit.engine.runtime.jit import i64, inline, u64
from bnfit.utils.arrays import Codes, Flags, Ints


class Components(NamedTuple):
    """The components of the record in hand. Each is known by one of its nodes, its head."""

    heads: Ints  # (components,)
    factors: Queues  # by head, in the graph's order, so that equal components are written alike
    state: Ints  # (nodes,) the record
    gaps: Ints  # its missing nodes
    pruned: Flags  # (nodes,)
    merged_into: Ints  # (nodes,)
    opened_by: Ints  # (factors,) one of the factor's hidden nodes, or NONE
    opened: Ints  # the factors that have one
    variable: Ints  # (nodes,) a hidden node's number within its component


def components_for(graph: Graph) -> Components:
    nodes, factors = len(graph.states), len(graph.child)
    heads, state, gaps, merged_into, variable = map(int32_buffer, [nodes] * 5)
    pruned, opened_by = np.empty(nodes, np.bool_), np.full(factors, NONE, np.int32)
    lists, opened = queues(nodes, factors), int32_buffer(factors)
    return Components(heads, lists, state, gaps, pruned, merged_into, opened_by, opened, variable)


@inline
def find_components(graph: Graph, codes: Codes, record: int, found: Components) -> int:
    """Fill `found` for one record, and return how many it has."""
    gaps = 0
    for node in range(len(graph.states)):
        state = codes[u64(node), u64(record)]
        found.state[node] = state
        found.pruned[node] = False
        found.gaps[u64(gaps)] = node  # kept only if `gaps` moves on: no branch to mispredict
        gaps += state < 0
    if gaps == 0 and len(graph.max_factors) == 0:
        return 0
    for gap in range(gaps - 1 if graph.infers else -1, -1, -1):
        node = found.gaps[u64(gap)]
        if _is_barren(graph, found, node):
            found.pruned[u64(node)] = True
        else:
            _join_neighbours(graph, found, node)
    for factor in graph.max_factors:  # its causes are hidden even where all its nodes are observed
        if found.opened_by[factor] == NONE and _is_observed(graph, found, factor):
            found.opened_by[factor] = found.merged_into[factor] = factor
            found.factors.first[factor] = NONE
    return _group_factors(found)


@inline
def _is_observed(graph: Graph, found: Components, factor: int) -> bool:
    lowest = 0
    for entry in span(graph.scope_start, factor):
        lowest = min(lowest, found.state[u64(graph.scope_node[entry])])
    return lowest == 0


@inline
def _is_barren(graph: Graph, found: Components, node: int) -> bool:
    """Whether a missing node sums to 1. Its children have been judged already."""
    is_needed = graph.wanted[u64(node)]
    for touch in span(graph.touch_start, node):
        child = graph.child[u64(graph.touch_factor[touch])]
        is_needed |= (child != node) & ~found.pruned[u64(child)]
    return not is_needed


@inline
def _join_neighbours(graph: Graph, found: Components, node: int) -> None:
    found.merged_into[u64(node)] = node
    found.factors.first[u64(node)] = NONE
    found.variable[u64(node)] = NONE
    for touch in span(graph.touch_start, node):
        factor = u64(graph.touch_factor[touch])
        if found.pruned[u64(graph.child[factor])]:
            continue
        if found.opened_by[factor] == NONE:
            found.opened_by[factor] = node
        else:
            found.merged_into[u64(leader(found.merged_into, found.opened_by[factor]))] = node


@inline
def _group_factors(found: Components) -> int:
    opened = 0
    for factor in range(len(found.opened_by)):
        found.opened[u64(opened)] = factor
        opened += found.opened_by[factor] != NONE
    count = 0
    for position in range(opened):
        factor = found.opened[position]
        head = leader(found.merged_into, found.opened_by[u64(factor)])
        found.opened_by[u64(factor)] = NONE
        if found.factors.first[u64(head)] == NONE:
            found.heads[u64(count)] = head
            count += 1
        enqueue(found.factors, head, factor)
    return count


@inline
def describe(graph: Graph, evidence: VirtualEvidence, lists: Queues, head: int, out: Draft) -> None:
    """Write the signature and the addresses of the component whose factors this head lists."""
    out.cursor.variables, out.cursor.factors, out.cursor.unit_variable = 0, 0, NONE
    factor = i64(lists.first[u64(head)])
    while factor != NONE:
        if graph.kind[u64(factor)] == TABLE:
            begin_factor(out, i64(graph.offset[u64(factor)]))
            for entry in span(graph.scope_start, factor):
                add_node(out, i64(graph.scope_node[entry]), i64(graph.scope_stride[entry]))
            end_factor(out)
        elif graph.kind[u64(factor)] < GAUSSIAN:
            describe_chain(graph, factor, out)
        else:
            row = u64(out.cursor.record - evidence.first_record)
            likelihood = i64(evidence.factor_of[row, u64(graph.column[u64(factor)])])
            if likelihood != NONE:
                _describe_likelihood(evidence, likelihood, graph.size, out)
        factor = lists.following[u64(factor)]


@inline
def _describe_likelihood(evidence: VirtualEvidence, factor: int, offset: int, out: Draft) -> None:
    begin_factor(out, offset + evidence.cell_start[u64(factor)])
    stride, record_at = i64(1), evidence.scope_start[u64(factor)]
    for entry in range(record_at + 1, evidence.scope_start[u64(factor + 1)]):
        node = i64(evidence.scope[u64(entry)])
        add_node(out, node, stride)
        stride *= out.states[u64(node)]
    end_factor(out)
