"""Noisy-OR and noisy-MAX: a leak and each present parent cause a level, and the highest one shows.

The block has a row for the leak and one for each *cause*, which is a parent's state other than its
absent one. A row is the distribution of the level that the cause alone would give, without the
leak. Time and memory are linear in the parents.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from bnfit.engine.continuous.moments import Groups
from bnfit.engine.e_step import Batch, CompiledRecords, EStep
from bnfit.engine.factor_graph import MAX, Factor, build_graph
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Values, logarithms
from bnfit.errors import BnfitError
from bnfit.families.protocol.axes import Axes
from bnfit.families.protocol.cpd_set import MAX_TABLE_CELLS
from bnfit.families.protocol.findings import Finding
from bnfit.families.protocol.patterns import Patterns, distinct, faded
from bnfit.families.tables.cpd import SharedTable
from bnfit.families.tables.scheme import Scheme
from bnfit.utils.arrays import Cells, Floats, starts_of
from bnfit.utils.fields import amounts, typed
from bnfit.utils.labels import Matcher

_COLLINEAR = 0.8  # a squared correlation
_FEWEST_TO_JUDGE, _MOST_PRODUCTS = 50, 10**10


class NoisyTable(SharedTable):
    """A noisy-OR or noisy-MAX node.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("a -> b", {"b": bnfit.NoisyOr()})
        >>> numbers = {"a": [0.5, 0.5], "b": {"leak": 0.1, "strengths": [0.8]}}
        >>> bnfit.Model.from_tables(network, numbers)["b"].probs[:, 1].round(2).tolist()
        [0.1, 0.82]
    """

    scheme: "Noisy"  # and `extra` holds the patterns of its complete records
    has_hidden_parts = True

    @property
    def causes(self) -> tuple[tuple[str, str], ...]:
        """(parent, state) for each of `strengths`. With two-state parents, one for each parent."""
        return self.scheme.causes

    @property
    def leak(self) -> Any:
        """The chance of "present" with no cause; for a noisy-MAX, the states' distribution."""
        return self.scheme.effects(self.block)[0]

    @property
    def strengths(self) -> Floats:
        """The same for each cause on its own, without the leak."""
        return self.scheme.effects(self.block)[1:]

    def to_dict(self) -> dict[str, Any]:
        """Patterns list only the members that are not in their commonest state."""
        if self.extra is None:
            return super().to_dict()
        codes, weights = self.extra
        usual = np.array([np.bincount(column, minlength=1).argmax() for column in codes])
        member, pattern = np.nonzero(codes != usual[:, None])
        parts = {"weights": weights, "usual": usual, "pattern": pattern, "member": member}
        parts["state"] = codes[member, pattern]
        return super().to_dict() | {"patterns": {key: part.tolist() for key, part in parts.items()}}

    def findings(self, error: float) -> Iterator[Finding]:
        """Parents that nearly always agree share an effect that cannot be parted."""
        yield from super().findings(error)
        (codes, weights), name, causes = self.extra, self.name, self.parents
        is_costly = codes.size * len(causes) > _MOST_PRODUCTS
        if len(causes) < 2 or weights.sum() < _FEWEST_TO_JUDGE or is_costly:
            return
        with np.errstate(all="ignore"):
            apart = codes[:-1] - np.average(codes[:-1], 1, weights)[:, None]
            scatter = (apart * weights) @ apart.T
            likeness = np.triu(np.nan_to_num(scatter**2 / np.outer(*[scatter.diagonal()] * 2)), 1)
        if likeness.max() > _COLLINEAR:
            one, other = (causes[at] for at in divmod(int(likeness.argmax()), len(causes)))
            yield Finding(
                "high" if likeness.max() > 0.99 else "medium",
                "collinear",
                name,
                f"{name}: its causes {one!r} and {other!r} nearly always occur together, so the "
                "records cannot tell their strengths apart.",
                "Drop one of those edges, or read the strengths with their intervals.",
                0.4,
            )


class Noisy(Scheme):
    """The values are laid out as `engine.discrete.causal_independence` describes for MAX."""

    cpd_class = NoisyTable
    is_linear = False
    is_shown_compact = True

    def __init__(self, axes: Axes, distinguished: Sequence[int], is_or: bool) -> None:
        """`distinguished` has the absent state of each parent, and then that of the node."""
        self.axes, self._distinguished, self._is_or = axes, distinguished, is_or
        self.signature, levels = tuple(distinguished), len(axes.states)
        self._by_level = slice(None, None, -1 if distinguished[-1] else 1)
        self._first_link = starts_of(axes.shape[:-1])
        self._is_cause = np.ones(self._first_link[-1], np.bool_)
        self._is_cause[self._first_link[:-1] + np.array(distinguished[:-1], np.intp)] = False
        links = zip(axes.parents, axes.parent_states, strict=True)
        every = ((parent, state) for parent, states in links for state in states)
        self.causes = tuple(compress(every, self._is_cause))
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
        leak, states = block[0, self._by_level], same[self._by_level]
        return np.concatenate([leak, states.ravel(), links.ravel()])

    def statistics(self, totals: Floats, block: Floats, rng: np.random.Generator | None) -> Floats:
        """A link that raised the level shows its cause's level. One that kept it shows only that
        the cause gave no more. At the top it shows nothing, and is left out, as if pruned."""
        levels, causes = block.shape[-1], block[1:, self._by_level]
        links = totals[self._head :].reshape(-1, levels, levels)[self._is_cause]
        counts = np.triu(links, 1).sum(axis=1)
        counts[:, 0] += links[:, 0, 0] * (levels > 1)
        for level in range(1, levels - 1):
            kept, lower = links[:, level, level], causes[:, : level + 1]
            shares = lower / np.maximum(lower.sum(axis=1, keepdims=True), 1e-300)
            if rng is None:
                counts[:, : level + 1] += kept[:, None] * shares
            else:
                counts[:, : level + 1] += rng.multinomial(kept.astype(np.int64), shares)
        return np.vstack([totals[:levels], counts])[:, self._by_level]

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
        distinguished = list(self._distinguished[:-1])
        alone = [
            table[*distinguished[:parent], state, *distinguished[parent + 1 :]]
            for parent, size in enumerate(self.axes.shape[:-1])
            for state in range(size)
            if state != distinguished[parent]
        ]
        below = np.array([table[*distinguished], *alone])[:, self._by_level].cumsum(axis=1)
        below[1:] = np.divide(below[1:], below[0], out=np.ones_like(below[1:]), where=below[0] > 0)
        below = np.minimum.accumulate(np.minimum(below, 1.0)[:, ::-1], axis=1)[:, ::-1]
        return np.asarray(np.diff(below, prepend=0.0, axis=1)[:, self._by_level])

    def factor(self, scope: Sequence[int], states: Sequence[int], offset: int) -> Factor:
        strides = self._head + self._first_link * len(self.axes.states) ** 2
        return Factor(scope, offset, strides.tolist(), MAX, self._distinguished)

    def patterns(self, batches: Sequence[Batch], offset: int) -> Patterns:
        members = len(self.axes.shape)
        parts = [Patterns(np.empty((members, 0), np.int16), np.empty(0))]
        for graph, cells, weights, _ in batches:
            factors = np.flatnonzero((graph.kind == MAX) & (graph.offset == offset))
            scopes = graph.scope_node[graph.scope_start[factors] + np.arange(members)[:, None]]
            codes = cells.codes[scopes].reshape(members, -1)
            parts.append(Patterns(codes, np.tile(weights, len(factors))))
        return distinct(parts)

    def read_patterns(self, data: Mapping[str, Any]) -> Patterns:
        name, shape = self.axes.name, self.axes.shape
        weights = amounts(data["weights"], (len(data["weights"]),), f"weights of {name!r}")
        codes = np.array(data["usual"], np.int16).reshape(len(shape), 1).repeat(len(weights), 1)
        member, pattern, state = (
            np.array(typed(tuple[int, ...], data[key], key), np.int64)
            for key in ("member", "pattern", "state")
        )
        codes[member, pattern] = state
        if ((codes < 0) | (shape <= codes.T).T).any():
            raise ValueError(f"the patterns of {name!r} are out of range")
        return Patterns(codes, weights)

    def restore(
        self, stored: Any, fading: float, compiled: CompiledRecords, offset: int, workers: Workers
    ) -> tuple[Floats, Patterns]:
        """Add an earlier fit's patterns. Returns its other counts, and those patterns."""
        old, new = stored.axes, self.axes
        if len(old.states) < len(new.states):
            raise BnfitError(
                f"The states of the noisy {new.name!r} are levels, and nothing says where a "
                "new one ranks. Declare them all before the first fit."
            )
        order = [*map(old.parents.index, new.parents), len(old.parents)]
        theirs, ours = (*old.parent_states, old.states), (*new.parent_states, new.states)
        codes = []
        for source, states in zip(order, ours, strict=True):
            recoded = np.array([*map(Matcher(states).find, theirs[source])], np.int16)
            codes.append(recoded[stored.extra.codes[source]])
        patterns = Patterns(np.array(codes), faded(stored.extra.weights, fading))
        self._compile(patterns, compiled, offset, workers)
        others = stored.scheme._beyond_patterns(stored, workers)
        return self.carried(stored.scheme, others), patterns

    def _beyond_patterns(self, cpd: Any, workers: Workers) -> Floats:
        records = cpd.statistics[0].sum()  # the leak counts every one
        if cpd.extra.weights.sum() >= (1 - 1e-9) * records:
            return np.zeros(cpd.block.shape)
        compiled, probs = CompiledRecords(self.size, Groups()), self.values(cpd.block)
        self._compile(cpd.extra, compiled, 0, workers)
        counts = EStep(compiled, workers).run(Values(probs, logarithms(probs), np.empty(0))).counts
        return np.maximum(cpd.statistics - self.statistics(counts, cpd.block, None), 0.0)

    def _compile(
        self, patterns: Patterns, compiled: CompiledRecords, offset: int, workers: Workers
    ) -> None:
        """As records of this node and its parents alone. The parents' factors are always 1."""
        one = offset + len(self.axes.states) + self._distinguished[-1]  # level 0 to its state
        members, has_weight = range(len(self.axes.shape)), patterns.weights > 0
        factors = [Factor([parent], one, [0]) for parent in members[:-1]]
        factors.append(self.factor(members, (), offset))
        graph = build_graph(self.axes.shape, factors, len(compiled.counts))
        cells = Cells(patterns.codes.compress(has_weight, axis=1), np.empty((0, has_weight.sum())))
        no_gaps = np.zeros(len(members), np.int64)
        compiled.add(Batch(graph, cells, patterns.weights[has_weight], no_gaps), workers)

    def read(self, given: Any) -> Any:
        if set(given) != {"leak", "strengths"}:
            return super().read(given)
        rows = [given["leak"], *given["strengths"]]
        return [[1 - row, row][self._by_level] for row in rows] if self._is_or else rows

    def effects(self, block: Floats) -> Floats:
        """By row: for a noisy-OR the chance of "present", else the whole distribution."""
        return block[..., 1 - self._distinguished[-1]] if self._is_or else block

    def _link_rows(self, block: Floats) -> Floats:
        """By level, for every state of every parent. An absent one gives level 0."""
        rows = np.zeros((*block.shape[:-2], len(self._is_cause), block.shape[-1]))
        rows[..., 0] = 1.0
        rows[..., self._is_cause, :] = block[..., 1:, self._by_level]
        return rows
