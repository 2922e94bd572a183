"""XML in and out. No entity is ever expanded, and nothing is fetched."""

from typing import NoReturn
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, indent, tostring
from xml.parsers import expat

from bnfit.errors import BnfitError
from bnfit.utils.parsing import MAX_NESTING, MAX_NODES, require_within

_NODE_TAGS = "variable", "node", "cpt"


def read_tree(content: bytes) -> Element:
    """Tags and the names of attributes come in lower case, without any prefix."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    open_tags: list[str] = []
    counts = dict.fromkeys(_NODE_TAGS, 0)

    def start(tag: str, attributes: dict[str, str]) -> None:
        open_tags.append(tag := tag.rpartition(":")[2].lower())
        require_within(len(open_tags), MAX_NESTING, "levels of nesting")
        if tag in counts:
            counts[tag] += 1
            require_within(counts[tag], 2 * MAX_NODES if tag == "cpt" else MAX_NODES, "nodes")
        builder.start(tag, {name.lower(): value for name, value in attributes.items()})

    def refuse(name: str, *_: object) -> NoReturn:
        raise BnfitError(
            f"Line {parser.CurrentLineNumber} has the XML entity {name!r}, and bnfit expands none. "
            "Write its text in its place."
        )

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: builder.end(open_tags.pop())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise BnfitError(f"This is not whole, valid XML: {error}.") from None
    return builder.close()


def texts(element: Element, tag: str) -> list[str]:
    return [(child.text or "").strip() for child in element.findall(tag)]


def only_text(element: Element, tag: str) -> str | None:
    found = texts(element, tag)
    if len(found) > 1:
        raise BnfitError(f"One <{element.tag}> has two <{tag}> elements: {found[1][:40]!r}.")
    return found[0] if found else None


def add(parent: Element, tag: str, text: str | None = None, **attributes: str) -> Element:
    child = SubElement(parent, tag, attributes)
    child.text = text
    return child


def xml_text(root: Element) -> str:
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
