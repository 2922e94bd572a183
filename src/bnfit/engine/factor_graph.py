"""A network as the engine sees it: numbered nodes, and factors that point into one flat array."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from bnfit.utils.arrays import Flags, Ints, starts_of

TABLE, COUNT, MAX, GAUSSIAN, DENSITY = range(5)
"""Kinds of factor. COUNT and MAX are *gates*, which `gates` describes. The last two belong to
continuous nodes, and point at a row of the lines that `moments` describes."""


class Factor(NamedTuple):
    """A table's value is `values[offset + sum(stride * state)]` over its scope.

    Factors may share values, and their counts then add.
    """

    scope: Sequence[int]  # ends with the child
    offset: int
    strides: Sequence[int]
    kind: int = TABLE
    rests: Sequence[int] = ()  # for a MAX gate: the state of each member that means "absent"


class Graph(NamedTuple):
    """Nodes are numbered with parents first, and factor `i` is that of node `i`.

    After those come any *probes*: factors of ones that belong to a single piece. What flows back
    into a probe is that piece's posterior over its scope.
    """

    states: Ints  # (nodes,)
    wanted: Flags  # (nodes,) keep the node even where nothing below it is observed
    kind: Ints  # (factors,)
    child: Ints  # (factors,) a factor is pruned together with this node
    offset: Ints  # (factors,) for a probe: minus its number of cells
    scope_start: Ints  # (factors + 1,) into the next three
    scope_node: Ints
    scope_stride: Ints
    scope_rest: Ints
    touch_start: Ints  # (nodes + 1,) into the next one
    touch_factor: Ints  # the factors that have the node in their scope
    max_gates: Ints  # the factors of that kind
    continuous: Ints  # the nodes that have a row of numbers
    column: Ints  # (nodes,) which row that is, or -1
    tables: int  # the factors before the probes
    size: int  # length of the flat array
    infers: bool  # if not, factors with a missing cell are left out
    shares_probes: bool  # among equal pieces, whose posteriors are equal though not their draws


def table_factor(scope: Sequence[int], states: Sequence[int], offset: int) -> Factor:
    """A row-major table."""
    strides = [1]
    for node in reversed(scope[1:]):
        strides.append(strides[-1] * states[node])
    return Factor(scope, offset, strides[::-1])


def build_graph(
    states: Sequence[int], factors: Sequence[Factor], size: int, wanted: Sequence[int] = ()
) -> Graph:
    nothing = np.empty(0, np.int32)
    empty = Graph(
        states=np.array(states, np.int32),
        wanted=np.isin(np.arange(len(states)), wanted),
        kind=nothing,
        child=nothing,
        offset=nothing,
        scope_start=np.zeros(1, np.int32),
        scope_node=nothing,
        scope_stride=nothing,
        scope_rest=nothing,
        touch_start=nothing,
        touch_factor=nothing,
        max_gates=nothing,
        continuous=nothing,
        column=nothing,
        tables=len(factors),
        size=size,
        infers=True,
        shares_probes=True,
    )
    return _extended(
        empty,
        kind=[factor.kind for factor in factors],
        offset=[factor.offset for factor in factors],
        lengths=[len(factor.scope) for factor in factors],
        nodes=[*chain.from_iterable(factor.scope for factor in factors)],
        strides=[*chain.from_iterable(factor.strides for factor in factors)],
        rests=[*chain.from_iterable(each.rests or [0] * len(each.scope) for each in factors)],
    )


def with_joint_probe(graph: Graph, nodes: Sequence[int]) -> Graph:
    """One probe over these nodes, which must be missing in every record."""
    states = {node: int(graph.states[node]) for node in nodes}
    strides = [math.prod(states[later] for later in nodes[at + 1 :]) for at in range(len(nodes))]
    cells = math.prod(states.values())
    graph = wanting(graph, nodes)
    return _extended(graph, [TABLE], [-cells], [len(nodes)], nodes, strides, [0] * len(nodes))


def wanting(graph: Graph, nodes: Ints | Sequence[int]) -> Graph:
    wanted = graph.wanted.copy()
    wanted[np.asarray(nodes, np.intp)] = True
    return graph._replace(wanted=wanted)


def with_probes(graph: Graph, nodes: Ints, wanted: bool) -> Graph:
    """A probe on each discrete one of these nodes. Unless `wanted`, they may still be pruned."""
    graph = wanting(graph, nodes) if wanted else graph
    nodes = nodes[graph.column[nodes] < 0]
    zeros, ones = np.zeros(len(nodes)), np.ones(len(nodes))
    return _extended(graph, zeros, -graph.states[nodes], ones, nodes, ones, zeros)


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
    kind, offset, lengths = (np.tile(each[-width:], slices) for each in by_factor)
    strides, rests = (
        np.tile(each[entries], slices) for each in (graph.scope_stride, graph.scope_rest)
    )
    nodes = (graph.scope_node[entries] + shifts).ravel()
    return _extended(longer, kind, offset, lengths, nodes, strides, rests)


def _extended(
    graph: Graph,
    kind: object,
    offset: object,
    lengths: object,
    nodes: object,
    strides: object,
    rests: object,
) -> Graph:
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
        scope_rest=joined(graph.scope_rest, rests),
        touch_start=starts_of(touches).astype(np.int32),
        touch_factor=scope_factor[np.argsort(scope_node, kind="stable")],
        max_gates=np.flatnonzero(kinds == MAX).astype(np.int32),
        continuous=np.flatnonzero(is_continuous).astype(np.int32),
        column=np.where(is_continuous, is_continuous.cumsum() - 1, -1).astype(np.int32),
    )
