"""One column in memory: of pandas, Arrow, Polars, NumPy or plain Python.

Neither pandas nor PyArrow is a dependency: each is imported only when the caller's data is of it.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from bnfit.errors import BnfitError
from bnfit.records.columns import Column, Filling, Kind
from bnfit.records.schema.states import is_null, marker_of
from bnfit.records.sources.polars import code_series, refilled
from bnfit.utils.labels import label


def is_instance(data: object, module: str, *classes: str) -> bool:
    found = sys.modules.get(module)
    return found is not None and any(isinstance(data, getattr(found, name)) for name in classes)


def is_pandas(cells: object) -> bool:
    return is_instance(cells, "pandas", "Series")


def _is_arrow(cells: object) -> bool:
    return is_instance(cells, "pyarrow", "Array", "ChunkedArray")


def _typed(cells: Any) -> Any:
    """A bare array as a pandas or Polars series."""
    if type(cells) is np.ndarray and cells.dtype.kind in "biufU":
        return pl.Series(cells.astype(cells.dtype.newbyteorder("="), copy=False))
    is_categorical = is_instance(cells, "pandas", "Categorical")
    return sys.modules["pandas"].Series(cells, copy=False) if is_categorical else cells


def has_floats(cells: Any) -> bool:
    if is_pandas(cells) or type(cells) is np.ndarray:
        return cells.dtype.kind == "f"
    if isinstance(cells, pl.Series):
        return cells.dtype.is_float()
    if _is_arrow(cells):
        return sys.modules["pyarrow"].types.is_floating(cells.type)
    kinds = set(map(type, cells)) if isinstance(cells, list | tuple) else set()
    return {float} <= kinds <= {float, int, type(None)}


def coded_array(cells: Any, name: str) -> Column:
    if isinstance(cells := _typed(cells), pl.Series):
        return code_series(cells.alias(name))
    if _is_arrow(cells):
        return _coded_arrow(cells, name)
    try:
        return _coded_pandas(cells, name) if is_pandas(cells) else _coded_objects(cells)
    except TypeError:  # a cell has no hash
        raise BnfitError(
            f"Column {name!r} holds lists or dicts, but a cell must be one value."
        ) from None


def _coded_pandas(series: Any, name: str) -> Column:
    if series.dtype.name == "category":
        categories = series.array.categories
        kind = _kind_of(categories.dtype.kind)
        return Column(categories.tolist(), series.array.codes, kind, ordered=True)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return coded_array(series.to_numpy(), name)
    if getattr(series.dtype, "storage", None) == "pyarrow":
        return _coded_arrow(series, name)
    codes, values = series.factorize()
    is_untyped = series.dtype.name == "object"
    kind = _kind_of_values(values.tolist()) if is_untyped else _kind_of(series.dtype.kind)
    return Column(values.tolist(), codes, kind)


def _coded_arrow(cells: Any, name: str) -> Column:
    import pyarrow as pa

    array = pa.chunked_array(cells)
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


def _coded_objects(cells: Any) -> Column:
    cells = cells.tolist() if np.ma.isMaskedArray(cells) else cells
    values = [value for value in dict.fromkeys(cells) if not is_null(value)]
    number = {value: position for position, value in enumerate(values)}
    codes = np.fromiter((number.get(cell, -1) for cell in cells), np.int32, len(cells))
    return Column(values, codes, _kind_of_values(values))


def plain_array(cells: Any, name: str) -> pl.Series:
    """Numbers and times keep their type, and anything else becomes text."""
    if isinstance(cells := _typed(cells), pl.Series) or _is_arrow(cells):
        return pl.Series(name, cells)
    kind = cells.dtype.kind if is_pandas(cells) else "O"
    if kind in "iufM" and isinstance(cells.dtype, np.dtype):
        is_in_seconds = cells.dtype == "M8[s]"  # a unit that Polars lacks
        return pl.Series(
            cells.to_numpy("M8[ms]" if is_in_seconds else cells.dtype.newbyteorder("="))
        )
    if kind == "f":
        return pl.Series(cells.to_numpy(float, na_value=np.nan))
    if kind in "iu":
        whole = pl.Series(cells.to_numpy(f"{kind}8", na_value=0))
        return whole.scatter(np.flatnonzero(cells.isna()), None)
    if has_floats(cells):
        return pl.Series(np.asarray(cells, np.float64))
    values, codes, *_ = coded_array(cells, name)
    if values and all(type(value) is int and abs(value) < 2**63 for value in values):
        return pl.Series([*values, None])[codes]
    return pl.Series([*map(label, values), None], dtype=pl.String)[codes]


def filled_list(cells: Any, column: Column | Filling) -> list[Any]:
    filled = cells.to_pylist() if _is_arrow(cells) else list(cells)
    if isinstance(column, Filling):
        rows, values = column.rows, column.numbers.tolist()
    else:
        rows = np.flatnonzero(np.asarray(column.filled))
        values = [column.values[code] for code in column.codes[rows]]
    for row, value in zip(rows.tolist(), values, strict=True):
        filled[row] = value
    return filled


def filled_pandas(series: Any, column: Column | Filling) -> Any:
    if isinstance(column, Filling):
        return _with_numbers(series, column)
    pd = sys.modules["pandas"]
    dtype, values = series.dtype, pd.Series(column.values, dtype=object)
    if dtype.name == "object":
        cells = np.where(np.asarray(column.filled), values.to_numpy()[column.codes], series)
        return pd.Series(cells, series.index, name=series.name, dtype=object)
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
    return pd.Series(cells, series.index, name=series.name)


def _with_numbers(series: Any, filling: Filling) -> Any:
    series = series.sparse.to_dense() if hasattr(series, "sparse") else series
    kind = series.dtype.kind
    numeric = "Int64" if filling.numbers.dtype.kind == "i" else float
    dtype = series.dtype if kind == "f" else numeric if kind in "iu" else object
    filled = series.astype(dtype).copy()
    filled.iloc[filling.rows] = filling.numbers.astype(getattr(filled.dtype, "numpy_dtype", dtype))
    return filled


def filled_arrow(array: Any, column: Column | Filling) -> Any:
    import pyarrow as pa

    if isinstance(column, Filling):
        return refilled(pl.Series(array), column).to_arrow()
    dtype, codes = array.type, pa.array(column.codes, mask=column.codes < 0)
    if pa.types.is_dictionary(dtype):
        filled = pa.DictionaryArray.from_arrays(codes, column.values, ordered=dtype.ordered)
    else:
        is_typed = len(set(map(type, column.values))) == 1 or column.kind == "number"
        cells = column.values if is_typed else list(map(label, column.values))
        filled = pa.array(cells, dtype if dtype == pa.uint64() else None).take(codes)
    with suppress(pa.ArrowException):  # if its type cannot hold a state, it becomes text
        filled = filled.cast(dtype)
    return filled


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
