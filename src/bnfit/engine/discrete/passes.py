"""Run a circuit forward for its components' probabilities, and backward for expected counts.

The forward pass multiplies plain probabilities, with no rescaling. No message exceeds 1, so if a
root's probability ends far above the smallest float, whatever underflowed on the way was
negligible. Otherwise the pass is done again in logarithms. That is exact even where rescaling is
not: when the first thousand children rule a class out, and the next thousand rule it back in.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bnfit.engine.discrete.circuits import Circuit
from bnfit.engine.discrete.loopy import LoopyGraph, propagate
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Floats

_SUM, _LOG_SUM, _LOG_MAX = range(3)  # semirings: of probabilities, then of their logarithms

_SAFE_PROBABILITY = 1e-250
_SURE_TO_UNDERFLOW = 4_000  # steps in a row; trying plain probabilities would be time lost
_FEW_DRAWS = 8.0


class Workspace(NamedTuple):
    memory: Floats  # values, then messages
    adjoints: Floats  # alike: the expected count of each value, and the posterior of each message
    cells: Floats  # every step's products, kept for the backward pass


class _Operand(NamedTuple):
    """One operand of a batch."""

    position: int  # among the circuit's addresses: that of its map, then those of its rows
    cell: int  # the batch's first
    rows: int
    width: int


class _Entry(NamedTuple):
    """The cells that sum to one entry of a message."""

    operand: _Operand  # the batch's first
    operands: int
    row: int
    column: int
    states: int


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
        self._space.adjoints[: len(values)] = 0.0

    @property
    def adjoints(self) -> Floats:
        """The counts gathered since `load`, then the last circuit's posteriors."""
        return self._space.adjoints

    def forward(self, circuit: Circuit, *, maximise: bool = False) -> Floats:
        """The log-probability of each root, or with `maximise` that of its best completion."""
        self._reserve(circuit.memory, circuit.cells)
        roots = self._space.memory[circuit.first_root : circuit.memory]
        if not maximise and circuit.depth < _SURE_TO_UNDERFLOW:
            self._forward(circuit, self._values, _SUM)
            if roots.min() > _SAFE_PROBABILITY:
                return np.log(roots)
        self._forward(circuit, self._logs, _LOG_MAX if maximise else _LOG_SUM)
        logs = roots.copy()
        self._space.memory[len(self._values) : circuit.memory] = 1.0  # the cells are normalised
        return logs

    def backward(
        self, circuit: Circuit, weights: Floats | float, rng: np.random.Generator | None = None
    ) -> None:
        """Share each root's weight among its completions: exactly, or by drawing that many."""
        self._space.adjoints[len(self._values) : circuit.first_root] = 0.0
        self._space.adjoints[circuit.first_root : circuit.memory] = weights
        if rng is None:
            _backward(circuit, self._space)
        else:
            _draw_backward(circuit, self._space, rng)

    def propagate(self, component: LoopyGraph, weight: float) -> float:
        """Both passes at once, approximately. Returns the component's log-probability."""
        return propagate(component, self._values, weight, self._space.adjoints)

    def _forward(self, circuit: Circuit, values: Floats, semiring: int) -> None:
        if self._in_memory is not values:
            self._space.memory[: len(values)] = self._in_memory = values
        _forward(circuit, self._space, len(values), semiring)

    def _reserve(self, memory: int, cells: int) -> None:
        space = self._space
        if len(space.memory) < memory:
            adjoints = np.empty(memory + memory // 4)
            adjoints[: len(space.adjoints)] = space.adjoints
            space = space._replace(memory=np.empty_like(adjoints), adjoints=adjoints)
            self._in_memory = None
        if len(space.cells) < cells:
            space = space._replace(cells=np.empty(cells + cells // 4))
        self._space = space


@kernel
def _forward(circuit: Circuit, space: Workspace, first_message: int, semiring: int) -> None:
    position, cell, message = u64(0), u64(0), u64(first_message)
    for batch in circuit.batches:
        rows, width, states = u64(batch.rows), u64(batch.width), u64(batch.states)
        size = rows * width
        for entry in range(cell, cell + size):
            space.cells[entry] = 1.0 if semiring == _SUM else 0.0
        for _ in range(batch.operands):
            _gather(circuit, space, _Operand(position, cell, rows, width), semiring != _SUM)
            position += rows + u64(1)
        for first in range(cell, cell + size, states):
            if semiring == _SUM:
                space.memory[message] = _total(space.cells, first, states)
            else:
                space.memory[message] = _normalise_logs(space.cells, first, states, semiring)
            message += u64(1)
        cell += size


@kernel
def _backward(circuit: Circuit, space: Workspace) -> None:
    position, cell, message = u64(len(circuit.addresses)), u64(circuit.cells), u64(circuit.memory)
    for index in range(len(circuit.batches) - 1, -1, -1):
        batch = circuit.batches[index]
        rows, width, states = u64(batch.rows), u64(batch.width), u64(batch.states)
        size = rows * width
        cell -= size
        message -= size // states
        entry = message
        for first in range(cell, cell + size, states):
            total = space.memory[entry]
            share = space.adjoints[entry] / total if total > 0.0 else 0.0
            entry += u64(1)
            for state in range(first, first + states):
                space.cells[state] *= share
        for _ in range(batch.operands):
            position -= rows + u64(1)
            _scatter(circuit, space, _Operand(position, cell, rows, width))


@kernel
def _draw_backward(circuit: Circuit, space: Workspace, rng: Any) -> None:
    """Few of a step's cells are drawn, and only those are passed on."""
    position, cell, message = u64(len(circuit.addresses)), u64(circuit.cells), u64(circuit.memory)
    for index in range(len(circuit.batches) - 1, -1, -1):
        batch = circuit.batches[index]
        rows, width, states = u64(batch.rows), u64(batch.width), u64(batch.states)
        cell -= rows * width
        message -= rows * width // states
        position -= u64(batch.operands) * (rows + u64(1))
        entry, operand = message, _Operand(position, cell, rows, width)
        for row in range(rows):
            for column in range(u64(0), width, states):
                if space.adjoints[entry] > 0.0:
                    cells = _Entry(operand, u64(batch.operands), row, column, states)
                    _draw(circuit, space, cells, space.adjoints[entry], rng)
                entry += u64(1)


@inline
def _gather(circuit: Circuit, space: Workspace, operand: _Operand, logs: bool) -> None:
    """Multiply one operand into a batch's cells, with the longer axis innermost."""
    position, cell, rows, width = operand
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
def _scatter(circuit: Circuit, space: Workspace, operand: _Operand) -> None:
    position, cell, rows, width = operand
    offsets, bases = u64(circuit.addresses[position]), position + u64(1)
    for row in range(rows):
        base = u64(circuit.addresses[bases + row])
        for column in range(width):
            share = space.cells[cell + row * width + column]
            space.adjoints[base + circuit.maps[offsets + column]] += share


@inline
def _total(cells: Floats, first: int, states: int) -> float:
    total = 0.0
    for state in range(first, first + states):
        total += cells[state]
    return total


@inline
def _normalise_logs(cells: Floats, first: int, states: int, semiring: int) -> float:
    """Turn logarithms into shares of 1, for _LOG_MAX all to the largest. Returns their total."""
    best = first
    for state in range(first, first + states):
        if cells[state] > cells[best]:
            best = state
    largest: float = cells[best]
    if semiring == _LOG_MAX or largest == -math.inf:
        for state in range(first, first + states):
            cells[state] = state == best and largest > -math.inf
        return largest
    for state in range(first, first + states):
        cells[state] = 1.0 if state == best else math.exp(cells[state] - largest)
    total = _total(cells, first, states)
    for state in range(first, first + states):
        cells[state] /= total
    return largest + math.log(total)


@inline
def _draw(circuit: Circuit, space: Workspace, entry: _Entry, draws: float, rng: Any) -> None:
    """A multinomial sample of an entry's cells: by binomials while draws are many."""
    first = entry.operand.cell + entry.row * entry.operand.width + entry.column
    below, last = space.cells, first + entry.states - u64(1)
    for cell in range(first, last):
        below[cell + u64(1)] += below[cell]
    while draws > _FEW_DRAWS and below[last] > 0.0:
        drawn = draws
        if last > first and below[last - u64(1)] > 0.0:
            drawn = rng.binomial(i64(draws), 1.0 - below[last - u64(1)] / below[last])
        _pass_on(circuit, space, entry, entry.column + last - first, drawn)
        draws -= drawn
        last -= u64(last > first)
    for _ in range(i64(draws) if below[last] > 0.0 else 0):
        chance, picked = rng.random() * below[last], entry.column
        for cell in range(first, last):
            picked += u64(below[cell] <= chance)
        _pass_on(circuit, space, entry, picked, 1.0)


@inline
def _pass_on(circuit: Circuit, space: Workspace, entry: _Entry, column: int, drawn: float) -> None:
    for operand in range(entry.operands):
        position = entry.operand.position + operand * (entry.operand.rows + u64(1))
        offset = circuit.maps[u64(circuit.addresses[position]) + column]
        space.adjoints[u64(circuit.addresses[position + u64(1) + entry.row]) + offset] += drawn
