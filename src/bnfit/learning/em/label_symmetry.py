"""Where the parameters depend on a hidden node's states, which only their numbers tell apart."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bnfit.parameters.layout import Layout
from bnfit.utils.arrays import Ints


class Rows(NamedTuple):
    """Positions in one family's flat arrays, as (states, rows, width)."""

    family: int
    parameters: Ints
    statistics: Ints


class Symmetry:
    """Nodes whose states are numbered together, because tied tables stand for them alike."""

    def __init__(self, layout: Layout, axes: dict[str, list[int]]) -> None:
        """`axes` says, by block, which of its axes run over these states."""
        self._layout, self._axes = layout, axes

    def by_state(self, as_parent: bool = False) -> list[Rows]:
        """What depends on the state, in the blocks that have it once."""
        alike: dict[tuple[int, int], list[list[Ints]]] = {}
        for table, (axis, *more) in self._axes.items():
            cpds = self._layout.family(table)
            axes = cpds.scopes[table].axes
            if more or (as_parent and axis == len(axes.parents)):
                continue
            shape = axes.shape if axes.states else axes.shape[:-1]
            blocks = cpds.parameters, cpds.statistics
            both = (each.positions(table).reshape(*shape, -1) for each in blocks)
            rows = [np.moveaxis(at, axis, 0).reshape(shape[axis], -1, at.shape[-1]) for at in both]
            alike.setdefault((self._layout.position[table], rows[0].shape[-1]), []).append(rows)
        return [Rows(key[0], *map(np.hstack, zip(*alike[key], strict=True))) for key in alike]

    def renumbering(self, order: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """Family, targets and sources, so that state `i` takes the place of what was `order[i]`."""
        for table, axes in self._axes.items():
            targets = sources = self._layout.family(table).parameters.positions(table)
            for axis in axes:
                sources = sources.take(order, axis)
            yield self._layout.position[table], targets, sources


def symmetries(layout: Layout, nodes: Iterable[str]) -> Iterator[Symmetry]:
    """Of the groups within `nodes` whose tables can all be relabelled."""
    network = layout.network
    chosen, linked = set(nodes).difference(network.continuous), network.alike_nodes()
    groups = [*linked, *((node,) for node in sorted(chosen.difference(*linked)))]
    group_of = {node: group for group in groups if chosen.issuperset(group) for node in group}
    axes: dict[tuple[str, ...], dict[str, list[int]]] = {group: {} for group in group_of.values()}
    for table in network.with_children(chosen):
        cpds = layout.family(table)
        members = *cpds.scopes[table].axes.parents, table
        for axis, node in enumerate(map(network.variable, members)):
            if node in group_of and (layout.owner[table] == table or not cpds.can_relabel(table)):
                axes[group_of[node]].setdefault(table, []).append(axis)
    for by_table in axes.values():
        if all(layout.family(table).can_relabel(table) for table in by_table):
            yield Symmetry(layout, by_table)
