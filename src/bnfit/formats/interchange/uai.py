"""UAI, the format of the inference competitions. Nodes and states are named by their numbers."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from bnfit.errors import BnfitError
from bnfit.formats.interchange.description import Node, paired, unusable
from bnfit.utils.arrays import MAX_STATES
from bnfit.utils.parsing import (
    MAX_ALL_STATES,
    MAX_NODES,
    numbers_in,
    require_within,
    without_comments,
)

_FROM_AGRUM = (
    "The comments on its scope show that pyAgrum wrote the file, and pyAgrum orders the rows "
    "against the UAI rules. Save it as BIF there; or if the rules were kept, remove the comments."
)


def parse(text: str) -> list[Node]:
    words = (found[0] for found in re.finditer(r"\S+", without_comments(text, r"#[^\n]*")))
    if (kind := next(words, "").upper()) != "BAYES":
        what = "a Markov network, whose edges have no direction" if kind == "MARKOV" else "not UAI"
        raise BnfitError(f"This is {what}. It must begin with BAYES.")
    require_within(count := _whole(words), MAX_NODES, "nodes")
    sizes = [_whole(words) for _ in range(count)]
    require_within(max(sizes, default=0), MAX_STATES, "states in one node")
    require_within(sum(sizes), MAX_ALL_STATES, "states")
    nodes = {str(at): Node(str(at), [*map(str, range(size))]) for at, size in enumerate(sizes)}
    if (tables := _whole(words)) != count:
        raise BnfitError(f"It has {count:,} variables, which need as many tables, not {tables:,}.")
    scopes = [[str(_whole(words)) for _ in range(_whole(words))] for _ in range(count)]
    if not all(scopes):
        raise BnfitError("A table is over no variables, and so belongs to no node.")
    is_from_agrum = len(re.findall(r"(?m)^[0-9]++(?: [0-9]++)++   # \S", text)) == count
    for node, _ in paired(nodes, ((scope[-1], scope[:-1], None) for scope in scopes)):
        numbers = list(islice(words, size := _whole(words)))
        if len(numbers) < size:
            raise BnfitError("The UAI text ends early. Was it cut short?")
        node.numbers = partial(numbers_in, " ".join(numbers))
        if is_from_agrum and len(node.parents) > 1:
            node.numbers = unusable(_FROM_AGRUM)
    if extra := next(words, None):
        raise BnfitError(f"{extra[:20]!r} follows the last table, so some count is wrong.")
    return list(nodes.values())


def _whole(words: Iterator[str]) -> int:
    if (word := next(words, None)) is None:
        raise BnfitError("The UAI text ends early. Was it cut short?")
    if not re.fullmatch("[0-9]{1,15}", word):
        raise BnfitError(f"Expected a count or a variable's number, not {word[:20]!r}.")
    return int(word)
