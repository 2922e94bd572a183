"""Lay steps out as blocks of like work, so that the passes run long, predictable loops.

Steps are sorted by level and kind, whatever piece they came from. A block is some *rows* of
`width` cells each: a small step is one row, and a large one is split into many. An operand's value
in a cell is `memory[row's address + map[cell]]`. Maps are shared, so a row stores only addresses.

Memory holds the flat array of values and then every message, in the order computed. The pieces'
own probabilities, the *roots*, come last.
"""

from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.compiling import Steps
from bnfit.engine.discrete.elimination_plan import KIND_HEADER, kind_cells, kind_operands
from bnfit.engine.runtime.containers import (
    KeyTable,
    intern,
    key_count,
    key_start,
    key_starts,
    key_table,
)
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Ints, narrowed, starts_of

BLOCK_CELLS = 1024  # a block's products stay in the first-level cache
ROW_CELLS = 256

BLOCK = np.dtype([(field, np.uint32) for field in ("rows", "width", "states", "operands")])


class Circuit(NamedTuple):
    blocks: np.ndarray  # of BLOCK; `states` consecutive cells sum to one entry of a message
    addresses: Ints  # for each block and operand: where its map starts, then each row's address
    maps: Ints
    cells: int
    depth: int  # levels of steps
    first_root: int
    memory: int  # the end of the roots


class _Kinds(NamedTuple):
    """By kind."""

    row_axes: Ints  # how many of its axes lie within a row
    width: Ints
    rows: Ints
    operands: Ints
    map_room: Ints


def lay_out(steps: Steps, first_message: int) -> tuple[Circuit, Ints]:
    """Build the circuit. Also returns the address of each step's message."""
    kind_starts = key_starts(steps.kinds)
    kinds = _Kinds(*np.empty((len(_Kinds._fields), len(kind_starts)), np.int64))
    _measure(steps.kinds, kinds)
    kind = steps.steps.words[key_starts(steps.steps)]
    is_root = (steps.kinds.words[kind_starts] == 1)[kind]
    level = steps.level[: len(kind)]
    level = np.where(is_root, level.max() + 1, level)
    order = np.lexsort((narrowed(kind), narrowed(level)))
    cells = kinds.rows * kinds.width
    message_cells = cells // steps.kinds.words[kind_starts + KIND_HEADER]
    sorted_kind = kind[order]
    bounds = first_message + starts_of(message_cells[sorted_kind])
    address = np.empty(len(order), np.int64)
    address[order] = bounds[:-1]

    changes = (np.diff(sorted_kind) != 0) | (np.diff(level[order]) != 0)
    run_start = np.concatenate(([0], np.flatnonzero(changes) + 1, [len(order)]))
    uses = np.bincount(kind, minlength=len(cells))
    rows = uses * kinds.rows
    circuit = Circuit(
        blocks=np.empty(rows.sum(), BLOCK),
        addresses=np.empty(2 * (rows * kinds.operands).sum(), np.uint32),
        maps=np.empty((kinds.width * kinds.operands).sum(), np.uint32),
        cells=int((uses * cells).sum()),
        depth=int(level.max()),
        first_root=int(bounds[-1] - np.count_nonzero(is_root)),
        memory=int(bounds[-1]),
    )
    known_maps = _KnownMaps(
        key_table(int(kinds.map_room.sum())), np.zeros(kinds.operands.sum() + 1, np.int64)
    )
    blocks, addresses, maps = _fill(
        steps.kinds, kinds, steps.steps, order, run_start, address, known_maps, circuit
    )
    trimmed = circuit._replace(
        blocks=circuit.blocks[:blocks].copy(),
        addresses=circuit.addresses[:addresses].copy(),
        maps=circuit.maps[:maps].copy(),
    )
    return trimmed, address


class _KnownMaps(NamedTuple):
    keys: KeyTable  # (states, stride) for each axis within a row
    start: Ints  # (maps + 1,) into the circuit's maps


@kernel
def _measure(table: KeyTable, kinds: _Kinds) -> None:
    for kind in range(key_count(table)):
        start, cells = table.start[kind], kind_cells(table, kind)
        # Rows widen with the step, so that a huge one stores few addresses.
        widest = max(ROW_CELLS, cells // ROW_CELLS // 16)
        axes, width = 1, i64(table.words[start + KIND_HEADER])
        while axes < table.words[start]:
            states = table.words[start + KIND_HEADER + axes]
            if width * states > widest:
                break
            axes += 1
            width *= states
        kinds.row_axes[kind] = axes
        kinds.width[kind] = width
        kinds.rows[kind] = cells // width
        kinds.operands[kind] = kind_operands(table, kind)
        kinds.map_room[kind] = 2 * axes * (kinds.operands[kind] + 1)


@kernel
def _fill(
    table: KeyTable,
    kinds: _Kinds,
    steps: KeyTable,
    order: Ints,
    run_start: Ints,
    address: Ints,
    known_maps: _KnownMaps,
    circuit: Circuit,
) -> tuple[int, int, int]:
    """Write the blocks of each run of like steps. Returns how much of each array is used."""
    blocks = position = 0
    for run in range(len(run_start) - 1):
        first_step = run_start[run]
        kind = steps.words[steps.start[order[first_step]]]
        step_rows = kinds.rows[kind]
        run_rows = (run_start[run + 1] - first_step) * step_rows
        block_rows = max(1, BLOCK_CELLS // kinds.width[kind])
        for first_row in range(0, run_rows, block_rows):
            block = circuit.blocks[blocks]
            blocks += 1
            rows = block["rows"] = min(block_rows, run_rows - first_row)
            block["width"] = kinds.width[kind]
            block["states"] = table.words[table.start[kind] + KIND_HEADER]
            block["operands"] = kinds.operands[kind]
            for operand in range(kinds.operands[kind]):
                circuit.addresses[position] = _map_start(
                    table, kind, kinds.row_axes[kind], operand, known_maps, circuit.maps
                )
                position += 1
                step, row = divmod(first_row, step_rows)
                for _ in range(rows):
                    source = steps.words[
                        u64(steps.start[u64(order[first_step + step])] + 1 + operand)
                    ]
                    base = source if source >= 0 else address[u64(~source)]
                    if row:
                        base += _row_offset(table, kind, kinds.row_axes[kind], operand, row)
                    circuit.addresses[u64(position)] = base
                    position += 1
                    row += 1
                    if row == step_rows:
                        step, row = step + 1, 0
    return blocks, position, known_maps.start[key_count(known_maps.keys)]


@inline
def _axis(table: KeyTable, kind: int, operand: int, axis: int) -> tuple[int, int]:
    """The states along one axis of a kind, and the operand's stride along it."""
    start = table.start[kind]
    position = start + KIND_HEADER + axis
    return table.words[position], table.words[position + (1 + operand) * table.words[start]]


@inline
def _row_offset(table: KeyTable, kind: int, row_axes: int, operand: int, row: int) -> int:
    offset = 0
    for axis in range(row_axes, table.words[table.start[kind]]):
        states, stride = _axis(table, kind, operand, axis)
        offset += row % states * stride
        row //= states
    return offset


@inline
def _map_start(
    table: KeyTable, kind: int, row_axes: int, operand: int, known: _KnownMaps, maps: Ints
) -> int:
    """Where the operand's offsets within a row are, after writing them if they are new."""
    position, count = key_start(known.keys), key_count(known.keys)
    for axis in range(row_axes):
        states, stride = _axis(table, kind, operand, axis)
        known.keys.words[position + 2 * axis] = states
        known.keys.words[position + 2 * axis + 1] = stride
    number = intern(known.keys, position + 2 * row_axes)
    start = known.start[number]
    if number == count:
        maps[start] = 0
        size = 1
        for axis in range(row_axes):
            states, stride = _axis(table, kind, operand, axis)
            for cell in range(start + size, start + size * states):
                maps[u64(cell)] = maps[u64(cell - size)] + stride
            size *= states
        known.start[number + 1] = start + size
    return int(start)
