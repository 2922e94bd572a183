"""DNE, or DNET-1, Netica's text format."""

import math
import re
from bisect import bisect_right
from dataclasses import replace
from functools import partial

import numpy as np

from bnfit.errors import BnfitError
from bnfit.formats.interchange.braces import Block, experience_in, items_in, nested, read_blocks
from bnfit.formats.interchange.description import (
    EXTRAS,
    Node,
    by_name,
    certain,
    level_names,
    levels_of,
    not_chance,
    outcomes_of,
    rows_of,
    set_levels,
    unusable,
)
from bnfit.formats.interchange.from_model import Capabilities, joined
from bnfit.formats.interchange.spelling import WORD
from bnfit.network.annotations import Annotation
from bnfit.utils.arrays import MAX_STATES, Floats
from bnfit.utils.labels import number_in
from bnfit.utils.parsing import (
    C_COMMENTS,
    MAX_FILE_BYTES,
    numbers_in,
    point_in,
    quoted,
    require_within,
    without_comments,
    words_in,
)

_HOLDS = "title", "position", "comment", "drawing", "experience", "edges"
CAPABILITIES = Capabilities(
    "DNE", WORD, WORD, (*_HOLDS, "state_titles", "state_values"), longest=30
)


def parse(text: str) -> list[Node]:
    outer = read_blocks(without_comments(text, C_COMMENTS), "DNE")
    if len(nets := [block for block in outer if block.head[0] == "bnet"]) != 1:
        raise BnfitError(f"The file has {len(nets)} 'bnet' blocks, and bnfit reads exactly one.")
    classes: dict[str, Block] = {}
    blocks: list[Block] = []
    size = 0
    for block in (_inherited(each, classes) for each in (*outer, *nets[0].blocks)):
        size += sum(len(key) + len(value) for key, value in block.fields.items())
        require_within(size, MAX_FILE_BYTES, "bytes, with all that its nodes inherit")
        if block.head[:2] == ["define", "node"]:
            classes[block.head[-1]] = block
        elif block.head[0] in ("node", "param"):  # a param is a disconnected parent
            blocks.append(block)
        elif "parents" in block.fields or "states" in block.fields:
            raise BnfitError(f"Line {block.line}: {block.head[0][:40]!r} should be 'node'.")
    used = {name for block in blocks for name in items_in(block.fields.get("parents", ""))}
    # A constant without children is a caption in the drawing, or a number for equations.
    blocks = [each for each in blocks if _kind(each) != "CONSTANT" or each.head[-1] in used]
    nodes = by_name(map(_node, blocks))
    for block, node in zip(blocks, nodes.values(), strict=True):
        _read_numbers(block, node, nodes)
    return list(nodes.values())


def _inherited(block: Block, classes: dict[str, Block]) -> Block:
    fields: dict[str, str] = {}
    for name in words_in(block.bracketed or "") if "node" in block.head else ():
        if name not in classes:
            raise BnfitError(f"Line {block.line} inherits from {name!r}, which is not defined.")
        for key, value in classes[name].fields.items():
            if fields.setdefault(key, value) != value and key not in block.fields:
                raise BnfitError(f"Line {block.line} inherits two values of {key}. Give its own.")
    return block._replace(fields=fields | block.fields)


def _kind(block: Block) -> str:
    return block.fields.get("kind", "NATURE").upper()


def _node(block: Block) -> Node:
    name, fields = block.head[-1], block.fields
    if _kind(block) != "NATURE":
        raise not_chance(name, _kind(block))
    if re.search("[1-9A-Za-z]", fields.get("delays", "")):
        raise BnfitError(f"{name!r} has time-delay links. Expand time in Netica, and save that.")
    inner = {key: value for each in block.blocks for key, value in each.fields.items()}
    own = block._replace(fields=inner | fields)
    note = Annotation(block.text("title"), point_in(inner.get("center")), block.text("comment"))
    node = Node(name, None, items_in(fields.get("parents", "")), extras=own.text(EXTRAS))
    node.note = replace(note, equation=block.text("equation"))
    _read_states(block, node)
    return node


def _read_states(block: Block, node: Node) -> None:
    """States go by their names, or else their titles, their levels or their numbers."""
    names, titles = (items_in(block.fields.get(key, "")) for key in ("states", "statetitles"))
    levels, between = block.numbers("levels"), " to " if block.text("discrete") == "FALSE" else None
    usual = level_names(levels, between)
    count = len(names or usual or titles) or min(sum(block.numbers("numstates")), MAX_STATES + 1)
    if not count >= 1:
        return
    usual = usual or [*map(str, range(int(count)))]
    if len(usual) != count or len(titles) > count or (between and len(levels) == 1):
        raise BnfitError(f"The states, titles and levels of {node.name!r} differ in number.")
    titles += [""] * (len(usual) - len(titles))
    by_title = [title or own for title, own in zip(titles, usual, strict=True)]
    node.states = names or (by_title if len(set(by_title)) == count else usual)
    set_levels(node, titles, levels, between)


def _read_numbers(block: Block, node: Node, nodes: dict[str, Node]) -> None:
    probs, functable = block.fields.get("probs"), block.fields.get("functable")
    if probs and "#" not in probs:
        node.numbers = partial(numbers_in, probs)
    elif probs or functable:
        node.numbers = partial(_certain, probs or functable or "", node)
        node.note = replace(node.note, marks=None if probs else ("deterministic",))
    elif node.note.equation:
        node.numbers = unusable("It has an equation and no table. Use Equation to Table in Netica.")
    rows = math.prod(len(nodes[at].states or ()) for at in node.parents if at in nodes)
    if "@" not in block.fields.get("numcases", ""):
        node.note = replace(node.note, experience=experience_in(block, "numcases", rows))


def _certain(text: str, node: Node) -> Floats:
    """Each row gives a state: by its name, by its number as in `#2`, or by a value."""
    states = node.states or []
    known = {f"#{at}": state for at, state in enumerate(states)} | {at: at for at in states}
    by_value = {value: state for state, value in (node.note.state_values or {}).items()}

    def state_of(item: str) -> str:
        if item in known or number_in(item) is None:
            return known.get(item, item)
        if node.edges and node.edges[0] <= float(item) <= node.edges[-1]:
            return states[bisect_right(node.edges[1:-1], float(item))]
        return by_value.get(float(item), item)

    return certain([*map(state_of, items_in(text))], states)


def render(nodes: list[Node]) -> str:
    lines = ["// ~->[DNET-1]->~", "", "bnet Network1 {", "visual V1 {", "\t};"]
    for node in nodes:
        lines += ["", f"node {node.name} {{"]
        lines += [f"\t{key} = {text};" for key, text in _fields(node).items()]
        if node.extras:
            lines += ["\tuser U1 {", f"\t\t{EXTRAS} = {quoted(node.extras)};", "\t\t};"]
        centre = "({:.0f}, {:.0f})".format(*node.note.position or (0, 0))
        lines += ["\tvisual V1 {", f"\t\tcenter = {centre};", "\t\t};", "\t};"]
    return "\n".join([*lines, "};"]) + "\n"


def _fields(node: Node) -> dict[str, str]:
    note, states, outcomes = node.note, node.states or [], outcomes_of(node)
    shape = rows_of(node)
    fields = {"kind": "NATURE", "discrete": "FALSE" if node.edges else "TRUE"}
    fields |= {"chance": "DETERMIN" if outcomes else "CHANCE", "states": nested(states, ", ", "")}
    if titles := note.state_titles:
        fields["statetitles"] = nested([quoted(titles.get(at, "")) for at in states], ", ", "")
    if levels := levels_of(node):
        fields["levels"] = f"({joined(levels, ', ').replace('inf', 'INFINITY')})"
    fields["parents"] = f"({', '.join(node.parents)})"
    rows = np.array(outcomes, object).reshape(shape or 1) if outcomes else node.numbers
    fields["functable" if outcomes else "probs"] = "\n\t\t" + nested(rows, ", ", "\t\t")
    if note.experience and len(set(note.experience)) == 1:
        fields["numcases"] = joined(note.experience[0])
    elif note.experience:
        fields["numcases"] = "\n\t\t" + nested(np.reshape(note.experience, shape), ", ", "\t\t")
    texts = {"title": note.title, "comment": note.comment}
    return fields | {key: quoted(text) for key, text in texts.items() if text}
