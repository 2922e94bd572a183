"""Run a circuit forward for its pieces' probabilities, and backward for expected counts.

The forward pass multiplies plain probabilities, with no rescaling. No message exceeds 1, so if a
piece's probability ends far above the smallest float, whatever underflowed on the way was
negligible. Otherwise the pass is done again in logarithms. That is exact even where rescaling is
not: when the first thousand children rule a class out, and the next thousand rule it back in.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bnfit.engine.discrete.circuits import Circuit
from bnfit.engine.discrete.loopy import Loose, propagate
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Floats

SUM, LOG_SUM, LOG_MAX = range(3)

_SAFE_PROBABILITY = 1e-250
_SURE_TO_UNDERFLOW = 4_000  # steps in a row; trying plain probabilities would be time lost
_FEW_DRAWS = 8.0


class Workspace(NamedTuple):
    memory: Floats  # values, then messages
    flow: Floats  # alike: the expected count of each value, and the posterior of each message
    cells: Floats  # every step's products, kept for the backward pass


class Runner:
    """Runs circuits under one set of values at a time. It belongs to one thread."""

    def __init__(self) -> None:
        self._space = Workspace(np.empty(0), np.empty(0), np.empty(0))
        self.load(np.empty(0), np.empty(0))

    def load(self, values: Floats, logs: Floats) -> None:
        """Take new values with their logarithms, and zero the counts."""
        self._values, self._logs = values, logs
        self._in_memory: Floats | None = None
        self._reserve(len(values), 0)
        self._space.flow[: len(values)] = 0.0

    @property
    def flow(self) -> Floats:
        """The counts gathered since `load`, then the last circuit's posteriors."""
        return self._space.flow

    def forward(self, circuit: Circuit, *, maximise: bool = False) -> Floats:
        """The log-probability of each root, or with `maximise` that of its best completion."""
        self._reserve(circuit.memory, circuit.cells)
        roots = self._space.memory[circuit.first_root : circuit.memory]
        if not maximise and circuit.depth < _SURE_TO_UNDERFLOW:
            self._forward(circuit, self._values, SUM)
            if roots.min() > _SAFE_PROBABILITY:
                return np.log(roots)
        self._forward(circuit, self._logs, LOG_MAX if maximise else LOG_SUM)
        logs = roots.copy()
        self._space.memory[len(self._values) : circuit.memory] = 1.0  # the cells are normalised
        return logs

    def backward(
        self, circuit: Circuit, weights: Floats | float, rng: np.random.Generator | None = None
    ) -> None:
        """Share each root's weight among its completions: exactly, or by drawing that many."""
        self._space.flow[len(self._values) : circuit.first_root] = 0.0
        self._space.flow[circuit.first_root : circuit.memory] = weights
        if rng is None:
            _backward(circuit, self._space)
        else:
            _draw_backward(circuit, self._space, rng)

    def propagate(self, piece: Loose, weight: float) -> float:
        """Both passes at once, approximately. Returns the piece's log-probability."""
        return propagate(piece, self._values, weight, self._space.flow)

    def _forward(self, circuit: Circuit, values: Floats, mode: int) -> None:
        if self._in_memory is not values:
            self._space.memory[: len(values)] = self._in_memory = values
        _forward(circuit, self._space, len(values), mode)

    def _reserve(self, memory: int, cells: int) -> None:
        space = self._space
        if len(space.memory) < memory:
            flow = np.empty(memory + memory // 4)
            flow[: len(space.flow)] = space.flow
            space = space._replace(memory=np.empty_like(flow), flow=flow)
            self._in_memory = None
        if len(space.cells) < cells:
            space = space._replace(cells=np.empty(cells + cells // 4))
        self._space = space


@kernel
def _forward(circuit: Circuit, space: Workspace, first_message: int, mode: int) -> None:
    position, cell, message = u64(0), u64(0), u64(first_message)
    for block in circuit.blocks:
        rows, width, states = u64(block.rows), u64(block.width), u64(block.states)
        size = rows * width
        for entry in range(cell, cell + size):
            space.cells[entry] = 1.0 if mode == SUM else 0.0
        for _ in range(block.operands):
            _gather(circuit, space, position, cell, rows, width, mode != SUM)
            position += rows + u64(1)
        for first in range(cell, cell + size, states):
            if mode == SUM:
                space.memory[message] = _total(space.cells, first, states)
            else:
                space.memory[message] = _normalise_logs(space.cells, first, states, mode == LOG_MAX)
            message += u64(1)
        cell += size


@kernel
def _backward(circuit: Circuit, space: Workspace) -> None:
    position, cell, message = u64(len(circuit.addresses)), u64(circuit.cells), u64(circuit.memory)
    for index in range(len(circuit.blocks) - 1, -1, -1):
        block = circuit.blocks[index]
        rows, width, states = u64(block.rows), u64(block.width), u64(block.states)
        size = rows * width
        cell -= size
        message -= size // states
        entry = message
        for first in range(cell, cell + size, states):
            total = space.memory[entry]
            share = space.flow[entry] / total if total > 0.0 else 0.0
            entry += u64(1)
            for state in range(first, first + states):
                space.cells[state] *= share
        for _ in range(block.operands):
            position -= rows + u64(1)
            _scatter(circuit, space, position, cell, rows, width)


@kernel
def _draw_backward(circuit: Circuit, space: Workspace, rng: Any) -> None:
    """Few of a step's cells are drawn, and only those are passed on."""
    position, cell, message = u64(len(circuit.addresses)), u64(circuit.cells), u64(circuit.memory)
    for index in range(len(circuit.blocks) - 1, -1, -1):
        block = circuit.blocks[index]
        rows, width, states = u64(block.rows), u64(block.width), u64(block.states)
        cell -= rows * width
        message -= rows * width // states
        position -= u64(block.operands) * (rows + u64(1))
        entry = message
        for row in range(rows):
            site = _Row(position, rows + u64(1), u64(block.operands), row + u64(1))
            for column in range(u64(0), width, states):
                if space.flow[entry] > 0.0:
                    first = cell + row * width + column
                    _draw(circuit, space, site, column, first, states, space.flow[entry], rng)
                entry += u64(1)


@inline
def _gather(
    circuit: Circuit, space: Workspace, position: int, cell: int, rows: int, width: int, logs: bool
) -> None:
    """Multiply one operand into a block's cells, with the longer axis innermost."""
    offsets, bases = u64(circuit.addresses[position]), position + u64(1)
    if rows > width:
        for column in range(width):
            offset = u64(circuit.maps[offsets + column])
            for row in range(rows):
                value = space.memory[offset + circuit.addresses[bases + row]]
                _combine(space.cells, cell + row * width + column, value, logs)
    else:
        for row in range(rows):
            base = u64(circuit.addresses[bases + row])
            for column in range(width):
                value = space.memory[base + circuit.maps[offsets + column]]
                _combine(space.cells, cell + row * width + column, value, logs)


@inline
def _combine(cells: Floats, cell: int, value: float, logs: bool) -> None:
    cells[cell] = cells[cell] + value if logs else cells[cell] * value


@inline
def _scatter(
    circuit: Circuit, space: Workspace, position: int, cell: int, rows: int, width: int
) -> None:
    offsets, bases = u64(circuit.addresses[position]), position + u64(1)
    for row in range(rows):
        base = u64(circuit.addresses[bases + row])
        for column in range(width):
            share = space.cells[cell + row * width + column]
            space.flow[base + circuit.maps[offsets + column]] += share


@inline
def _total(cells: Floats, first: int, states: int) -> float:
    total = 0.0
    for state in range(first, first + states):
        total += cells[state]
    return total


@inline
def _normalise_logs(cells: Floats, first: int, states: int, maximise: bool) -> float:
    """Turn logarithms into shares of 1, all to the largest if `maximise`. Returns their total."""
    best = first
    for state in range(first, first + states):
        if cells[state] > cells[best]:
            best = state
    largest: float = cells[best]
    if maximise or largest == -math.inf:
        for state in range(first, first + states):
            cells[state] = state == best and largest > -math.inf
        return largest
    for state in range(first, first + states):
        cells[state] = 1.0 if state == best else math.exp(cells[state] - largest)
    total = _total(cells, first, states)
    for state in range(first, first + states):
        cells[state] /= total
    return largest + math.log(total)


class _Row(NamedTuple):
    """Where one row of a block has its operands among the circuit's addresses."""

    position: int  # of the first operand
    step: int  # to the next one
    operands: int
    base: int  # from an operand's position to this row's address


@inline
def _draw(
    circuit: Circuit,
    space: Workspace,
    row: _Row,
    column: int,
    first: int,
    states: int,
    draws: float,
    rng: Any,
) -> None:
    """A multinomial sample of the cells from `first` on: by binomials while draws are many."""
    below, last = space.cells, first + states - u64(1)
    for cell in range(first, last):
        below[cell + u64(1)] += below[cell]
    while draws > _FEW_DRAWS and below[last] > 0.0:
        drawn = draws
        if last > first and below[last - u64(1)] > 0.0:
            drawn = rng.binomial(i64(draws), 1.0 - below[last - u64(1)] / below[last])
        _pass_on(circuit, space, row, column + last - first, drawn)
        draws -= drawn
        last -= u64(last > first)
    for _ in range(i64(draws) if below[last] > 0.0 else 0):
        chance, picked = rng.random() * below[last], column
        for cell in range(first, last):
            picked += u64(below[cell] <= chance)
        _pass_on(circuit, space, row, picked, 1.0)


@inline
def _pass_on(circuit: Circuit, space: Workspace, row: _Row, column: int, drawn: float) -> None:
    for operand in range(row.operands):
        position = row.position + operand * row.step
        offset = circuit.maps[u64(circuit.addresses[position]) + column]
        space.flow[u64(circuit.addresses[position + row.base]) + offset] += drawn
