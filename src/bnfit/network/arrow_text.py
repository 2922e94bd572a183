"""Arrow text, such as `storm -> jam -> late; roadwork -> jam`."""

import re
from collections import Counter
from itertools import pairwise

from bnfit.errors import BnfitError
from bnfit.utils.parsing import MAX_EDGES, require_within

_TOKEN = re.compile(
    r"""[^\S\r\n]*(?:
        (?P<comment>(?<!\S)\#[^\r\n]*)
      | (?P<end>[;\r\n]|\Z)
      | (?P<right>--?>|→)
      | (?P<left><--?(?![->])|←)
      | (?P<mark>[{},])
      | (?P<quoted>"(?:[^"]|"")*"|'(?:[^']|'')*')
      | (?P<name>(?!["'])(?:(?!--?>|\s\#)[^;\r\n{},<>→←])+)
    )""",
    re.VERBOSE,
)
_ADVICE = "Write edges as 'a -> b; b -> c', and nodes without edges as 'a; b'."


def parse_arrows(text: str) -> tuple[list[str], list[tuple[str, str]]]:
    """The nodes in order of mention, and the (parent, child) edges."""
    nodes: list[str] = []
    edges: list[tuple[str, str]] = []
    tokens: list[tuple[str, str]] = []
    position = start = 0
    while position <= len(text):
        token = _TOKEN.match(text, position)
        if token is None or token.lastgroup is None:
            raise BnfitError(
                f"Cannot read the network at {text[position : position + 20].strip()!r}. Write "
                "edges as 'a -> b; b -> c', and quote a name that holds < > , ; { } or #."
            )
        position = token.end() + (token.group("end") == "")
        if token.lastgroup == "end":
            if tokens:
                _read_chain(tokens, text[start : token.start()].strip(), nodes, edges)
            tokens, start = [], position
        elif token.lastgroup != "comment":
            tokens.append((token.lastgroup, token[token.lastgroup].strip()))
    if not edges and (repeated := [name for name, times in Counter(nodes).items() if times > 1]):
        raise BnfitError(f"The network has no arrow, and names {repeated[0]!r} twice. {_ADVICE}")
    return nodes, edges


def _read_chain(
    tokens: list[tuple[str, str]], chain: str, nodes: list[str], edges: list[tuple[str, str]]
) -> None:
    """Read groups of names that are joined by arrows."""
    groups: list[list[str]] = [[]]
    arrows: list[str] = []
    outline = ""
    for kind, text in tokens:
        if kind in ("left", "right"):
            arrows.append(kind)
            groups.append([])
            outline += ">"
        elif kind == "mark":
            outline += text
        else:
            quote = text[0]
            groups[-1].append(text[1:-1].replace(2 * quote, quote) if kind == "quoted" else text)
            outline += "n"
    group = r"(n(,n)*|\{n(,n)*\})"
    if not re.fullmatch(rf"{group}(>{group})*", outline):
        raise BnfitError(f"Cannot read {chain!r}: an arrow needs a name, or {{a, b}}, at each end.")
    if not arrows and (
        outline.startswith("n,") or (tokens[0][0] == "name" and "\t" in tokens[0][1])
    ):
        raise BnfitError(
            f"{chain!r} has no arrow, and might be an edge or several nodes. {_ADVICE}"
        )
    if re.search(r">n(,n)+>", outline):
        raise BnfitError(
            f"The comma in {chain!r} is ambiguous. Separate edges as in 'a -> b; c -> d', "
            "or group nodes with braces as in 'a -> {b, c} -> d'."
        )
    nodes.extend(name for names in groups for name in names)
    for arrow, (before, after) in zip(arrows, pairwise(groups), strict=True):
        parents, children = (before, after) if arrow == "right" else (after, before)
        require_within(len(edges) + len(parents) * len(children), MAX_EDGES, "edges")
        edges.extend((parent, child) for parent in parents for child in children)
