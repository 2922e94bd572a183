"""The syntax that Hugin's NET and Netica's DNE share: nested blocks of `field = value;`."""

import re
from typing import Any, NamedTuple

import numpy as np

from bnfit.errors import BnfitError
from bnfit.formats.interchange.from_model import joined
from bnfit.utils.parsing import OPEN_STRING, STRING, numbers_in, parsed, require_few_nodes, unquoted

_GRAMMAR = rf"""
    start: block*
    block: head [BRACKETED] "{{" (field | block)* "}}" ";"*
    head: WORD+
    field: WORD "=" [VALUE] (";"+ | "{{" field* "}}" ";"*)

    WORD: /[^\s=;(){{}}"]+/
    BRACKETED: /\([^(){{}}]*+\)/
    VALUE: /(?!\s)(?:{STRING}|[<>!=]=|[^;"{{}}=<>!]++|[<>!])++/
    %ignore /\s+/
"""


class Block(NamedTuple):
    head: list[str]
    bracketed: str | None
    fields: dict[str, str]
    """By name in lower case, as they are written."""
    blocks: list["Block"]
    line: int
    spellings: dict[str, str]

    def text(self, field: str) -> str | None:
        return unquoted(self.fields.get(field, "")) or None

    def numbers(self, field: str) -> list[float]:
        try:
            return numbers_in(self.fields.get(field, "")).tolist()
        except BnfitError as error:
            raise BnfitError(f"Line {self.line}: in the {field} of this block, {error}") from None


class _Blocks:
    start = head = list

    def field(self, items: list[Any]) -> tuple[Any, str]:
        return items[0], (items[1] or "").strip()

    def block(self, items: list[Any]) -> Block:
        head, bracketed, *body = items
        fields: dict[str, str] = {}
        for name, value in (item for item in body if not isinstance(item, Block)):
            if fields.setdefault(name.lower(), value) != value and name in _BEARING:
                raise BnfitError(f"Line {name.line} gives {name} a second time.")
        blocks = [item for item in body if isinstance(item, Block)]
        spellings = {item[0].lower(): str(item[0]) for item in body if not isinstance(item, Block)}
        inner = bracketed and bracketed[1:-1]
        return Block([*map(str, head)], inner, fields, blocks, head[0].line, spellings)


_BEARING = "states", "parents", "data", "probs", "functable", "levels", "kind"


def read_blocks(text: str, language: str) -> list[Block]:
    require_few_nodes(r"node\s+\w+\s*\{", text)
    return parsed(text, _GRAMMAR, _Blocks, language)


def items_in(value: str) -> list[str]:
    """Of a list with commas. An empty item keeps its place."""
    items = [""]
    for part in re.findall(rf'{OPEN_STRING}|,|[^,"()]+', value):
        if part == ",":
            items.append("")
        else:
            items[-1] += part
    return [unquoted(item) for item in (items if items[-1].strip() else items[:-1])]


def experience_in(block: Block, field: str, rows: int) -> tuple[float, ...] | None:
    """One number stands for every row."""
    numbers = block.numbers(field)
    if len(numbers) not in (0, 1, rows) or not np.isfinite(numbers).all():
        raise BnfitError(
            f"Line {block.line}: the {field} of this block must be one finite number, or one for "
            "each of its rows."
        )
    return tuple(numbers) or None


def nested(rows: Any, between: str, indent: str) -> str:
    """An array or nested lists, with parentheses round each axis and a line for each row."""
    if isinstance(rows[0], str):
        return f"({between.join(rows)})"
    if np.ndim(rows[0]) == 0:
        return f"({joined(rows, between)})"
    lines = (nested(row, between, indent + " ") for row in rows)
    return "(" + f"{between.strip()}\n{indent} ".join(lines) + ")"
