"""From a `Model` to a description that one format can hold."""

import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from bnfit.errors import BnfitError, ConversionWarning, counted
from bnfit.families.gaussian.family import Gaussian
from bnfit.families.protocol.axes import Axes
from bnfit.families.tables.noisy import NoisyTable
from bnfit.formats.interchange.description import Node, rows_of
from bnfit.formats.interchange.spelling import spelled
from bnfit.model.model import Model
from bnfit.network.annotations import Annotation
from bnfit.network.dynamic import DynamicNetwork
from bnfit.priors.choices import experience_of
from bnfit.utils.arrays import Floats
from bnfit.utils.ranges import rising

PRINTABLE = r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
_LINES = rf"(?!\s)(?:{PRINTABLE}|[\n\t])*+(?<!\s)"
_SPACING = 160, 120


class Capabilities(NamedTuple):
    """What a format can hold. Names, states and text must match their patterns."""

    title: str
    name: str
    state: str
    holds: Collection[str]
    """An annotation's fields, and "latent", "edges", "noisy", "gaussian", "dynamic" and "drawing",
    which means that every node needs a position."""
    text: str = _LINES
    longest: int = 200


def describe(model: Model, capabilities: Capabilities) -> list[Node]:
    """What the format has no place for goes into each node's `extras`, which bnfit reads back."""
    network = model.network
    _require_holdable(model, capabilities)
    nodes = {name: _node(model, name, capabilities) for name in network.nodes}
    if "drawing" in capabilities.holds:
        _place(nodes)
    names = spelled(network.nodes, capabilities.name, capabilities.longest)
    changes = [(name, spelling) for name, spelling in names.items() if name != spelling]
    for name, node in nodes.items():
        states = spelled(network.states(name) or (), capabilities.state, capabilities.longest)
        changes += [(state, spelling) for state, spelling in states.items() if state != spelling]
        _respell(node, names, states, capabilities)
    if changes:
        shown = ", ".join(f"{old!r} as {new}" for old, new in list(dict(changes).items())[:5])
        warnings.warn(
            f"{counted(len(dict(changes)), 'name')} had to be respelled for {capabilities.title}, "
            f"such as {shown}. Other tools see the new spelling; bnfit reads the old one back.",
            ConversionWarning,
            stacklevel=3,
        )
    return list(nodes.values())


def _require_holdable(model: Model, capabilities: Capabilities) -> None:
    network, cannot = model.network, f"{capabilities.title} cannot hold"
    for name in network.continuous:
        if not isinstance(family := network.declaration(name), Gaussian):
            raise BnfitError(f"{cannot} the {family.title} {name!r}. Save it as .json.")
        if "gaussian" not in capabilities.holds:
            raise BnfitError(f"{cannot} the Gaussian node {name!r}. Save it as .net or .json.")
    if isinstance(network, DynamicNetwork):
        if "dynamic" not in capabilities.holds:
            raise BnfitError(f"{cannot} a dynamic network. Save it as .xdsl or .json.")
        if network.lag != 1 or network.first is not None or network.continuous:
            raise BnfitError(
                f"bnfit writes a dynamic network as {capabilities.title} only if its nodes are "
                "discrete, its lag is 1 and it has no first=. Save it as .json."
            )


def _node(model: Model, name: str, capabilities: Capabilities) -> Node:
    network, table = model.network, model[name]
    node = Node(name, note=network.notes.get(name, Annotation()), is_latent=name in model.latent)
    if model.history is not None and name not in model.history.settings.frozen:
        rows = experience_of(table) if "experience" in capabilities.holds else None
        node.note = replace(node.note, experience=None if rows is None else (*np.ravel(rows),))
    if network.states(name) is None:
        node.is_gaussian, node.parents = True, list(network.parents(name))
        node.numbers = {
            key: getattr(table, key) for key in ("intercept", "coefficients", "variance")
        }
        return node
    node.parents = [parent for parent in table.parents if network.variable(parent) == parent]
    lagged = [parent for parent in table.parents if parent not in node.parents]
    node.earlier = [(network.variable(parent), 1) for parent in lagged]
    if (bins := network.declaration(name).binning) and (edges := bins.edges):
        node.edges = rising(edges, "edges")
    order = {each: _states(model, each, capabilities) for each in (name, *table.parents)}
    node.states = list(order[name])

    def arranged(own: Any, parents: list[str]) -> Floats:
        wanted = Axes(name, order[name], tuple(parents), tuple(order[each] for each in parents))
        return own.axes.rearranged(own.probs, wanted)

    if _stays_noisy(model, name, capabilities):
        node.distinguished, node.numbers = _noisy(table, order)
    else:
        node.numbers = arranged(table, node.parents + lagged)
    if lagged:
        node.first = arranged(model[f"{name}[0]"], node.parents)
    return node


def _stays_noisy(model: Model, name: str, capabilities: Capabilities) -> bool:
    if "noisy" not in capabilities.holds or not isinstance(table := model[name], NoisyTable):
        return False
    return bool(table.parents) and all(model.network.variable(at) == at for at in table.parents)


def _states(model: Model, name: str, capabilities: Capabilities) -> tuple[str, ...]:
    """A format that has noisy nodes wants their absent state last."""
    name = model.network.variable(name)
    table: Any = model[name]
    is_turned = _stays_noisy(model, name, capabilities) and table.scheme.signature[-1] == 0
    return table.states[:: -1 if is_turned else 1]


def _noisy(table: Any, order: Mapping[str, tuple[str, ...]]) -> tuple[list[int], Floats]:
    members = [*zip(table.parents, table.parent_states, strict=True), (table.name, table.states)]
    distinguished = [
        order[member].index(states[rest])
        for (member, states), rest in zip(members, table.scheme.signature, strict=True)
    ]
    leak, *causes = table.compact.probs[:, [*map(table.states.index, order[table.name])]]
    by_cause = dict(zip(table.causes, causes, strict=True))
    nothing = np.eye(len(leak))[distinguished[-1]]
    rows = [by_cause.get((at, state), nothing) for at in table.parents for state in order[at]]
    return distinguished, np.array([*rows, leak])


def _place(nodes: Mapping[str, Node]) -> None:
    """Spread a drawing whose units are too small to see, and put unplaced nodes in rows below."""
    given = {name: node.note.position for name, node in nodes.items() if node.note.position}
    points = np.array(list(given.values())).reshape(-1, 2)
    if len(points) and 0 < (extent := np.ptp(points, axis=0).max()) < 20:
        points = (points - points.min(axis=0)) * 800 / extent + _SPACING
    positions = dict(zip(given, points.tolist(), strict=True))
    depth: dict[str, int] = {}
    filled: Counter[int] = Counter()
    for name, node in nodes.items():
        depth[name] = 1 + max(map(depth.__getitem__, node.parents), default=0)
        filled[depth[name]] += name not in given
        place = np.multiply(_SPACING, (filled[depth[name]], depth[name]))
        x, y = positions.get(name) or (place[0], place[1] + points[:, 1].max(initial=0))
        node.note = replace(node.note, position=(float(x), float(y)))


def _respell(
    node: Node, names: Mapping[str, str], states: Mapping[str, str], capabilities: Capabilities
) -> None:
    said, holds = node.note.to_data(), capabilities.holds
    extras = {key: each for key, each in said.items() if not _fits(key, each, node, capabilities)}
    native = {key: each for key, each in said.items() if key not in extras}
    if node.is_latent and "latent" not in holds:
        extras["latent"] = True
    if node.edges and "edges" not in holds:
        extras["edges"], node.edges = [*map(repr, node.edges)], None
    if node.states and node.states != list(states):
        extras["turned"] = True
    if names[node.name] != node.name:
        extras["names"] = {names[node.name]: node.name}
        if "title" not in said and _fits("title", node.name, node, capabilities):
            native["title"] = node.name
    changed = {state: state for state, spelling in states.items() if state != spelling}
    if changed or extras.keys() & {"turned", "edges"}:
        extras["states"] = {spelling: state for state, spelling in states.items()}
    if "state_titles" not in extras and _fits("state_titles", changed, node, capabilities):
        native["state_titles"] = changed | native.get("state_titles", {})
    for key in native.keys() & {"state_titles", "state_values"}:
        native[key] = {states[state]: each for state, each in native[key].items()}
    node.note = Annotation.from_data(native | {"marks": node.note.marks})
    node.name, node.parents = names[node.name], [names[parent] for parent in node.parents]
    node.states = node.states and [states[state] for state in node.states]
    node.earlier = [(names[parent], lag) for parent, lag in node.earlier]
    if extras:  # in characters that every reader of every format passes over
        node.extras = quote(json.dumps(extras, separators=(",", ":")), safe=":,[]")


def _fits(key: str, value: Any, node: Node, capabilities: Capabilities) -> bool:
    """Whether one field of a note can be written in the format's own way."""
    if key not in capabilities.holds:
        return False
    if key == "experience":
        return len(value) in (1, math.prod(rows_of(node)))
    if key == "state_values":
        return node.edges is None and set(value) == set(node.states or ())
    if key == "state_titles":
        return set(value) <= set(node.states or ()) and _are_text(value.values(), capabilities)
    return not isinstance(value, str) or _are_text([value], capabilities)


def _are_text(texts: Iterable[str], capabilities: Capabilities) -> bool:
    return all(re.fullmatch(capabilities.text, text) for text in texts)


def joined(numbers: Any, between: str = " ") -> str:
    """Python writes the shortest text that gives a float back."""
    return between.join(map(repr, np.ravel(numbers).tolist()))
