"""Causal-independence factors, over too many parents for a table. Each record gets a chain of small
factors instead, with a link only for the parents that need one there.

A MAX factor's child takes the highest of several levels: a leak's, and one from each parent. With K
levels, its values are, from its offset:

    leak[level]; state_of[level, child's state]; then link[state, level before, level after]

for each parent, which starts at that parent's stride. Level 0 is the child's distinguished state,
which is its first or its last.

A COUNT factor's child depends on how many of its n parents are in each of their m states. Its
values are a table over those counts (but the first state's), each from 0 to n, and over the child.
In place of a distinguished state the child has that table's size. After the table follows
`add[counted state - 1, count before, state, count after]`, which holds ones and zeros.
"""

import numpy as np

from bnfit.engine.discrete.signatures import (
    Draft,
    add_node,
    add_variable,
    begin_factor,
    end_factor,
    new_variable,
)
from bnfit.engine.factor_graph import COUNT, MAX, Graph
from bnfit.engine.runtime.containers import NONE
from bnfit.engine.runtime.jit import i64, inline, noinline


def component_room(graph: Graph) -> tuple[int, int, int]:
    """The most variables, factors and scope entries that one component can have."""
    chained = np.flatnonzero((graph.kind == COUNT) | (graph.kind == MAX))
    members = np.diff(graph.scope_start)[chained]
    first_parents = graph.scope_node[graph.scope_start[chained]]
    chains = np.where(graph.kind[chained] == MAX, 1, graph.states[first_parents])
    links = int(((members + 1) * chains).sum())
    return len(graph.states) + links, len(graph.child) + links, len(graph.scope_node) + 3 * links


@noinline
def describe_chain(graph: Graph, factor: int, draft: Draft) -> None:
    if graph.kind[factor] == COUNT:
        _describe_count(graph, factor, draft)
    else:
        _describe_max(graph, factor, draft)


@inline
def count_stride(graph: Graph, factor: int, state: int) -> int:
    """What one more parent in this state adds to a COUNT factor's address."""
    stride = i64(graph.states[graph.child[factor]]) * (state > 0)
    for _ in range(1, state):
        stride *= graph.scope_start[factor + 1] - graph.scope_start[factor]
    return stride


@inline
def _describe_max(graph: Graph, factor: int, draft: Draft) -> None:
    child, last = i64(graph.child[factor]), graph.scope_start[factor + 1] - 1
    offset, levels = i64(graph.offset[factor]), i64(graph.states[child])
    # No level on the way is above the child's own.
    seen = draft.state[child]
    reach = levels if seen < 0 else abs(seen - graph.scope_distinguished[last]) + 1
    level = _level_variable(draft, child, reach)
    begin_factor(draft, offset)
    add_variable(draft, level, reach, i64(1))
    end_factor(draft)
    # Observed causes come first, so that records with like numbers of each have one signature.
    for hidden in (False, True):
        for entry in range(graph.scope_start[factor], last):
            parent = i64(graph.scope_node[entry])
            state = draft.state[parent]
            if (state < 0) == hidden and state != graph.scope_distinguished[entry]:
                begin_factor(draft, offset + graph.scope_stride[entry])
                add_node(draft, parent, levels * levels)
                add_variable(draft, level, reach, levels)
                if reach > 1:
                    level = new_variable(draft, child)
                    add_variable(draft, level, reach, i64(1))
                end_factor(draft)
    begin_factor(draft, offset + levels)
    add_variable(draft, level, reach, levels)
    add_node(draft, child, i64(1))
    end_factor(draft)


@inline
def _level_variable(draft: Draft, child: int, reach: int) -> int:
    """A child in its distinguished state leaves its parents independent. One variable of one
    state, shared by the whole component, then keeps the component connected at no cost."""
    if reach > 1:
        return new_variable(draft, child)
    if draft.cursor.unit_variable == NONE:
        draft.cursor.unit_variable = new_variable(draft, child)
    return draft.cursor.unit_variable


@inline
def _describe_count(graph: Graph, factor: int, draft: Draft) -> None:
    first, last = graph.scope_start[factor], graph.scope_start[factor + 1] - 1
    child, states = i64(graph.child[factor]), i64(graph.states[graph.scope_node[first]])
    span, address = i64(last - first + 1), i64(graph.offset[factor])
    # The counters of one parent are numbered together: one for each state but the first.
    counters, hidden = NONE, 0
    for entry in range(first, last):
        parent = i64(graph.scope_node[entry])
        if draft.state[parent] >= 0:
            address += count_stride(graph, factor, i64(draft.state[parent]))
            continue
        before, hidden, counters = counters, hidden + 1, draft.cursor.variables
        for _ in range(states - 1):
            new_variable(draft, child)
        for counted in range(states - 1):
            adder = (
                graph.offset[factor]
                + graph.scope_distinguished[last]
                + counted * span * states * span
            )
            begin_factor(draft, adder)
            add_node(draft, parent, span)
            if before != NONE:
                add_variable(draft, before + counted, hidden, states * span)
            add_variable(draft, counters + counted, hidden + 1, i64(1))
            end_factor(draft)
    begin_factor(draft, address)
    for counted in range(states - 1 if hidden else 0):
        stride = count_stride(graph, factor, counted + 1)
        add_variable(draft, counters + counted, hidden + 1, stride)
    add_node(draft, child, i64(1))
    end_factor(draft)
