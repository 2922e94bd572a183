"""Lay steps out as an arithmetic circuit, in batches, so that the passes run long, plain loops.

Steps are sorted by level and signature, whatever component they came from. A batch is some rows of
`width` cells each: a small step is one row, and a large one is split into many. An operand's value
in a cell is `memory[row's address + map[cell]]`. Maps are shared, so a row stores only addresses.

Memory holds the flat array of values and then every message, in the order computed. The components'
own probabilities, the *roots*, come last.
"""

from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.compiling import Steps
from bnfit.engine.discrete.elimination_plan import (
    AXES,
    AXIS_STATES,
    OPERANDS,
    step_cells,
    step_field,
)
from bnfit.engine.runtime.containers import Struct, struct_type
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.engine.runtime.key_table import KeyTable, intern, key_start, key_starts, key_table
from bnfit.utils.arrays import Ints, narrowed, starts_of

_BATCH_CELLS = 1024  # a batch's products stay in the first-level cache
_ROW_CELLS = 256
_BATCH = struct_type("rows width states operands", np.uint32)
_TILING = struct_type("signature axes row_axes rows width states operands")
"""How the steps of one signature split into rows: their first `row_axes` lie within a row."""


class Circuit(NamedTuple):
    batches: Struct  # an array of _BATCH; `states` consecutive cells sum to one entry of a message
    addresses: Ints  # for each batch and operand: where its map starts, then each row's address
    maps: Ints
    cells: int
    depth: int  # levels of steps
    first_root: int
    memory: int  # the end of the roots


class _Schedule(NamedTuple):
    steps: KeyTable
    order: Ints
    run_start: Ints  # into the former, for each run of like steps
    address: Ints  # of each step's message


class _KnownMaps(NamedTuple):
    keys: KeyTable  # (states, stride) for each axis within a row
    start: Ints  # (maps + 1,) into the circuit's maps


def lay_out(steps: Steps, first_message: int) -> tuple[Circuit, Ints]:
    """Build the circuit. Also returns the address of each step's message."""
    tilings = np.empty(len(key_starts(steps.signatures)), _TILING)
    _tile(steps.signatures, tilings)
    operands, cells = tilings["operands"], tilings["rows"] * tilings["width"]
    signature = steps.steps.words[key_starts(steps.steps)]
    is_root, level = (tilings["axes"] == 1)[signature], steps.level[: len(signature)]
    depth = int(level.max()) + 1
    level = np.where(is_root, depth, level)
    order = np.lexsort((narrowed(signature), narrowed(level)))
    in_order, levels = signature[order], level[order]
    bounds = first_message + starts_of((cells // tilings["states"])[in_order])
    address = np.empty(len(order), np.int64)
    address[order] = bounds[:-1]

    changes = (in_order[1:] != in_order[:-1]) | (levels[1:] != levels[:-1])
    run_start = np.concatenate(([0], np.flatnonzero(changes) + 1, [len(order)]))
    uses = np.bincount(signature, minlength=len(cells))
    rows = uses * tilings["rows"]
    circuit = Circuit(
        batches=np.empty(rows.sum(), _BATCH),
        addresses=np.empty(2 * (rows @ operands), np.uint32),
        maps=np.empty(tilings["width"] @ operands, np.uint32),
        cells=int(uses @ cells),
        depth=depth,
        first_root=int(bounds[-1] - np.count_nonzero(is_root)),
        memory=int(bounds[-1]),
    )
    room = 2 * int(tilings["row_axes"] @ (operands + 1))
    known = _KnownMaps(key_table(room), np.zeros(operands.sum() + 1, np.int64))
    schedule = _Schedule(steps.steps, order, run_start, address)
    used = _fill(steps.signatures, tilings, schedule, known, circuit)
    batches, addresses, maps = (each[:n].copy() for each, n in zip(circuit[:3], used, strict=True))
    return circuit._replace(batches=batches, addresses=addresses, maps=maps), address


@kernel
def _tile(table: KeyTable, tilings: Struct) -> None:
    for signature in range(len(tilings)):
        tiling, cells = tilings[signature], step_cells(table, signature)
        tiling.signature, tiling.axes = signature, step_field(table, signature, AXES)
        tiling.operands = step_field(table, signature, OPERANDS)
        tiling.states = step_field(table, signature, AXIS_STATES)
        # Rows widen with the step, so that a huge one stores few addresses.
        widest, axes, width = max(_ROW_CELLS, cells // _ROW_CELLS // 16), 1, tiling.states
        while axes < tiling.axes:
            states = step_field(table, signature, AXIS_STATES + axes)
            if width * states > widest:
                break
            axes, width = axes + 1, width * states
        tiling.row_axes, tiling.width, tiling.rows = axes, width, cells // width


@kernel
def _fill(
    table: KeyTable, tilings: Struct, schedule: _Schedule, known: _KnownMaps, circuit: Circuit
) -> tuple[int, int, int]:
    """Write the batches of each run of like steps. Returns how much of each array is used."""
    steps, order, run_start, address = schedule
    batches = position = 0
    for run in range(len(run_start) - 1):
        first_step = run_start[run]
        tiling = tilings[steps.words[steps.start[order[first_step]]]]
        step_rows, batch_rows = tiling.rows, max(1, _BATCH_CELLS // tiling.width)
        run_rows = (run_start[run + 1] - first_step) * step_rows
        for first_row in range(0, run_rows, batch_rows):
            batch = circuit.batches[batches]
            batches += 1
            rows = batch.rows = min(batch_rows, run_rows - first_row)
            batch.width, batch.states, batch.operands = tiling.width, tiling.states, tiling.operands
            for operand in range(tiling.operands):
                start = _map_start(table, tiling, operand, known, circuit.maps)
                circuit.addresses[position] = start
                position += 1
                step, row = divmod(first_row, step_rows)
                for _ in range(rows):
                    first_operand = steps.start[u64(order[first_step + step])] + 1
                    source = steps.words[u64(first_operand + operand)]
                    base = source if source >= 0 else address[u64(~source)]
                    if row:
                        base += _row_offset(table, tiling, operand, row)
                    circuit.addresses[u64(position)] = base
                    position, row = position + 1, row + 1
                    if row == step_rows:
                        step, row = step + 1, 0
    return batches, position, known.start[known.keys.state.keys]


@inline
def _axis(table: KeyTable, tiling: Struct, operand: int, axis: int) -> tuple[int, int]:
    """The states along one axis of a step, and the operand's stride along it."""
    position = table.start[tiling.signature] + AXIS_STATES + axis
    return table.words[position], table.words[position + (1 + operand) * tiling.axes]


@inline
def _row_offset(table: KeyTable, tiling: Struct, operand: int, row: int) -> int:
    offset = 0
    for axis in range(tiling.row_axes, tiling.axes):
        states, stride = _axis(table, tiling, operand, axis)
        offset += row % states * stride
        row //= states
    return offset


@inline
def _map_start(table: KeyTable, tiling: Struct, operand: int, known: _KnownMaps, maps: Ints) -> int:
    """Where the operand's offsets within a row are, after writing them if they are new."""
    stop, count = key_start(known.keys), known.keys.state.keys
    for axis in range(tiling.row_axes):
        known.keys.words[stop], known.keys.words[stop + 1] = _axis(table, tiling, operand, axis)
        stop += 2
    number = intern(known.keys, stop)
    start = known.start[number]
    if number == count:
        maps[start], size = 0, 1
        for axis in range(tiling.row_axes):
            states, stride = _axis(table, tiling, operand, axis)
            for cell in range(start + size, start + size * states):
                maps[u64(cell)] = maps[u64(cell - size)] + stride
            size *= states
        known.start[number + 1] = start + size
    return i64(start)
