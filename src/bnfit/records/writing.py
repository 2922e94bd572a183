"""Records out, in the format that a path's ending names."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from bnfit.errors import BnfitError, ConversionWarning
from bnfit.records.schema.states import marker_of
from bnfit.utils.files import extension, write_bytes
from bnfit.utils.labels import label, number_in

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1
_FORMULA = r"^\s*(=.|[+@-].*[(|!])"


def write_records(frame: pl.DataFrame, path: Path) -> None:
    write_bytes(path, rendered(frame, path))


def rendered(frame: pl.DataFrame, path: Path) -> bytes:
    require_record_format(path)
    content = io.BytesIO()
    _WRITERS[extension(path)](frame, content)
    return content.getvalue()


def require_record_format(path: Path) -> None:
    if extension(path) not in _WRITERS:
        raise BnfitError(
            f"Cannot write records as {path.name}. End it in .csv, .tsv, .xlsx, .parquet, .arrow "
            "or .jsonl."
        )


def write_text(frame: pl.DataFrame, stream: io.BytesIO, separator: str = ",") -> None:
    """Every cell as it is. CSV has no way to mark one as text that would not change it."""
    _refuse_binary(frame, "CSV")
    try:
        frame.write_csv(stream, separator=separator)
    except pl.exceptions.PolarsError as error:
        raise BnfitError(f"Cannot write these records as text ({error}). Use .parquet.") from None
    texts = (each for each in frame if each.dtype in (pl.String, pl.Categorical, pl.Enum))
    for series in pl.Series(frame.columns, dtype=pl.String), *texts:
        values = (series if series.dtype == pl.String else series.unique()).cast(pl.String)
        if len(formulas := values.filter(values.str.contains(_FORMULA))):
            advice = "To open these records in one, write .xlsx, where text stays text."
            message = f"A spreadsheet would take {formulas[0]!r} for a formula. {advice}"
            warnings.warn(message, ConversionWarning, stacklevel=2)
            return


def _write_json_lines(frame: pl.DataFrame, stream: io.BytesIO) -> None:
    _refuse_binary(frame, "JSON")
    for series in frame:
        if series.dtype.is_float() and series.is_infinite().any():
            raise BnfitError(
                f"Column {series.name!r} holds an infinite number, which JSON cannot. Use .csv or "
                ".parquet."
            )
    frame.write_ndjson(stream)


def _refuse_binary(frame: pl.DataFrame, format: str) -> None:
    for name, dtype in frame.schema.items():
        if _holds_binary(dtype):
            raise BnfitError(
                f"Column {name!r} holds binary data, which {format} cannot. Use .parquet or .arrow."
            )


def _holds_binary(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_holds_binary(field.dtype) for field in dtype.fields)
    is_nested = isinstance(dtype, pl.List | pl.Array)
    return _holds_binary(dtype.inner) if is_nested else dtype == pl.Binary


def _write_workbook(frame: pl.DataFrame, stream: io.BytesIO) -> None:
    from xlsxwriter import Workbook

    _refuse_binary(frame, "a sheet")
    if frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
        raise BnfitError(
            f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns, and these records "
            f"have {frame.height:,} of {frame.width:,}. Use .csv or .parquet."
        )
    with Workbook(stream, {"in_memory": True}) as book:
        sheet = book.add_worksheet("records")
        dates = {
            pl.Date: book.add_format({"num_format": "yyyy-mm-dd"}),
            pl.Datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        for column, series in enumerate(frame):
            is_zoned = getattr(series.dtype, "time_zone", None)
            style = None if is_zoned else dates.get(series.dtype.base_type())
            for row, cell in enumerate([series.name, *_cells(series)]):
                if cell is not None and cell == cell:
                    _write_cell(sheet, row, column, cell, style if row else None)


def _cells(series: pl.Series) -> list[Any]:
    """A file's column is text if a marker such as NA stood among its numbers, or it has no types.

    Where each number would be spelled as it is now, and not all might be codes, they are numbers.
    """
    cells = series.to_list()
    if series.dtype != pl.String:
        return cells
    numbers = {text: number_in(text) for text in set(cells) if marker_of(text) is None}
    exact = {text: float(number) for text, number in numbers.items() if number is not None}
    is_plain = all(text in (label(number), repr(number)) for text, number in exact.items())
    may_be_codes = len(numbers) == len(set(cells) - {None}) and not any("." in at for at in exact)
    if len(exact) < len(numbers) or may_be_codes or not is_plain:
        return cells
    return [exact.get(cell, cell) for cell in cells]


def _write_cell(sheet: Any, row: int, column: int, cell: Any, date_style: Any) -> None:
    """What a sheet's types cannot hold exactly becomes text."""
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float) and abs(cell) < (2**53 if type(cell) is int else 1e308):
        sheet.write_number(row, column, _InFull(cell))
    elif date_style and cell.year > 1900:
        sheet.write_datetime(row, column, cell, date_style)
    elif len(text := str(cell)) > _CELL_CHARACTERS:
        raise BnfitError(
            f"A cell in row {row:,} is over a sheet's limit of {_CELL_CHARACTERS:,} characters. "
            "Use .csv or .parquet."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):  # the writer would take it for markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


class _InFull(float):
    """The writer rounds to 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return repr(self)


_WRITERS: dict[str, Callable[[pl.DataFrame, io.BytesIO], object]] = {
    **dict.fromkeys([".csv", ".txt", ""], write_text),
    ".tsv": partial(write_text, separator="\t"),
    ".xlsx": _write_workbook,
    **dict.fromkeys([".parquet", ".pq"], pl.DataFrame.write_parquet),
    **dict.fromkeys([".arrow", ".feather"], pl.DataFrame.write_ipc),
    **dict.fromkeys([".jsonl", ".ndjson"], _write_json_lines),
}
