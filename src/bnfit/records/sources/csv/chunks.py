"""Text that arrives in blocks, cut again where records end."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bnfit.errors import BnfitError

BLOCK_BYTES = 3 * 2**20
MOST_RECORD_BYTES = 2**25
_LONG_LINE = 2048  # bytes
_BLOCKS_OF_LONG_LINES = 3


class Chunk(NamedTuple):
    """Whole records, of which the last ends in a line feed."""

    text: bytes
    first_line: int
    lines: int


def count_lines(text: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def end_of_lines(text: bytes) -> int:
    return text.rfind(b"\n") + 1


def in_chunks(
    blocks: Iterable[bytes], name: str, line: int = 1, end: Callable[[bytes], int] = end_of_lines
) -> Iterator[Chunk]:
    """`end` finds where the last whole record of a text ends. It is spared a text of one block."""
    held = b""
    for block in blocks:
        cut = end(held) if _is_enough(held) else 0
        if cut:
            yield (chunk := Chunk(text := held[:cut], line, count_lines(text)))
            line += chunk.lines
        elif len(held) > MOST_RECORD_BYTES:
            raise BnfitError(
                f"Line {line:,} of {name} has a quote that is never closed, or is longer than the "
                f"limit of {MOST_RECORD_BYTES:,} bytes."
            )
        held = held[cut:] + block
    if held:
        text = held if held.endswith(b"\n") else held + b"\n"
        yield Chunk(text, line, count_lines(text))


def _is_enough(text: bytes) -> bool:
    """A chunk costs something for each column, so long lines come in larger ones."""
    has_long_lines = text.count(b"\n", 0, 2**16) < min(len(text), 2**16) // _LONG_LINE
    return len(text) > has_long_lines * _BLOCKS_OF_LONG_LINES * BLOCK_BYTES
