"""Noisy-OR and noisy-MAX: a leak and each present parent cause a level, and the highest one shows.

The block has a row for the leak and one for each *cause*, which is a parent's state other than its
absent one. A row is the distribution of the level that the cause alone would give, without the
leak. Time and memory are linear in the parents.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnfit.engine.factor_graph import MAX, Factor, Graph, build_graph
from bnfit.errors import BnfitError, listing
from bnfit.families.tables.cpd import Axes, Table
from bnfit.families.tables.declarations import NoisyMax, NoisyOr
from bnfit.families.tables.scheme import MAX_TABLE_CELLS, Scheme, SharedTable
from bnfit.utils.arrays import Floats, starts_of
from bnfit.utils.labels import Matcher, folded

_ABSENT_NAMES = ("0", "no", "false", "absent", "none")


def absent_state(node: str, states: Sequence[str], declared: Any) -> int | None:
    """`declared` is one label for every node that has it, or a dict by node."""
    matcher = Matcher(states)
    if isinstance(declared, Mapping) and node in declared:
        if (found := matcher.find(declared[node])) is None:
            raise BnfitError(f"{declared[node]!r} is not one of {node!r}'s {listing(states)}.")
        return found
    if isinstance(declared, str) and (found := matcher.find(declared)) is not None:
        return found
    named = [at for at, state in enumerate(states) if folded(state) in _ABSENT_NAMES]
    return named[0] if len(named) == 1 else None


def own_absent_state(node: str, states: Sequence[str], declaration: NoisyMax) -> int:
    found = absent_state(node, states, declaration.absent)
    if not isinstance(declaration, NoisyOr):
        if found not in (None, 0, len(states) - 1):
            raise BnfitError(f"The absent state of {node!r} must be its first or its last.")
        return found or 0
    if len(states) != 2:
        raise BnfitError(
            f"A noisy-OR has two states, but {node!r} has {listing(states)}. Declare both, or use "
            "NoisyMax(states)."
        )
    if found is None:
        raise unknown_absent_state(node, states)
    return found


def unknown_absent_state(node: str, states: Sequence[str]) -> BnfitError:
    return BnfitError(
        f"Which of {node!r}'s states {listing(states)} means absent? Name exactly one of them "
        f"{listing(_ABSENT_NAMES)}, or declare absent={{{node!r}: state}} on the noisy node."
    )


class Noisy(Scheme):
    """The values are laid out as `engine.gates` describes for a MAX gate."""

    is_linear = False
    has_hidden_parts = is_shown_compact = True

    def __init__(self, axes: Axes, rests: Sequence[int], is_or: bool) -> None:
        """`rests` has the absent state of each parent, and then that of the node."""
        self.axes, self._rests, self._is_or = axes, rests, is_or
        self.signature, levels = tuple(rests), len(axes.states)
        self._by_level = slice(None, None, -1 if rests[-1] else 1)
        self._first_link = starts_of(axes.shape[:-1])
        self._is_cause = np.ones(self._first_link[-1], np.bool_)
        self._is_cause[self._first_link[:-1] + np.array(rests[:-1], np.intp)] = False
        self.causes = tuple(
            (parent, state)
            for parent, states, rest in zip(axes.parents, axes.parent_states, rests, strict=False)
            for state in (*states[:rest], *states[rest + 1 :])
        )
        self.compact = axes.over("cause", ("leak", *(f"{node}={at}" for node, at in self.causes)))
        self._head = levels + levels**2
        self.size = self._head + len(self._is_cause) * levels**2
        if self.size > MAX_TABLE_CELLS:
            raise BnfitError(f"{axes.name!r} has too many levels and causes. Merge some states.")

    def values(self, block: Floats) -> Floats:
        rows, same = self._link_rows(block), np.eye(block.shape[-1])
        higher = np.triu(np.ones_like(same), 1)
        links = rows[:, None, :] * higher + rows.cumsum(axis=1)[:, :, None] * same
        links[:, -1, -1] = 1.0
        return np.concatenate(
            [block[0, self._by_level], same[self._by_level].ravel(), links.ravel()]
        )

    def statistics(self, flow: Floats, block: Floats, rng: np.random.Generator | None) -> Floats:
        """A link that raised the level shows its cause's level. One that kept it shows only that
        the cause gave no more. At the top it shows nothing, and is left out, as if pruned."""
        levels, causes = block.shape[-1], block[1:, self._by_level]
        links = flow[self._head :].reshape(-1, levels, levels)[self._is_cause]
        counts = np.triu(links, 1).sum(axis=1)
        counts[:, 0] += links[:, 0, 0] * (levels > 1)
        for level in range(1, levels - 1):
            kept, lower = links[:, level, level], causes[:, : level + 1]
            shares = lower / np.maximum(lower.sum(axis=1, keepdims=True), 1e-300)
            if rng is None:
                counts[:, : level + 1] += kept[:, None] * shares
            else:
                counts[:, : level + 1] += rng.multinomial(kept.astype(np.int64), shares)
        return np.vstack([flow[:levels], counts])[:, self._by_level]

    def expand(self, block: Floats) -> Floats:
        """One parent's axis at a time. It never subtracts, so tiny entries keep their digits."""
        self.require_expandable()
        leading, levels = block.shape[:-2], block.shape[-1]
        table, links = block[..., :1, self._by_level], self._link_rows(block)
        for first, stop in zip(self._first_link, self._first_link[1:], strict=False):
            old, new = table[..., None, :], links[..., None, first:stop, :]
            lower = np.concatenate([np.zeros_like(old[..., :1]), old[..., :-1].cumsum(-1)], -1)
            table = (old * new.cumsum(-1) + lower * new).reshape(*leading, -1, levels)
        return table[..., self._by_level].reshape(*leading, *self.axes.shape)

    def contract(self, table: Floats) -> Floats:
        """From the rows in which at most one parent is present."""
        rests = list(self._rests[:-1])
        alone = [
            table[*rests[:parent], state, *rests[parent + 1 :]]
            for parent, size in enumerate(self.axes.shape[:-1])
            for state in range(size)
            if state != rests[parent]
        ]
        below = np.array([table[*rests], *alone])[:, self._by_level].cumsum(axis=1)
        below[1:] = np.divide(below[1:], below[0], out=np.ones_like(below[1:]), where=below[0] > 0)
        below = np.minimum.accumulate(np.minimum(below, 1.0)[:, ::-1], axis=1)[:, ::-1]
        return np.asarray(np.diff(below, prepend=0.0, axis=1)[:, self._by_level])

    def factor(self, scope: Sequence[int], states: Sequence[int], offset: int) -> Factor:
        strides = self._head + self._first_link * len(self.axes.states) ** 2
        return Factor(scope, offset, strides.tolist(), MAX, self._rests)

    def alone(self, offset: int, size: int) -> Graph:
        """This family by itself. Each parent's factor is a value that is always 1."""
        levels = len(self.axes.states)
        one = offset + levels + self._rests[-1]  # where the gate takes level 0 to its state
        members = range(len(self.axes.shape))
        parents = [Factor([member], one, [0]) for member in members[:-1]]
        return build_graph(self.axes.shape, [*parents, self.factor(members, (), offset)], size)

    def read(self, given: Any) -> Any:
        if set(given) != {"leak", "strengths"}:
            return super().read(given)
        rows = [given["leak"], *given["strengths"]]
        return [[1 - row, row][self._by_level] for row in rows] if self._is_or else rows

    def view(self, compact: Table) -> "NoisyTable":
        return NoisyTable(**vars(self.axes), scheme=self, compact=compact)

    def effects(self, block: Floats) -> Floats:
        """By row: for a noisy-OR the chance of "present", else the whole distribution."""
        return block[..., 1 - self._rests[-1]] if self._is_or else block

    def _link_rows(self, block: Floats) -> Floats:
        """By level, for every state of every parent. An absent one gives level 0."""
        rows = np.zeros((*block.shape[:-2], len(self._is_cause), block.shape[-1]))
        rows[..., 0] = 1.0
        rows[..., self._is_cause, :] = block[..., 1:, self._by_level]
        return rows


@dataclass(frozen=True, eq=False, repr=False)
class NoisyTable(SharedTable):
    scheme: Noisy

    @property
    def causes(self) -> tuple[tuple[str, str], ...]:
        """(parent, state) for each of `strengths`. With two-state parents, one for each parent."""
        return self.scheme.causes

    @property
    def leak(self) -> Any:
        """The chance of "present" with no cause; for a noisy-MAX, the states' distribution."""
        return self.scheme.effects(self.compact.probs)[0]

    @property
    def strengths(self) -> Floats:
        """The same for each cause on its own, without the leak."""
        return self.scheme.effects(self.compact.probs)[1:]
