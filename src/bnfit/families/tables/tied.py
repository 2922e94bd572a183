"""Tables whose rows or entries are tied: by groups, by relabelling, or by a symmetric joint."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bnfit.engine.factor_graph import Factor
from bnfit.errors import BnfitError, listing
from bnfit.families.protocol.axes import Axes
from bnfit.families.tables.scheme import Scheme, require_small_table
from bnfit.utils.arrays import Floats, Ints, summed
from bnfit.utils.labels import Matcher


class Tied(Scheme):
    """Each cell of the table has an entry of the block, shared equally within the cell's row."""

    def __init__(self, axes: Axes, compact: Axes, entry: Ints, multiplicity: Floats) -> None:
        self.axes, self.compact, self.size = axes, compact, entry.size
        self._entry, self._share = entry, 1.0 / multiplicity.ravel()[entry]
        self.signature = entry.tobytes()
        self.multiplicity = 1.0 if (multiplicity == 1).all() else multiplicity

    def statistics(self, totals: Floats, block: Floats, rng: np.random.Generator | None) -> Floats:
        return summed(self._entry.ravel(), totals, block.size).reshape(block.shape)

    def expand(self, block: Floats) -> Floats:
        flat = block.reshape(*block.shape[: block.ndim - len(self.compact.shape)], -1)
        return flat[..., self._entry] * self._share

    def contract(self, table: Floats) -> Floats:
        sums = self.statistics(table.ravel(), np.empty(self.compact.shape), None)
        return np.asarray(sums / sums.sum(axis=-1, keepdims=True))

    def carried(self, old: "Tied", counts: Floats) -> Floats:
        """Nothing says which of the tied cells had the counts, so they must still be tied."""
        before = old.axes.embedded(old._entry.astype(float) + 1, self.axes)
        pairs = np.unique([before[before > 0], self._entry[before > 0]], axis=1)
        if pairs.shape[1] > len(np.unique(old._entry)):
            raise BnfitError(
                f"With these states, or this order of parents, the ties of {self.axes.name!r} "
                "part cells whose counts were pooled. Declare it alike for all the records."
            )
        cells = counts.ravel()[old._entry] / np.bincount(old._entry.ravel())[old._entry]
        table = old.axes.embedded(cells, self.axes)
        return self.statistics(table.ravel(), np.empty(self.compact.shape), None)


def grouped(axes: Axes, groups: Sequence[Any]) -> Tied:
    """Rows that no group names stay on their own."""
    require_small_table(axes)
    rows = np.arange(math.prod(axes.shape[:-1])).reshape(axes.shape[:-1])
    leader, named = rows.ravel().copy(), np.zeros(rows.size, np.bool_)
    for group in groups:
        members = group if isinstance(group, list) else [group]
        found = [np.ravel(rows[_selection(axes, row)]) for row in members]
        chosen = np.unique(np.concatenate([*found, np.empty(0, np.intp)]))
        if named[chosen].any():
            row = axes.row_name(np.unravel_index(chosen[named[chosen]][0], rows.shape))
            raise BnfitError(f"The row {row} of {axes.name!r} is in two groups of tie_rows.")
        named[chosen], leader[chosen] = True, chosen[:1]
    states = len(axes.states)
    return _by_leaders(axes, (leader[:, None] * states + np.arange(states)).ravel())


def relabelled(axes: Axes, relabellings: Any) -> Tied:
    """The states of the node, and of each parent that has the same ones, are renamed together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    require_small_table(axes)
    alike = [set(states) == set(axes.states) for states in axes.parent_states]
    if relabellings == "channel":
        if not any(alike):
            raise BnfitError(f"A channel needs a parent with the states of {axes.name!r} itself.")
        # A swap and a rotation generate every permutation.
        swap = dict(zip(axes.states[:2], axes.states[1::-1], strict=True))
        relabellings = [swap, dict(zip(axes.states, np.roll(axes.states, 1), strict=True))]
    cells = np.arange(math.prod(axes.shape)).reshape(axes.shape)
    images = []
    for relabelling in relabellings if isinstance(relabellings, list) else [relabellings]:
        renamed, image = _permutation(axes, relabelling), cells
        for axis, states in enumerate((*axes.parent_states, axes.states)):
            if [*alike, True][axis]:
                image = image.take([states.index(renamed[state]) for state in states], axis)
        images.append(image.ravel())
    links = np.tile(cells.ravel(), len(images)), np.concatenate([*images, np.empty(0, np.intp)])
    _, orbit = connected_components(coo_array((np.ones(len(links[0])), links), (cells.size,) * 2))
    return _by_leaders(axes, np.unique(orbit, return_index=True)[1][orbit])


def _by_leaders(axes: Axes, leader: Ints) -> Tied:
    """`leader` is, for each cell, the first cell that it is tied to."""
    states = len(axes.states)
    rows, block_row = np.unique(leader // states, return_inverse=True)
    entry = block_row * states + leader % states
    in_leading_rows = entry.reshape(-1, states)[rows].ravel()
    multiplicity = np.bincount(in_leading_rows, minlength=len(rows) * states).reshape(-1, states)
    others = np.bincount(block_row[::states]) - 1
    names = tuple(
        (axes.row_name(np.unravel_index(row, axes.shape[:-1])) or "all")
        + f" and {more} more" * bool(more)
        for row, more in zip(rows.tolist(), others.tolist(), strict=True)
    )
    compact = axes.over("rows", names)
    return Tied(axes, compact, entry.reshape(axes.shape), multiplicity.astype(float))


def _selection(axes: Axes, row: Any) -> tuple[Any, ...]:
    """A dict may leave parents out, and then means every row with the values that it has."""
    if not isinstance(row, Mapping):
        return axes.find_row(row)
    whole = dict(zip(axes.parents, (states[0] for states in axes.parent_states), strict=True))
    found = axes.find_row(whole | dict(row))
    return tuple(at if name in row else slice(None) for name, at in zip(whole, found, strict=True))


def _permutation(axes: Axes, relabelling: Any) -> dict[str, str]:
    matcher = Matcher(axes.states)
    pairs = relabelling.items() if isinstance(relabelling, Mapping) else [(None, None)]
    moves = {matcher.find(old): matcher.find(new) for old, new in pairs}
    if None in moves or set(moves) != set(moves.values()):
        raise BnfitError(
            f"{relabelling!r} does not relabel {axes.name!r}'s states {listing(axes.states)}."
            " It must map some of them one to one onto themselves, like {'a': 'b', 'b': 'a'}."
        )
    return {state: axes.states[moves.get(at, at) or 0] for at, state in enumerate(axes.states)}


class SymmetricJoint(Scheme):
    """A root and its child share one row: the chance of each unordered pair of their states.

    The child is never pruned, so its counts are the pairs', and the root's are not needed.
    """

    is_linear = False

    def __init__(self, axes: Axes, child: Axes) -> None:
        if len(child.parents) != 1:
            raise self.without_root(child.name)
        if set(child.parent_states[0]) != set(child.states):
            raise BnfitError(
                "A symmetric joint table needs the same states on both sides, but "
                f"{child.parents[0]!r} has {listing(child.parent_states[0])} and "
                f"{child.name!r} has {listing(child.states)}."
            )
        self.axes, self.size = axes, math.prod(axes.shape)
        self._is_root, states = axes is not child, child.states
        first, second = np.triu_indices(len(states))
        entry = np.empty(child.shape, np.intp)
        entry[first, second] = entry[second, first] = np.arange(len(first))
        pairs = tuple(map(" & ".join, combinations_with_replacement(states, 2)))
        self.compact = Axes(child.name, pairs, (), ())
        self.multiplicity = np.where(first == second, 1.0, 2.0)
        order = [states.index(state) for state in child.parent_states[0]]
        self._joint = Tied(child, self.compact, entry[order], self.multiplicity)

    def statistics(self, totals: Floats, block: Floats, rng: np.random.Generator | None) -> Floats:
        return np.zeros_like(block) if self._is_root else self._joint.statistics(totals, block, rng)

    def expand(self, block: Floats) -> Floats:
        joint = self._joint.expand(block)
        totals = joint.sum(axis=-1, keepdims=True)
        if self._is_root:
            return np.asarray(totals[..., 0])
        uniform = np.full_like(joint, 1 / joint.shape[-1])
        return np.divide(joint, totals, out=uniform, where=totals > 0)

    def contract(self, table: Floats) -> Floats:
        """From the joint table, not the child's."""
        return self._joint.contract(table)

    def carried(self, old: "SymmetricJoint", counts: Floats) -> Floats:
        return self._joint.carried(old._joint, counts)

    def pooled(self, counts: Floats) -> Floats:
        joint = self._joint.expand(counts)
        return joint.sum(axis=-1) if self._is_root else joint

    def factor(self, scope: Sequence[int], states: Sequence[int], offset: int) -> Factor:
        return super().factor(scope, states, offset)._replace(is_kept=not self._is_root)

    @staticmethod
    def without_root(child: str) -> BnfitError:
        return BnfitError(
            f"A symmetric joint table needs {child!r} to have one parent, which is a root "
            "with a plain table and has no other such child."
        )
