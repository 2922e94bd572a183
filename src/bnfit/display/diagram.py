"""A network as an SVG picture, laid out by the Graphviz library in PyGraphviz's wheel."""

from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from rich.cells import cell_len, set_cell_size

from bnfit.display.markup import tag
from bnfit.utils.extras import needing

_INCH = 72  # Graphviz takes sizes in inches, and gives places in points
_LETTER, _HEIGHT, _MARGIN = 7.8, 28, 8
_MOST_LETTERS = 26
_LINE, _WARNING = "#66707d", "#c2570c"


def diagram(
    network: Any, fills: Mapping[str, str] | None = None, thin: Mapping[str, float] | None = None
) -> Element:
    """A box for each table and for each parent from an earlier step, with its node's `data-table`.

    Continuous nodes are round, and latent ones dashed. `thin` is the share of each to underline.
    """
    edges = [(parent, table) for table in network.tables for parent in network.parents(table)]
    names = list(dict.fromkeys([*network.tables, *(parent for parent, _ in edges)]))
    number = {name: at for at, name in enumerate(names)}
    notes = [network.notes.get(name) for name in names]
    labels = [_short((note and note.title) or at) for at, note in zip(names, notes, strict=True)]
    widths = [round(_LETTER * cell_len(label)) + 24 for label in labels]
    pairs = [(number[parent], number[child]) for parent, child in edges]
    graph = _laid_out(widths, pairs, [note and note.position for note in notes])

    table_of = [number[at if at in network.tables else network.variable(at)] for at in names]
    parts = [
        _arrow(graph.get_edge(*pair).attr["pos"], *(table_of[end] for end in pair))
        for pair in pairs
    ]
    latent, continuous = set(network.latent), set(network.continuous)
    for at, (name, label, width) in enumerate(zip(names, labels, widths, strict=True)):
        node, is_table = network.variable(name), table_of[at] == at
        box = tag(
            "rect",
            x=-width / 2,
            y=-_HEIGHT / 2,
            width=width,
            height=_HEIGHT,
            rx=_HEIGHT / 2 if node in continuous else 4,
            fill=(fills or {}).get(name, "#fff"),
            stroke=_LINE if is_table else "#ccd2d9",
            stroke_dasharray="5 3" if node in latent else "none",
        )
        pieces = [tag("title", name), box]
        pieces.append(tag("text", label, y=4.5, fill="#1c2530" if is_table else _LINE))
        if share := (thin or {}).get(name):
            strip = f"M{12 - width / 2} {_HEIGHT / 2 - 3.5}h{max(share * (width - 24), 2):.0f}"
            pieces.append(tag("path", d=strip, stroke=_WARNING, stroke_width=3))
        place = "translate({:.0f} {:.0f})".format(*_point(graph.get_node(at).attr["pos"]))
        parts.append(tag("g", *pieces, transform=place, data_table=table_of[at]))
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))
    width, height = (round(each + 2 * _MARGIN) for each in (right - left, top - bottom))
    return tag(
        "svg",
        *parts,
        viewBox=f"{left - _MARGIN:.0f} {-top - _MARGIN:.0f} {width} {height}",
        width=width,
        text_anchor="middle",
        style="font:13px system-ui,sans-serif;max-width:100%",
    )


def _short(label: str) -> str:
    is_long = cell_len(label) > _MOST_LETTERS
    return set_cell_size(label, _MOST_LETTERS - 1) + "…" if is_long else label


def _laid_out(widths: Sequence[int], pairs: Sequence[tuple[int, int]], places: list[Any]) -> Any:
    """Graphviz sees numbers, never names. Given places are kept, spread until no boxes overlap."""
    with needing("plot"):
        from pygraphviz import AGraph

    # The two limits bound the search for a layout, which keeps thousands of nodes to a second.
    graph = AGraph(directed=True, nodesep=0.2, ranksep=0.45, nslimit=4, mclimit=0.5)
    graph.node_attr.update(label="", shape="box", fixedsize=True, height=_HEIGHT / _INCH)
    graph.edge_attr.update(arrowsize=0.8)
    for at, width in enumerate(widths):
        graph.add_node(at, width=width / _INCH)
    graph.add_edges_from(pairs)
    if all(places) and len(set(places)) == len(places):
        for at, (x, y) in enumerate(places):
            graph.get_node(at).attr["pos"] = f"{x},{-y}"
        graph.graph_attr.update(overlap="scale", sep="+8")
        graph.layout("nop")
        return graph
    misfits = {}  # downwards, unless rightwards is more compact
    for direction in "TB", "LR":
        graph.graph_attr["rankdir"] = direction
        graph.layout("dot")
        *_, across, down = map(float, graph.graph_attr["bb"].split(","))
        misfits[direction] = max(across, down, 480)
    if misfits["TB"] <= misfits["LR"]:
        graph.graph_attr["rankdir"] = "TB"
        graph.layout("dot")
    return graph


def _point(text: str) -> tuple[float, float]:
    x, y = map(float, text.removeprefix("e,").split(","))
    return x, -y


def _arrow(spline: str, parent: int, child: int) -> Element:
    """`spline` is the arrow's tip, and then the control points of its shaft."""
    tip, *shaft = np.array([_point(each) for each in spline.split()])
    across = (tip - shaft[-1])[::-1] * (0.4, -0.4)
    head = tip, shaft[-1] + across, shaft[-1] - across
    start, curve, corners = (
        " ".join(f"{x:.1f},{y:.1f}" for x, y in each) for each in (shaft[:1], shaft[1:], head)
    )
    return tag(
        "g",
        tag("path", d=f"M{start}C{curve}", fill="none", stroke="currentColor"),
        tag("polygon", points=corners, fill="currentColor"),
        color="#8b95a1",
        data_parent=parent,
        data_child=child,
    )
