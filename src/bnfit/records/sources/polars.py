"""Records from Polars frames."""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bnfit.engine.runtime.threads import allowed_threads
from bnfit.errors import BnfitError
from bnfit.records.columns import PEEK_ROWS, Column, ColumnsRead, Filling, Source, row_place
from bnfit.records.forks import polars_has_threads, require_polars_threads
from bnfit.utils.arrays import Codes, Floats, Ints

_SAMPLE_ROWS = 2_000  # from which to guess a text column's values


class PolarsSource(Source):
    def __init__(self, frame: pl.DataFrame, place: Callable[[int], str] = row_place) -> None:
        self._frame, self._place = frame, place
        self.names = frame.columns

    def release(self) -> None:
        self._frame = self._frame.clear()

    def peek(self, position: int) -> Column | None:
        series = self._frame.to_series(position)
        return first_numbers(series) if series.dtype.is_float() else None

    def read(self, coded: Sequence[int], plain: Sequence[int]) -> ColumnsRead:
        series = self._frame.get_columns()
        dtypes = {at: series[at].dtype for at in coded}
        texts = [at for at in coded if dtypes[at] in (pl.String, pl.Categorical)]
        columns = dict(zip(texts, code_texts(self._frame, texts), strict=True))
        enums = {
            at: dtype.categories.to_list()
            for at, dtype in dtypes.items()
            if isinstance(dtype, pl.Enum)
        }
        physical = (
            _codes(pl.nth(at), len(values)) if series[at].has_nulls() else pl.nth(at).to_physical()
            for at, values in enums.items()
        )
        for (at, values), codes in zip(enums.items(), _select(self._frame, physical), strict=True):
            columns[at] = Column(values, codes.to_numpy(), "text", ordered=True)
        return (
            self._frame.height,
            [columns.get(at) or _code_others(series[at]) for at in coded],
            [series[at] for at in plain],
        )

    def place(self, row: int) -> str:
        return self._place(row)

    def replaced(self, columns: Mapping[int, Column | Filling]) -> Any:
        series = self._frame.get_columns()
        for at, column in columns.items():
            series[at] = refilled(series[at], column).alias(series[at].name)
        return pl.DataFrame(series)


def _select(frame: pl.DataFrame, columns: Iterable[pl.Expr]) -> pl.DataFrame:
    is_parallel = allowed_threads() > 1 and polars_has_threads()
    return frame.select(columns) if is_parallel else frame.select_seq(columns)


def read_texts(text: bytes, separator: str, width: int, wanted: Sequence[str]) -> pl.DataFrame:
    """Some columns of regular delimited text that has no header. They are named "0", "1", ..."""
    if polars_has_threads():
        # With a header, Polars takes no first row for a blank line, a byte-order mark or gzip.
        header = separator.join(f'"{at}"' for at in range(width)) + "\n"
        scan = pl.scan_csv(
            header.encode() + text, separator=separator, infer_schema=False, null_values=""
        )
        return scan.select(wanted).collect()
    try:
        lines = io.StringIO(text.decode(), newline="")
        rows = [row or [""] for row in csv.reader(lines, delimiter=separator)]
    except csv.Error:
        require_polars_threads("read a cell as long as this")
        raise
    cells = {name: [row[int(name)] or None for row in rows] for name in wanted}
    return pl.DataFrame([pl.Series(name, cells[name], pl.String) for name in wanted])


def code_texts(frame: pl.DataFrame, positions: Sequence[int]) -> list[Column]:
    """Looking values up in a small fixed list is much faster than building a dictionary, so each
    list is guessed from the first rows and grown only if the rest hold something new."""
    if not positions:
        return []
    distinct = pl.nth(positions).drop_nulls().unique(maintain_order=True).implode()
    sample = _select(frame.head(_SAMPLE_ROWS), [distinct])
    known = [sorted(values) for values in sample.row(0)]
    found, columns = _select(frame, map(_looked_up, positions, known)), []
    for at, values, looked_up in zip(positions, known, found, strict=True):
        text, codes = frame.to_series(at), looked_up.to_numpy()
        if np.count_nonzero(codes < 0) > text.null_count():
            values += text.filter(codes < 0).drop_nulls().unique(maintain_order=True).to_list()
            codes = _select(frame, [_looked_up(at, values)]).to_series().to_numpy()
        columns.append(Column(values, codes, "text"))
    return columns


def _looked_up(position: int, values: Collection[str]) -> pl.Expr:
    return _codes(pl.nth(position).cast(pl.Enum(list(values)), strict=False), len(values))


def _codes(enum: pl.Expr, values: int) -> pl.Expr:
    signed = pl.Int8 if values < 2**7 else pl.Int16 if values < 2**15 else pl.Int32
    codes = enum.to_physical().cast(signed, wrap_numerical=True)
    return (
        codes.fill_null(-1) if polars_has_threads() else (codes + 1).fill_null(strategy="zero") - 1
    )


def first_numbers(series: pl.Series) -> Column:
    cells = series.head(PEEK_ROWS).to_list()
    return Column(cells, np.arange(len(cells)), "number")


def code_series(series: pl.Series) -> Column:
    return PolarsSource(series.to_frame()).read([0], [])[1][0]


def _code_others(series: pl.Series) -> Column:
    dtype = series.dtype
    if dtype == pl.Boolean:
        flags = _select(series.to_frame(), [_codes(pl.nth(0), 2)]).to_series()
        return Column([False, True], flags.to_numpy(), "flag")
    if dtype.is_nested() or dtype == pl.Object:
        raise BnfitError(f"Column {series.name!r} holds {dtype}, but a cell must be one value.")
    if dtype == pl.Null:
        return Column([], np.full(len(series), -1, np.int8), "blank")
    series = series.alias("values")  # Polars would take some names for patterns
    distinct, codes = (_factorized if polars_has_threads() else _factorized_by_numpy)(series)
    values = list(distinct.to_numpy()) if dtype == pl.Float32 else distinct.to_list()
    return Column(values, codes, "number" if dtype.is_numeric() else "text")


def _factorized(series: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values in order, and each row's place among them."""
    if series.dtype.is_float():
        series = series.fill_nan(None)
    distinct = series.drop_nulls().unique().sort()
    return distinct, _positions(series.to_physical(), distinct.to_physical())


def _factorized_by_numpy(series: pl.Series) -> tuple[pl.Series, Ints]:
    is_shown, shown = series.is_not_null().to_numpy(writable=True), series.drop_nulls()
    physical = shown.to_physical()
    is_wide = physical.dtype in (pl.Int128, pl.UInt128)
    cells = np.array(physical.to_list(), object) if is_wide else physical.to_numpy()
    is_number = cells == cells
    is_shown[is_shown] = is_number
    _, first, places = np.unique(cells[is_number], return_index=True, return_inverse=True)
    codes = np.full(len(series), -1, np.int32)
    codes[is_shown] = places
    return shown.filter(is_number)[first], codes


def _positions(series: pl.Series, distinct: pl.Series) -> Ints:
    if distinct.is_empty():
        return np.full(len(series), -1, np.int8)
    is_wide = series.dtype in (pl.Int128, pl.UInt128)
    if series.dtype.is_numeric() and not is_wide and len(distinct) <= 16:
        # A few passes of comparisons beat a hash of every cell.
        numbers = series.fill_null(distinct[0]).to_numpy()
        codes = np.zeros(len(series), np.int8)
        for position, value in enumerate(distinct.to_numpy()[1:], start=1):
            codes += (numbers == value).view(np.int8) * np.int8(position)
        if series.has_nulls():
            codes -= series.is_null().to_numpy().view(np.int8)
        return codes
    numbering = np.arange(len(distinct), dtype=np.int32)
    return series.replace_strict(distinct, numbering, default=-1).to_numpy()


def refilled(series: pl.Series, column: Column | Filling, decimal_mark: str = ".") -> pl.Series:
    if isinstance(column, Column):
        return _decoded(column, series.dtype)
    numbers = pl.Series(column.numbers)
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        numbers = numbers.cast(pl.String)
        if decimal_mark != ".":
            numbers = pl.Series([at.replace(".", decimal_mark) for at in numbers], dtype=pl.String)
    elif series.dtype.is_float():
        numbers = numbers.cast(series.dtype)
    return series.cast(numbers.dtype).clone().scatter(column.rows, numbers)


def _decoded(column: Column, dtype: pl.DataType) -> pl.Series:
    """The column as a series: of this type, if its values still fit it."""
    if column.ordered:
        is_same = isinstance(dtype, pl.Enum) and len(dtype.categories) == len(column.values)
        return _enum_series(dtype if is_same else pl.Enum(column.values), column.codes)
    cells = [*column.values, None]
    if dtype.is_temporal() and str in map(type, cells):  # a state that these rows did not show
        values = pl.Series([None if cell is None else str(cell) for cell in cells])
        wanted: Any = dtype
        require_polars_threads("parse dates")
        is_parsed = dtype in (pl.Date, pl.Datetime, pl.Time)
        cast = values.str.strptime(wanted, strict=False) if is_parsed else values
    else:
        cast = values = pl.Series(cells, strict=False)
        is_text_among_numbers = column.kind == "text" and dtype.is_numeric()
        is_other = dtype not in (pl.Null, values.dtype) and not is_text_among_numbers
        if is_other and _same_family(values.dtype, dtype):
            cast = values.cast(dtype, strict=False)
    values = cast if cast.null_count() == values.null_count() else values
    return values[column.codes]  # -1 counts from the end, where the null is


def _enum_series(dtype: Any, codes: Ints) -> pl.Series:
    null = [None] if codes.min(initial=0) < 0 else []
    return pl.Series([*dtype.categories, *null], dtype=pl.String).cast(dtype)[codes]


def _same_family(found: pl.DataType, wanted: pl.DataType) -> bool:
    if found.is_float():
        return wanted.is_float()
    return found != pl.String or wanted != pl.Boolean


def frame_of_records(
    states: Mapping[str, Sequence[str] | None], codes: Codes, numbers: Iterable[Floats]
) -> pl.DataFrame:
    """`Enum` columns keep each node's states and their order. Nodes without any take `numbers`."""
    measured = iter(numbers)
    return pl.DataFrame(
        {
            node: _enum_series(pl.Enum(labels), column)
            if labels
            else pl.Series(np.where(column < 0, np.nan, next(measured)), nan_to_null=True)
            for (node, labels), column in zip(states.items(), codes, strict=True)
        }
    )
