"""XDSL, the format of GeNIe and SMILE."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from bnfit.errors import BnfitError, ConversionWarning, listing
from bnfit.formats.interchange.description import (
    EXTRAS,
    Node,
    by_name,
    certain,
    level_names,
    not_chance,
    outcomes_of,
    set_levels,
    unusable,
)
from bnfit.formats.interchange.formulas import mean_text, regressions
from bnfit.formats.interchange.from_model import Capabilities, joined
from bnfit.formats.interchange.spelling import WORD
from bnfit.formats.interchange.xml_tree import add, only_text, xml_text
from bnfit.network.annotations import Annotation
from bnfit.utils.arrays import Floats, starts_of
from bnfit.utils.parsing import numbers_in, point_in

_HOLDS = "title", "position", "comment", "drawing", "noisy", "gaussian", "dynamic"
CAPABILITIES = Capabilities("XDSL", WORD, WORD, _HOLDS)

_FROM_AGRUM = (
    "pyAgrum wrote this file, and it orders the rows of a table with several parents unlike GeNIe. "
    "Save it as BIF there."
)
_KINDS = "cpt", "deterministic", "noisymax", "equation"
_PARTS = {
    *("state", "intervals", "parents", "property"),
    *("probabilities", "resultingstates", "strengths", "parameters", "definition"),
}
_SLICES, _HALF_BOX = "10", (50, 25)


def parse(root: Element) -> list[Node]:
    elements = root.findall("nodes/*")
    looks = {each.get("id"): each for each in root.iterfind("extensions//node")}
    nodes = by_name(_node(each, looks.get(each.get("id"))) for each in elements)
    is_from_agrum = any("agrum" in each.get("app", "").lower() for each in root.iter("genie"))
    for element, node in zip(elements, nodes.values(), strict=True):
        _read_numbers(element, node, nodes)
        if is_from_agrum and len(node.parents) > 1:
            node.numbers = unusable(_FROM_AGRUM)
    if temporal := root.findall("dynamic/*"):
        _read_time(temporal, {each.get("id", ""): each.get("dynamic") for each in elements}, nodes)
    elif any(each.get("dynamic") for each in elements):
        raise BnfitError("It has a temporal plate but no temporal arc. Add one, or drop the plate.")
    return list(nodes.values())


def _node(element: Element, look: Element | None) -> Node:
    if not (name := element.get("id")):
        raise BnfitError(f"A <{element.tag}> has no id.")
    if element.tag in ("decision", "utility", "mau"):
        raise not_chance(name, "decision" if element.tag == "decision" else "utility")
    look, states = Element("node") if look is None else look, element.findall("state")
    position = point_in(only_text(look, "position"))
    node = Node(name, None, _words(element, "parents"))
    node.note = Annotation(only_text(look, "name"), position, only_text(look, "comment"))
    node.extras = element.findtext(f"property[@id='{EXTRAS}']")
    if states and element.tag != "equation":
        levels = numbers_in(only_text(element, "intervals") or "").tolist()
        usual = level_names(levels, " to ") if levels else [*map(str, range(len(states)))]
        if len(usual) != len(states):
            raise BnfitError(f"The states and the intervals of {name!r} differ in number.")
        node.states = [state.get("id") or own for state, own in zip(states, usual, strict=True)]
        set_levels(node, [state.get("label", "") for state in states], levels, " to ")
    if element.tag in _KINDS and (unread := {child.tag for child in element} - _PARTS):
        warnings.warn(
            f"{name!r} has {listing(sorted(unread))}, which bnfit does not read.",
            ConversionWarning,
            stacklevel=7,
        )
    return node


def _words(element: Element, tag: str) -> list[str]:
    return (only_text(element, tag) or "").split()


def _read_numbers(element: Element, node: Node, nodes: dict[str, Node]) -> None:
    node.numbers = _table(element, node)
    if element.tag == "deterministic":
        node.note = replace(node.note, marks=("deterministic",))
    elif element.tag == "equation":
        formula = (only_text(element, "definition") or "").partition("=")[2]
        measured = [at for at in node.parents if at in nodes and nodes[at].states is None]
        node.is_gaussian = True
        node.numbers = partial(regressions, [formula], measured, power=2)
    elif element.tag == "noisymax":
        sizes = [len(nodes[at].states or ()) if at in nodes else 0 for at in node.parents]
        ranks = _strengths(element, node.name, sizes)
        node.distinguished = [*(each[-1] for each in ranks), len(node.states or ()) - 1]
        node.numbers = partial(_by_state, only_text(element, "parameters") or "", ranks, node)


def _table(element: Element, node: Node) -> Any:
    if element.tag == "cpt":
        return partial(numbers_in, only_text(element, "probabilities") or "")
    if element.tag == "deterministic":
        return partial(certain, _words(element, "resultingstates"), node.states or [])
    return unusable(f"It is a <{element.tag}> of a kind that bnfit lacks. Make it a general node.")


def _strengths(element: Element, name: str, sizes: list[int]) -> list[list[int]]:
    """For each parent, its states in the order of their rows. The last is the absent one."""
    words = _words(element, "strengths") or [str(at) for size in sizes for at in range(size)]
    starts = starts_of(sizes)
    ranks = [words[start : start + size] for start, size in zip(starts, sizes, strict=False)]
    wanted = [set(map(str, range(size))) for size in sizes]
    if len(words) != starts[-1] or list(map(set, ranks)) != wanted or not all(sizes):
        raise BnfitError(f"The <strengths> of {name!r} must rank the states of each parent.")
    return [[*map(int, each)] for each in ranks]


def _by_state(parameters: str, ranks: list[list[int]], node: Node) -> Floats:
    numbers, starts = numbers_in(parameters), starts_of(list(map(len, ranks)))
    if len(numbers) != (starts[-1] + 1) * len(node.states or ()):
        return numbers  # which is refused with every other wrong count
    states = [start + state for start, each in zip(starts, ranks, strict=False) for state in each]
    return numbers.reshape(starts[-1] + 1, -1)[np.argsort([*states, starts[-1]])]


def _read_time(
    temporal: list[Element], places: dict[str, str | None], nodes: dict[str, Node]
) -> None:
    for element in temporal:
        name, order = element.get("id", ""), element.get("order", "")
        if places.get(name) != "plate" or not (order.isdecimal() and 0 < float(order) < 1e6):
            raise BnfitError(f"<dynamic> must name a node in the plate and an order, not {name!r}.")
        node = nodes[name]
        if order != "1" or node.earlier or node.distinguished or node.is_gaussian:
            node.first = unusable("Only tables with temporal arcs of order 1 are read.")
            node.numbers = node.first
        else:
            node.first, node.numbers = node.numbers, _table(element, node)
        node.earlier += [(parent, int(order)) for parent in _words(element, "parents")]
        if not node.earlier:
            raise BnfitError(f"The temporal table of {name!r} has no <parents>.")
    static = [node for node in nodes.values() if places[node.name] != "plate"]
    for node in static:
        if places[node.name] or not node.states or any(map(places.get, node.parents)):
            raise BnfitError(
                f"{node.name!r} is an initial, terminal or continuous node outside the temporal "
                "plate, which bnfit's dynamic networks lack. Move it into the plate."
            )
        node.first, node.earlier = node.numbers, [(node.name, 1)]
        node.numbers = partial(_copying, node, nodes)
        if node.distinguished:
            node.distinguished = None
            node.numbers = unusable("It is a noisy-MAX outside the plate.")
        node.note = replace(node.note, marks=(*(node.note.marks or ()), "static"))


def _copying(node: Node, nodes: dict[str, Node]) -> Floats:
    rows = math.prod(len(nodes[parent].states or ()) for parent in node.parents)
    return np.tile(np.eye(len(node.states or ())), (rows, 1))


def render(nodes: list[Node]) -> str:
    root = Element("smile", version="1.0", id="Network1", numsamples="10000")
    listed, is_dynamic = add(root, "nodes"), any(node.earlier for node in nodes)
    temporal = add(root, "dynamic", numslices=_SLICES) if is_dynamic else Element("dynamic")
    looks = add(add(root, "extensions"), "genie", version="1.0", app="bnfit", name="Network1")
    by_id, static = by_name(nodes), _static(nodes)
    if is_dynamic:
        corner = np.max([node.note.position or (0, 0) for node in nodes], axis=0) + 200
        add(looks, "plate", f"0 0 {joined(corner.astype(int))}", leftwidth="60", rightwidth="60")
    for node in nodes:
        element = _element(listed, node, by_id)
        if is_dynamic and node.name not in static:
            element.set("dynamic", "plate")
        if node.earlier and node.name not in static:
            table = add(temporal, "cpt", id=node.name, order="1")
            add(table, "parents", " ".join(parent for parent, _ in node.earlier))
            add(table, "probabilities", joined(node.numbers))
        add(look := add(looks, "node", id=node.name), "name", node.note.title or node.name)
        add(look, "interior", color="e5f6f7")
        add(look, "outline", color="000080")
        add(look, "font", color="000000", name="Arial", size="8")
        centre = np.array(node.note.position)
        box = np.append(np.floor(centre) - _HALF_BOX, np.ceil(centre) + _HALF_BOX)
        add(look, "position", joined(box.astype(int)))
        if node.note.comment:
            add(look, "comment", node.note.comment)
    return xml_text(root)


def _static(nodes: list[Node]) -> set[str]:
    """The nodes that came from outside a plate, and that still never change."""
    static: set[str] = set()
    for node in nodes:
        if (
            "static" in (node.note.marks or ())
            and node.earlier == [(node.name, 1)]
            and static.issuperset(node.parents)
            and (node.numbers == np.eye(len(node.states or ()))).all()
        ):
            static.add(node.name)
    return static


def _element(listed: Element, node: Node, nodes: dict[str, Node]) -> Element:
    tag, parts = _definition(node, nodes)
    element = add(listed, tag, id=node.name)
    for state in node.states or ():
        add(element, "state", id=state)
    for part, text in ({"parents": " ".join(node.parents)} | parts).items():
        if text:
            add(element, part, text)
    if node.extras:
        add(element, "property", node.extras, id=EXTRAS)
    return element


def _definition(node: Node, nodes: dict[str, Node]) -> tuple[str, dict[str, str]]:
    if node.is_gaussian:
        if any(nodes[parent].states for parent in node.parents):
            raise BnfitError(
                f"bnfit cannot write {node.name!r}, a Gaussian node with discrete parents, as "
                "XDSL. Save it as .net or .json."
            )
        mean = mean_text(node.numbers["intercept"], node.numbers["coefficients"], node.parents)
        noise = f"Normal(0, {math.sqrt(node.numbers['variance'])!r})"
        return "equation", {"definition": f"{node.name}={mean} + {noise}"}
    if node.distinguished:
        sizes = [len(nodes[parent].states or ()) for parent in node.parents]
        ranks = [
            [*range(rest), *range(rest + 1, size), rest]
            for size, rest in zip(sizes, node.distinguished, strict=False)
        ]
        order = np.concatenate([*map(np.add, starts_of(sizes), ranks), [-1]])
        strengths = joined(np.concatenate(ranks))
        return "noisymax", {"strengths": strengths, "parameters": joined(node.numbers[order])}
    if not node.earlier and (outcomes := outcomes_of(node)):
        return "deterministic", {"resultingstates": " ".join(outcomes)}
    return "cpt", {"probabilities": joined(node.first if node.earlier else node.numbers)}
