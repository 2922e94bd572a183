"""Columns of measurements: as numbers, or cut into bins."""

from collections import Counter

import numpy as np
import polars as pl

from bnfit.engine.runtime.jit import kernel
from bnfit.errors import BnfitError
from bnfit.families.protocol.family import Family
from bnfit.records.columns import Column
from bnfit.records.forks import polars_has_threads
from bnfit.records.schema.numbers import as_numbers, require_clear_marks
from bnfit.records.schema.states import NULL, UNKNOWN, Unknown, marker_of, refuse_lookalikes
from bnfit.records.selection import Table
from bnfit.records.sources.polars import code_series
from bnfit.utils.arrays import MAX_MEASUREMENT, MISSING, Floats, Ints
from bnfit.utils.labels import Matcher, label, number_in

_FIRST_ROWS = 4096
_SHORTEST_SPELLING = r"^-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?$"


def read_measurements(
    node: str, declared: Family, table: Table, unknown: Unknown, out: Floats, advice: str = ""
) -> Counter[str]:
    """Write the column's numbers, with NaN for missing values, and count those by marker."""
    series, source = as_series(table.columns[node]), table.source
    if declared.binning and series.dtype == pl.Float32:
        series = series.cast(pl.String)  # so that its 0.7 is not just under an edge at 0.7
    gaps, row = _copy(_lent(as_numbers(series, node, table.grouping)), out)
    if row >= 0:
        raise BnfitError(
            f"Column {node!r} holds {series[row]} in {source.place(row)}. A measurement must be "
            f"finite, and under {MAX_MEASUREMENT:g} in size. Leave a missing value empty."
        )
    has_words = gaps != series.null_count() and not series.dtype.is_numeric()
    rows = np.flatnonzero(np.isnan(out)) if has_words else np.empty(0, np.intp)
    markers = Counter({NULL: gaps - len(rows)})
    if found := declared.impossible(out):
        rows_outside, takes = np.flatnonzero(found[0]), found[1]
        if len(rows_outside) and unknown.is_error:
            require_clear_marks(table.signs)  # which may be the cause
            row = int(rows_outside[0])
            raise BnfitError(
                f"Column {node!r} holds {label(out[row])} in {source.place(row)}, but {takes}. "
                f"{unknown.advice(len(rows_outside) + gaps < len(out))}"
            )
        out[rows_outside], markers[UNKNOWN] = np.nan, len(rows_outside)
    if not has_words:
        return +markers
    values, codes, *_ = code_series(series.gather(rows).cast(pl.String))
    for code, cells in zip(*np.unique(codes, return_counts=True), strict=True):
        value = None if code < 0 else values[code]
        if (marker := marker_of(value)) is None and (number := _named(declared, value)) is not None:
            out[rows[codes == code]] = number
        elif marker is None and unknown.is_error:
            raise BnfitError(
                f"Column {node!r} holds {value!r} in {source.place(int(rows[codes == code][0]))}, "
                f"which is not a number. {unknown.advice(gaps < len(out))}{advice}"
            )
        else:
            markers[marker or UNKNOWN] += int(cells)
    return +markers


def as_series(column: Column | pl.Series) -> pl.Series:
    """A column may have been taken for categories before its first fraction showed."""
    if isinstance(column, pl.Series):
        return column
    return pl.Series([*map(label, column.values), None], dtype=pl.String)[column.codes]


def as_categories(column: Column | pl.Series) -> Column:
    """And one of text may have been taken for measurements by its first rows."""
    return column if isinstance(column, Column) else code_series(column)._replace(kind="file")


def _lent(numbers: Floats) -> Floats:
    """Frames lend read-only arrays, and a kernel would compile again for the other kind."""
    view = np.ascontiguousarray(numbers).view()
    view.flags.writeable = False
    return view


def _named(declared: Family, value: object) -> float | None:
    """A number in the bin that has this name."""
    if declared.binning and declared.states:
        state = Matcher(declared.states).find(value)
        return None if state is None else float(declared.binning.stand_ins[state])
    return None


def refuse_two_spellings(node: str, series: pl.Series, numbers: Floats) -> None:
    """`250.0` beside `250.00` is a sign of codes, which must not pass for measurements."""
    if series.dtype != pl.String:
        return
    pairs = pl.DataFrame({"text": series, "number": pl.Series(numbers, nan_to_null=True)})
    if polars_has_threads():
        if 8 * series.head(_FIRST_ROWS).n_unique() < _FIRST_ROWS < len(series):  # few values, often
            pairs = pairs.unique("text")
        # Of two spellings, one is not the shortest. Few cells are like that, or equal to one.
        longer = pl.col("number").filter(~pl.col("text").str.contains(_SHORTEST_SPELLING))
        pairs = pairs.filter(pl.col("number").is_in(longer.implode()))
        if pairs["text"].n_unique() == pairs["number"].n_unique():
            return
        pairs = pairs.unique("text")
    spelled = {
        text.strip(): number
        for text, number in zip(pairs["text"].to_list(), pairs["number"].to_list(), strict=True)
        if number is not None and (number != 0 or "-" not in text)  # rounding leaves a minus zero
    }
    spellings = Counter(spelled.values())
    twins = sorted(text for text, number in spelled.items() if spellings[number] > 1)
    exact = [text for text in twins if number_in(text) is not None]
    refuse_lookalikes(node, exact, f" If they are measurements, nodes={{{node!r}: Gaussian()}}.")


def write_codes(declared: Family, numbers: Floats, has_gaps: bool, out: Ints) -> None:
    """A continuous node has one state, which says that it was observed."""
    out[:] = declared.binning.states_of(numbers) if declared.binning else 0
    if has_gaps:
        out |= np.isnan(numbers) * np.int16(MISSING)


@kernel
def _copy(numbers: Floats, out: Floats) -> tuple[int, int]:
    """Returns how many are NaN, and the first row that is too large or else -1."""
    gaps = large = 0
    for row in range(len(numbers)):
        number = numbers[row]
        out[row] = number + 0.0 if number == number else np.nan  # one zero and one NaN, to hash
        gaps += number != number
        large += abs(number) >= MAX_MEASUREMENT
    for row in range(len(numbers) if large else 0):
        if abs(numbers[row]) >= MAX_MEASUREMENT:
            return gaps, row
    return gaps, -1
