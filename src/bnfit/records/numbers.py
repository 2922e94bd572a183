"""Columns of quantities, such as weights."""

from collections.abc import Callable

import numpy as np
import polars as pl

from bnfit.arrays import Flags, Floats
from bnfit.errors import BnfitError
from bnfit.records.columns import Source
from bnfit.records.forks import require_polars_threads
from bnfit.records.states import marker_of

_MAX_TOTAL = 1e100


def read_weights(
    series: pl.Series, name: str, source: Source, is_blank: Callable[[], Flags]
) -> Floats:
    weights = as_numbers(series, name, source).copy()
    if series.has_nulls():  # a spreadsheet's blank row is no record, and so needs no weight
        weights[series.is_null().to_numpy() & is_blank()] = 0.0
    if not (weights.min(initial=0.0) >= 0.0 and weights.sum() < _MAX_TOTAL):
        bad = np.flatnonzero(~(weights >= 0.0))
        row = int(bad[0] if len(bad) else weights.argmax())
        cell = series[row]
        fault = "missing" if marker_of(cell) else repr(cell)
        raise BnfitError(
            f"The weight in column {name!r}, {source.place(row)}, is {fault}. A weight says how "
            "many records the row stands for: a finite number, 0 or more."
        )
    return weights


def as_numbers(series: pl.Series, name: str, source: Source) -> Floats:
    """Floats that may be read-only, with NaN for whatever is no number."""
    if series.dtype.is_nested() or series.dtype.is_temporal():
        raise BnfitError(f"Column {name!r} holds {series.dtype}, not numbers.")
    if not (series.dtype.is_numeric() or series.dtype == pl.Boolean):
        require_polars_threads(f"read the text in column {name!r} as numbers")
        text = series.cast(pl.String, strict=False)
        has_semicolons = getattr(source, "separator", None) == ";"
        if not has_semicolons:
            numbers = text.cast(pl.Float64, strict=False)
            if not text.filter(numbers.is_null()).str.contains(r"\d").any():
                return numbers.to_numpy()  # no number has spaces round it, or a decimal comma
        text = _ungrouped(text.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True))
        has_commas = text.str.contains(",", literal=True).any()
        # Semicolons part cells where the comma is decimal, and there a point may group thousands.
        if has_commas or has_semicolons:
            _refuse_grouped_digits(text, name, source)
        series = text.str.replace(",", ".", literal=True) if has_commas else text
    return series.cast(pl.Float64, strict=False).to_numpy()


def _ungrouped(text: pl.Series) -> pl.Series:
    """Without the marks between thousands, where some cell shows that they are no decimal marks."""
    for group, decimal in (",", r"\."), (r"\.", ","), (r"[\s']", "[.,]"):
        whole, fraction = rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+", rf"({decimal}\d+)"
        if text.str.contains(f"{whole}{fraction}$").any():
            is_grouped = text.str.contains(f"{whole}{fraction}?$").fill_null(False)
            return text.str.replace_all(group, "").zip_with(is_grouped, text)
    return text


def _refuse_grouped_digits(text: pl.Series, name: str, source: Source) -> None:
    """`1,234` is a fraction only if another cell, such as `0,5`, shows its mark to be decimal."""
    for mark in ",.":
        grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        if grouped.any() and not (text.str.contains(mark, literal=True) & ~grouped).any():
            row = int(grouped.arg_true()[0])
            raise BnfitError(
                f"{text[row]!r} in column {name!r}, {source.place(row)}, is ambiguous: is the "
                f"{mark!r} a decimal mark, or does it group thousands? Save the column without "
                "grouping, or with another number of decimals."
            )
