"""BIF, the Bayesian Interchange Format, in the dialects of JavaBayes, bnlearn, pgmpy and aGrUM."""

import re
from functools import partial
from itertools import product
from typing import Any

from bnfit.errors import BnfitError
from bnfit.formats.interchange.description import Node, by_name, paired, unusable
from bnfit.formats.interchange.from_model import Capabilities, joined
from bnfit.formats.interchange.labelled_rows import (
    SPARSE_MAX,
    Entry,
    assembled,
    names_in,
    require_count,
)
from bnfit.formats.interchange.properties import HOLDS, properties_of, read_properties
from bnfit.utils.parsing import (
    C_COMMENTS,
    STRING,
    parsed,
    require_few_nodes,
    unquoted,
    without_comments,
)

# Bare words only: of the tools that read BIF, few take quotes. pgmpy ignores the case of nodes.
_WORD = (
    r"(?!(?:network|variable|probability|property|type|discrete|default|table)\Z)"
    r"(?a:[A-Za-z_]|[0-9]++[A-DF-Za-df-z_](?<![eE]))(?a:[\w.-]*)"
)
CAPABILITIES = Capabilities("BIF", f"(?ia){_WORD}", f"{_WORD}|-?[0-9]{{1,9}}", HOLDS)

_LINE_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_ROW = rf'\((?:[^{{}}";]++|{STRING})*+;'
_NEXT = "property|type|table|default|[(}]"  # a property may lack its semicolon

# Commas count as white space. A run of rows is one token, which is what makes large files quick.
_GRAMMAR = rf"""
    start: (network | variable | probability)*
    network: "network" TEXT? "{{" PROPERTY* "}}"
    variable: "variable" TEXT "{{" (PROPERTY | states)* "}}"
    states: "type" "discrete" SIZE "{{" TEXT "}}" ";"?
    probability: "probability" TEXT "{{" (ROWS | TABLE | DEFAULT | PROPERTY)* "}}"

    TEXT: /(?![\s,])(?:{STRING}|[^{{}}";]++)++/
    SIZE: /\[\s*[0-9]+\s*\]/
    PROPERTY: /property(?:{_LINE_STRING}|"[^;\n]*+|[^;"\n]|\n\s*+(?!{_NEXT}))*+;?/
    ROWS: /(?:{_ROW}\s*+)++/
    TABLE: /table[^{{}}();]*+;/
    DEFAULT: /default[^{{}}();]*+;/
    %ignore /[\s,;]+/
"""


class _Blocks:
    start = probability = list

    def states(self, items: list[Any]) -> list[str]:
        size, text = items
        states = names_in(text, lambda names: str(len(names)) == size[1:-1].strip())
        return require_count(states, size, size.line)

    def variable(self, items: list[Any]) -> Node:
        name, *body = items
        lists = [item for item in body if isinstance(item, list)]
        if len(lists) != 1:
            raise BnfitError(f"Line {name.line}: {name.strip()} needs one 'type discrete' line.")
        lines = (item[len("property") :].rstrip(";") for item in body if isinstance(item, str))
        return read_properties(Node(unquoted(name), lists[0]), lines)


def parse(text: str) -> list[Node]:
    text = without_comments(text, C_COMMENTS, _LINE_STRING + "?")
    require_few_nodes(r"discrete\s*\[", text)
    blocks = parsed(text, _GRAMMAR, _Blocks, "BIF")
    nodes = by_name(block for block in blocks if isinstance(block, Node))
    tables = (_table(block, nodes) for block in blocks if isinstance(block, list))
    for node, entries in paired(nodes, tables):
        if node.parents and any(entry.kind == "MAX" for entry in entries):
            node.distinguished, node.numbers = [0] * (len(node.parents) + 1), unusable(SPARSE_MAX)
        elif entries:
            labels = [nodes[parent].states or () for parent in node.parents]
            node.numbers = partial(assembled, entries, labels, len(node.states or ()))
    return list(nodes.values())


def _table(block: list[Any], nodes: dict[str, Node]) -> tuple[str, list[str], list[Entry]]:
    head, *body = block
    inner = re.fullmatch(r"\((.*)\)\s*", head, re.DOTALL)
    family = re.sub(rf"({STRING})|\|", lambda found: found[1] or ",", inner[1] if inner else "")
    names = names_in(family, lambda names: all(name in nodes for name in names))
    if not names:
        raise BnfitError(f"Line {head.line} must name a variable, as in 'probability ( b | a )'.")
    entries = []
    for token in body:
        if token.type == "ROWS":
            line = token.line
            for row, space in re.findall(rf"({_ROW})(\s*)", token):
                labels, _, numbers = row[1:-1].rpartition(")")
                entries.append(Entry("ROW", labels, numbers, line))
                line += row.count("\n") + space.count("\n")
        elif token.type != "PROPERTY":
            entries.append(Entry(token.type, "", token[len(token.type) : -1], token.line))
        elif re.match(r'(?i)property[\s"]+function[\s=]+max', token):
            entries.append(Entry("MAX", "", "", token.line))
    return names[0], names[1:], entries


def render(nodes: list[Node]) -> str:
    lines = ["network unknown {", "}"]
    states = {node.name: node.states or [] for node in nodes}
    for node in nodes:
        names = states[node.name]
        lines.append(f"variable {node.name} {{")
        lines.append(f"  type discrete [ {len(names)} ] {{ {', '.join(names)} }};")
        lines += [*(f"  property {line};" for line in properties_of(node)), "}"]
    for node in nodes:
        given = f" | {', '.join(node.parents)}" if node.parents else ""
        lines.append(f"probability ( {node.name}{given} ) {{")
        rows = node.numbers.reshape(-1, len(states[node.name]))
        for labels, row in zip(product(*(states[at] for at in node.parents)), rows, strict=True):
            head = f"({', '.join(labels)})" if labels else "table"
            lines.append(f"  {head} {joined(row, ', ')};")
        lines.append("}")
    return "\n".join(lines) + "\n"
