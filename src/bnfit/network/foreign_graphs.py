"""Graphs from other tools: DAGitty and DOT text, bnlearn's model strings, and NetworkX objects."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any, NamedTuple

from bnfit.errors import BnfitError
from bnfit.network.annotations import Annotation
from bnfit.utils.labels import label
from bnfit.utils.parsing import (
    C_COMMENTS,
    MAX_EDGES,
    MAX_NODES,
    STRING,
    parsed,
    point_in,
    require_within,
    unquoted,
    without_comments,
)

_KIND = r"(?i:(?:strict\s+)?(?:digraph|graph|dag|pdag|mag|pag))\b"
_COMMENTS = rf"{C_COMMENTS}|(?<!\S)#[^\n]*"
_DRAWING = re.compile(rf"(?>\s+|{_COMMENTS})*+{_KIND}\s*+(?:{STRING}|[\w.]++)?\s*\{{")
_MODEL_STRING = re.compile(r'\s*("?)((?:\[[^\[\]]++\]\s*+)++)\1\s*')
_ROLES = "exposure", "outcome", "adjusted", "selected"
_ALIASES = {
    **dict.fromkeys(["l", "u", "unobserved"], "latent"),
    **dict.fromkeys(["e", "source"], "exposure"),
    **dict.fromkeys(["o", "target"], "outcome"),
    "a": "adjusted",
    "s": "selected",
}

# DAGitty's language is DOT's, with more arrows and with attributes that need no value.
_GRAMMAR = rf"""
    start: KIND [ID] group
    group: "{{" (chain | option)* "}}"
    option: ID "=" ID
    chain: _end (ARROW _end)* attributes
    _end: node | group | _SUBGRAPH group
    node: ID (":" ID)*
    attributes: ("[" attribute* "]")*
    attribute: ID ["=" ID]

    KIND: /{_KIND}/
    _SUBGRAPH.2: /(?i:subgraph)\b\s*+(?:{STRING}|[\w.]++)?(?=\s*\{{)/
    ID: /{STRING}|(?:(?<![\w."])-)?[\w.]+|<(?![-@])(?:[^<>]++|<[^<>]*+>)*+>/
    ARROW.2: /<->|<-@|@->|@-@|--@|@--|->|<-|--|→|←/
    %ignore /[\s;,]+/
"""


@dataclass
class ParsedGraph:
    nodes: list[str]
    edges: list[tuple[str, str]]
    latent: list[str] = field(default_factory=list)
    notes: dict[str, Annotation] = field(default_factory=dict)


def parsed_graph(graph: object) -> ParsedGraph | None:
    """None for whatever is not one of those."""
    if not isinstance(graph, str):
        return _from_networkx(graph) if hasattr(graph, "is_directed") else None
    if found := _MODEL_STRING.fullmatch(graph):
        return _from_model_string(found[2])
    if _DRAWING.match(graph):
        return _Drawing(without_comments(graph, _COMMENTS)).graph()
    return None


def _from_networkx(graph: Any) -> ParsedGraph:
    if not graph.is_directed():
        raise BnfitError("The graph's edges have no direction. Give a networkx.DiGraph.")
    if getattr(graph, "cpds", None):
        raise BnfitError("This is a pgmpy model with tables. Pass bnfit.from_pgmpy(model).")
    nodes = list(map(label, graph))
    if len(set(nodes)) < len(nodes):
        raise BnfitError("Two of the graph's nodes have the same name as text. Rename one.")
    edges = [(label(parent), label(node)) for node in graph for parent in graph.predecessors(node)]
    return ParsedGraph(nodes, edges, list(map(label, getattr(graph, "latents", ()))))


def _from_model_string(text: str) -> ParsedGraph:
    """Such as `[a][b][c|a:b]`."""
    parents: dict[str, list[str]] = {}
    for family in re.findall(r"\[(.*?)\]", text, re.DOTALL):
        node, bar, given = (part.strip() for part in family.partition("|"))
        if node in parents or not node:
            raise BnfitError(f"[{family}] must name a node that no other bracket names.")
        parents[node] = [parent.strip() for parent in given.split(":")] if bar else []
    edges = [(parent, node) for node in parents for parent in parents[node]]
    for parent, node in edges:
        if parent not in parents:
            raise BnfitError(f"{parent!r}, a parent of {node!r}, has no bracket of its own.")
    return ParsedGraph(list(parents), edges)


class _Chain(NamedTuple):
    ends: list[Any]  # each a node's name and ports, or a list of chains
    arrows: list[str]
    attributes: dict[str, str]


class _Statements:
    def start(self, items: list[Any]) -> tuple[str, list[_Chain]]:
        return items[0].lower(), items[2]

    def group(self, items: list[Any]) -> list[_Chain]:
        return [item for item in items if isinstance(item, _Chain)]

    def chain(self, items: list[Any]) -> _Chain:
        return _Chain(items[:-1:2], items[1:-1:2], items[-1])

    def node(self, items: list[str]) -> tuple[str, ...]:
        return tuple(items)

    def attributes(self, items: list[tuple[str, str]]) -> dict[str, str]:
        return dict(items)

    def attribute(self, items: list[str]) -> tuple[str, str]:
        return unquoted(items[0]).lower(), unquoted(items[1] or "true")


class _Drawing:
    def __init__(self, text: str) -> None:
        self._kind, chains = parsed(text, _GRAMMAR, _Statements, "DAGitty or DOT")
        self._is_dot = "graph" in self._kind
        self._nodes: dict[str, dict[str, str]] = {}
        self._edges: list[tuple[str, str]] = []
        if self._kind in ("mag", "pag"):
            raise BnfitError(f"A {self._kind} stands for many networks. Draw one of them as a dag.")
        self._read(chains, {})

    def graph(self) -> ParsedGraph:
        """Where a program numbered the nodes, their labels are their names."""
        names = {node: node for node in self._nodes}
        labels = {node: said.get("label", "") for node, said in self._nodes.items()}
        are_numbered = all(re.fullmatch(r"(?i)(n|node)?_?[0-9]+", node) for node in names)
        if are_numbered and len(set(labels.values()) - {""}) == len(names):
            names = labels
        graph = ParsedGraph([*names.values()], [(names[a], names[b]) for a, b in self._edges])
        links = {"target"} if self._is_dot else set()  # there, the window that a URL opens in
        for node, said in self._nodes.items():
            marks = {key for key, value in said.items() if value.lower() not in ("0", "false")}
            marks = {_ALIASES.get(mark, mark) for mark in marks - links}
            graph.latent += [names[node]] * ("latent" in marks)
            position = point_in(said.get("pos"))
            note = Annotation(
                title=labels[node] if labels[node] not in ("", names[node]) else None,
                position=(position[0], -position[1]) if position and self._is_dot else position,
                marks=tuple(role for role in _ROLES if role in marks) or None,
            )
            if note.to_data():
                graph.notes[names[node]] = note
        return graph

    def _read(self, chains: Iterable[_Chain], edge_style: dict[str, str]) -> list[str]:
        """The nodes that these statements name."""
        named: dict[str, None] = {}
        for ends, arrows, attributes in chains:
            word = ends[0][0].lower() if isinstance(ends[0], tuple) and not arrows else ""
            if self._is_dot and word in ("graph", "node", "edge"):
                edge_style = edge_style | attributes if word == "edge" else edge_style
                continue
            groups = [
                [self._name(*end)] if isinstance(end, tuple) else self._read(end, edge_style)
                for end in ends
            ]
            for node in (node for group in groups for node in group):
                named[node] = None
                self._nodes.setdefault(node, {}).update({} if arrows else attributes)
            require_within(len(self._nodes), MAX_NODES, "nodes")
            for arrow, (before, after) in zip(arrows, pairwise(groups), strict=True):
                require_within(len(self._edges) + len(before) * len(after), MAX_EDGES, "edges")
                for left, right in product(before, after):
                    self._link(left, arrow, right, edge_style | attributes)
        return list(named)

    def _name(self, name: str, *ports: str) -> str:
        """In DOT alone, a port says where on a node's outline an edge meets it."""
        if name.startswith("<") or (ports and not self._is_dot):
            written = ":".join([name, *ports])
            raise BnfitError(f"Cannot read {written!r} as a name. If it is one, put it in quotes.")
        return unquoted(name)

    def _link(self, left: str, arrow: str, right: str, style: dict[str, str]) -> None:
        direction = style.get("dir", {"->": "forward", "→": "forward"}.get(arrow, ""))
        if "invis" in style.get("style", ""):
            raise BnfitError(
                f"The edge from {left!r} to {right!r} is invisible. Show it or remove it."
            )
        if direction == "forward":
            self._edges.append((left, right))
        elif direction == "back" or arrow in ("<-", "←"):
            self._edges.append((right, left))
        elif arrow == "<->":
            cause = "_".join(["hidden", *sorted([left, right])])
            self._nodes.setdefault(cause, {})["latent"] = "true"
            self._edges += [(cause, left), (cause, right)]
        else:
            raise BnfitError(
                f"The edge between {left!r} and {right!r} has no single direction "
                f"({f'dir={direction}' if direction else str(arrow)}). Make it an arrow, ->."
            )
