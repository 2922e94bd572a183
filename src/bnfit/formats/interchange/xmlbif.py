"""XMLBIF 0.3, as JavaBayes, Weka, SamIam, AIspace, pgmpy and aGrUM write it."""

from functools import partial
from xml.etree.ElementTree import Element

from bnfit.errors import BnfitError
from bnfit.formats.interchange.description import Node, by_name, not_chance, paired
from bnfit.formats.interchange.from_model import PRINTABLE, Capabilities, joined
from bnfit.formats.interchange.properties import HOLDS, properties_of, read_properties
from bnfit.formats.interchange.xml_tree import add, only_text, texts, xml_text
from bnfit.utils.parsing import numbers_in

_TEXT = rf"(?!\s){PRINTABLE}++(?<!\s)"
CAPABILITIES = Capabilities("XMLBIF", _TEXT, _TEXT, HOLDS, longest=10_000)


def parse(root: Element) -> list[Node]:
    if len(networks := root.findall("network")) != 1:
        raise BnfitError(f"The file holds {len(networks)} networks, and bnfit reads one at a time.")
    if networks[0].find("probability") is not None:
        raise BnfitError(
            "Its tables are <PROBABILITY> elements, from before XMLBIF 0.3, and tools differ on "
            "their order. Save it as XMLBIF 0.3."
        )
    nodes = by_name(map(_variable, networks[0].findall("variable")))
    tables = (
        (only_text(each, "for") or "", texts(each, "given"), only_text(each, "table"))
        for each in networks[0].findall("definition")
    )
    for node, table in paired(nodes, tables):
        node.numbers = partial(numbers_in, table) if table else None
    return list(nodes.values())


def _variable(element: Element) -> Node:
    if not (name := only_text(element, "name")):
        raise BnfitError("A <VARIABLE> has no <NAME>.")
    if (kind := element.get("type", "nature").lower()) not in ("nature", "chance", "discrete"):
        raise not_chance(name, kind)
    return read_properties(Node(name, texts(element, "outcome")), texts(element, "property"))


def render(nodes: list[Node]) -> str:
    root = Element("BIF", VERSION="0.3")
    add(network := add(root, "NETWORK"), "NAME", "unknown")
    for node in nodes:
        add(variable := add(network, "VARIABLE", TYPE="nature"), "NAME", node.name)
        for state in node.states or ():
            add(variable, "OUTCOME", state)
        for line in properties_of(node):
            add(variable, "PROPERTY", line)
    for node in nodes:
        add(definition := add(network, "DEFINITION"), "FOR", node.name)
        for parent in node.parents:
            add(definition, "GIVEN", parent)
        add(definition, "TABLE", joined(node.numbers))
    return xml_text(root)
