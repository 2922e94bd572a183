"""Loopy belief propagation, for pieces that are too wide to eliminate.

Each factor in turn sends its variables a message, until none moves. The factors' beliefs then stand
for their posteriors, and the Bethe approximation (Yedidia, Freeman and Weiss, 2005) for the
piece's log-probability. Both are exact where a piece has no loop.
"""

import math
from typing import NamedTuple

import numpy as np

from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Flags, Floats, Ints, starts_of

_SETTLED = 1e-7  # a message's change; the log-probability's error is about its square
_UNDAMPED_SWEEPS = 40
_MAX_SWEEPS = 400


class Loose(NamedTuple):
    """One record's piece. An *edge* joins a factor to one of its variables."""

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


def loose_piece(record: int, shape: Ints, addresses: Ints) -> Loose:
    """From a piece as `shapes` lays it out."""
    sizes, is_edge, position = [], np.ones(len(shape), np.bool_), 0
    for _ in addresses:
        sizes.append(int(shape[position]))
        is_edge[position] = False
        position += 1 + 3 * sizes[-1]
    variable, states, stride = shape[is_edge].reshape(-1, 3).T
    factor = np.repeat(np.arange(len(sizes)), sizes)
    by_variable = starts_of(np.bincount(variable)), np.argsort(variable, kind="stable")
    arrays = addresses, starts_of(sizes), variable, stride, factor, starts_of(states), *by_variable
    return Loose(record, *(np.array(each, np.int32) for each in arrays))


class _Scratch(NamedTuple):
    sent: Floats  # by edge and state: to the variable
    heard: Floats  # alike: from the variable's other factors
    fresh: Floats  # alike
    is_stale: Flags  # (factors,)
    state: Ints  # (edges,)


def propagate(piece: Loose, values: Floats, weight: float, flow: Floats) -> float:
    """Add the piece's expected counts to `flow`, and return its log-probability."""
    sent, heard, fresh = np.ones((3, piece.message_start[-1]))
    stale, state = np.ones(len(piece.address), np.bool_), np.zeros(len(piece.variable), np.int64)
    return _propagate(piece, values, weight, flow, _Scratch(sent, heard, fresh, stale, state))


@kernel
def _propagate(
    piece: Loose, values: Floats, weight: float, flow: Floats, scratch: _Scratch
) -> float:
    factors = len(piece.address)
    for sweep in range(_MAX_SWEEPS):
        has_moved = False
        for turn in range(factors):
            factor = turn if sweep % 2 else factors - 1 - turn
            if scratch.is_stale[factor]:
                _listen(piece, factor, scratch)
                if _sum_cells(piece, factor, values, 0.0, flow, scratch) == 0.0:
                    return -math.inf
                has_moved |= _send(piece, factor, 0.5 * (sweep >= _UNDAMPED_SWEEPS), scratch)
        if not has_moved:
            break
    total = 0.0
    for factor in range(factors):
        _listen(piece, factor, scratch)
        mass = _sum_cells(piece, factor, values, 0.0, flow, scratch)
        if mass == 0.0:
            return -math.inf
        _sum_cells(piece, factor, values, weight / mass, flow, scratch)
        total += math.log(mass) + _variables_terms(piece, factor, scratch)
    return total


@inline
def _listen(piece: Loose, factor: int, scratch: _Scratch) -> None:
    for edge in range(piece.factor_start[factor], piece.factor_start[factor + 1]):
        first, stop = u64(piece.message_start[edge]), u64(piece.message_start[edge + 1])
        for entry in range(first, stop):
            scratch.heard[entry] = 1.0
        variable = piece.variable[edge]
        for position in range(piece.variable_start[variable], piece.variable_start[variable + 1]):
            if piece.edges[position] != edge:
                theirs, top = u64(piece.message_start[piece.edges[position]]) - first, 0.0
                for entry in range(first, stop):
                    scratch.heard[entry] *= scratch.sent[theirs + entry]
                    top = max(top, scratch.heard[entry])
                if 0.0 < top < 1e-3:
                    for entry in range(first, stop):
                        scratch.heard[entry] /= top


@inline
def _sum_cells(
    piece: Loose, factor: int, values: Floats, share: float, flow: Floats, scratch: _Scratch
) -> float:
    """Leave the new messages in `fresh`, add `share` of the belief to `flow`, return its mass."""
    first, stop = i64(piece.factor_start[factor]), i64(piece.factor_start[factor + 1])
    for entry in range(u64(piece.message_start[first]), u64(piece.message_start[stop])):
        scratch.fresh[entry] = 0.0
    address, mass, carried = i64(piece.address[factor]), 0.0, first
    while carried < stop:
        belief = values[u64(address)]
        for edge in range(u64(first), u64(stop)):
            others = values[u64(address)]
            for other in range(u64(first), u64(stop)):
                heard = scratch.heard[u64(piece.message_start[other] + scratch.state[other])]
                others *= 1.0 if other == edge else heard
            own = u64(piece.message_start[edge] + scratch.state[edge])
            scratch.fresh[own] += others
            belief = others * scratch.heard[own]
        mass += belief
        if share:
            flow[u64(address)] += share * belief
        carried = first
        while carried < stop:  # on to the next cell, as an odometer turns
            states = piece.message_start[u64(carried + 1)] - piece.message_start[u64(carried)]
            scratch.state[u64(carried)] += 1
            address += piece.stride[u64(carried)]
            if scratch.state[u64(carried)] < states:
                break
            scratch.state[u64(carried)] = 0
            address -= states * piece.stride[u64(carried)]
            carried += 1
    return mass


@inline
def _send(piece: Loose, factor: int, damping: float, scratch: _Scratch) -> bool:
    """Returns whether any message moved, and marks the factors that hear it."""
    has_moved = False
    for edge in range(piece.factor_start[factor], piece.factor_start[factor + 1]):
        first, stop = u64(piece.message_start[edge]), u64(piece.message_start[edge + 1])
        total = change = 0.0
        for entry in range(first, stop):
            total += scratch.fresh[entry]
        for entry in range(first, stop):
            step = (1.0 - damping) * (scratch.fresh[entry] / total - scratch.sent[entry])
            scratch.fresh[entry] = (
                scratch.sent[entry] + step if damping else scratch.fresh[entry] / total
            )
            change = max(change, abs(step))
        for entry in range(first, stop):
            scratch.sent[entry] = scratch.fresh[entry]
        if change > _SETTLED:
            has_moved, variable = True, piece.variable[edge]
            for position in range(
                piece.variable_start[variable], piece.variable_start[variable + 1]
            ):
                scratch.is_stale[piece.factor[piece.edges[position]]] = True
    scratch.is_stale[factor] = has_moved and damping > 0.0
    return has_moved


@inline
def _variables_terms(piece: Loose, factor: int, scratch: _Scratch) -> float:
    """What the factor's edges add to the Bethe sum, with their share of each variable's term."""
    total = 0.0
    for edge in range(piece.factor_start[factor], piece.factor_start[factor + 1]):
        first, stop = u64(piece.message_start[edge]), u64(piece.message_start[edge + 1])
        variable, mass = piece.variable[edge], 0.0
        degree = piece.variable_start[variable + 1] - piece.variable_start[variable]
        for entry in range(first, stop):
            mass += scratch.fresh[entry] * scratch.heard[entry]
        for entry in range(first, stop):
            belief = scratch.fresh[entry] * scratch.heard[entry] / mass
            if belief > 0.0:
                total += belief * (
                    (1 - 1 / degree) * math.log(belief) - math.log(scratch.heard[entry])
                )
    return total
