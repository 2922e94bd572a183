"""No result is written over what it was made from."""

import csv
import glob
import io
import json
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from itertools import zip_longest
from pathlib import Path
from typing import Any

from bnfit.errors import BnfitError, ConversionWarning
from bnfit.records.sources.files import MOST_WHOLE_BYTES, RecordFile, as_file, read
from bnfit.records.sources.stray_lines import may_have_notes
from bnfit.records.writing import rendered
from bnfit.utils.files import STANDARD_INPUT, extension, read_bytes


def require_apart(output: Path | None, *inputs: Any) -> None:
    """Each input is a path, a folder, a glob or a list of those. Anything else is on no disk."""
    if output is None:
        return
    for given in map(as_file, inputs):
        if isinstance(given, list | tuple):
            require_apart(output, *given)
        elif isinstance(given, RecordFile) and (clash := _clash(output, given.path)):
            raise BnfitError(f"Cannot write {output}: {clash}. Name another file to write.")


def _clash(output: Path, source: Path) -> str | None:
    """A new file among the records would be read with them next time."""
    files: Iterable[Path] = [source]
    places, is_among = [output.parent.resolve() / output.name, output.resolve()], False
    if source.is_dir():
        files = source.rglob("*")
        is_among = any(place.is_relative_to(source.resolve()) for place in places)
    elif not source.exists() and source != STANDARD_INPUT:
        files = _matches(source)
        folders = {
            at.resolve() for at in _matches(source if source.name == "**" else source.parent)
        }
        is_among = any(at.parent in folders and fnmatch(at.name, source.name) for at in places)
    if output.is_file() and any(_is_same_file(output, file) for file in files):
        return "that would replace a file which is read as input"
    return f"it would later be read with the records in {source}" if is_among else None


def _matches(pattern: Path) -> list[Path]:
    return [*map(Path, glob.glob(str(pattern), recursive=True))]  # noqa: PTH207 (may be absolute)


def _is_same_file(output: Path, source: Path) -> bool:
    try:
        found = os.fstat(sys.stdin.fileno()) if source == STANDARD_INPUT else source.stat()
    except OSError:
        return False
    return os.path.samestat(output.stat(), found)


def is_in_place(output: Path, source: Path) -> bool:
    """Whether to write the one is to replace the other, which a hard link would not do."""
    return source != STANDARD_INPUT and output.resolve() == source.resolve()


def require_rewritable(file: RecordFile, output: Path, expected: Sequence[str]) -> None:
    """Written back as they were read, the records must give all that their file holds."""
    if loss := _loss(file, output, expected):
        raise BnfitError(f"Writing over {file.path} would lose {loss}. Name another file to write.")


def _loss(file: RecordFile, output: Path, expected: Sequence[str]) -> str | None:
    if file.kind != read(output).kind or output.suffix.lower() != file.path.suffix.lower():
        return "its format"
    if file.kind == "xlsx":
        return "its other sheets and formats"
    if file.kind in ("parquet", "arrow"):
        return None
    if may_have_notes(source := file.open(expected)):
        return "the notes under its records"
    with warnings.catch_warnings(action="ignore", category=ConversionWarning):
        new = rendered(source.replaced({}), output).decode()
    try:
        old = read_bytes(file.path, MOST_WHOLE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        return "its encoding"
    for before, after in zip_longest(_rows(old, output), _rows(new, output)):
        if before != after:
            return "lines that are not records, or change its header, separator, spacing or types"
    return None


def _rows(text: str, path: Path) -> Iterable[dict[Any, Any]]:
    """The cells that hold anything, by key or by position."""
    lines = io.StringIO(text, newline="")
    if read(path).kind == "jsonl":
        records = (json.loads(line) for line in lines if line.strip())
        return ({key: at for key, at in each.items() if at is not None} for each in records)
    rows = csv.reader(lines, delimiter="\t" if extension(path) == ".tsv" else ",")
    return filter(None, ({at: cell for at, cell in enumerate(row) if cell.strip()} for row in rows))
