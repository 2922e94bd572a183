"""Records from pandas, Arrow and plain Python, and the choice among all the sources.

Neither pandas nor PyArrow is a dependency: each is imported only when the caller's data is of it.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from bnfit.errors import BnfitError, suggestion
from bnfit.network.static import Network
from bnfit.records.columns import Column, Filling, Kind, Source, row_place
from bnfit.records.schema.states import is_null, marker_of
from bnfit.records.sources.files import RecordFile, as_file
from bnfit.records.sources.headers import ColumnFinder, refuse_respelled_keys
from bnfit.records.sources.parquet import collected, lazy_batches
from bnfit.records.sources.polars import PolarsSource, code_series, first_numbers, refilled
from bnfit.utils.arrays import Floats
from bnfit.utils.labels import label


def open_source(data: Any, expected: Sequence[str]) -> Source:
    """`expected` names the columns sought, by which a text file's header is recognised."""
    data = as_file(data)
    if isinstance(data, RecordFile):
        return data.open(expected)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return PolarsSource(data if isinstance(data, pl.DataFrame) else collected(data))
    if is_instance(data, "pandas", "DataFrame"):
        return PandasSource(data)
    if is_instance(data, "pyarrow", "Table") or is_instance(data, "pyarrow", "RecordBatch"):
        return ArrowSource(data)
    if isinstance(data, Mapping):
        has_index = any(map(_is_pandas_series, data.values()))
        return SeriesSource(data) if has_index else ColumnsSource(data)
    if isinstance(data, Sequence) and all(isinstance(record, Mapping) for record in data):
        return DictsSource(data)
    raise BnfitError(
        f"Cannot take records from this {type(data).__name__}. Pass a path, a pandas, Polars or "
        "Arrow table, a dict of columns or a list of dicts."
    )


def open_batches(data: Any, expected: Sequence[str]) -> Iterator[Source]:
    """A large file or lazy frame comes in several sources, each of which can be read once."""
    data = as_file(data)
    if isinstance(data, RecordFile):
        return data.batches(expected)
    if isinstance(data, pl.LazyFrame):
        return lazy_batches(data, expected)
    return iter([open_source(data, expected)])


def is_instance(data: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _is_pandas_series(cells: object) -> bool:
    return is_instance(cells, "pandas", "Series")


class _ByColumn:
    """A source that is in memory, and so can hand over one column at a time."""

    rows: int

    def read(
        self, coded: Sequence[int], plain: Sequence[int]
    ) -> tuple[int, list[Column], list[pl.Series]]:
        return self.rows, [self.column(at) for at in coded], [self.series(at) for at in plain]

    def glance(self, position: int) -> Column | None:
        is_floats = self.has_floats(position)
        return first_numbers(self.series(position)) if is_floats else None

    def has_floats(self, position: int) -> bool:
        raise NotImplementedError

    def column(self, position: int) -> Column:
        raise NotImplementedError

    def series(self, position: int) -> pl.Series:
        values, codes, *_ = self.column(position)
        if values and all(type(value) is int and abs(value) < 2**63 for value in values):
            return pl.Series([*values, None])[codes]
        return pl.Series([*map(label, values), None], dtype=pl.String)[codes]

    def place(self, row: int) -> str:
        return row_place(row)

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        return pl.DataFrame(dict(columns))


class PandasSource(_ByColumn):
    def __init__(self, frame: Any) -> None:
        self._frame, self.rows = frame, len(frame)
        self._series = [series for _, series in frame.items()]
        self.names = [label(name) for name in frame.columns]

    def has_floats(self, position: int) -> bool:
        return self._series[position].dtype.kind == "f"

    def column(self, position: int) -> Column:
        series = self._series[position]
        if series.dtype.name == "category":
            categories = series.array.categories
            kind = _kind_of(categories.dtype.kind)
            return Column(categories.tolist(), series.array.codes, kind, ordered=True)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            return code_series(pl.Series(series.to_numpy(series.dtype.newbyteorder("="))))
        if getattr(series.dtype, "storage", None) == "pyarrow":
            import pyarrow as pa

            return _code_arrow(pa.chunked_array(series), self.names[position])
        try:
            codes, values = series.factorize()
        except TypeError:
            raise _not_one_value(self.names[position]) from None
        is_loose = series.dtype.name == "object"
        kind = _kind_of_values(values.tolist()) if is_loose else _kind_of(series.dtype.kind)
        return Column(values.tolist(), codes, kind)

    def series(self, position: int) -> pl.Series:
        series = self._series[position]
        kind = series.dtype.kind
        if isinstance(series.dtype, np.dtype) and kind in "iufM":
            is_in_seconds = series.dtype == "M8[s]"  # a unit that Polars lacks
            native = "M8[ms]" if is_in_seconds else series.dtype.newbyteorder("=")
            return pl.Series(series.to_numpy(native))
        if kind == "f":
            return pl.Series(series.to_numpy(float, na_value=np.nan))
        if kind in "iu":
            whole = pl.Series(series.to_numpy(f"{kind}8", na_value=0))
            return whole.scatter(np.flatnonzero(series.isna()), None)
        return super().series(position)

    def place(self, row: int) -> str:
        return f"{row_place(row)} (index {self._frame.index[row]})"

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        pd = sys.modules["pandas"]
        frame = self._frame.copy()
        for position, column in columns.items():
            series = self._series[position]
            if isinstance(column, Column):
                frame.isetitem(position, _filled_series(pd, series, column))
            else:
                frame.isetitem(position, _series_with_numbers(series, column))
        return frame

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        return sys.modules["pandas"].DataFrame(columns, index=self._frame.index)


def _series_with_numbers(series: Any, filling: Filling) -> Any:
    series = series.sparse.to_dense() if hasattr(series, "sparse") else series
    kind = series.dtype.kind
    filled = series.astype(
        series.dtype if kind == "f" else float if kind in "iu" else object
    ).copy()
    filled.iloc[filling.rows] = filling.numbers.astype(
        getattr(filled.dtype, "numpy_dtype", filled.dtype)
    )
    return filled


def _filled_series(pd: Any, series: Any, column: Column) -> Any:
    dtype, values = series.dtype, pd.Series(column.values, dtype=object)
    if dtype.name == "object":
        cells = np.where(np.asarray(column.filled), values.to_numpy()[column.codes], series)
        return pd.Series(cells, index=series.index, dtype=object)
    held = dtype.categories.dtype if dtype.name == "category" else dtype
    fits = held.kind in "OMm" or _kind_of(held.kind) == column.kind
    try:
        values = values.astype(held) if fits else values.infer_objects()
    except (TypeError, ValueError, OverflowError):
        values = values.infer_objects()
    if dtype.name == "category":
        cells = pd.Categorical.from_codes(column.codes, pd.Index(values), dtype.ordered)
    else:
        cells = values.array.take(column.codes)
    return pd.Series(cells, index=series.index)


class ArrowSource(_ByColumn):
    def __init__(self, table: Any) -> None:
        self._table, self.rows = table, table.num_rows
        self.names = table.column_names

    def has_floats(self, position: int) -> bool:
        return sys.modules["pyarrow"].types.is_floating(self._table.schema.types[position])

    def column(self, position: int) -> Column:
        import pyarrow as pa

        return _code_arrow(pa.chunked_array(self._table.column(position)), self.names[position])

    def series(self, position: int) -> pl.Series:
        return pl.Series(self._table.column(position))

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        import pyarrow as pa

        table = self._table
        for position, column in columns.items():
            if isinstance(column, Filling):
                filled = refilled(self.series(position), column).to_arrow()
                table = table.set_column(position, self.names[position], filled)
                continue
            dtype, codes = (
                table.schema.types[position],
                pa.array(column.codes, mask=column.codes < 0),
            )
            if pa.types.is_dictionary(dtype):
                filled = pa.DictionaryArray.from_arrays(codes, column.values, ordered=dtype.ordered)
            else:
                is_typed = len(set(map(type, column.values))) == 1 or column.kind == "number"
                cells = column.values if is_typed else list(map(label, column.values))
                filled = pa.array(cells, dtype if dtype == pa.uint64() else None).take(codes)
            with suppress(pa.ArrowException):  # if its type cannot hold a state, it becomes text
                filled = filled.cast(dtype)
            table = table.set_column(position, self.names[position], filled)
        return table

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        return sys.modules["pyarrow"].table(dict(columns))


def _code_arrow(array: Any, name: str) -> Column:
    import pyarrow as pa

    try:
        if array.type.id == pa.decimal256(1).id:  # Polars has no such type
            array = array.cast(pa.string())
        if not pa.types.is_dictionary(array.type):
            return code_series(pl.Series(name, array))
        merged = array.combine_chunks()
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise BnfitError(f"Cannot read column {name!r} ({error}). Cast it to text.") from None
    values = merged.dictionary.to_pylist()
    codes = merged.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    return Column(values, codes, _kind_of_values(values), ordered=True)


class ColumnsSource(_ByColumn):
    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self._keys = list(columns)
        self._columns = list(columns.values())
        self.names = [label(key) for key in self._keys]
        for at, (name, cells) in enumerate(zip(self.names, self._columns, strict=True)):
            is_flat = isinstance(cells, Iterable) and len(getattr(cells, "shape", [0])) == 1
            if isinstance(cells, str | bytes | Mapping | set | frozenset) or not is_flat:
                raise BnfitError(
                    f"Column {name!r} is not a list of values. For one record, pass [record]."
                )
            if not hasattr(cells, "__len__"):
                cells = self._columns[at] = list(cells)
            if len(cells) != len(self._columns[0]):
                raise BnfitError(
                    f"Columns differ in length: {self.names[0]!r} has {len(self._columns[0]):,} "
                    f"values and {name!r} has {len(cells):,}."
                )
        self.rows = len(self._columns[0]) if columns else 0

    def glance(self, position: int) -> Column | None:
        typed = self._typed(position)
        return typed.glance(0) if typed else super().glance(position)

    def has_floats(self, position: int) -> bool:
        cells = self._columns[position]
        kinds = set(map(type, cells)) if isinstance(cells, list | tuple) else set()
        return {float} <= kinds <= {float, int, type(None)}

    def series(self, position: int) -> pl.Series:
        if typed := self._typed(position):
            return typed.read([], [0])[2][0]
        if self.has_floats(position):
            return pl.Series(np.asarray(self._columns[position], np.float64))
        return super().series(position)

    def _typed(self, position: int) -> Source | None:
        """A column that has a type of its own, as a frame."""
        cells, name = self._columns[position], self.names[position]
        if _is_pandas_series(cells) or is_instance(cells, "pandas", "Categorical"):
            return PandasSource(sys.modules["pandas"].DataFrame({name: cells}, copy=False))
        if is_instance(cells, "pyarrow", "Array") or is_instance(cells, "pyarrow", "ChunkedArray"):
            return ArrowSource(sys.modules["pyarrow"].table({name: cells}))
        if type(cells) is np.ndarray and cells.dtype.kind in "biufU":
            cells = pl.Series(name, cells.astype(cells.dtype.newbyteorder("="), copy=False))
        return PolarsSource(cells.to_frame(name)) if isinstance(cells, pl.Series) else None

    def column(self, position: int) -> Column:
        if typed := self._typed(position):
            return typed.read([0], [])[1][0]
        cells, name = self._columns[position], self.names[position]
        cells = cells.tolist() if np.ma.isMaskedArray(cells) else cells
        try:
            values = [value for value in dict.fromkeys(cells) if not is_null(value)]
        except TypeError:
            raise _not_one_value(name) from None
        number = {value: position for position, value in enumerate(values)}
        codes = np.fromiter((number.get(cell, -1) for cell in cells), np.int32, self.rows)
        return Column(values, codes, _kind_of_values(values))

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        return dict(zip(self._keys, self._columns, strict=True)) | self._cells(columns)

    def _cells(self, columns: Mapping[int, Column | Filling]) -> dict[Any, list[Any]]:
        cells = {}
        for position, column in columns.items():
            given = self._columns[position]
            kept = given.to_pylist() if hasattr(given, "to_pylist") else list(given)
            cells[self._keys[position]] = kept
            if isinstance(column, Filling):
                rows, values = column.rows, column.numbers.tolist()
            else:
                rows = np.flatnonzero(np.asarray(column.filled))
                values = [column.values[code] for code in column.codes[rows]]
            for row, value in zip(rows.tolist(), values, strict=True):
                kept[row] = value
        return cells


class SeriesSource(ColumnsSource):
    """Columns of which some are pandas Series. Their rows are matched by index, as pandas does."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self._pandas = sys.modules["pandas"]
        series = {key: cells for key, cells in columns.items() if _is_pandas_series(cells)}
        self._index = next(iter(series.values())).index
        if not all(each.index.equals(self._index) for each in series.values()):
            for key, each in series.items():
                if each.index.has_duplicates:
                    raise BnfitError(
                        f"The Series have different indexes, and that of {key!r} repeats a label, "
                        "so their rows cannot be matched. To pair them by position, pass each "
                        "one's .to_numpy()."
                    )
            self._index = self._pandas.DataFrame(series).index
            columns = {**columns, **{key: self._aligned(each) for key, each in series.items()}}
        super().__init__(columns)

    def _aligned(self, series: Any) -> Any:
        """Whole numbers that gain gaps become nullable, since floats would round large ones."""
        gains_gaps = len(series) < len(self._index) and series.dtype.kind in "biu"
        return (series.convert_dtypes() if gains_gaps else series).reindex(self._index)

    def place(self, row: int) -> str:
        return f"{row_place(row)} (index {self._index[row]})"

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        indexed = {at for at in columns if _is_pandas_series(self._columns[at])}
        filled = super().replaced({at: columns[at] for at in columns.keys() - indexed})
        for at in indexed:
            frame = PandasSource(self._columns[at].to_frame()).replaced({0: columns[at]})
            filled[self._keys[at]] = frame.iloc[:, 0].rename(self._columns[at].name)
        return filled

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        return self._pandas.DataFrame(columns, index=self._index)


class DictsSource(ColumnsSource):
    """A key that a record lacks is a gap."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        keys = dict.fromkeys(key for record in records for key in record)
        refuse_respelled_keys(records, keys)
        super().__init__({key: [record.get(key) for record in records] for key in keys})
        self._records, self.rows = records, len(records)

    def add_gaps(self, name: str) -> None:
        self._keys.append(name)
        self.names.append(name)
        self._columns.append([None] * self.rows)

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        cells = self._cells(columns)
        return [
            {**record, **{key: column[row] for key, column in cells.items()}}
            for row, record in enumerate(self._records)
        ]


def add_absent_keys(source: Source, network: Network, sought: Sequence[str]) -> None:
    """Among dicts, a node whose key none of them has is all gaps, unless a key looks meant for it.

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


def _kind_of(numpy_kind: str) -> Kind:
    return "flag" if numpy_kind == "b" else "number" if numpy_kind in "iuf" else "text"


def _kind_of_values(values: Sequence[object]) -> Kind:
    shown = [value for value in values if marker_of(value) is None]
    if not shown:
        return "blank"
    if all(isinstance(value, bool | np.bool_) for value in shown):
        return "flag"
    return (
        "number" if all(isinstance(value, int | float | np.number) for value in shown) else "text"
    )


def _not_one_value(name: str) -> BnfitError:
    return BnfitError(f"Column {name!r} holds lists or dicts, but a cell must be one value.")
