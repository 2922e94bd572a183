"""Bytes as UTF-8 text. The encoding of any other is charset-normalizer's verdict."""

import codecs
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from io import BytesIO
from itertools import chain, filterfalse
from typing import Any

from bnfit.errors import BnfitError

# The library tries a declared encoding first, and drops it if the text looks wrong in it. Without
# that, a few accents fit many code pages equally, and it takes the first in the alphabet.
_DECLARATION = b"charset=cp1252\n"
_CELLS_TO_LINES = bytes.maketrans(b'\r,;\t"', b"\n" * 5)
_ASCII = bytes(range(128))
_MOST_CELLS = 10_000


def decode(content: bytes, name: object) -> str:
    return b"".join(as_utf8(BytesIO(content), str(name), len(content), set())).decode()


def as_utf8(
    file: Any,
    name: str,
    size: int,
    found: set[str],
    encoding: str | None = None,
    is_stream: bool = False,
) -> Iterator[bytes]:
    """The text, about `size` bytes at a time. An encoding other than UTF-8 is added to `found`."""
    if encoding is not None:
        yield from _recoded(_blocks(file, size), encoding, name, found)
        return
    is_ascii = True
    for number, block in enumerate(_blocks(file, size)):
        if not _is_utf8(block):
            break
        is_ascii = is_ascii and block.isascii()
        yield block if number else block.removeprefix(codecs.BOM_UTF8)
    else:
        return
    if not is_ascii:
        raise _mixed(name, next(filterfalse(_is_utf8, _cells(block))), "not ")
    with ExitStack() as stack:
        if is_stream:  # all the rest has its say, and is then read again
            shutil.copyfileobj(file, file := stack.enter_context(tempfile.TemporaryFile()))
            file.seek(0)
        start = file.tell()
        encoding = _encoding_of(block, _blocks(file, size), name)
        file.seek(start)
        yield from _recoded(chain([block], _blocks(file, size)), encoding, name, found)


def _blocks(file: Any, size: int) -> Iterator[bytes]:
    """Each ends in an ASCII byte or with the file, and so not within a character of UTF-8."""
    while block := file.read(size):
        rest = bytearray()
        while not (rest or block)[-1:].isascii() and len(rest) < 2**20 and (byte := file.read(1)):
            rest += byte
        yield block + rest if rest else block


def _is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeError:
        return False


def _encoding_of(first: bytes, rest: Iterable[bytes], name: str) -> str:
    from charset_normalizer import from_bytes

    cells = [] if b"\0" in first else _cells_beyond_ascii(chain([first], rest))  # else UTF-16
    verdict = from_bytes(_DECLARATION + b", ".join(cells) if cells else first).best()
    if verdict is None:
        raise BnfitError(
            f"{name} is not plain text in any known encoding. Save it as UTF-8 or, if it is of "
            "another format, give it that format's ending."
        )
    if not verdict.multi_byte_usage and (cell := next(filter(_is_utf8, cells), None)):
        raise _mixed(name, cell)
    return verdict.encoding


def _cells_beyond_ascii(blocks: Iterable[bytes]) -> list[bytes]:
    """Distinct and sorted, so that neither the number nor the order of rows sways the verdict."""
    cells: set[bytes] = set()
    known = _ASCII
    for block in blocks:
        if new := block.translate(None, known):
            known += bytes(set(new))
            cells.update(filterfalse(bytes.isascii, _cells(block)))
            cells = set(sorted(cells)[:_MOST_CELLS])
    return sorted(cells)


def _cells(block: bytes) -> list[bytes]:
    return block.translate(_CELLS_TO_LINES).split(b"\n")


def _recoded(blocks: Iterable[bytes], encoding: str, name: str, found: set[str]) -> Iterator[bytes]:
    try:
        "".encode(encoding)  # refuses the codecs that are not for text
        codec = codecs.lookup(encoding)
        found.update({codec.name} - {"utf-8", "utf-8-sig"})
        for number, text in enumerate(codecs.iterdecode(blocks, codec.name)):
            yield (text if number else text.removeprefix("\ufeff")).encode()
    except (LookupError, UnicodeError) as error:
        raise BnfitError(f"Cannot read {name} as {encoding}: {error}.") from None


def _mixed(name: str, cell: bytes, negation: str = "") -> BnfitError:
    return BnfitError(
        f"{name} mixes UTF-8 with another encoding: {cell.decode(errors='replace')[:40]!r} is "
        f"{negation}UTF-8, unlike other text in it. Save it as UTF-8."
    )
