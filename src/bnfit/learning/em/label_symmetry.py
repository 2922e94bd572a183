"""Where the parameters depend on a hidden node's states, which only their numbers tell apart."""

from collections.abc import Iterable, Iterator

import numpy as np

from bnfit.parameters.layout import Layout
from bnfit.utils.arrays import Ints


class Labelling:
    """Nodes whose states are numbered together, because tied tables stand for them alike.

    Positions are those in the probabilities followed by the lines.
    """

    def __init__(self, layout: Layout, axes: dict[str, list[int]]) -> None:
        """`axes` says, by block, which of its axes run over these states."""
        self._layout, self._axes = layout, axes

    def cells(self, as_parent: bool = False) -> Ints | None:
        """(states, cells): the probabilities that depend on the state, in blocks with it once."""
        parts = []
        for table, (axis, *more) in self._axes.items():
            positions = self._positions(table)
            is_own = axis == positions.ndim - 1
            if table in self._layout.blocks and not more and not (as_parent and is_own):
                parts.append(np.moveaxis(positions, axis, 0).reshape(positions.shape[axis], -1))
        return np.hstack(parts) if parts else None

    def rows(self) -> list[Ints]:
        """For each such block of lines: (states, rows, width), counted from the first line."""
        blocks = (
            np.moveaxis(self._positions(table), axes[0], 0) - self._layout.size
            for table, axes in self._axes.items()
            if table not in self._layout.blocks and len(axes) == 1
        )
        return [block.reshape(len(block), -1, block.shape[-1]) for block in blocks]

    def renumbering(self, order: Ints) -> tuple[Ints, Ints]:
        """Targets and sources, such that state `i` takes the place of what was `order[i]`."""
        targets, sources = [], []
        for table, axes in self._axes.items():
            moved = self._positions(table)
            targets.append(moved.ravel())
            for axis in axes:
                moved = moved.take(order, axis)
            sources.append(moved.ravel())
        return np.concatenate(targets), np.concatenate(sources)

    def _positions(self, table: str) -> Ints:
        span, shape = self._layout.place(table)
        return np.arange(span.start, span.stop).reshape(shape)


def labellings(layout: Layout, nodes: Iterable[str]) -> Iterator[Labelling]:
    """Of the groups within `nodes` that no other family involves: a family names its states."""
    network, forms = layout.network, layout.lines.forms
    chosen = set(nodes).difference(network.continuous)
    members = {
        table: forms[table].discrete_parents if table in forms else (*network.parents(table), table)
        for table in network.with_children(chosen)
    }
    linked = network.alike_nodes()
    groups = [*linked, *((node,) for node in sorted(chosen.difference(*linked)))]
    group_of = {node: group for group in groups if chosen.issuperset(group) for node in group}
    axes: dict[tuple[str, ...], dict[str, list[int]]] = {group: {} for group in group_of.values()}
    for table, names in members.items():
        for axis, node in enumerate(map(network.variable, names)):
            if node in group_of and (layout.owner[table] == table or table in layout.schemes):
                axes[group_of[node]].setdefault(table, []).append(axis)
    others = {*layout.schemes, *(table for table, form in forms.items() if form.is_density)}
    for by_table in axes.values():
        if others.isdisjoint(by_table):
            yield Labelling(layout, by_table)
