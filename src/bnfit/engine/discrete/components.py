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
from bnfit.engine.runtime.jit import at, inlined, wide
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


@inlined
def find_pieces(graph: Graph, codes: Codes, record: int, pieces: Pieces) -> int:
    """Fill `pieces` for one record, and return how many it has."""
    gaps = 0
    for node in range(len(graph.states)):
        state = codes[at(node), at(record)]
        pieces.state[node] = state
        pieces.pruned[node] = False
        pieces.gaps[at(gaps)] = node  # kept only if `gaps` moves on: no branch to mispredict
        gaps += state < 0
    if gaps == 0 and len(graph.max_gates) == 0:
        return 0
    for gap in range(gaps - 1 if graph.infers else -1, -1, -1):
        node = pieces.gaps[at(gap)]
        if _is_barren(graph, pieces, node):
            pieces.pruned[at(node)] = True
        else:
            _join_neighbours(graph, pieces, node)
    for gate in graph.max_gates:  # its causes are hidden even where all its nodes are observed
        if pieces.opened_by[gate] == NONE and _is_observed(graph, pieces, gate):
            pieces.opened_by[gate] = pieces.merged_into[gate] = gate
            pieces.factors.first[gate] = NONE
    return _group_factors(pieces)


@inlined
def _is_observed(graph: Graph, pieces: Pieces, factor: int) -> bool:
    lowest = 0
    for entry in range(graph.scope_start[factor], graph.scope_start[factor + 1]):
        lowest = min(lowest, pieces.state[at(graph.scope_node[at(entry)])])
    return lowest == 0


@inlined
def _is_barren(graph: Graph, pieces: Pieces, node: int) -> bool:
    """Whether a missing node sums to 1. Its children have been judged already."""
    is_needed = graph.wanted[at(node)]
    for touch in range(graph.touch_start[at(node)], graph.touch_start[at(node + 1)]):
        child = graph.child[at(graph.touch_factor[at(touch)])]
        is_needed |= (child != node) & ~pieces.pruned[at(child)]
    return not is_needed


@inlined
def _join_neighbours(graph: Graph, pieces: Pieces, node: int) -> None:
    pieces.merged_into[at(node)] = node
    pieces.factors.first[at(node)] = NONE
    pieces.variable[at(node)] = NONE
    for touch in range(graph.touch_start[at(node)], graph.touch_start[at(node + 1)]):
        factor = at(graph.touch_factor[at(touch)])
        if pieces.pruned[at(graph.child[factor])]:
            continue
        if pieces.opened_by[factor] == NONE:
            pieces.opened_by[factor] = node
        else:
            pieces.merged_into[at(leader(pieces.merged_into, pieces.opened_by[factor]))] = node


@inlined
def _group_factors(pieces: Pieces) -> int:
    opened = 0
    for factor in range(len(pieces.opened_by)):
        pieces.opened[at(opened)] = factor
        opened += pieces.opened_by[factor] != NONE
    count = 0
    for position in range(opened):
        factor = pieces.opened[position]
        head = leader(pieces.merged_into, pieces.opened_by[at(factor)])
        pieces.opened_by[at(factor)] = NONE
        if pieces.factors.first[at(head)] == NONE:
            pieces.heads[at(count)] = head
            count += 1
        enqueue(pieces.factors, head, factor)
    return count


@inlined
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
    factor = wide(pieces.factors.first[at(head)])
    while factor != NONE:
        if graph.kind[at(factor)] == TABLE:
            begin_factor(draft, wide(graph.offset[at(factor)]))
            for entry in range(graph.scope_start[at(factor)], graph.scope_start[at(factor + 1)]):
                node, stride = (
                    wide(graph.scope_node[at(entry)]),
                    wide(graph.scope_stride[at(entry)]),
                )
                add_node(draft, node, wide(graph.states[at(node)]), stride)
            end_factor(draft)
        elif graph.kind[at(factor)] < GAUSSIAN:
            describe_gate(graph, factor, draft)
        else:
            source = sources.lead[at(record - sources.first_record), at(graph.column[at(factor)])]
            if source != NONE:
                _describe_source(graph, sources, source, draft)
        factor = pieces.factors.following[at(factor)]


@inlined
def _describe_source(graph: Graph, sources: Sources, source: int, draft: Draft) -> None:
    begin_factor(draft, graph.size + sources.cell_start[at(source)])
    stride = wide(1)
    for entry in range(sources.scope_start[at(source)] + 1, sources.scope_start[at(source + 1)]):
        node = wide(sources.scope[at(entry)])
        add_node(draft, node, wide(graph.states[at(node)]), stride)
        stride *= graph.states[at(node)]
    end_factor(draft)
