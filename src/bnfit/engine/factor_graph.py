"""A network as the engine sees it: numbered nodes, and factors that point into one flat array."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnfit.utils.arrays import Flags, Ints, starts_of

TABLE, COUNT, MAX, GAUSSIAN, DENSITY = range(5)
"""Kinds of factor. `causal_independence` describes COUNT and MAX. The last two belong to continuous
nodes, and point at a row of the regressions that `moments` describes."""

_EMPTY = np.empty(0, np.int32)


class Factor(NamedTuple):
    """A table's value is `values[offset + sum(stride * state)]` over its scope.

    Factors may share values, and their counts then add.
    """

    scope: Sequence[int]  # ends with the child
    offset: int
    strides: Sequence[int]
    kind: int = TABLE
    distinguished: Sequence[int] = ()  # for MAX: each member's distinguished state
    is_kept: bool = False  # even where nothing below its node is observed


class Graph(NamedTuple):
    """Nodes are numbered with parents first, and factor `i` is that of node `i`.

    After those come any query factors: factors of ones that belong to a single component. A query
    factor's adjoint is that component's posterior over its scope.
    """

    states: Ints  # (nodes,)
    wanted: Flags  # (nodes,) keep the node even where nothing below it is observed
    tables: int  # the factors before the query factors
    size: int  # length of the flat array
    kind: Ints = _EMPTY  # (factors,)
    child: Ints = _EMPTY  # (factors,) a factor is pruned together with this node
    offset: Ints = _EMPTY  # (factors,) for a query factor: minus its number of cells
    scope_start: Ints = np.zeros(1, np.int32)  # (factors + 1,) into the next three
    scope_node: Ints = _EMPTY
    scope_stride: Ints = _EMPTY
    scope_distinguished: Ints = _EMPTY
    touch_start: Ints = _EMPTY  # (nodes + 1,) into the next one
    touch_factor: Ints = _EMPTY  # the factors that have the node in their scope
    max_factors: Ints = _EMPTY  # the factors of that kind
    continuous: Ints = _EMPTY  # the nodes that have a row of numbers
    column: Ints = _EMPTY  # (nodes,) which row that is, or -1
    infers: bool = True  # if not, factors with a missing cell are left out
    shares_queries: bool = True  # among equal components: their posteriors agree, not their draws


def table_factor(scope: Sequence[int], states: Sequence[int], offset: int) -> Factor:
    """A row-major table."""
    strides = [1]
    for node in reversed(scope[1:]):
        strides.append(strides[-1] * states[node])
    return Factor(scope, offset, strides[::-1])


def build_graph(
    states: Sequence[int], factors: Sequence[Factor], size: int, wanted: Sequence[int] = ()
) -> Graph:
    is_wanted = np.isin(np.arange(len(states)), wanted)
    return _with_factors(Graph(np.array(states, np.int32), is_wanted, len(factors), size), factors)


def with_joint_query(graph: Graph, nodes: Sequence[int]) -> Graph:
    """One query factor over these nodes, which must be missing in every record."""
    states = {node: int(graph.states[node]) for node in nodes}
    strides = [math.prod(states[later] for later in nodes[at + 1 :]) for at in range(len(nodes))]
    query = Factor(nodes, -math.prod(states.values()), strides)
    return _with_factors(wanting(graph, nodes), [query])


def wanting(graph: Graph, nodes: Ints | Sequence[int]) -> Graph:
    wanted = graph.wanted.copy()
    wanted[np.asarray(nodes, np.intp)] = True
    return graph._replace(wanted=wanted)


def with_queries(graph: Graph, nodes: Ints, wanted: bool) -> Graph:
    """A query factor on each discrete one of these nodes. Unless `wanted`, they may be pruned."""
    graph = wanting(graph, nodes) if wanted else graph
    nodes = nodes[graph.column[nodes] < 0]
    zeros, ones = np.zeros(len(nodes)), np.ones(len(nodes))
    return _extended(graph, (zeros, -graph.states[nodes], ones), (nodes, ones, zeros))


def with_more_slices(graph: Graph, width: int, slices: int) -> Graph:
    """Repeat the last `width` nodes and their factors, each time `width` nodes further on."""
    entries = slice(graph.scope_start[-width - 1], None)
    shifts = width * np.arange(1, slices + 1, dtype=np.int32)[:, None]
    longer = graph._replace(
        states=np.append(graph.states, np.tile(graph.states[-width:], slices)),
        wanted=np.append(graph.wanted, np.tile(graph.wanted[-width:], slices)),
        tables=graph.tables + width * slices,
    )
    by_factor = graph.kind, graph.offset, np.diff(graph.scope_start)
    nodes = (graph.scope_node[entries] + shifts).ravel()
    by_entry = graph.scope_stride, graph.scope_distinguished
    others = (np.tile(each[entries], slices) for each in by_entry)
    repeated = [np.tile(each[-width:], slices) for each in by_factor]
    return _extended(longer, repeated, (nodes, *others))


def _with_factors(graph: Graph, factors: Sequence[Factor]) -> Graph:
    kinds, offsets = [each.kind for each in factors], [each.offset for each in factors]
    nodes = [node for each in factors for node in each.scope]
    strides = [stride for each in factors for stride in each.strides]
    distinguished = [at for each in factors for at in each.distinguished or [0] * len(each.scope)]
    lengths = [len(each.scope) for each in factors]
    return _extended(graph, (kinds, offsets, lengths), (nodes, strides, distinguished))


def _extended(graph: Graph, by_factor: Sequence[object], by_entry: Sequence[object]) -> Graph:
    (kind, offset, lengths), (nodes, strides, distinguished) = by_factor, by_entry

    def joined(old: Ints, new: object) -> Ints:
        return np.concatenate([old, np.asarray(new, np.int32)])

    kinds, sizes = joined(graph.kind, kind), joined(np.diff(graph.scope_start), lengths)
    scope_start, scope_node = starts_of(sizes).astype(np.int32), joined(graph.scope_node, nodes)
    scope_factor = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    touches = np.bincount(scope_node, minlength=len(graph.states))
    is_continuous = kinds[: graph.tables] >= GAUSSIAN
    return graph._replace(
        kind=kinds,
        child=scope_node[scope_start[1:] - 1],
        offset=joined(graph.offset, offset),
        scope_start=scope_start,
        scope_node=scope_node,
        scope_stride=joined(graph.scope_stride, strides),
        scope_distinguished=joined(graph.scope_distinguished, distinguished),
        touch_start=starts_of(touches).astype(np.int32),
        touch_factor=scope_factor[np.argsort(scope_node, kind="stable")],
        max_factors=np.flatnonzero(kinds == MAX).astype(np.int32),
        continuous=np.flatnonzero(is_continuous).astype(np.int32),
        column=np.where(is_continuous, is_continuous.cumsum() - 1, -1).astype(np.int32),
    )
