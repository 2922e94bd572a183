"""The `key = value` properties of a variable, in BIF and XMLBIF."""

from collections.abc import Iterable

from bnfit.formats.interchange.description import EXTRAS, Node
from bnfit.network.annotations import Annotation
from bnfit.utils.parsing import point_in, unquoted

HOLDS = "position", "latent"


def read_properties(node: Node, lines: Iterable[str]) -> Node:
    pairs = (unquoted(line).partition("=") for line in lines)
    said = {key.strip().lower(): unquoted(value) for key, _, value in pairs}
    title = said.get("label") or said.get("title")
    comment = said.get("description") if said.get("description") != node.name else None
    node.note = Annotation(title, point_in(said.get("position")), comment)
    node.is_latent, node.extras = said.get("latent", "").lower() == "true", said.get(EXTRAS)
    return node


def properties_of(node: Node) -> list[str]:
    lines = ["latent = true"] if node.is_latent else []
    if node.note.position:
        lines.append("position = ({:.15g}, {:.15g})".format(*node.note.position))
    return [*lines, f'{EXTRAS} = "{node.extras}"'] if node.extras else lines
