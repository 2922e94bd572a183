"""The one description of a network that every reader gives and every writer takes."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from bnfit.errors import BnfitError, ConversionWarning, listing
from bnfit.families.protocol.cpd_set import MAX_TABLE_CELLS
from bnfit.families.tables.binned import are_bins
from bnfit.network.annotations import Annotation
from bnfit.utils.arrays import Floats
from bnfit.utils.parsing import MAX_ALL_STATES, MAX_EDGES, MAX_NODES, require_within

EXTRAS = "bnfit"
"""The name of the user's property that holds what a format has no place for."""


@dataclass
class Node:
    """A node as a file has it: under the file's names, and with the file's order of states."""

    name: str
    states: list[str] | None = None
    parents: list[str] = field(default_factory=list)
    numbers: Any = None
    """Its table, flat or not, with the first parent changing slowest and its own state fastest.

    A reader gives a function that returns them. So nothing is built before its size is checked,
    and a fault in them spoils no graph.
    """
    note: Annotation = field(default_factory=Annotation)
    is_latent: bool = False
    is_gaussian: bool = False
    """If so, `numbers` has `intercept`, `coefficients` and `variance`, by discrete parents' row."""
    edges: list[float] | None = None
    """Where its states are intervals of a measurement, their ends, rising."""
    distinguished: list[int] | None = None
    """For a noisy-MAX, the absent state of each parent and then its own. `numbers` then has a row
    for each state of each parent, and last the leak."""
    earlier: list[tuple[str, int]] = field(default_factory=list)
    """Parents in earlier slices, with their lags. They follow the others in `numbers`."""
    first: Any = None
    """With such parents, the numbers at step 0."""
    extras: str | None = None


def unusable(reason: str) -> Callable[[], NoReturn]:
    """Numbers that are refused if anyone asks for them."""

    def refuse() -> NoReturn:
        raise BnfitError(reason)

    return refuse


def not_chance(name: str, kind: str) -> BnfitError:
    return BnfitError(
        f"{name!r} is a {kind.lower()} node, and bnfit has chance nodes only. Remove it, or make "
        "it a chance node."
    )


def by_name(nodes: Iterable[Node]) -> dict[str, Node]:
    named: dict[str, Node] = {}
    states = edges = 0
    for node in nodes:
        require_within(len(named) + 1, MAX_NODES, "nodes")
        require_within(states := states + len(node.states or ()), MAX_ALL_STATES, "states")
        require_within(edges := edges + len(node.parents), MAX_EDGES, "edges")
        if named.setdefault(node.name, node) is not node:
            raise BnfitError(f"The node {node.name!r} is defined twice.")
    return named


def paired(
    nodes: dict[str, Node], tables: Iterable[tuple[str, list[str], Any]]
) -> list[tuple[Node, Any]]:
    """Give nodes their parents, in a format that lists (node, parents, body) apart from them."""
    bodies: dict[str, Any] = {}
    for name, parents, body in tables:
        for stranger in (each for each in (name, *parents) if each not in nodes):
            raise BnfitError(f"The table of {name!r} names {stranger!r}, which is not defined.")
        if name in bodies:
            raise BnfitError(f"There are two tables for {name!r}.")
        nodes[name].parents, bodies[name] = parents, body
    if any(bodies.values()) and (lacking := [name for name in nodes if name not in bodies]):
        warnings.warn(
            f"The file has no table, and so no parents, for {listing(lacking)}. Was it cut short?",
            ConversionWarning,
            stacklevel=5,
        )
    return [(nodes[name], body) for name, body in bodies.items()]


def level_names(levels: list[float], between: str | None) -> list[str]:
    """Of states that are numbers, or with `between`, of the intervals that those numbers bound."""
    texts = [f"{level:.15g}" for level in levels]
    return texts if between is None else [*map(between.join, pairwise(texts))]


def set_levels(node: Node, titles: list[str], levels: list[float], between: str | None) -> None:
    """Levels that are neither bins' edges nor finite values are kept as the states' titles."""
    states, values = node.states or [], None
    if levels and between and are_bins(states, levels):
        node.edges = levels
    elif levels and not between and np.isfinite(levels).all():
        values = dict(zip(states, levels, strict=True))
    elif levels:
        titles = [at or own for at, own in zip(titles, level_names(levels, between), strict=True)]
    by_state = {state: title for state, title in zip(states, titles, strict=True) if title}
    node.note = replace(node.note, state_titles=by_state, state_values=values)


def certain(outcomes: list[str], states: list[str]) -> Floats:
    """The table of a deterministic node, from its state in each row."""
    require_within(len(outcomes) * len(states), MAX_TABLE_CELLS, "cells in a table")
    column = {state: at for at, state in enumerate(states)}
    table = np.zeros((len(outcomes), len(states)))
    for row, outcome in enumerate(outcomes):
        if outcome not in column:
            raise BnfitError(f"{outcome!r} is not one of its states.")
        table[row, column[outcome]] = 1.0
    return table


def rows_of(node: Node) -> tuple[int, ...]:
    """The shape of its discrete parents' rows, in a node that is to be written."""
    return np.shape(node.numbers["variance"]) if node.is_gaussian else node.numbers.shape[:-1]


def levels_of(node: Node) -> list[float]:
    """The ends of its intervals, or its states' values, if it has either."""
    values = node.note.state_values
    return node.edges or ([values[state] for state in node.states or ()] if values else [])


def outcomes_of(node: Node) -> list[str] | None:
    """Its state in each row, if it came as a deterministic node and still is one."""
    if "deterministic" not in (node.note.marks or ()) or node.states is None or node.distinguished:
        return None
    rows = node.numbers.reshape(-1, len(node.states))
    is_certain = np.isin(rows, (0.0, 1.0)).all()
    return [node.states[at] for at in rows.argmax(axis=1)] if is_certain else None
