"""NET, Hugin's language, which SamIam, UnBBayes, bnlearn, pgmpy and aGrUM also write."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bnfit.errors import BnfitError
from bnfit.formats.interchange.braces import Block, experience_in, nested, read_blocks
from bnfit.formats.interchange.description import (
    EXTRAS,
    Node,
    by_name,
    level_names,
    levels_of,
    not_chance,
    paired,
    rows_of,
    set_levels,
    unusable,
)
from bnfit.formats.interchange.formulas import mean_text, regressions
from bnfit.formats.interchange.from_model import PRINTABLE, Capabilities, joined
from bnfit.network.annotations import Annotation
from bnfit.utils.parsing import STRING, numbers_in, point_in, quoted, without_comments, words_in

_NAME = r"(?!(?:net|node|potential|data|experience)\Z)[A-Za-z_][A-Za-z0-9_]*"
_TEXT = rf'(?:(?!["\\]){PRINTABLE}|\n)*'
_HOLDS = "position", "drawing", "experience", "gaussian", "state_values"
CAPABILITIES = Capabilities(
    "NET",
    _NAME,
    rf'(?:(?!["\\]){PRINTABLE})+',
    (*_HOLDS, "title", "comment", "state_titles", "edges", "hugin"),
    _TEXT,
    longest=10_000,
)
_READ = re.compile(  # an expression would make Hugin overwrite the table that was learned
    rf"label|position|states|state_values|subtype|hr_desc|hr_state_\d+|{EXTRAS}|data|experience"
    r"|model_\w+|samples_per_interval"
)
_FIELD = re.compile(rf"\w+=(?:{STRING}|[\w\s().+-])+")
_NET_FIELDS = {"node_size": "(100 40)"}
PLAIN = Capabilities("NET", rf"(?!.*node\Z){_NAME}", r"[A-Za-z0-9_.+<>=-]+", _HOLDS)
"""pgmpy and pyAgrum read less than Hugin does: no spaces or accents in states, for one."""


def parse(text: str) -> list[Node]:
    text = without_comments(text, r"%[^\n]*")
    if found := re.search(r"(?m)^[ \t]*(instance|temporal)\s+(\w+)\s*[:=]", text):
        what = "an instance of a class" if found[1] == "instance" else "a temporal clone"
        raise BnfitError(
            f"{found[2]!r} is {what}, which bnfit does not read. Save the network from Hugin as "
            "one flat domain."
        )
    blocks = read_blocks(text, "NET")
    if len(blocks) == 1 and blocks[0].head[0] == "class":
        blocks = blocks[0].blocks
    potentials = [block for block in blocks if block.head == ["potential"]]
    nodes = by_name(_node(each) for each in blocks if each.head[0] not in ("net", "potential"))
    for node, block in paired(nodes, map(_family, potentials)):
        if block:
            _read_potential(block, node, nodes)
    for block, node in zip(
        (at for at in blocks if at.head == ["net"]), nodes.values(), strict=False
    ):
        _keep(node, "net", block, [] if block.fields == _NET_FIELDS else [*block.fields])
    return _upside_down(list(nodes.values()))


def _keep(node: Node, kind: str, block: Block, keys: list[str]) -> None:
    if kept := {block.spellings[key]: block.fields[key] for key in keys}:
        node.note = replace(node.note, hugin={**(node.note.hugin or {}), kind: kept})


def _kept(node: Node, kind: str) -> dict[str, str]:
    """A model file could hold any text here, and each must stay one field."""
    fields = (node.note.hugin or {}).get(kind, {})
    return {key: text for key, text in fields.items() if _FIELD.fullmatch(f"{key}={text}")}


def _node(block: Block) -> Node:
    *kinds, name = block.head
    for kind in sorted({"decision", "utility", "function"}.intersection(kinds)):
        raise not_chance(name, kind)
    if kinds not in (["node"], ["discrete", "node"], ["continuous", "node"]) or block.blocks:
        raise BnfitError(
            f"Line {block.line}: {' '.join(block.head)[:40]!r} is no node or potential. A file "
            "may hold one network, or one class."
        )
    node = Node(name, is_gaussian="continuous" in kinds, extras=block.text(EXTRAS))
    node.note = Annotation(
        block.text("label"), point_in(block.fields.get("position")), block.text("hr_desc")
    )
    if not node.is_gaussian:
        _read_states(block, node)
    told = {"label": block.text("label") == name, "subtype": block.text("subtype") == "boolean"}
    _keep(node, "node", block, [at for at in block.fields if told.get(at, not _READ.fullmatch(at))])
    return node


def _read_states(block: Block, node: Node) -> None:
    """A numbered or an interval node may leave its states' labels empty."""
    labels = words_in(block.fields.get("states", "").removeprefix("(").removesuffix(")"))
    subtype = block.text("subtype")
    levels = block.numbers("state_values") if subtype in ("number", "interval") else []
    between = " - " if subtype == "interval" else None
    usual = ["false", "true"] if subtype == "boolean" else [*map(str, range(len(labels)))]
    usual = level_names(levels, between) if levels else usual
    if labels and len(labels) != len(usual):
        raise BnfitError(f"The states of {node.name!r} do not match its subtype and state_values.")
    node.states = [label or own for label, own in zip(labels or usual, usual, strict=True)]
    titles = [block.text(f"hr_state_{at}") or "" for at in range(len(usual))]
    set_levels(node, titles, levels, between)


def _family(block: Block) -> tuple[str, list[str], Block | None]:
    child, _, parents = (block.bracketed or "").partition("|")
    if len(words_in(child)) != 1:
        raise BnfitError(f"Line {block.line}: a potential must be for one node, as in (b | a).")
    return words_in(child)[0], words_in(parents), block if block.fields else None


def _read_potential(block: Block, node: Node, nodes: dict[str, Node]) -> None:
    data, equation = block.fields.get("data"), block.fields.get("model_data", "").strip("() \n\t")
    measured = [parent for parent in node.parents if nodes[parent].is_gaussian]
    if data:
        node.numbers = (
            partial(_normals, data, measured) if node.is_gaussian else partial(numbers_in, data)
        )
    elif equation:
        node.numbers = unusable("It has an expression and no table. Compile it in Hugin and save.")
    rows = math.prod(len(states) for at in node.parents if (states := nodes[at].states))
    node.note = replace(
        node.note,
        experience=experience_in(block, "experience", rows),
        equation=block.fields["model_data"] if equation else None,
    )
    _keep(node, "potential", block, [at for at in block.fields if not _READ.fullmatch(at)])


def _normals(data: str, measured: list[str]) -> Any:
    formula = r"normal\s*\([^()]*+\)"
    if rest := re.sub(formula, "", data).strip("() \t\n"):
        raise BnfitError(f"Its data has {rest[:40]!r}, where only normal(mean, variance) may be.")
    return regressions(re.findall(formula, data), measured, power=1)


def _upside_down(nodes: list[Node]) -> list[Node]:
    """Hugin's y grows upwards. The drawing keeps its box, so doing this twice changes nothing."""
    heights = [node.note.position[1] for node in nodes if node.note.position]
    span = min(heights, default=0) + max(heights, default=0)
    for node in nodes:
        if position := node.note.position:
            node.note = replace(node.note, position=(position[0], span - position[1]))
    return nodes


def render(nodes: list[Node]) -> str:
    lines, named = [], by_name(nodes)
    blocks = [("net", next(filter(None, (_kept(node, "net") for node in nodes)), _NET_FIELDS))]
    blocks += [
        (f"{'continuous ' * node.is_gaussian}node {node.name}", _node_fields(node))
        for node in _upside_down(nodes)
    ]
    for node in nodes:
        given = f" | {' '.join(node.parents)}" if node.parents else ""
        blocks.append((f"potential ({node.name}{given})", _potential_fields(node, named)))
    for head, fields in blocks:
        lines += [head, "{", *(f"    {key} = {text};" for key, text in fields.items()), "}", ""]
    return "\n".join(lines)


def _node_fields(node: Node) -> dict[str, str]:
    note, states = node.note, node.states or []
    fields = {"label": quoted(note.title or "")}
    fields["position"] = "({:.0f} {:.0f})".format(*note.position or (0, 0))
    if states:
        fields["states"] = nested([*map(quoted, states)], " ", "")
    if values := levels_of(node):
        fields["subtype"] = "interval" if node.edges else "number"
        fields["state_values"] = f"({joined(values).replace('inf', 'infinity')})"
    texts = {
        f"HR_State_{at}": (note.state_titles or {}).get(each) for at, each in enumerate(states)
    }
    texts |= {"HR_Desc": note.comment, EXTRAS: node.extras}
    kept = _kept(node, "node")
    if len(states) != 2:  # it has gained a state, and is Boolean no more
        kept.pop("subtype", None)
    return fields | kept | {key: quoted(text) for key, text in texts.items() if text}


def _potential_fields(node: Node, nodes: dict[str, Node]) -> dict[str, str]:
    rows = _normal_texts(node, nodes) if node.is_gaussian else node.numbers
    fields = {"data": nested(rows, " ", " " * 11) if rows.ndim else rows.item()}
    if node.note.experience:
        fields["experience"] = nested(
            np.resize(node.note.experience, rows_of(node) or 1), " ", " " * 17
        )
    kept = _kept(node, "potential")
    if "fading" in kept and len(numbers_in(kept["fading"])) != math.prod(rows_of(node)):
        del kept["fading"]
    return fields | kept


def _normal_texts(node: Node, nodes: dict[str, Node]) -> Any:
    measured = [parent for parent in node.parents if nodes[parent].is_gaussian]
    intercept, slopes, variance = map(np.asarray, node.numbers.values())
    normals = np.empty(variance.shape, object)
    for row in np.ndindex(variance.shape):
        mean = mean_text(intercept[row], slopes[row], measured)
        normals[row] = f"normal ({mean}, {float(variance[row])!r})"
    return normals
