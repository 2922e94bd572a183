"""Records in partitions: batches from an iterator, many files, or a Dask frame."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bnfit.errors import BnfitError, listing
from bnfit.records.columns import Source
from bnfit.records.sources.arrays import is_instance
from bnfit.records.sources.files import RecordFile, as_file
from bnfit.records.sources.frames import open_batches
from bnfit.utils.files import extension

_RECORDS_PER_BATCH = 50_000
_NOTES = (".md", ".toml", ".crc", ".lock")  # beside the records in a folder


def partitions_of(data: Any) -> Iterable[Any] | None:
    """The tables or files that `data` stands for, or None if it is a single one."""
    data = as_file(data)
    if isinstance(data, RecordFile):
        paths = _paths(data.path)
        return None if paths is None else [replace(data, path=path) for path in paths]
    if is_instance(data, "dask.dataframe", "DataFrame"):
        return _DaskPartitions(data)
    if isinstance(data, list | tuple):
        return None if not data or _is_one_record(data[0]) else data
    is_batches = isinstance(data, Iterator) or is_instance(data, "pyarrow", "RecordBatchReader")
    return _batched(iter(data)) if is_batches else None


def is_repeatable(data: Any) -> bool:
    partitions = partitions_of(data)
    if isinstance(partitions, list | tuple):
        return all(map(is_repeatable, partitions))
    data = as_file(data)
    return not isinstance(partitions, Iterator) and getattr(data, "is_repeatable", True)


def sources_of(data: Any, expected: Sequence[str], *, whole: bool = False) -> Iterator[Source]:
    """At least one. Unless `whole`, a large file or a lazy frame comes in several."""
    partitions, has_any = partitions_of(data), False
    if partitions is None:
        every = open_batches(data, expected, whole)
    else:
        every = (
            _InPartition(source, partition, number)
            for number, partition in enumerate(partitions, start=1)
            for source in sources_of(partition, expected, whole=whole)
        )
    for source in every:
        if source.names or source.read((), ())[0]:
            has_any = True
            yield source
    if not has_any and isinstance(partitions, Iterator):
        raise BnfitError("The iterator gave no records. Has it been used up already?")
    if not has_any:
        yield from open_batches(dict.fromkeys(expected, ()), expected)


class _InPartition:
    def __init__(self, source: Source, partition: Any, number: int) -> None:
        self._source = source
        self._is_file = isinstance(partition, RecordFile | str | os.PathLike)
        self.part = (
            str(getattr(partition, "path", partition)) if self._is_file else f"batch {number:,}"
        )

    def place(self, row: int) -> str:
        return self._source.place(row) + f" of {self.part}" * (not self._is_file)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)


class _DaskPartitions:
    """A Dask frame's partitions, one at a time in this process."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __iter__(self) -> Iterator[Any]:
        from dask.optimization import cull

        partitions = self._frame.to_delayed()
        graph = dict(partitions[0].dask)

        def roots(some: Sequence[Any]) -> int:
            _, needs = cull(graph, [partition.key for partition in some])
            return sum(not each for each in needs.values())

        # After a shuffle each partition needs all the input, and gets other rows every time.
        if len(partitions) > 1 and 2 * roots(partitions[:1]) > roots(partitions):
            partitions = self._frame.persist().to_delayed()
        return (partition.compute() for partition in partitions)


def _is_one_record(item: object) -> bool:
    if not isinstance(item, Mapping):
        return isinstance(item, list | tuple) and not (item and isinstance(item[0], Mapping))
    return not (
        item
        and all(hasattr(at, "__len__") and not isinstance(at, str | bytes) for at in item.values())
    )


def _batched(items: Iterator[Any]) -> Iterator[Any]:
    """Single records are gathered in lists."""
    for item in items:
        yield [*chain([item], islice(items, _RECORDS_PER_BATCH))] if _is_one_record(item) else item


def _is_aside(path: Path) -> bool:
    """Hidden files, notes, and the marks and work folders that Spark and Office leave."""
    is_mark = not path.suffix and path.name.upper().startswith(("_", "README", "LICEN"))
    is_hidden = any(part.startswith((".", "~$")) for part in path.parts)
    is_work = any(part.startswith("_") for part in path.parts[:-1])
    return is_mark or is_hidden or is_work or extension(path) in _NOTES


def _paths(path: Path) -> list[Path] | None:
    if path.is_dir():
        found = [each for each in path.rglob("*") if not _is_aside(each.relative_to(path))]
    elif glob.escape(str(path)) != str(path) and not path.exists():
        found = [*map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207 (it is absolute)
    else:
        return None
    files = sorted(each for each in found if not each.is_dir())
    if not files:
        raise BnfitError(f"There is no file of records at {path}.")
    if path.is_dir() and len(kinds := sorted(set(map(extension, files)))) > 1:
        raise BnfitError(
            f"{path} holds files of several kinds, {listing(kinds)}. Say which are the records "
            f"with a pattern, such as '{path / '*'}{kinds[0]}'."
        )
    return files
