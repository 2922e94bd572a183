"""Parquet and Arrow files, and lazy frames."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from bnfit.errors import BnfitError
from bnfit.records.columns import (
    BATCH_CELLS,
    PEEK_ROWS,
    SEQUENCE,
    Column,
    ColumnsRead,
    ReadOnce,
    Source,
    row_place,
)
from bnfit.records.forks import require_polars_threads
from bnfit.records.sources.polars import PolarsSource
from bnfit.utils.labels import folded


def scanned(content: Path | bytes, kind: str, name: str) -> tuple[pl.LazyFrame, int]:
    """With its number of rows."""
    with _failing_as(name, kind.title()):
        scan = _scan(content, kind)
        return scan, scan.select(pl.len()).collect().item()


def columnar_batches(content: Path | bytes, kind: str, name: str, whole: bool) -> Iterator[Source]:
    """A query for each slice, so that the pages it maps are let go before the next."""
    if whole:
        with _failing_as(name, kind.title()):
            frame = _scan(content, kind).collect()
        yield PolarsSource(frame, partial(_place, 0, f" of {name}"))
        return
    scan, rows = scanned(content, kind, name)
    empty = scan.clear().collect()
    size = _rows_per_batch(empty.width)
    for first in range(0, max(rows, 1), size):
        yield _Slice(scan.slice(first, size), empty, first, name, kind.title())


def lazy_batches(frame: pl.LazyFrame, expected: Sequence[str], whole: bool) -> Iterator[Source]:
    """Where all that is expected is there, the other columns are not computed."""
    first, sought = 0, {*map(folded, expected), SEQUENCE}
    with _failing_as("the records", "a lazy frame"):
        if whole:
            yield PolarsSource(frame.collect())
            return
        names = frame.collect_schema().names()
        if sought <= {*map(folded, names), SEQUENCE}:
            frame = frame.select(
                pl.nth([at for at, name in enumerate(names) if folded(name) in sought])
            )
        for batch in frame.collect_batches(chunk_size=_rows_per_batch(len(frame.collect_schema()))):
            if rows := batch.height:
                source = PolarsSource(batch, partial(_place, first, ""))
                del batch
                yield ReadOnce(source)
                first += rows
        if not first:
            yield PolarsSource(frame.clear().collect())


class _Slice(PolarsSource):
    """It fetches just the columns that are read, and keeps none."""

    def __init__(
        self, scan: pl.LazyFrame, empty: pl.DataFrame, first: int, name: str, kind: str
    ) -> None:
        super().__init__(empty, partial(_place, first, f" of {name}"))
        self._scan, self._file = scan, (name, kind)

    def peek(self, position: int) -> Column | None:
        if not self._frame.to_series(position).dtype.is_float():
            return None
        with _failing_as(*self._file):
            head = self._scan.select(pl.nth(position)).head(PEEK_ROWS).collect()
        return PolarsSource(head).peek(0)

    def read(self, coded: Sequence[int], plain: Sequence[int]) -> ColumnsRead:
        wanted = list(dict.fromkeys([*coded, *plain])) or list(range(len(self.names)))[:1]
        with _failing_as(*self._file):
            source = PolarsSource(self._scan.select(pl.nth(wanted)).collect())
            return source.read(range(len(coded)), list(map(wanted.index, plain)))


def _scan(content: Path | bytes, kind: str) -> pl.LazyFrame:
    source: Any = content.absolute() if isinstance(content, Path) else content
    if kind == "parquet":
        return pl.scan_parquet(source, glob=False, hive_partitioning=False)
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        if file.read(6) != b"ARROW1":  # the streaming layout, which has no index
            return pl.read_ipc_stream(source).lazy()
    return pl.scan_ipc(source, glob=False, hive_partitioning=False)


@contextmanager
def _failing_as(name: str, kind: str) -> Iterator[None]:
    require_polars_threads(f"read {name} as {kind}")
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise BnfitError(f"Cannot read {name} as {kind}: {error}") from None


def _rows_per_batch(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 4), 1)


def _place(first: int, of_file: str, row: int) -> str:
    return row_place(first + row) + of_file
