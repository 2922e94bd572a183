"""Guesses at each row of a table from its *other* rows.

Leaving the row itself out means that its records are not counted twice, and that a guess is
trusted only as far as it really predicts. All arrays are one table, flat, with `states` fastest.
"""

from bnfit.engine.runtime.jit import inline, u64
from bnfit.utils.arrays import Floats, Ints

MEANS = ("uniform", "pooled", "effects", "neighbours")
UNIFORM, POOLED, EFFECTS, NEIGHBOURS = range(4)

_HALF_A_VOTE = 2.0  # records at which a row has half the say of a very large one
_POOLED_SMOOTHING = 2.0
_NEIGHBOUR_WEIGHT = 0.05
_NEIGHBOUR_SMOOTHING = 0.1
_DOUBT = 0.05  # the share of a sharp guess that is spread evenly


@inline
def write_means(counts: Floats, shape: Ints, means: Floats, votes: Floats, sums: Floats) -> None:
    """Fill `means[guess, cell]`. `votes` and `sums` are scratch, as long as the table."""
    cells, states = len(counts), shape[len(shape) - 1]
    for first in range(0, cells, states):
        scale = (1.0 + _HALF_A_VOTE) / (row_total(counts, first, states) + _HALF_A_VOTE)
        for cell in range(u64(first), u64(first + states)):
            votes[cell] = means[NEIGHBOURS, cell] = scale * counts[cell]
            means[UNIFORM, cell] = 1.0 / states
    pooled, effects, neighbours = means[POOLED], means[EFFECTS], means[NEIGHBOURS]
    _guess_from(votes, cells, states, 1, cells, sums, means[UNIFORM], _POOLED_SMOOTHING, pooled)
    for cell in range(u64(cells)):
        effects[cell] = pooled[cell]
    stride = cells
    for parent in range(len(shape) - 1):
        size = shape[parent]
        stride //= size
        # Each parent's state tilts the pooled row, as in a model of main effects.
        tilted = means[UNIFORM]
        _guess_from(votes, cells, states, size, stride, sums, pooled, 1.0, tilted)
        for cell in range(u64(cells)):
            effects[cell] *= tilted[cell] / pooled[cell]
        _blur(neighbours, cells, size, stride)
    for cell in range(u64(cells)):
        others = max(neighbours[cell] - votes[cell], 0.0)
        neighbours[cell] = others + _NEIGHBOUR_SMOOTHING * pooled[cell]
        means[UNIFORM, cell] = 1.0 / states
    for sharp in (effects, neighbours):
        for first in range(0, cells, states):
            scale = (1.0 - _DOUBT) / row_total(sharp, first, states)
            for cell in range(u64(first), u64(first + states)):
                sharp[cell] = scale * sharp[cell] + _DOUBT / states


@inline
def row_total(table: Floats, first: int, states: int) -> float:
    total = 0.0
    for cell in range(u64(first), u64(first + states)):
        total += table[cell]
    return total


@inline
def _guess_from(
    votes: Floats,
    cells: int,
    states: int,
    size: int,
    stride: int,
    sums: Floats,
    fallback: Floats,
    smoothing: float,
    guess: Floats,
) -> None:
    """Pool the other rows that have the same state along one axis, of this size and stride."""
    for cell in range(u64(size * states)):
        sums[cell] = 0.0
    for first in range(0, cells, states):
        group = first // stride % size * states
        for state in range(u64(states)):
            sums[u64(group) + state] += votes[u64(first) + state]
    for first in range(0, cells, states):
        group = first // stride % size * states
        for state in range(u64(states)):
            cell = u64(first) + state
            others = max(sums[u64(group) + state] - votes[cell], 0.0)
            guess[cell] = others + smoothing * fallback[cell]
        total = row_total(guess, first, states)
        for cell in range(u64(first), u64(first + states)):
            guess[cell] /= total


@inline
def _blur(table: Floats, cells: int, size: int, stride: int) -> None:
    """Add to each row a little of the rows that differ from it along this axis alone."""
    weight = _NEIGHBOUR_WEIGHT / max(size - 1.0, 1.0) ** 0.5
    for outer in range(0, cells, size * stride):
        for first in range(outer, outer + stride):
            total = 0.0
            for step in range(size):
                total += table[u64(first + step * stride)]
            for step in range(size):
                cell = u64(first + step * stride)
                table[cell] += weight * (total - table[cell])
