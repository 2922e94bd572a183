"""Exchangeable parents: only how many are in each state matters. No full table is built."""

import math
from collections.abc import Sequence

import numpy as np

from bnfit.engine.factor_graph import COUNT, Factor
from bnfit.errors import BnfitError, listing
from bnfit.families.protocol.axes import Axes
from bnfit.families.protocol.cpd_set import MAX_TABLE_CELLS
from bnfit.families.tables.scheme import Scheme
from bnfit.utils.arrays import Floats, Ints
from bnfit.utils.labels import Matcher


class Exchangeable(Scheme):
    """The values are laid out as `engine.discrete.causal_independence` describes for COUNT."""

    is_shown_compact = True

    def __init__(self, axes: Axes) -> None:
        if len(set(axes.parent_states)) != 1 or len(axes.parent_states[0]) < 2:
            kinds = "; ".join(listing(states) for states in dict.fromkeys(axes.parent_states))
            raise BnfitError(
                f"Exchangeable parents need the same two or more states, in one order, but those "
                f"of {axes.name!r} have [{kinds}]. Declare them alike."
            )
        states, span = axes.parent_states[0], len(axes.parents) + 1
        self._table_size = span ** (len(states) - 1) * len(axes.states)
        adder_shape = len(states) - 1, span, len(states), span
        self.axes, self.size = axes, self._table_size + math.prod(adder_shape)
        if self.size > MAX_TABLE_CELLS:
            raise BnfitError(
                f"{axes.name!r} has too many ways to count {span - 1} parents of {len(states)} "
                "states. Merge some of the states, or make it a NoisyMax."
            )
        tallies = np.indices([span] * (len(states) - 1)).reshape(len(states) - 1, -1)[::-1].T
        self._places = np.flatnonzero(tallies.sum(axis=1) < span)
        names = (", ".join(map("{} {}".format, row, states[1:])) for row in tallies[self._places])
        self.compact = axes.over("parents", tuple(names))
        self._strides = np.append(0, span ** np.arange(len(states) - 1))
        counted, before, state, after = np.indices(adder_shape, sparse=True)
        self._adder = (after == before + (state == counted + 1)).ravel()

    def values(self, block: Floats) -> Floats:
        table = np.zeros(self._table_size).reshape(-1, block.shape[-1])
        table[self._places] = block
        return np.concatenate([table.ravel(), self._adder])

    def statistics(self, totals: Floats, block: Floats, rng: np.random.Generator | None) -> Floats:
        return totals[: self._table_size].reshape(-1, block.shape[-1])[self._places]

    def expand(self, block: Floats) -> Floats:
        return block[..., self._row_of_each(), :]

    def contract(self, table: Floats) -> Floats:
        sums = np.zeros(self.compact.shape)
        np.add.at(sums, self._row_of_each(), table)
        return np.asarray(sums / sums.sum(axis=-1, keepdims=True))

    def carried(self, old: "Exchangeable", counts: Floats) -> Floats:
        ours, span = Matcher(self.axes.parent_states[0]), len(self.axes.parents) + 1
        tallies = old._places[:, None] // old._strides[1:] % span
        tallies = np.column_stack([span - 1 - tallies.sum(axis=1), tallies])
        strides = self._strides[np.array([*map(ours.find, old.axes.parent_states[0])])]
        names = self.compact.parent_states[0]
        rows = tuple(names[at] for at in np.searchsorted(self._places, tallies @ strides))
        return old.axes.over(self.compact.parents[0], rows).embedded(counts, self.compact)

    def factor(self, scope: Sequence[int], states: Sequence[int], offset: int) -> Factor:
        zeros = [0] * (len(scope) - 1)
        return Factor(scope, offset, [*zeros, 1], COUNT, [*zeros, self._table_size])

    def _row_of_each(self) -> Ints:
        self.require_expandable()
        places = sum(self._strides[axis] for axis in np.indices(self.axes.shape[:-1], sparse=True))
        return np.searchsorted(self._places, places)
