"""From a description to a `Model`, or to a `Network` if it has no numbers."""

import json
import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NoReturn
from urllib.parse import unquote

import numpy as np

from bnfit.errors import BnfitError, ConversionWarning, counted, listing
from bnfit.families.gaussian.family import Gaussian
from bnfit.families.protocol.axes import Axes
from bnfit.families.tables.binned import Binned, misplaced_numbers
from bnfit.families.tables.declarations import Categorical, Latent
from bnfit.families.tables.noisy_declarations import NoisyMax, NoisyOr
from bnfit.formats.interchange.description import EXTRAS, Node, by_name, level_names
from bnfit.model.model import Model
from bnfit.network.annotations import Annotation
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.parameters.layout import Layout
from bnfit.utils.arrays import Floats, starts_of


class FaultyModel(Model):
    """A sound graph with numbers that are not. It can be fitted, and refuses all else."""

    def __init__(self, network: Network, fault: str) -> None:
        self._network, self._fault = network, fault

    @property
    def network(self) -> Network:
        return self._network

    @property
    def history(self) -> None:
        return None

    @property
    def state(self) -> NoReturn:  # type: ignore[override]
        raise BnfitError(f"{self._fault} The graph can still be fitted to records.")

    def __reduce__(self) -> tuple[Any, ...]:
        return FaultyModel, (self._network, self._fault)


def build(described: Iterable[Node], source: str = "") -> Model | Network:
    """`source` begins the message that a faulty model gives later."""
    nodes, orders = _restored(by_name(described))
    nodes = {name: _with_plain_bins(node) for name, node in nodes.items()}
    network = _network(nodes, orders)
    if all(node.numbers is None for node in nodes.values()):
        return network
    if not network.undecided:
        Layout(network)  # refuses tables that are too large before any is built
    try:
        if network.undecided:
            raise BnfitError(f"{network.undecided[0]!r} has no states, and so no table.")
        with np.errstate(all="ignore"):
            return Model.from_tables(network, _tables(network, nodes))
    except BnfitError as error:
        return FaultyModel(network, f"{source}{error}")


def _restored(nodes: Mapping[str, Node]) -> tuple[dict[str, Node], dict[str, list[str]]]:
    """The nodes as they were before bnfit wrote them, and the order that their states had."""
    restored, orders = {}, {}
    for key, node in nodes.items():
        try:
            restored[key], order = _with_extras(node)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError):
            raise BnfitError(f"The {EXTRAS!r} property of {key!r} is damaged. Remove it.") from None
        orders[restored[key].name] = order
    for key, node in restored.items():
        for parent in (*node.parents, *(parent for parent, _ in node.earlier)):
            if parent not in nodes:
                raise BnfitError(f"{parent!r}, a parent of {key!r}, is not defined.")
        node.parents = [restored[parent].name for parent in node.parents]
        node.earlier = [(restored[parent].name, lag) for parent, lag in node.earlier]
    return by_name(restored.values()), orders


def _with_extras(node: Node) -> tuple[Node, list[str]]:
    """Names go by what they were changed to, so a file that was edited since keeps its edits."""
    extras = {} if node.extras is None else json.loads(unquote(node.extras))
    name = str(extras.pop("names", {}).get(node.name, node.name))
    originals = {written: str(own) for written, own in extras.pop("states", {}).items()}
    states = node.states and [originals.get(state, state) for state in node.states]
    is_latent, edges = bool(extras.pop("latent", node.is_latent)), extras.pop("edges", ())
    is_turned = extras.pop("turned", False) and list(originals)[::-1] == node.states
    said = node.note.to_data()
    for key in said.keys() & {"state_titles", "state_values"}:
        by_state = ((originals.get(state, state), each) for state, each in said[key].items())
        said[key] = {state: each for state, each in by_state if each != state}
    if said.get("title") in (name, node.name):
        del said["title"]
    changed = replace(node, name=name, states=states, note=Annotation.from_data(extras | said))
    if edges and list(originals) == node.states:
        changed.edges = [*map(float, edges)]
    # A declaration has one family. Where it is not `Latent`, the mark is kept as a note.
    changed.is_latent = is_latent and not (node.is_gaussian or node.distinguished or changed.edges)
    if is_latent and not changed.is_latent:
        marks = tuple(dict.fromkeys((*(changed.note.marks or ()), "latent")))
        changed.note = replace(changed.note, marks=marks)
    return changed, list(originals.values()) if is_turned else []


def _with_plain_bins(node: Node) -> Node:
    """A number is a measurement, so no bin may be named by one that lies in another."""
    if not (node.edges and node.states and misplaced_numbers(node.states, node.edges)):
        return node
    spans = level_names(node.edges, " to ")
    names = {state: f"{state} ({span})" for state, span in zip(node.states, spans, strict=True)}
    titles = {names[state]: each for state, each in (node.note.state_titles or {}).items()}
    warnings.warn(
        f"The intervals of {node.name!r} are now named {listing(names.values())}, since a number "
        "in the records is read as a measurement and not as a name.",
        ConversionWarning,
        stacklevel=2,
    )
    return replace(node, states=[*names.values()], note=replace(node.note, state_titles=titles))


def _network(nodes: Mapping[str, Node], orders: Mapping[str, list[str]]) -> Network:
    declared = {}
    for name, node in nodes.items():
        try:
            declared[name] = _declaration(node, orders[name] or node.states, nodes)
        except BnfitError as error:
            raise BnfitError(f"Node {name!r}: {error}") from None
    network = Network.from_parents({name: node.parents for name, node in nodes.items()}, declared)
    if any(node.earlier for node in nodes.values()):
        edges = [(parent, name) for name, node in nodes.items() for parent in _parents(node)]
        network = DynamicNetwork(edges, declared)
    return network.with_notes({at: node.note for at, node in nodes.items() if node.note.to_data()})


def _declaration(node: Node, states: list[str] | None, nodes: Mapping[str, Node]) -> Any:
    if node.is_gaussian:
        return Gaussian()
    if node.is_latent:
        return Latent(1).changed(states=states)
    if states is None:
        return None
    if node.distinguished is not None and node.parents:
        members = [nodes[name] for name in (*node.parents, node.name)]
        if not all(each.states for each in members):
            raise BnfitError("A noisy-MAX needs states, and parents that have them.")
        distinguished = zip(members, node.distinguished, strict=True)
        absent = {each.name: (each.states or [])[rest] for each, rest in distinguished}
        return (NoisyOr if len(states) == 2 else NoisyMax)(states, absent)
    if node.edges is None:
        return Categorical(states)
    bins = Binned(node.edges)  # whose own names, such as "<30", say that they are open-ended
    return bins if bins.states == tuple(states) else Binned(node.edges, "closed").named(states)


def _parents(node: Node) -> list[str]:
    return node.parents + [f"{parent}[t-{lag}]" for parent, lag in node.earlier]


def _tables(network: Network, nodes: Mapping[str, Node]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for name, node in nodes.items():
        if node.numbers is None:
            continue  # from_tables names every table that is lacking
        try:
            if node.is_gaussian:
                tables[name] = _regression(network, node)
            elif node.distinguished is not None and node.parents:
                tables[name] = {"rows": _noisy_rows(network, node, nodes)}
            else:
                tables[name] = _table(network, name, node.numbers(), nodes)
            if node.first is not None:
                tables[f"{name}[0]"] = _table(network, f"{name}[0]", node.first(), nodes)
        except BnfitError as error:
            raise BnfitError(f"The parameters of {name!r} cannot be used. {error}") from None
    return tables


def _table(network: Network, name: str, numbers: Floats, nodes: Mapping[str, Node]) -> Floats:
    parents = network.parents(name)
    members = [network.variable(member) for member in (*parents, name)]
    theirs = [tuple(nodes[member].states or ()) for member in members]
    ours = [network.states(member) or () for member in members]
    written = Axes(name, theirs[-1], parents, tuple(theirs[:-1]))
    table = _shaped(numbers, written.shape)
    return written.rearranged(table, Axes(name, ours[-1], parents, tuple(ours[:-1])))


def _noisy_rows(network: Network, node: Node, nodes: Mapping[str, Node]) -> Floats:
    """The leak, and then each parent's states but the absent one."""
    states, distinguished = node.states or [], node.distinguished or []
    by_parent = [nodes[parent].states or [] for parent in node.parents]
    starts = starts_of(list(map(len, by_parent)))
    rows = _shaped(node.numbers(), (starts[-1] + 1, len(states)))
    order = [-1]
    for parent, theirs, start, rest in zip(
        node.parents, by_parent, starts, distinguished, strict=False
    ):
        if not np.allclose(rows[start + rest], np.arange(len(states)) == distinguished[-1]):
            raise BnfitError(f"{parent}={theirs[rest]} must have no effect in a noisy-MAX.")
        row_of = {state: start + at for at, state in enumerate(theirs)}
        order += [row_of[state] for state in network.states(parent) or () if state != theirs[rest]]
    return rows[order][:, [*map(states.index, network.states(node.name) or ())]]


def _regression(network: Network, node: Node) -> dict[str, Floats]:
    shape = tuple(len(states) for states in map(network.states, node.parents) if states)
    shapes = {"coefficients": (*shape, len(node.parents) - len(shape))}
    return {key: _shaped(each, shapes.get(key, shape)) for key, each in node.numbers().items()}


def _shaped(numbers: Any, shape: tuple[int, ...]) -> Floats:
    if np.size(numbers) != math.prod(shape):
        raise BnfitError(
            f"It has {counted(np.size(numbers), 'number')}, and needs {math.prod(shape):,}."
        )
    return np.reshape(numbers, shape)
