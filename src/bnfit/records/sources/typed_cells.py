"""Files whose cells each have their own type: workbooks and JSON Lines."""

import datetime
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from bnfit.records.columns import PEEK_ROWS, Column, ColumnsRead, Origin
from bnfit.records.sources.headers import distinct
from bnfit.records.sources.polars import PolarsSource
from bnfit.utils.labels import label

_TYPES: dict[frozenset[type], Any] = {
    frozenset(): pl.Null,
    frozenset([str]): pl.String,
    frozenset([bool]): pl.Boolean,
    frozenset([int]): pl.Int64,
    frozenset([float]): pl.Float64,
    frozenset([int, float]): pl.Float64,
    frozenset([datetime.date]): pl.Date,
    frozenset([datetime.datetime]): pl.Datetime,
}


class CellsSource(PolarsSource):
    """Text may spell numbers here, as it does in a CSV file."""

    def __init__(
        self, frame: pl.DataFrame, names: Sequence[str], place: Callable[[int], str], origin: Origin
    ) -> None:
        super().__init__(frame, place)
        self.names, self.origin = list(names), origin

    def peek(self, position: int) -> Column | None:
        series = self._frame.to_series(position)
        if series.dtype != pl.String:
            return super().peek(position)
        cells = series.head(PEEK_ROWS).to_list()
        return Column(cells, np.arange(len(cells)), "file")

    def read(self, coded: Sequence[int], plain: Sequence[int]) -> ColumnsRead:
        rows, columns, series = super().read(coded, plain)
        loose = [each._replace(kind="file") if each.kind == "text" else each for each in columns]
        return rows, loose, series


def frame_of_cells(names: Sequence[str], columns: Iterable[Sequence[Any]]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(distinct(names), map(_series, columns), strict=True)))


def _series(cells: Sequence[Any]) -> pl.Series:
    """Of the cells' one type, or else of text."""
    if dtype := _TYPES.get(frozenset(map(type, cells)) - {type(None)}):
        with suppress(TypeError, OverflowError):  # an integer of over 64 bits
            return pl.Series(cells, dtype=dtype)
    return pl.Series([None if cell is None else _text(cell) for cell in cells], dtype=pl.String)


def _text(cell: object) -> str:
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else label(cell)
