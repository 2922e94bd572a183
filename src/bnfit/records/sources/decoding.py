"""Bytes as UTF-8 text. The encoding is the caller's, or else chardet's verdict."""

import codecs
import re
from collections.abc import Iterator
from io import BytesIO
from itertools import chain
from typing import Any

from bnfit.errors import BnfitError

_CELLS_TO_LINES = bytes.maketrans(b"\r,;\t", b"\n" * 4)
_UTF8_ACCENT = re.compile(rb"[a-z]\xc3[\xa0-\xbf]|\xc3[\xa0-\xbf][a-z]")


def decode(content: bytes, name: object) -> str:
    return b"".join(as_utf8(BytesIO(content), str(name), len(content), set())).decode()


def as_utf8(
    file: Any, name: str, size: int, found: set[str], encoding: str | None = None
) -> Iterator[bytes]:
    """The text, about `size` bytes at a time. An encoding other than UTF-8 is added to `found`."""
    blocks, is_given = iter(lambda: file.read(size), b""), encoding is not None
    while encoding is None:  # ASCII reads alike in all of them
        if not (block := next(blocks, b"")):
            return
        if block.isascii():
            yield block
        else:
            blocks = chain([block := block + file.readline(2**20)], blocks)
            encoding = _encoding_of(block, name)
    try:
        "".encode(encoding)  # refuses the codecs that are not for text
        found.update({codecs.lookup(encoding).name} - {"utf-8", "utf-8-sig"})
        decoder = codecs.getincrementaldecoder(encoding)()
        for number, block in enumerate(blocks):
            text = decoder.decode(block)
            # Files that were joined would spell one state in two ways.
            if not is_given and len(text) == len(block) and _UTF8_ACCENT.search(block):
                raise BnfitError(f"{name} mixes UTF-8 with another encoding. Save it as UTF-8.")
            yield (text if number else text.removeprefix("\ufeff")).encode()
        decoder.decode(b"", final=True)
    except (LookupError, UnicodeError) as error:
        advice = " It starts in that encoding and goes on in another. Save it as UTF-8."
        raise BnfitError(
            f"Cannot read {name} as {encoding}: {error}.{advice * (not is_given)}"
        ) from None


def _encoding_of(block: bytes, name: str) -> str:
    import chardet

    # Each telling cell once, so that the number of rows has no say.
    cells = dict.fromkeys(block.translate(_CELLS_TO_LINES).split(b"\n"))
    text = b"".join(cell + b" " for cell in cells if not cell.isascii())
    verdict = chardet.detect(
        text, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
    )
    if verdict["encoding"] is None:
        raise BnfitError(
            f"{name} is not plain text in any known encoding. Save it as UTF-8 or, if it is of "
            "another format, give it that format's ending."
        )
    return verdict["encoding"].lower()
