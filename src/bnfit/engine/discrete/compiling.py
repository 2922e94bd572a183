"""Split records into components, and collect the distinct elimination steps that they need.

A step is its signature and its operands: addresses in the flat array, or `~step` for a message.
Equal steps are kept once. So equal components merge, and unequal ones still share what they have in
common. Work stops whenever a buffer fills, which bounds memory, and goes on with empty ones.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete import elimination_plan as planning
from bnfit.engine.discrete.causal_independence import component_room
from bnfit.engine.discrete.components import Components, components_for, describe, find_components
from bnfit.engine.discrete.elimination_order import MAX_CELLS, choose_order
from bnfit.engine.discrete.elimination_plan import OPERANDS, Planner, step_cells, step_field
from bnfit.engine.discrete.loopy import LoopyGraph, loopy_graph
from bnfit.engine.discrete.signatures import CURSOR, ENTRY_WORDS, Draft, VirtualEvidence
from bnfit.engine.factor_graph import Graph
from bnfit.engine.runtime.containers import NONE, Struct, int32_buffer, new_struct, struct_type
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.engine.runtime.key_table import KeyTable, clear, has_room, intern, key_start, key_table
from bnfit.utils.arrays import Codes, Ints

CELLS_AT_ONCE = 2**21
WORDS_AT_ONCE = 2**22

_ROOT = struct_type("record step", np.int32)
_QUERY = struct_type("record factor step", np.int32)
_USED = struct_type("roots queries cells")
_WIDTH = struct_type("allowed refused", np.float64)


class TooWideError(Exception):
    """One record's gaps are too entangled for exact inference."""

    def __init__(self, record: int, nodes: list[int], cells: float) -> None:
        super().__init__(record, nodes, cells)
        self.record, self.nodes, self.cells = record, nodes, cells


class Steps(NamedTuple):
    """The steps of a run of records."""

    components: KeyTable  # their signatures
    signatures: KeyTable  # those of steps
    steps: KeyTable
    queried: KeyTable  # the components that have query factors: a signature and its addresses
    plan_start: Ints  # (components' signatures + 1,) into `plans`
    plans: Ints
    queried_root: Ints  # (queried,) the last step
    level: Ints  # (steps,) above the level of every operand
    root_log: Struct  # an array of _ROOT: each component's last step
    query_log: Struct  # an array of _QUERY: the step that stands for each query factor
    draft: Draft  # the component in hand; its addresses go on to hold the messages of its steps
    longest_signature: int
    used: Struct
    width: Struct  # in cells: the most that a component may take, and what a refused one would

    @property
    def roots(self) -> Struct:
        return self.root_log[: self.used["roots"]]

    @property
    def queries(self) -> Struct:
        return self.query_log[: self.used["queries"]]


class Approximation(NamedTuple):
    """Where to put the components that would take more than `widest` cells, instead of refusing."""

    widest: float
    components: list[LoopyGraph]


class _Input(NamedTuple):
    graph: Graph
    codes: Codes
    evidence: VirtualEvidence
    components: Components  # of the record in hand


def compile_steps(
    graph: Graph, codes: Codes, evidence: VirtualEvidence, records: range, to: Approximation | None
) -> Iterator[Steps]:
    """Yield the steps of these records, a bufferful at a time. Each overwrites the last."""
    room = variables, factors, entries = component_room(graph)
    found, planner = components_for(graph), planning.planner_for(*room)
    given, longest = _Input(graph, codes, evidence, found), factors + ENTRY_WORDS * entries
    nodes, addresses = int32_buffer(variables), int32_buffer(2 * factors + variables)
    cursor, width = new_struct(CURSOR), new_struct(_WIDTH)
    cursor["record"], width["allowed"] = records.start, to.widest if to else MAX_CELLS

    def buffers(size: int) -> Steps:
        tables = [key_table(size) for _ in range(4)]
        lists = [int32_buffer(size + 1), *(int32_buffer(size) for _ in range(3))]
        logs = np.empty(size, _ROOT), np.empty(size, _QUERY)
        out = tables[0].words
        draft = Draft(graph.states, found.state, found.variable, nodes, out, addresses, cursor)
        steps = Steps._make([*tables, *lists, *logs, draft, longest, new_struct(_USED), width])
        steps.plan_start[0] = 0
        return steps

    steps = buffers(2 * longest + min(WORDS_AT_ONCE, 4 * longest * len(records)))
    record, component = records.start, 0
    while record < records.stop:
        component = _compile(given, component, records.stop, planner, steps)
        record = int(cursor["record"])
        if width["refused"]:
            if to is None:
                hidden = np.unique(nodes[: cursor["variables"]]).tolist()
                raise TooWideError(record, hidden, float(width["refused"]))
            signature = steps.components.words[steps.components.start[cursor["signature"]] :]
            to.components.append(loopy_graph(record, signature, addresses[: cursor["factors"]]))
            width["refused"], component = 0.0, component + 1
            continue
        if roots := steps.used["roots"]:
            yield steps
        if record == records.stop:
            break
        if roots or steps.components.state["keys"] > 1:
            for table in steps.components, steps.signatures, steps.steps, steps.queried:
                clear(table)
            steps = steps._replace(used=new_struct(_USED))
        else:
            steps = buffers(4 * len(steps.plans))


@kernel
def _compile(given: _Input, first: int, stop: int, planner: Planner, steps: Steps) -> int:
    """Add components, from the `first` of the cursor's record on, until one does not fit. Returns
    which that was, with the cursor left at its record."""
    cursor, found = steps.draft.cursor, given.components
    while cursor.record < stop:
        count = find_components(given.graph, given.codes, cursor.record, found)
        for component in range(first, count):
            if not _add_component(given, i64(found.heads[u64(component)]), planner, steps):
                return component
        cursor.record, first = cursor.record + 1, 0
    return 0


@inline
def _add_component(given: _Input, head: int, planner: Planner, steps: Steps) -> bool:
    graph, cursor, used = given.graph, steps.draft.cursor, steps.used
    is_full = used.cells >= CELLS_AT_ONCE or used.roots == len(steps.root_log)
    if is_full or not has_room(steps.components, steps.longest_signature):
        return False
    cursor.position, known = key_start(steps.components), steps.components.state.keys
    describe(graph, given.evidence, given.components.factors, head, steps.draft)
    variables, factors = cursor.variables, cursor.factors
    if factors == 0:  # all its hidden nodes are continuous
        return True
    signature = cursor.signature = intern(steps.components, cursor.position)
    if signature == known and not _plan(planner, signature, steps):
        return False
    if steps.plan_start[u64(signature + 1)] == steps.plan_start[u64(signature)]:  # refused before
        steps.width.refused = math.inf
        return False
    if not (
        has_room(steps.steps, 4 * factors + 2 * variables)
        and has_room(steps.signatures, 4 * factors)
        and has_room(steps.queried, factors + 2)
        and used.queries + factors <= len(steps.query_log)
    ):
        return False
    known, queried = steps.queried.state.keys, NONE
    if len(graph.child) > graph.tables:
        queried = _add_queries(graph, given.components, head, steps)
    root = i64(steps.queried_root[queried]) if NONE < queried < known else _add_steps(steps)
    steps.queried_root[known] = root
    logged = steps.root_log[used.roots]
    logged.record, logged.step = cursor.record, root
    used.roots += 1
    return True


@inline
def _plan(planner: Planner, signature: int, steps: Steps) -> bool:
    position, size = i64(steps.plan_start[signature]), planner.scopes.size
    size.variables, size.factors = steps.draft.cursor.variables, steps.draft.cursor.factors
    if position + 2 * (size.factors + size.variables) > len(steps.plans):
        return False
    table = steps.components
    planning.load_signature(planner.scopes, table.words, i64(table.start[signature]))
    cells = choose_order(planner.scopes, planner.search, steps.width.allowed)
    if cells > steps.width.allowed:
        steps.width.refused, steps.plan_start[signature + 1] = cells, position
        return False
    stop = planning.write_plan(planner, steps.signatures, steps.plans, position)
    steps.plan_start[signature + 1] = stop
    return stop != NONE


@inline
def _add_steps(steps: Steps) -> int:
    """Carry out the plan of the component in hand, and return its last step."""
    table, addresses, cursor = steps.steps, steps.draft.addresses, steps.draft.cursor
    position, slot, step = i64(steps.plan_start[u64(cursor.signature)]), cursor.factors, NONE
    stop = steps.plan_start[u64(cursor.signature + 1)]
    while position < stop:
        start, known = key_start(table), table.state.keys
        signature = table.words[u64(start)] = i64(steps.plans[u64(position)])
        length = 1 + step_field(steps.signatures, signature, OPERANDS)
        for word in range(1, length):
            table.words[u64(start + word)] = addresses[u64(steps.plans[u64(position + word)])]
        step = intern(table, start + length)
        if step == known:
            level = 0
            for word in range(start + 1, start + length):
                operand = table.words[u64(word)]
                if operand < 0:
                    level = max(level, steps.level[u64(~operand)] + 1)
            steps.level[u64(step)] = level
            steps.used.cells += step_cells(steps.signatures, signature)
        addresses[u64(slot)] = ~step
        position, slot = position + length, slot + 1
    return step


@inline
def _add_queries(graph: Graph, found: Components, head: int, steps: Steps) -> int:
    """Returns the component's number among those that have query factors, or NONE."""
    table, addresses, slot, queried = steps.steps, steps.draft.addresses, 0, NONE
    factor = found.factors.first[head]
    while factor != NONE:
        if factor >= graph.tables:
            queried = _number_queried(steps, graph.shares_queries) if queried == NONE else queried
            while addresses[slot] >= 0:
                slot += 1
            start, known, cells = key_start(table), table.state.keys, -i64(graph.offset[factor])
            ones = intern(steps.signatures, planning.begin_product(steps.signatures, cells))
            # It has no operands. The words after its signature keep it apart from other queries.
            table.words[start], table.words[start + 1], table.words[start + 2] = ones, queried, slot
            step, logged = intern(table, start + 3), steps.query_log[steps.used.queries]
            logged.record, logged.factor, logged.step = steps.draft.cursor.record, factor, step
            steps.level[step], addresses[slot] = 0, ~step
            steps.used.queries += 1
            steps.used.cells += cells * (step == known)
            slot += 1
        factor = found.factors.following[factor]
    return queried


@inline
def _number_queried(steps: Steps, is_shared: bool) -> int:
    start, cursor = key_start(steps.queried), steps.draft.cursor
    steps.queried.words[start] = cursor.signature if is_shared else steps.used.roots
    factors = cursor.factors if is_shared else 0
    for slot in range(factors):
        steps.queried.words[u64(start + 1 + slot)] = steps.draft.addresses[u64(slot)]
    return intern(steps.queried, start + 1 + factors)
