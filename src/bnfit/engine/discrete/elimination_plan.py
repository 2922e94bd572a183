"""Turn a component's signature into a plan: one step for each variable, by bucket elimination.

A step multiplies its operands (factors, and the messages of earlier steps) and sums one variable
out. A step's *signature* is its arithmetic without its addresses:

    axes, operands, the states along each axis, then each operand's stride along each axis

The first axis is the fastest and the one summed out. A plan lists, for each step, its signature and
its operands' slots: a factor's slot is its number, and messages take the slots after those.
"""

from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.elimination_order import Scopes, Search, scopes_for, search_for
from bnfit.engine.discrete.signatures import ENTRY_WORDS, STATES, STRIDE, VARIABLE
from bnfit.engine.runtime.containers import NONE, Queues, enqueue, int32_buffer, queues, span
from bnfit.engine.runtime.jit import i64, inline, noinline, u64
from bnfit.engine.runtime.key_table import KeyTable, has_room, intern, key_start
from bnfit.utils.arrays import Ints

AXES, OPERANDS, AXIS_STATES = range(3)
"""Where each lies in a step's signature."""

_GROUP = 4


class Planner(NamedTuple):
    scopes: Scopes
    search: Search
    buckets: Queues  # by step: the slots that it multiplies
    step_of: Ints  # (variables,) the step that sums the variable out
    unary_factors: Ints  # by step: its factors that hold no other variable
    axis_of: Ints  # (variables,) its axis in the step being planned, or NONE


def planner_for(variables: int, factors: int, entries: int) -> Planner:
    return Planner(
        scopes_for(variables, 2 * factors, entries + factors),
        search_for(variables, factors, entries),
        queues(variables, 2 * factors + variables),
        step_of=int32_buffer(variables),
        unary_factors=int32_buffer(variables),
        axis_of=np.full(variables, NONE, np.int32),
    )


@inline
def load_signature(scopes: Scopes, words: Ints, position: int) -> None:
    """Unpack a component of `scopes.size`, as `signatures` lays it out."""
    entry = scopes.start[0] = 0
    for factor in range(scopes.size.factors):
        hidden = words[u64(position)]
        position += 1
        for _ in range(hidden):
            variable = scopes.member[u64(entry)] = words[u64(position + VARIABLE)]
            scopes.states[u64(variable)] = words[u64(position + STATES)]
            scopes.stride[u64(entry)] = words[u64(position + STRIDE)]
            position += ENTRY_WORDS
            entry += 1
        scopes.start[factor + 1] = entry


@noinline
def write_plan(planner: Planner, signatures: KeyTable, plan: Ints, position: int) -> int:
    """Plan the loaded component in the chosen order. Returns its end, or NONE for no room."""
    variables, factors = planner.scopes.size.variables, planner.scopes.size.factors
    for step in range(variables):
        planner.step_of[u64(planner.search.best[step])] = step
        planner.buckets.first[step] = NONE
        planner.unary_factors[step] = 0
    for factor in range(factors):
        if len(span(planner.scopes.start, factor)) == 1:
            planner.unary_factors[u64(_first_step(planner, factor))] += 1
    message, position = _plan_groups(planner, signatures, plan, position)
    if position == NONE:
        return NONE
    for slot in range(message):
        if slot >= factors or not _is_grouped(planner, slot):
            enqueue(planner.buckets, _first_step(planner, slot), slot)
    for step in range(variables):
        operands = _gather_message(planner, step, message, plan, position + 1)
        plan[u64(position)] = signature = _intern_step(planner, step, message, operands, signatures)
        if signature == NONE:
            return NONE
        position += 1 + operands
        if step + 1 < variables:
            enqueue(planner.buckets, _first_step(planner, message), message)
        message += 1
    return position


@inline
def _plan_groups(planner: Planner, table: KeyTable, plan: Ints, position: int) -> tuple[int, int]:
    """Multiply the many unary factors of a variable a few at a time, summing nothing out.

    Records seldom agree on all the children of a latent class, but often on four of them, and
    equal steps are computed once. Returns the next slot and position.
    """
    scopes, buckets, message = planner.scopes, planner.buckets, planner.scopes.size.factors
    for factor in range(scopes.size.factors):
        if _is_grouped(planner, factor):
            enqueue(buckets, _first_step(planner, factor), factor)
    for step in range(scopes.size.variables):
        variable = planner.search.best[step]
        while buckets.first[step] != NONE:
            if not has_room(table, AXIS_STATES + 2 * (1 + _GROUP)):
                return message, NONE
            stop, operands = begin_product(table, i64(scopes.states[variable])), 0
            while operands < _GROUP and buckets.first[step] != NONE:
                factor = buckets.first[step]
                buckets.first[step] = buckets.following[factor]
                operands += 1
                plan[position + operands] = factor
                stop = _put_axes(table, stop, i64(0), i64(scopes.stride[scopes.start[factor]]))
            table.words[key_start(table) + OPERANDS] = operands
            plan[position] = intern(table, stop)
            position += 1 + operands
            entry = scopes.start[message]
            scopes.member[entry], scopes.stride[entry] = variable, 1
            message += 1
            scopes.start[message] = entry + 1
    return message, position


@inline
def begin_product(table: KeyTable, cells: int) -> int:
    """Write the signature of a step that sums over an axis of one state, and so keeps all its
    cells. With no operands yet, those are ones. Returns its end."""
    start = key_start(table)
    table.words[start + AXES], table.words[start + OPERANDS] = 2, 0
    return _put_axes(table, start + AXIS_STATES, i64(1), cells)


@inline
def _put_axes(table: KeyTable, position: int, summed: int, kept: int) -> int:
    table.words[position], table.words[position + 1] = summed, kept
    return position + 2


@inline
def _is_grouped(planner: Planner, factor: int) -> bool:
    is_unary = len(span(planner.scopes.start, factor)) == 1
    return is_unary and planner.unary_factors[u64(_first_step(planner, factor))] >= 3 * _GROUP


@inline
def _first_step(planner: Planner, slot: int) -> int:
    """The first step to sum out one of the variables of a factor or message."""
    step = len(planner.step_of)
    for entry in span(planner.scopes.start, slot):
        step = min(step, planner.step_of[u64(planner.scopes.member[entry])])
    return step


@inline
def _gather_message(planner: Planner, step: int, message: int, plan: Ints, position: int) -> int:
    """Number the step's axes, record its message's scope and its slots, and count the slots."""
    scopes = planner.scopes
    planner.axis_of[u64(planner.search.best[step])] = 0
    first = stop = i64(scopes.start[u64(message)])
    stride, operands, slot = 1, 0, planner.buckets.first[step]
    while slot != NONE:
        for entry in span(scopes.start, slot):
            variable = u64(scopes.member[entry])
            if planner.axis_of[variable] == NONE:
                scopes.member[u64(stop)], scopes.stride[u64(stop)] = variable, stride
                stride *= scopes.states[variable]
                stop += 1
                planner.axis_of[variable] = stop - first
        plan[u64(position + operands)] = slot
        operands += 1
        slot = planner.buckets.following[u64(slot)]
    scopes.start[u64(message + 1)] = stop
    return operands


@inline
def _intern_step(planner: Planner, step: int, message: int, operands: int, table: KeyTable) -> int:
    """The number of the step's signature, or NONE for no room."""
    scopes, summed, signature = planner.scopes, u64(planner.search.best[step]), NONE
    axes = 1 + scopes.start[u64(message + 1)] - scopes.start[u64(message)]
    if has_room(table, AXIS_STATES + axes * (1 + operands)):
        start = key_start(table)
        table.words[u64(start + AXES)], table.words[u64(start + OPERANDS)] = axes, operands
        position = start + AXIS_STATES
        table.words[u64(position)] = scopes.states[summed]
        for entry in span(scopes.start, message):
            position += 1
            table.words[u64(position)] = scopes.states[u64(scopes.member[entry])]
        position += 1
        for word in range(axes * operands):
            table.words[u64(position + word)] = 0
        slot = planner.buckets.first[step]
        while slot != NONE:
            for entry in span(scopes.start, slot):
                axis = planner.axis_of[u64(scopes.member[entry])]
                table.words[u64(position + axis)] = scopes.stride[entry]
            position += axes
            slot = planner.buckets.following[u64(slot)]
        signature = intern(table, position)
    planner.axis_of[summed] = NONE
    for entry in span(scopes.start, message):
        planner.axis_of[u64(scopes.member[entry])] = NONE
    return signature


@inline
def step_field(table: KeyTable, signature: int, field: int) -> int:
    return i64(table.words[u64(table.start[u64(signature)] + field)])


@inline
def step_cells(table: KeyTable, signature: int) -> int:
    cells = 1
    for axis in range(step_field(table, signature, AXES)):
        cells *= step_field(table, signature, AXIS_STATES + axis)
    return cells
