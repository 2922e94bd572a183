"""Files in and out: gzip on the way in, atomic writes on the way out."""

import gzip
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any, TypeAlias

from bnfit.errors import BnfitError, suggestion

AnyPath: TypeAlias = str | os.PathLike[str]

STANDARD_INPUT = Path("-")


def extension(path: Path) -> str:
    """The ending that names the format, in lower case, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def is_stream(path: Path) -> bool:
    """Whether what is read from it is gone."""
    return path == STANDARD_INPUT or path.is_fifo() or path.is_char_device()


@contextmanager
def opened(path: Path) -> Iterator[BufferedIOBase]:
    """Unzipped. Whatever goes wrong while reading it becomes a `BnfitError`."""
    try:
        piped: Any = sys.stdin.buffer if path == STANDARD_INPUT else None
        with nullcontext(piped) if piped else path.open("rb") as file:
            is_zipped = _is_gzipped(path) or file.peek(2).startswith(b"\x1f\x8b")
            yield gzip.GzipFile(fileobj=file) if is_zipped else file
    except FileNotFoundError:
        nearby = [other.name for other in path.parent.glob("*")]
        raise BnfitError(
            f"There is no file {str(path)!r}.{suggestion(path.name, nearby)}"
        ) from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise BnfitError(f"Cannot read {name_of(path)}: {_reason(error)}.") from None


def read_bytes(path: Path, most: int) -> bytes:
    """More than `most` bytes, once unzipped, are refused: from a file, before any is kept."""
    too_large = BnfitError(f"{name_of(path)} holds more than {most:,} bytes, which is the limit.")
    with opened(path) as file:
        if not is_stream(path):
            file.seek(most)
            if file.read(1):
                raise too_large
            file.seek(0)
            return file.read()
        content = BytesIO()
        while content.write(file.read(2**20)):
            if content.tell() > most:
                raise too_large
        return content.getvalue()


def require_writable(path: Path) -> None:
    """Fail now, rather than after the work whose result goes here."""
    if path.is_dir():
        raise BnfitError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise BnfitError(f"Cannot write {path}: there is no folder {str(path.parent)!r}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BnfitError(f"Cannot write {path}: permission denied.")


def write_bytes(path: Path, content: bytes) -> None:
    """Leave the old file or the whole new one, whatever happens."""
    require_writable(path)
    if _is_gzipped(path):
        content = gzip.compress(content, compresslevel=6, mtime=0)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is not ours to replace
            path.write_bytes(content)
            return
        target = path.resolve()
        draft = target.with_name(f".bnfit-{secrets.token_hex(6)}.tmp")
        try:
            with draft.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BnfitError(f"Cannot write {path}: {_reason(error)}.") from None


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)
