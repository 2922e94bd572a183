"""DSC, Microsoft's belief network format, which bnlearn and GeNIe also write."""

import re
from functools import partial
from typing import Any

from bnfit.errors import BnfitError
from bnfit.formats.interchange.description import Node, by_name, paired, unusable
from bnfit.formats.interchange.labelled_rows import SPARSE_MAX, Entry, assembled, require_count
from bnfit.network.annotations import Annotation
from bnfit.utils.parsing import (
    C_COMMENTS,
    STRING,
    parsed,
    point_in,
    require_few_nodes,
    unquoted,
    without_comments,
    words_in,
)

_GRAMMAR = rf"""
    start: (network | node | probability)*
    network: ("belief"? "network" NAME? | "properties") ("{{" LINE* "}}")?
    node: "node" NAME "{{" (LINE | states)* "}}"
    states: DISCRETE (LIST | "[" NAME* "]")
    probability: "probability" "(" NAME "|"? NAME* ")" "{{" LINE* "}}"

    NAME: /{STRING}|[^\s,;|(){{}}\[\]"]+/
    DISCRETE.2: /type\s*(?::|=|is)\s*discrete\s*\[\s*[0-9]+\s*\]\s*(?:=|choice\s+of)?/
    LIST: /\{{(?:{STRING}|[^{{}}"]++)*+\}}/
    LINE: /(?![\s,;])(?:{STRING}|[^{{}}";]++)++;/
    %ignore /[\s,;]+/
"""
_FIELD = re.compile(r"(\w+)\s*(?::|=|is\b)(.*);", re.DOTALL)
_ROW = re.compile(r"(?:\(([^()]*)\)\s*[:=]?|(default)\s*[:=]?)?(.*);", re.DOTALL)


class _Blocks:
    start = list

    def states(self, items: list[Any]) -> list[str]:
        head, *names = items
        states = words_in(" ".join(name[1:-1] if name.type == "LIST" else name for name in names))
        return require_count(states, re.findall("[0-9]+", head)[0], head.line)

    def node(self, items: list[Any]) -> Node:
        name, *body = items
        lists = [item for item in body if isinstance(item, list)]
        if len(lists) != 1:
            raise BnfitError(f"Line {name.line}: {name} needs one 'type : discrete' line.")
        fields = (_FIELD.fullmatch(item) for item in body if isinstance(item, str))
        said = {found[1]: unquoted(found[2]) for found in fields if found}
        note = Annotation(said.get("name"), point_in(said.get("position")), said.get("description"))
        return Node(unquoted(name), lists[0], note=note)

    def probability(self, items: list[Any]) -> tuple[str, list[str], list[Any]]:
        name, *parents = (unquoted(item) for item in items if item.type == "NAME")
        return name, parents, [item for item in items if item.type == "LINE"]


def parse(text: str) -> list[Node]:
    text = without_comments(text, C_COMMENTS)
    require_few_nodes(r"discrete\s*\[", text)
    blocks = parsed(text, _GRAMMAR, _Blocks, "DSC")
    nodes = by_name(block for block in blocks if isinstance(block, Node))
    for node, lines in paired(nodes, (block for block in blocks if isinstance(block, tuple))):
        if node.parents and any(re.match(r"function\W+(is\W+)?max\b", line) for line in lines):
            node.distinguished, node.numbers = [0] * (len(node.parents) + 1), unusable(SPARSE_MAX)
        elif lines:
            node.numbers = partial(_table, lines, node, nodes)
    return list(nodes.values())


def _table(lines: list[Any], node: Node, nodes: dict[str, Node]) -> Any:
    """Rows are labelled with their parents' state numbers."""
    entries = []
    for line in (line for line in lines if not line.startswith("function")):
        labels, default, numbers = _ROW.findall(line)[0]
        entries.append(Entry("DEFAULT" if default else "ROW", labels, numbers, line.line))
    sizes = [len(nodes[parent].states or ()) for parent in node.parents]
    return assembled(entries, [[*map(str, range(size))] for size in sizes], len(node.states or ()))
