"""What the text formats share: limits, comments, quoted strings, numbers and syntax errors."""

import re
from functools import cache
from itertools import accumulate, islice
from typing import Any

import numpy as np

from bnfit.errors import BnfitError
from bnfit.utils.arrays import Floats

MAX_FILE_BYTES = 2**28
MAX_NODES = 100_000
MAX_EDGES = 1_000_000
MAX_ALL_STATES = 2_000_000
MAX_NESTING = 100

STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
OPEN_STRING = STRING + "?"
"""For searching: it also ends with the text, so a stray quote is not tried again and again."""
C_COMMENTS = r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"'}
_ESCAPED = str.maketrans({character: f"\\{letter}" for letter, character in _ESCAPES.items()})


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise BnfitError(f"The network has more than {limit:,} {what}, which is the limit.")


def require_few_nodes(pattern: str, text: str) -> None:
    """Before the slower work of parsing. `pattern` matches once for each node."""
    found = islice(re.finditer(pattern, text), MAX_NODES + 1)
    require_within(sum(1 for _ in found), MAX_NODES, "nodes")


def without_comments(text: str, comments: str, string: str = OPEN_STRING) -> str:
    """Every line keeps its number."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    return re.sub(
        f"({string})|{comments}", lambda found: found[1] or " " + "\n" * found[0].count("\n"), text
    )


def parsed(text: str, grammar: str, actions: type, language: str) -> Any:
    """What the methods of `actions`, which are named for the grammar's rules, make of a text."""
    from lark import UnexpectedInput

    if text.count("{") > MAX_NESTING:
        braces = re.findall("[{}]", re.sub(OPEN_STRING, "", text))
        depths = accumulate(1 if brace == "{" else -1 for brace in braces)
        require_within(max(depths, default=0), MAX_NESTING, "levels of nesting")
    try:
        return _parser(grammar, actions).parse(text)
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", "") == "$END":
            raise BnfitError(f"The {language} text ends early. Was it cut short?") from None
        excerpt = text[error.pos_in_stream :][:40].partition("\n")[0]
        raise BnfitError(f"Line {error.line} is not {language}, at {excerpt!r}.") from None


@cache
def _parser(grammar: str, actions: type) -> Any:
    from lark import Lark

    return Lark(grammar, parser="lalr", transformer=actions(), maybe_placeholders=True)


def unquoted(text: str) -> str:
    """A word as it is, or a string with C's escapes. A backslash at a line's end continues it."""
    text = text.strip()
    if not text.startswith('"') or not re.fullmatch(STRING, text):
        return text
    return re.sub(r'\\([nrt\\"])|\\\n\t*', lambda found: _ESCAPES.get(found[1], ""), text[1:-1])


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPED)}"'


def words_in(text: str) -> list[str]:
    """Names that spaces or commas part, bare or quoted."""
    return [unquoted(word) for word in re.findall(rf'{OPEN_STRING}|[^\s,"]+', text)]


def numbers_in(text: str) -> Floats:
    """Commas and parentheses only group them."""
    try:
        return np.array(text.replace(",", " ").replace("(", " ").replace(")", " ").split(), float)
    except ValueError as error:
        raise BnfitError(f"{str(error).partition(': ')[2][:40]} is not a number.") from None


def point_in(text: str | None) -> tuple[float, float] | None:
    """Two numbers, or the centre of a box of four. Whatever else is given is not a position."""
    try:
        numbers = numbers_in((text or "").rstrip("!"))
    except BnfitError:
        return None
    if len(numbers) not in (2, 4) or not (np.abs(numbers) < 1e9).all():
        return None
    return float(numbers[::2].mean()), float(numbers[1::2].mean())
