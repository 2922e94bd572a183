"""Cut records into pieces, and collect the distinct elimination steps that they need.

A step is its kind and its operands: addresses in the flat array, or `~step` for a message. Equal
steps are kept once. So equal pieces merge, and unequal ones still share the parts that they have
in common. Work stops whenever a buffer fills, which bounds memory, and goes on with empty ones.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.causal_independence import piece_room
from bnfit.engine.discrete.components import Pieces, describe_piece, find_pieces, pieces_for
from bnfit.engine.discrete.elimination_order import MAX_CELLS, choose_order
from bnfit.engine.discrete.elimination_plan import (
    Planner,
    kind_cells,
    kind_operands,
    load_shape,
    planner_for,
    probe_kind,
    write_plan,
)
from bnfit.engine.discrete.loopy import Loose, loose_piece
from bnfit.engine.discrete.signatures import FACTORS, POSITION, SHAPE, VARIABLES, Draft, Sources
from bnfit.engine.factor_graph import Graph
from bnfit.engine.runtime.containers import (
    NONE,
    KeyTable,
    clear,
    has_room,
    intern,
    key_count,
    key_start,
    key_starts,
    key_table,
    words,
)
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Codes, Floats, Ints

CELLS_AT_ONCE = 2**21
WORDS_AT_ONCE = 2**22

_PIECES, _PROBES, _CELLS = range(3)


class TooWideError(Exception):
    """One record's gaps are too entangled for exact inference."""

    def __init__(self, record: int, nodes: list[int], cells: float) -> None:
        super().__init__(record, nodes, cells)
        self.record, self.nodes, self.cells = record, nodes, cells


class Steps(NamedTuple):
    """The steps of a run of records."""

    shapes: KeyTable
    plan_start: Ints  # (shapes + 1,) into `plans`
    plans: Ints
    kinds: KeyTable
    steps: KeyTable
    probed: KeyTable  # the pieces that have probes: a shape and its addresses
    probed_root: Ints  # (those pieces,) the last step
    level: Ints  # (steps,) above the level of every operand
    piece_log: Ints  # (pieces, 2): record, last step
    probe_log: Ints  # (probes, 3): record, factor, step
    draft: Draft  # the piece in hand; its addresses go on to hold the messages of its steps
    longest_shape: int
    widest: float  # the most cells that a piece may take
    tally: Ints
    refused_cells: Floats  # (1,)

    @property
    def pieces(self) -> Ints:
        return self.piece_log[: self.tally[_PIECES]]

    @property
    def probes(self) -> Ints:
        return self.probe_log[: self.tally[_PROBES]]


class Loosening(NamedTuple):
    """Where to put the pieces that would take more than `widest` cells, instead of refusing."""

    widest: float
    pieces: list[Loose]


def cut(
    graph: Graph, codes: Codes, sources: Sources, records: range, loosening: Loosening | None = None
) -> Iterator[Steps]:
    """Yield the steps of these records, a bufferful at a time. Each overwrites the last."""
    room = variables, factors, entries = piece_room(graph)
    pieces, planner = pieces_for(graph), planner_for(*room)
    longest_shape = factors + 3 * entries
    capacity = 2 * longest_shape + min(WORDS_AT_ONCE, 4 * longest_shape * len(records))

    def buffers() -> Steps:
        shapes, addresses = key_table(capacity), words(2 * factors + variables)
        nodes, tally = words(variables), np.zeros(6, np.int64)
        draft = Draft(pieces.state, pieces.variable, nodes, shapes.words, addresses, tally)
        return _steps_for(
            shapes, draft, longest_shape, float(loosening.widest if loosening else MAX_CELLS)
        )

    steps = buffers()
    record, piece = records.start, 0
    while record < records.stop:
        record, piece = _cut(
            graph, codes, sources, record, piece, records.stop, pieces, planner, steps
        )
        if steps.refused_cells[0] and loosening is not None:
            shape, addresses = steps.draft.tally[[SHAPE, FACTORS]]
            words_of = steps.shapes.words[slice(*steps.shapes.start[shape : shape + 2])]
            loosening.pieces.append(
                loose_piece(record, words_of, steps.draft.addresses[:addresses])
            )
            steps.refused_cells[0], piece = 0.0, piece + 1
            continue
        if steps.refused_cells[0]:
            hidden = np.unique(steps.draft.node[: steps.draft.tally[VARIABLES]]).tolist()
            raise TooWideError(record, hidden, float(steps.refused_cells[0]))
        if len(steps.pieces):
            yield steps
        if len(steps.pieces) or len(key_starts(steps.shapes)) > 1:
            for table in steps.shapes, steps.kinds, steps.steps, steps.probed:
                clear(table)
            steps.tally[:] = 0
        elif record < records.stop:
            capacity *= 4
            steps = buffers()


def _steps_for(shapes: KeyTable, draft: Draft, longest_shape: int, widest: float) -> Steps:
    capacity = len(shapes.words)
    plan_start = words(capacity + 1)
    plan_start[0] = 0
    return Steps(
        shapes=shapes,
        plan_start=plan_start,
        plans=words(capacity),
        kinds=key_table(capacity),
        steps=key_table(capacity),
        probed=key_table(capacity),
        probed_root=words(capacity),
        level=words(capacity),
        piece_log=words(2 * capacity).reshape(-1, 2),
        probe_log=words(3 * capacity).reshape(-1, 3),
        draft=draft,
        longest_shape=longest_shape,
        widest=widest,
        tally=np.zeros(3, np.int64),
        refused_cells=np.zeros(1),
    )


@kernel
def _cut(
    graph: Graph,
    codes: Codes,
    sources: Sources,
    first_record: int,
    first_piece: int,
    stop: int,
    pieces: Pieces,
    planner: Planner,
    steps: Steps,
) -> tuple[int, int]:
    """Add pieces until one does not fit, and return which record and piece that was."""
    for record in range(first_record, stop):
        for piece in range(first_piece, find_pieces(graph, codes, record, pieces)):
            head = pieces.heads[u64(piece)]
            if not _add_piece(graph, sources, pieces, head, record, planner, steps):
                return record, piece
        first_piece = 0
    return stop, 0


@inline
def _add_piece(
    graph: Graph,
    sources: Sources,
    pieces: Pieces,
    head: int,
    record: int,
    planner: Planner,
    steps: Steps,
) -> bool:
    if (
        steps.tally[_CELLS] >= CELLS_AT_ONCE
        or steps.tally[_PIECES] == len(steps.piece_log)
        or not has_room(steps.shapes, steps.longest_shape)
    ):
        return False
    start, known = key_start(steps.shapes), key_count(steps.shapes)
    describe_piece(graph, sources, record, pieces, head, steps.draft, start)
    variables, factors = steps.draft.tally[VARIABLES], steps.draft.tally[FACTORS]
    if factors == 0:  # all its hidden nodes are continuous
        return True
    shape = steps.draft.tally[SHAPE] = intern(steps.shapes, steps.draft.tally[POSITION])
    if shape == known and not _plan(planner, shape, variables, factors, steps):
        return False
    if steps.plan_start[u64(shape + 1)] == steps.plan_start[u64(shape)]:  # it was refused before
        steps.refused_cells[0] = math.inf
        return False
    if not (
        has_room(steps.steps, 4 * factors + 2 * variables)
        and has_room(steps.kinds, 4 * factors)
        and has_room(steps.probed, factors + 2)
        and steps.tally[_PROBES] + factors <= len(steps.probe_log)
    ):
        return False
    known, piece = key_count(steps.probed), NONE
    if len(graph.child) > graph.tables:
        piece = _add_probes(graph, pieces, head, record, steps)
    root = i64(steps.probed_root[piece]) if NONE < piece < known else _add_steps(steps)
    steps.probed_root[known] = root
    steps.piece_log[steps.tally[_PIECES], 0] = record
    steps.piece_log[steps.tally[_PIECES], 1] = root
    steps.tally[_PIECES] += 1
    return True


@inline
def _add_steps(steps: Steps) -> int:
    """Carry out the plan of the piece in hand, and return its last step."""
    shape, slot, step = steps.draft.tally[SHAPE], steps.draft.tally[FACTORS], NONE
    position = i64(steps.plan_start[u64(shape)])
    while position < steps.plan_start[u64(shape + 1)]:
        step, position = _add_step(steps, position)
        steps.draft.addresses[u64(slot)] = ~step
        slot += 1
    return step


@inline
def _plan(planner: Planner, shape: int, variables: int, factors: int, steps: Steps) -> bool:
    position = i64(steps.plan_start[shape])
    if position + 2 * (factors + variables) > len(steps.plans):
        return False
    load_shape(planner.scopes, steps.shapes.words, i64(steps.shapes.start[shape]), factors)
    cells = choose_order(planner.scopes, planner.search, variables, factors, steps.widest)
    if cells > steps.widest:
        steps.refused_cells[0], steps.plan_start[shape + 1] = cells, position
        return False
    stop = write_plan(planner, variables, factors, steps.kinds, steps.plans, position)
    steps.plan_start[shape + 1] = stop
    return stop != NONE


@inline
def _add_probes(graph: Graph, pieces: Pieces, head: int, record: int, steps: Steps) -> int:
    """Returns the piece's number among those that have probes, or NONE if it has none."""
    addresses, slot, piece = steps.draft.addresses, 0, NONE
    factor = pieces.factors.first[head]
    while factor != NONE:
        if factor >= graph.tables:
            piece = _number_piece(graph, steps) if piece == NONE else piece
            while addresses[slot] >= 0:
                slot += 1
            position, known = key_start(steps.steps), key_count(steps.steps)
            steps.steps.words[position] = probe_kind(steps.kinds, -graph.offset[factor])
            steps.steps.words[position + 1], steps.steps.words[position + 2] = piece, slot
            step, logged = intern(steps.steps, position + 3), steps.tally[_PROBES]
            steps.level[step], addresses[slot] = 0, ~step
            steps.probe_log[logged, 0] = record
            steps.probe_log[logged, 1] = factor
            steps.probe_log[logged, 2] = step
            steps.tally[_PROBES] += 1
            steps.tally[_CELLS] -= graph.offset[factor] * (step == known)
            slot += 1
        factor = pieces.factors.following[factor]
    return piece


@inline
def _number_piece(graph: Graph, steps: Steps) -> int:
    start, factors = key_start(steps.probed), steps.draft.tally[FACTORS]
    if not graph.shares_probes:
        steps.probed.words[start] = steps.tally[_PIECES]
        return intern(steps.probed, start + 1)
    steps.probed.words[start] = steps.draft.tally[SHAPE]
    for slot in range(factors):
        steps.probed.words[u64(start + 1 + slot)] = steps.draft.addresses[u64(slot)]
    return intern(steps.probed, start + 1 + factors)


@inline
def _add_step(steps: Steps, position: int) -> tuple[int, int]:
    """Carry out the plan's step at `position`. Returns its number and the next position."""
    table = steps.steps
    start, known = key_start(table), key_count(table)
    kind = table.words[u64(start)] = i64(steps.plans[u64(position)])
    length = 1 + kind_operands(steps.kinds, kind)
    for word in range(1, length):
        table.words[u64(start + word)] = steps.draft.addresses[
            u64(steps.plans[u64(position + word)])
        ]
    step = intern(table, start + length)
    if step == known:
        level = 0
        for word in range(start + 1, start + length):
            operand = table.words[u64(word)]
            if operand < 0:
                level = max(level, steps.level[u64(~operand)] + 1)
        steps.level[u64(step)] = level
        steps.tally[_CELLS] += kind_cells(steps.kinds, kind)
    return step, position + length
