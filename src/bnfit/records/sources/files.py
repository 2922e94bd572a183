"""Files of records: which reader takes one, whole or in batches."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bnfit.errors import BnfitError, require_choice
from bnfit.records.columns import ReadOnce, Source
from bnfit.records.sources.csv import chunks
from bnfit.records.sources.csv.chunks import Chunk
from bnfit.records.sources.csv.reader import delimited_batches
from bnfit.records.sources.csv.sniffing import Dialect, read_dialect
from bnfit.records.sources.decoding import as_utf8
from bnfit.records.sources.json_lines import json_batches, json_source
from bnfit.records.sources.parquet import columnar_batches
from bnfit.records.sources.workbooks import MOST_WORKBOOK_BYTES, workbook_source
from bnfit.utils import files
from bnfit.utils.labels import label

MOST_WHOLE_BYTES = 2**33  # of a file that is not read in batches, once unzipped

_FORMATS = {
    **dict.fromkeys(["csv", "tsv", "txt"], "csv"),
    "cas": "cas",
    "dat": "dat",
    **dict.fromkeys(["jsonl", "ndjson"], "jsonl"),
    **dict.fromkeys(["xlsx", "xlsm", "xlsb", "xls", "ods"], "xlsx"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "arrow"),
}
_TAKEN_BY = {
    "separator": ("csv", "cas", "dat"),
    "encoding": ("csv", "cas", "dat", "jsonl"),
    "names": ("csv", "cas", "dat", "xlsx"),
    "sheet": ("xlsx",),
}


@dataclass(frozen=True)
class RecordFile:
    """A file of records and how to read it, to pass wherever data is taken.

    `read` makes one and checks its options. The file is opened when it is used, once the columns
    sought are known.

    Args:
        path: A file, a folder or a glob pattern, or `Path("-")` for standard input.
        separator: The character between cells, or None to detect it.
        encoding: The name of a Python codec, or None to detect it.
        names: The column names of a file without a header. If empty, the header gives them.
        sheet: The name of a workbook's sheet, or None for the one that names the most nodes.
        format: An extension without its dot, or None for that of `path`.

    Examples:
        >>> import bnfit
        >>> file = bnfit.read("examples/mornings.csv", separator=",")
        >>> file.path.name, file.separator, file.encoding
        ('mornings.csv', ',', None)
    """

    path: Path
    separator: str | None = None
    encoding: str | None = None
    names: tuple[str, ...] = ()
    sheet: str | None = None
    format: str | None = None

    @property
    def is_repeatable(self) -> bool:
        """Whether `batches` can be called again."""
        return not files.is_stream(self.path)

    def open(self, expected: Sequence[str]) -> Source:
        return next(self.batches(expected, whole=True))

    def batches(self, expected: Sequence[str], whole: bool = False) -> Iterator[Source]:
        """At least one source. Unless `whole`, a large file gives several, to be read once each."""
        if (kind := self.kind) == "xlsx":
            content = self._content(MOST_WORKBOOK_BYTES)
            yield workbook_source(content, self._name, expected, self.sheet, self.names)
        elif kind in ("parquet", "arrow"):
            held = self.path if self.is_mapped and not whole else self._content(MOST_WHOLE_BYTES)
            yield from columnar_batches(held, kind, self._name, whole)
        else:
            sources = self._text_batches(expected, whole)
            yield from sources if whole else map(ReadOnce, sources)

    @property
    def _name(self) -> str:
        return files.name_of(self.path)

    @property
    def is_mapped(self) -> bool:
        return self.path.is_file() and self.path.suffix.lower() != ".gz"

    @property
    def kind(self) -> str:
        kind = _FORMATS.get(self.format or files.extension(self.path)[1:], "csv")
        for option, kinds in _TAKEN_BY.items():
            if getattr(self, option) and kind not in kinds:
                raise BnfitError(f"{self._name} is read as {kind}, which takes no {option} option.")
        return kind

    @cached_property
    def _piped(self) -> bytes:
        """Kept, so that a stream can be opened whole more than once."""
        return files.read_bytes(self.path, MOST_WHOLE_BYTES)

    def _content(self, most: int) -> bytes:
        return files.read_bytes(self.path, most) if self.is_repeatable else self._piped

    def _blocks(self, encodings: set[str], whole: bool) -> Iterator[bytes]:
        is_held = whole or "_piped" in vars(self)
        held = io.BytesIO(self._content(MOST_WHOLE_BYTES)) if is_held else None
        with nullcontext(held) if held else files.opened(self.path) as file:
            size = chunks.BLOCK_BYTES
            yield from as_utf8(file, self._name, size, encodings, self.encoding)

    def _text_batches(self, expected: Sequence[str], whole: bool) -> Iterator[Source]:
        encodings: set[str] = set()
        if self.kind != "jsonl":
            given = Dialect(self._name, self.kind, self.separator or "", self.names)
            dialect, text = read_dialect(self._blocks(encodings, whole), given, expected)
            return delimited_batches(dialect, text, encodings, whole)

        def lines() -> Iterator[Chunk]:
            return chunks.in_chunks(self._blocks(encodings, whole), self._name)

        if whole:
            return iter([json_source(list(lines()), self._name, encodings)])
        return json_batches(lines, self._name, encodings, expected if self.is_repeatable else ())


def read(
    path: files.AnyPath,
    *,
    separator: str | None = None,
    encoding: str | None = None,
    names: Sequence[str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
) -> RecordFile:
    r"""Say how to read a file of records.

    A plain path does as well, unless an option is needed. The file is not opened until it is used.

    Args:
        path: A file, a folder or a glob pattern, or "-" for standard input.
        separator: For delimited text: one character, "tab", or "space" for any run of spaces and
            tabs. By default it is detected.
        encoding: For delimited text and JSON Lines: the name of a Python codec. By default it is
            detected.
        names: For delimited text or a sheet without a header: a name for each column.
        sheet: For a workbook: the name of a sheet. By default, the one that names the most nodes.
        format: An extension without its dot, such as "jsonl", which overrules the file's own.
            Standard input and files with an unknown extension are read as delimited text.

    Returns:
        A `RecordFile`, to pass wherever data is taken.

    Examples:
        >>> import bnfit
        >>> from pathlib import Path
        >>> _ = Path("bare.data").write_text("no;no\nyes;yes\nno;?\n")
        >>> records = bnfit.read("bare.data", separator=";", names=["storm", "jam"])
        >>> bnfit.fit("storm -> jam", records)["storm"].counts.tolist()
        [2.0, 1.0]
    """
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    is_one = isinstance(separator, str) and len(separator) == 1 and separator.isascii()
    if separator is not None and (not is_one or separator in '"\r\n\0'):
        raise BnfitError(
            "The separator must be one character, such as ';', or 'tab' or 'space', not "
            f"{separator!r}."
        )
    if isinstance(names, str):
        raise BnfitError(f"names must be a list with a name for each column, not {names!r}.")
    if format is not None:
        require_choice("format", format, _FORMATS)
    labels = () if names is None else tuple(map(label, names))
    title = None if sheet is None else label(sheet)
    return RecordFile(Path(path).expanduser(), separator, encoding, labels, title, format)


def as_file(data: Any) -> Any:
    """A path as a `RecordFile`, and anything else as it is."""
    return read(data) if isinstance(data, str | os.PathLike) else data
