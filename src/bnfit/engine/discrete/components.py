"""Prune one record and cut its gaps into independent pieces."""

from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.causal_independence import describe_gate
from bnfit.engine.discrete.signatures import (
    FACTORS,
    HUB,
    POSITION,
    VARIABLES,
    Draft,
    Sources,
    add_node,
    begin_factor,
    end_factor,
)
from bnfit.engine.factor_graph import GAUSSIAN, TABLE, Graph
from bnfit.engine.runtime.containers import NONE, Queues, enqueue, leader, queues, words
from bnfit.engine.runtime.jit import i64, inline, u64
from bnfit.utils.arrays import Codes, Flags, Ints


class Pieces(NamedTuple):
    """The pieces of the record in hand. Each is known by one of its nodes, its head."""

    heads: Ints  # (pieces,)
    factors: Queues  # by head, in the graph's order, so that equal pieces are written alike
    state: Ints  # (nodes,) the record
    gaps: Ints  # its missing nodes
    pruned: Flags  # (nodes,)
    merged_into: Ints  # (nodes,)
    opened_by: Ints  # (factors,) one of the factor's hidden nodes, or NONE
    opened: Ints  # the factors that have one
    variable: Ints  # (nodes,) a hidden node's number within its piece


def pieces_for(graph: Graph) -> Pieces:
    nodes, factors = len(graph.states), len(graph.child)
    return Pieces(
        heads=words(nodes),
        factors=queues(nodes, factors),
        state=words(nodes),
        gaps=words(nodes),
        pruned=np.empty(nodes, np.bool_),
        merged_into=words(nodes),
        opened_by=np.full(factors, NONE, np.int32),
        opened=words(factors),
        variable=words(nodes),
    )


@inline
def find_pieces(graph: Graph, codes: Codes, record: int, pieces: Pieces) -> int:
    """Fill `pieces` for one record, and return how many it has."""
    gaps = 0
    for node in range(len(graph.states)):
        state = codes[u64(node), u64(record)]
        pieces.state[node] = state
        pieces.pruned[node] = False
        pieces.gaps[u64(gaps)] = node  # kept only if `gaps` moves on: no branch to mispredict
        gaps += state < 0
    if gaps == 0 and len(graph.max_gates) == 0:
        return 0
    for gap in range(gaps - 1 if graph.infers else -1, -1, -1):
        node = pieces.gaps[u64(gap)]
        if _is_barren(graph, pieces, node):
            pieces.pruned[u64(node)] = True
        else:
            _join_neighbours(graph, pieces, node)
    for gate in graph.max_gates:  # its causes are hidden even where all its nodes are observed
        if pieces.opened_by[gate] == NONE and _is_observed(graph, pieces, gate):
            pieces.opened_by[gate] = pieces.merged_into[gate] = gate
            pieces.factors.first[gate] = NONE
    return _group_factors(pieces)


@inline
def _is_observed(graph: Graph, pieces: Pieces, factor: int) -> bool:
    lowest = 0
    for entry in range(graph.scope_start[factor], graph.scope_start[factor + 1]):
        lowest = min(lowest, pieces.state[u64(graph.scope_node[u64(entry)])])
    return lowest == 0


@inline
def _is_barren(graph: Graph, pieces: Pieces, node: int) -> bool:
    """Whether a missing node sums to 1. Its children have been judged already."""
    is_needed = graph.wanted[u64(node)]
    for touch in range(graph.touch_start[u64(node)], graph.touch_start[u64(node + 1)]):
        child = graph.child[u64(graph.touch_factor[u64(touch)])]
        is_needed |= (child != node) & ~pieces.pruned[u64(child)]
    return not is_needed


@inline
def _join_neighbours(graph: Graph, pieces: Pieces, node: int) -> None:
    pieces.merged_into[u64(node)] = node
    pieces.factors.first[u64(node)] = NONE
    pieces.variable[u64(node)] = NONE
    for touch in range(graph.touch_start[u64(node)], graph.touch_start[u64(node + 1)]):
        factor = u64(graph.touch_factor[u64(touch)])
        if pieces.pruned[u64(graph.child[factor])]:
            continue
        if pieces.opened_by[factor] == NONE:
            pieces.opened_by[factor] = node
        else:
            pieces.merged_into[u64(leader(pieces.merged_into, pieces.opened_by[factor]))] = node


@inline
def _group_factors(pieces: Pieces) -> int:
    opened = 0
    for factor in range(len(pieces.opened_by)):
        pieces.opened[u64(opened)] = factor
        opened += pieces.opened_by[factor] != NONE
    count = 0
    for position in range(opened):
        factor = pieces.opened[position]
        head = leader(pieces.merged_into, pieces.opened_by[u64(factor)])
        pieces.opened_by[u64(factor)] = NONE
        if pieces.factors.first[u64(head)] == NONE:
            pieces.heads[u64(count)] = head
            count += 1
        enqueue(pieces.factors, head, factor)
    return count


@inline
def describe_piece(
    graph: Graph,
    sources: Sources,
    record: int,
    pieces: Pieces,
    head: int,
    draft: Draft,
    position: int,
) -> None:
    """Write the piece's shape from `position` on, and its addresses."""
    draft.tally[POSITION], draft.tally[HUB] = position, NONE
    draft.tally[VARIABLES] = draft.tally[FACTORS] = 0
    factor = i64(pieces.factors.first[u64(head)])
    while factor != NONE:
        if graph.kind[u64(factor)] == TABLE:
            begin_factor(draft, i64(graph.offset[u64(factor)]))
            for entry in range(graph.scope_start[u64(factor)], graph.scope_start[u64(factor + 1)]):
                node, stride = (
                    i64(graph.scope_node[u64(entry)]),
                    i64(graph.scope_stride[u64(entry)]),
                )
                add_node(draft, node, i64(graph.states[u64(node)]), stride)
            end_factor(draft)
        elif graph.kind[u64(factor)] < GAUSSIAN:
            describe_gate(graph, factor, draft)
        else:
            source = sources.lead[
                u64(record - sources.first_record), u64(graph.column[u64(factor)])
            ]
            if source != NONE:
                _describe_source(graph, sources, source, draft)
        factor = pieces.factors.following[u64(factor)]


@inline
def _describe_source(graph: Graph, sources: Sources, source: int, draft: Draft) -> None:
    begin_factor(draft, graph.size + sources.cell_start[u64(source)])
    stride = i64(1)
    for entry in range(sources.scope_start[u64(source)] + 1, sources.scope_start[u64(source + 1)]):
        node = i64(sources.scope[u64(entry)])
        add_node(draft, node, i64(graph.states[u64(node)]), stride)
        stride *= graph.states[u64(node)]
    end_factor(draft)
