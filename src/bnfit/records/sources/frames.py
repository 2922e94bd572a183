"""Tables in memory, and the choice among all the sources."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from bnfit.errors import BnfitError, suggestion
from bnfit.network.static import Network
from bnfit.records.columns import Column, ColumnsRead, Filling, Source, row_place
from bnfit.records.sources import arrays
from bnfit.records.sources.arrays import is_instance
from bnfit.records.sources.files import RecordFile, as_file
from bnfit.records.sources.headers import ColumnFinder, refuse_respelled_keys
from bnfit.records.sources.parquet import lazy_batches
from bnfit.records.sources.polars import PolarsSource, first_numbers
from bnfit.utils.arrays import Floats
from bnfit.utils.labels import label


def open_batches(data: Any, expected: Sequence[str], whole: bool = False) -> Iterator[Source]:
    """Unless `whole`, a large file or lazy frame comes in several sources, to be read once each.

    `expected` names the columns sought, by which a text file's header is recognised.
    """
    if isinstance(data := as_file(data), RecordFile):
        return data.batches(expected, whole)
    if isinstance(data, pl.LazyFrame):
        return lazy_batches(data, expected, whole)
    return iter([_in_memory(data)])


def _in_memory(data: Any) -> Source:
    if isinstance(data, pl.DataFrame):
        return PolarsSource(data)
    if is_instance(data, "pandas", "DataFrame"):
        return _PandasSource(data)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return _ArrowSource(data)
    if isinstance(data, Mapping):
        return _dict_source(data)
    if isinstance(data, Sequence) and all(isinstance(record, Mapping) for record in data):
        return _DictsSource(data)
    raise BnfitError(
        f"Cannot read records from this {type(data).__name__}. Pass a path, a pandas, Polars or "
        "Arrow table, a dict of columns or a list of dicts."
    )


class _ColumnsSource(Source):
    """A dict of columns, or the columns of a table whose subclass writes them back."""

    def __init__(
        self, keys: Iterable[Any], columns: Iterable[Any], rows: int, index: Any = None
    ) -> None:
        """`index` is that of pandas."""
        self._keys, self._columns, self._rows, self._index = [*keys], [*columns], rows, index
        self.names = [*map(label, self._keys)]

    def peek(self, position: int) -> Column | None:
        if not arrays.has_floats(cells := self._columns[position]):
            return None
        return first_numbers(arrays.plain_array(cells, self.names[position]))

    def read(self, coded: Sequence[int], plain: Sequence[int]) -> ColumnsRead:
        return (
            self._rows,
            [arrays.coded_array(self._columns[at], self.names[at]) for at in coded],
            [arrays.plain_array(self._columns[at], self.names[at]) for at in plain],
        )

    def place(self, row: int) -> str:
        return row_place(row) + ("" if self._index is None else f" (index {self._index[row]})")

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        table = dict(zip(self._keys, self._columns, strict=True))
        for position, column in columns.items():
            cells = self._columns[position]
            fill = arrays.filled_pandas if arrays.is_pandas(cells) else arrays.filled_list
            table[self._keys[position]] = fill(cells, column)
        return table

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        if self._index is None:
            return super().frame(columns)
        return sys.modules["pandas"].DataFrame(columns, index=self._index)


class _PandasSource(_ColumnsSource):
    def __init__(self, frame: Any) -> None:
        super().__init__(
            frame.columns, (each for _, each in frame.items()), len(frame), frame.index
        )
        self._frame = frame

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        frame = self._frame.copy()
        for position, column in columns.items():
            frame.isetitem(position, arrays.filled_pandas(self._columns[position], column))
        return frame


class _ArrowSource(_ColumnsSource):
    def __init__(self, table: Any) -> None:
        super().__init__(table.column_names, table.columns, table.num_rows)
        self._table = table

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        table = self._table
        for at, column in columns.items():
            table = table.set_column(
                at, self.names[at], arrays.filled_arrow(self._columns[at], column)
            )
        return table

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        return sys.modules["pyarrow"].table(dict(columns))


class _DictsSource(_ColumnsSource):
    """A key that a record lacks is a missing value."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        keys = dict.fromkeys(key for record in records for key in record)
        refuse_respelled_keys(records, keys)
        super().__init__(keys, ([each.get(key) for each in records] for key in keys), len(records))
        self._records = records

    def add_gaps(self, name: str) -> None:
        self._keys.append(name)
        self.names = [*self.names, name]
        self._columns.append([None] * self._rows)

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        table, keys = super().replaced(columns), [self._keys[at] for at in columns]
        return [
            {**record, **{key: table[key][row] for key in keys}}
            for row, record in enumerate(self._records)
        ]


def _dict_source(given: Mapping[Any, Any]) -> Source:
    series = {key: cells for key, cells in given.items() if arrays.is_pandas(cells)}
    index, series = _aligned(series) if series else (None, {})
    columns: list[Any] = []
    for key, cells in {**given, **series}.items():
        is_flat = isinstance(cells, Iterable) and len(getattr(cells, "shape", [0])) == 1
        if isinstance(cells, str | bytes | Mapping | set | frozenset) or not is_flat:
            raise BnfitError(
                f"Column {label(key)!r} is not a list of values. For one record, pass [record]."
            )
        columns.append(cells if hasattr(cells, "__len__") else list(cells))
        if len(columns[-1]) != len(columns[0]):
            raise BnfitError(
                f"Columns differ in length: {label(next(iter(given)))!r} has {len(columns[0]):,} "
                f"values and {label(key)!r} has {len(columns[-1]):,}."
            )
    return _ColumnsSource(given, columns, len(columns[0]) if columns else 0, index)


def _aligned(series: dict[Any, Any]) -> tuple[Any, dict[Any, Any]]:
    """One index, and the pandas Series with their rows matched by it, as pandas does."""
    index = next(iter(series.values())).index
    if all(each.index.equals(index) for each in series.values()):
        return index, series
    for key, each in series.items():
        if each.index.has_duplicates:
            raise BnfitError(
                f"The Series have different indexes, and that of {key!r} repeats a label, so their "
                "rows cannot be matched. To pair them by position, pass each one's .to_numpy()."
            )
    index, aligned = sys.modules["pandas"].DataFrame(series).index, {}
    for key, each in series.items():
        # Integers that gain nulls become nullable, since floats would round large ones.
        gains_gaps = len(each) < len(index) and each.dtype.kind in "biu"
        aligned[key] = (each.convert_dtypes() if gains_gaps else each).reindex(index)
    return index, aligned


def add_absent_keys(source: Source, network: Network, sought: Sequence[str]) -> None:
    """Among dicts, a node whose key none of them has is missing, unless a key looks meant for it.

    Records of which no key names a node are left to be refused.
    """
    if (add_gaps := getattr(source, "add_gaps", None)) is None:
        return
    titles = network.titles
    known = [*network.nodes, *titles.values(), *sought]
    finder = ColumnFinder(source.names, known)
    used = {at for name in known for at in finder.find(name) or ()}
    spare = [name for at, name in enumerate(source.names) if at not in used]
    if spare and not used:
        return
    for node in filter(set(sought).__contains__, network.nodes):
        spellings = node, titles.get(node, node)
        if not any(finder.find(each) or suggestion(each, spare) for each in spellings):
            add_gaps(node)
