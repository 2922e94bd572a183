"""Turn a piece's shape into a plan: one step for each variable, by bucket elimination.

A step multiplies its operands (factors, and the messages of earlier steps) and sums one variable
out. Its *kind* is its arithmetic without its addresses:

    axes, operands, the states along each axis, then each operand's stride along each axis

The first axis is the fastest and the one summed out. A plan lists, for each step, its kind and
its operands' slots: a factor's slot is its number, and messages take the slots after those.
"""

from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.elimination_order import Scopes, Search, scopes_for, search_for
from bnfit.engine.runtime.containers import (
    NONE,
    KeyTable,
    Queues,
    enqueue,
    has_room,
    intern,
    key_start,
    queues,
    words,
)
from bnfit.engine.runtime.jit import i64, inline, noinline, u64
from bnfit.utils.arrays import Ints

KIND_HEADER = 2

_GROUP = 4


class Planner(NamedTuple):
    scopes: Scopes
    search: Search
    buckets: Queues  # by step: the slots that it multiplies
    step_of: Ints  # (variables,) the step that sums the variable out
    lone_factors: Ints  # by step: its factors that hold no other variable
    axis_of: Ints  # (variables,) its axis in the step being planned, or NONE


def planner_for(variables: int, factors: int, entries: int) -> Planner:
    return Planner(
        scopes_for(variables, 2 * factors, entries + factors),
        search_for(variables, factors, entries),
        queues(variables, 2 * factors + variables),
        step_of=words(variables),
        lone_factors=words(variables),
        axis_of=np.full(variables, NONE, np.int32),
    )


@inline
def load_shape(scopes: Scopes, shape: Ints, position: int, factors: int) -> None:
    """Unpack a shape, as `shapes` lays it out."""
    entry = 0
    for factor in range(factors):
        scopes.start[factor] = entry
        hidden = shape[u64(position)]
        position += 1
        for _ in range(hidden):
            variable = scopes.member[u64(entry)] = shape[u64(position)]
            scopes.states[u64(variable)] = shape[u64(position + 1)]
            scopes.stride[u64(entry)] = shape[u64(position + 2)]
            position += 3
            entry += 1
    scopes.start[factors] = entry


@noinline
def write_plan(
    planner: Planner, variables: int, factors: int, kinds: KeyTable, plan: Ints, position: int
) -> int:
    """Plan the loaded shape in the chosen order. Returns the plan's end, or NONE for no room."""
    for step in range(variables):
        planner.step_of[u64(planner.search.best[step])] = step
        planner.buckets.first[step] = NONE
        planner.lone_factors[step] = 0
    for factor in range(factors):
        if _is_lone(planner.scopes, factor):
            planner.lone_factors[u64(_first_step(planner, factor))] += 1
    message, position = _plan_groups(planner, variables, factors, kinds, plan, position)
    if position == NONE:
        return NONE
    for slot in range(message):
        if slot >= factors or not _is_grouped(planner, slot):
            enqueue(planner.buckets, _first_step(planner, slot), slot)
    for step in range(variables):
        operands = _gather_message(planner, step, message, plan, position + 1)
        kind = _intern_kind(planner, step, message, operands, kinds)
        if kind == NONE:
            return NONE
        plan[u64(position)] = kind
        position += 1 + operands
        if step + 1 < variables:
            enqueue(planner.buckets, _first_step(planner, message), message)
        message += 1
    return position


@inline
def _plan_groups(
    planner: Planner, variables: int, factors: int, kinds: KeyTable, plan: Ints, position: int
) -> tuple[int, int]:
    """Multiply the many lone factors of a variable a few at a time, summing nothing out.

    Records seldom agree on all the children of a latent class, but often on four of them, and
    equal steps are computed once. Returns the next slot and position.
    """
    scopes, buckets, message = planner.scopes, planner.buckets, factors
    for factor in range(factors):
        if _is_grouped(planner, factor):
            enqueue(buckets, _first_step(planner, factor), factor)
    for step in range(variables):
        variable = planner.search.best[step]
        while buckets.first[step] != NONE:
            if not has_room(kinds, KIND_HEADER + 2 + 2 * _GROUP):
                return message, NONE
            start, operands = _begin_product(kinds, i64(scopes.states[variable])), 0
            while operands < _GROUP and buckets.first[step] != NONE:
                factor = buckets.first[step]
                buckets.first[step] = buckets.following[factor]
                operands += 1
                plan[position + operands] = factor
                kinds.words[start + 2 + 2 * operands] = 0
                kinds.words[start + 3 + 2 * operands] = scopes.stride[scopes.start[factor]]
            kinds.words[start + 1] = operands
            plan[position] = intern(kinds, start + 4 + 2 * operands)
            position += 1 + operands
            entry = scopes.start[message]
            scopes.member[entry], scopes.stride[entry] = variable, 1
            message += 1
            scopes.start[message] = entry + 1
    return message, position


@inline
def _is_lone(scopes: Scopes, factor: int) -> bool:
    return bool(scopes.start[u64(factor + 1)] - scopes.start[u64(factor)] == 1)


@inline
def _is_grouped(planner: Planner, factor: int) -> bool:
    if not _is_lone(planner.scopes, factor):
        return False
    return bool(planner.lone_factors[u64(_first_step(planner, factor))] >= 3 * _GROUP)


@inline
def _first_step(planner: Planner, slot: int) -> int:
    """The first step to sum out one of the variables of a factor or message."""
    scopes = planner.scopes
    step = len(planner.step_of)
    for entry in range(u64(scopes.start[u64(slot)]), u64(scopes.start[u64(slot + 1)])):
        step = min(step, planner.step_of[u64(scopes.member[entry])])
    return step


@inline
def _gather_message(planner: Planner, step: int, message: int, plan: Ints, position: int) -> int:
    """Number the step's axes, record its message's scope and its slots, and count the slots."""
    scopes = planner.scopes
    planner.axis_of[u64(planner.search.best[step])] = 0
    first = stop = i64(scopes.start[u64(message)])
    stride = 1
    operands = 0
    slot = planner.buckets.first[step]
    while slot != NONE:
        for entry in range(u64(scopes.start[u64(slot)]), u64(scopes.start[u64(slot + 1)])):
            variable = u64(scopes.member[entry])
            if planner.axis_of[variable] == NONE:
                scopes.member[u64(stop)] = variable
                scopes.stride[u64(stop)] = stride
                stride *= scopes.states[variable]
                stop += 1
                planner.axis_of[variable] = stop - first
        plan[u64(position + operands)] = slot
        operands += 1
        slot = planner.buckets.following[u64(slot)]
    scopes.start[u64(message + 1)] = stop
    return operands


@inline
def _intern_kind(planner: Planner, step: int, message: int, operands: int, kinds: KeyTable) -> int:
    scopes = planner.scopes
    first = scopes.start[u64(message)]
    axes = 1 + scopes.start[u64(message + 1)] - first
    summed = u64(planner.search.best[step])
    kind = NONE
    if has_room(kinds, KIND_HEADER + axes * (1 + operands)):
        position = key_start(kinds) + KIND_HEADER
        kinds.words[u64(position - 2)] = axes
        kinds.words[u64(position - 1)] = operands
        kinds.words[u64(position)] = scopes.states[summed]
        for axis in range(1, axes):
            variable = scopes.member[u64(first + axis - 1)]
            kinds.words[u64(position + axis)] = scopes.states[u64(variable)]
        position += axes
        for word in range(axes * operands):
            kinds.words[u64(position + word)] = 0
        slot = planner.buckets.first[step]
        while slot != NONE:
            for entry in range(u64(scopes.start[u64(slot)]), u64(scopes.start[u64(slot + 1)])):
                axis = planner.axis_of[u64(scopes.member[entry])]
                kinds.words[u64(position + axis)] = scopes.stride[entry]
            position += axes
            slot = planner.buckets.following[u64(slot)]
        kind = intern(kinds, position)
    planner.axis_of[summed] = NONE
    for entry in range(first, first + axes - 1):
        planner.axis_of[u64(scopes.member[u64(entry)])] = NONE
    return kind


@inline
def probe_kind(kinds: KeyTable, cells: int) -> int:
    """The kind of a step with no operands, whose message is `cells` ones."""
    return intern(kinds, _begin_product(kinds, i64(cells)) + 4)


@inline
def _begin_product(kinds: KeyTable, cells: int) -> int:
    """Start a kind that sums over an axis of one state, and so keeps all its cells."""
    start = key_start(kinds)
    kinds.words[start], kinds.words[start + 1] = 2, 0
    kinds.words[start + 2], kinds.words[start + 3] = 1, cells
    return start


@inline
def kind_operands(kinds: KeyTable, kind: int) -> int:
    return int(kinds.words[u64(kinds.start[u64(kind)] + 1)])


@inline
def kind_cells(kinds: KeyTable, kind: int) -> int:
    start = kinds.start[u64(kind)]
    cells = 1
    for axis in range(kinds.words[u64(start)]):
        cells *= kinds.words[u64(start + KIND_HEADER + axis)]
    return cells
