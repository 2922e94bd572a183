"""Loopy belief propagation, for components that are too wide to eliminate.

Each factor in turn sends its variables a message, until none moves. The factors' beliefs then stand
for their posteriors, and the Bethe approximation (Yedidia, Freeman and Weiss, 2005) for the
component's log-probability. Both are exact where it has no loop.
"""

import math
from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.signatures import ENTRY_WORDS
from bnfit.engine.runtime.containers import span
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Flags, Floats, Ints, starts_of

_SETTLED = 1e-7  # a message's change; the log-probability's error is about its square
_UNDAMPED_SWEEPS = 40
_MAX_SWEEPS = 400


class LoopyGraph(NamedTuple):
    """One component of a record. An *edge* joins a factor to one of its variables."""

    record: int
    address: Ints  # (factors,)
    factor_start: Ints  # (factors + 1,) into the edges
    variable: Ints  # (edges,)
    stride: Ints
    factor: Ints
    message_start: Ints  # (edges + 1,) a message has a number for each of the variable's states
    variable_start: Ints  # (variables + 1,) into the next one
    edges: Ints

    @property
    def cells(self) -> int:
        states = np.diff(self.message_start)
        return int(np.multiply.reduceat(states, self.factor_start[:-1]).sum())


def loopy_graph(record: int, words: Ints, addresses: Ints) -> LoopyGraph:
    """From words that start with a component's signature."""
    sizes, heads, position = [], [], 0
    for _ in addresses:
        sizes.append(int(words[position]))
        heads.append(position)
        position += 1 + ENTRY_WORDS * sizes[-1]
    variable, states, stride = np.delete(words[:position], heads).reshape(-1, ENTRY_WORDS).T
    factor = np.repeat(np.arange(len(sizes)), sizes)
    by_variable = starts_of(np.bincount(variable)), np.argsort(variable, kind="stable")
    arrays = addresses, starts_of(sizes), variable, stride, factor, starts_of(states), *by_variable
    return LoopyGraph(record, *(np.array(each, np.int32) for each in arrays))


class _Buffers(NamedTuple):
    values: Floats
    counts: Floats
    outgoing: Floats  # by edge and state: to the variable
    incoming: Floats  # alike: from the variable's other factors
    fresh: Floats  # alike
    is_stale: Flags  # (factors,)
    state: Ints  # (edges,)


def propagate(graph: LoopyGraph, values: Floats, weight: float, counts: Floats) -> float:
    """Add the component's expected counts to `counts`, and return its log-probability."""
    outgoing, incoming, fresh = np.ones((3, graph.message_start[-1]))
    stale, state = np.ones(len(graph.address), np.bool_), np.zeros(len(graph.variable), np.int64)
    buffers = _Buffers(values, counts, outgoing, incoming, fresh, stale, state)
    return _propagate(graph, weight, buffers)


@kernel
def _propagate(graph: LoopyGraph, weight: float, buffers: _Buffers) -> float:
    factors = len(graph.address)
    for sweep in range(_MAX_SWEEPS):
        has_moved = False
        for turn in range(factors):
            factor = turn if sweep % 2 else factors - 1 - turn
            if buffers.is_stale[factor]:
                _receive(graph, factor, buffers)
                if _sum_cells(graph, factor, 0.0, buffers) == 0.0:
                    return -math.inf
                has_moved |= _send(graph, factor, 0.5 * (sweep >= _UNDAMPED_SWEEPS), buffers)
        if not has_moved:
            break
    total = 0.0
    for factor in range(factors):
        _receive(graph, factor, buffers)
        mass = _sum_cells(graph, factor, 0.0, buffers)
        if mass == 0.0:
            return -math.inf
        _sum_cells(graph, factor, weight / mass, buffers)
        total += math.log(mass) + _variables_terms(graph, factor, buffers)
    return total


@inline
def _receive(graph: LoopyGraph, factor: int, buffers: _Buffers) -> None:
    for edge in range(graph.factor_start[factor], graph.factor_start[factor + 1]):
        entries = span(graph.message_start, edge)
        for entry in entries:
            buffers.incoming[entry] = 1.0
        for position in span(graph.variable_start, graph.variable[edge]):
            if graph.edges[position] != edge:
                theirs, top = u64(graph.message_start[graph.edges[position]]) - entries.start, 0.0
                for entry in entries:
                    buffers.incoming[entry] *= buffers.outgoing[theirs + entry]
                    top = max(top, buffers.incoming[entry])
                if 0.0 < top < 1e-3:
                    for entry in entries:
                        buffers.incoming[entry] /= top


@inline
def _sum_cells(graph: LoopyGraph, factor: int, share: float, buffers: _Buffers) -> float:
    """Leave the new messages in `fresh`, add `share` of the belief to `counts`, give its mass."""
    first, stop = i64(graph.factor_start[factor]), i64(graph.factor_start[factor + 1])
    for entry in range(u64(graph.message_start[first]), u64(graph.message_start[stop])):
        buffers.fresh[entry] = 0.0
    address, mass, carried = i64(graph.address[factor]), 0.0, first
    while carried < stop:
        belief = buffers.values[u64(address)]
        for edge in range(u64(first), u64(stop)):
            others = buffers.values[u64(address)]
            for other in range(u64(first), u64(stop)):
                message = buffers.incoming[u64(graph.message_start[other] + buffers.state[other])]
                others *= 1.0 if other == edge else message
            own = u64(graph.message_start[edge] + buffers.state[edge])
            buffers.fresh[own] += others
            belief = others * buffers.incoming[own]
        mass += belief
        if share:
            buffers.counts[u64(address)] += share * belief
        carried = first
        while carried < stop:  # on to the next cell, as an odometer turns
            states = graph.message_start[u64(carried + 1)] - graph.message_start[u64(carried)]
            buffers.state[u64(carried)] += 1
            address += graph.stride[u64(carried)]
            if buffers.state[u64(carried)] < states:
                break
            buffers.state[u64(carried)] = 0
            address -= states * graph.stride[u64(carried)]
            carried += 1
    return mass


@inline
def _send(graph: LoopyGraph, factor: int, damping: float, buffers: _Buffers) -> bool:
    """Returns whether any message moved, and marks the factors that hear it."""
    has_moved = False
    for edge in range(graph.factor_start[factor], graph.factor_start[factor + 1]):
        entries = span(graph.message_start, edge)
        total = change = 0.0
        for entry in entries:
            total += buffers.fresh[entry]
        for entry in entries:
            new, old = buffers.fresh[entry] / total, buffers.outgoing[entry]
            step = (1.0 - damping) * (new - old)
            buffers.outgoing[entry] = old + step if damping else new
            change = max(change, abs(step))
        if change > _SETTLED:
            has_moved, variable = True, graph.variable[edge]
            for position in span(graph.variable_start, variable):
                buffers.is_stale[graph.factor[graph.edges[position]]] = True
    buffers.is_stale[factor] = has_moved and damping > 0.0
    return has_moved


@inline
def _variables_terms(graph: LoopyGraph, factor: int, buffers: _Buffers) -> float:
    """What the factor's edges add to the Bethe sum, with their share of each variable's term."""
    total = 0.0
    for edge in range(graph.factor_start[factor], graph.factor_start[factor + 1]):
        entries = span(graph.message_start, edge)
        variable, mass = graph.variable[edge], 0.0
        degree = graph.variable_start[variable + 1] - graph.variable_start[variable]
        for entry in entries:
            mass += buffers.fresh[entry] * buffers.incoming[entry]
        for entry in entries:
            belief = buffers.fresh[entry] * buffers.incoming[entry] / mass
            if belief > 0.0:
                incoming = math.log(buffers.incoming[entry])
                total += belief * ((1 - 1 / degree) * math.log(belief) - incoming)
    return total
