"""Long-format rows as sequences."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from bnfit.errors import BnfitError
from bnfit.records.columns import Source
from bnfit.records.forks import require_polars_threads
from bnfit.records.schema.numbers import as_numbers, grouping_in, require_clear_marks, signs_in
from bnfit.utils.arrays import Floats, Ints

_MOST_SKIPPED = 10_000_000  # steps, beyond a hundred for each row
_NUMBER_THE_STEPS = "Number the steps 0, 1, 2, ... in a column, leaving out only missing steps."


class Sequences(NamedTuple):
    """They are numbered in order of their first rows, and each starts at its earliest time."""

    of_row: Ints
    step: Ints  # (rows,) from 0
    length: Ints  # (sequences,) skipped steps included
    first_row: Ints
    first_time: Ints
    ids: pl.Series | None  # (sequences,)
    least_jump: float  # between two rows of one sequence


def read_sequences(
    ids: pl.Series | None, times: pl.Series, names: tuple[str | None, str], source: Source
) -> Sequences:
    time = _whole_times(times, names[1], source)
    of_row = np.zeros(len(time), np.int64)
    if ids is not None:
        require_polars_threads("tell sequences apart")
        if ids.dtype.is_float():
            ids = ids.fill_nan(None)
        elif ids.dtype == pl.String:
            ids = ids.str.strip_chars().replace("", None)
        if ids.has_nulls():
            place = source.place(int(ids.is_null().arg_true()[0]))
            raise BnfitError(f"The sequence in column {names[0]!r}, {place}, is missing.")
        rows = ids.alias("id").to_frame().with_row_index("row")
        first = rows.select(pl.col("row").min().over("id")).to_series().to_numpy()
        of_row = np.cumsum(first == np.arange(len(first)))[first] - 1
    order = np.lexsort((time, of_row))
    is_first = np.diff(of_row[order], prepend=-1) > 0
    jumps = np.diff(time[order], prepend=0)
    if len(repeats := np.flatnonzero(~is_first & (jumps == 0))):
        rows_at = [source.place(int(row)) for row in order[repeats[0] - 1 : repeats[0] + 1]]
        advice = "Name the column that tells sequences apart with sequence=." * (ids is None)
        raise BnfitError(
            f"The time {time[order[repeats[0]]]} is repeated within one sequence, in {rows_at[0]} "
            f"and {rows_at[1]}. {advice or 'Keep one row for each step.'}"
        )
    first_time = time[order[is_first]]
    step = time - first_time[of_row]
    length = step[order[np.roll(is_first, -1)]] + 1
    if length.sum(dtype=float) > _MOST_SKIPPED + 100 * len(time):
        raise BnfitError(
            f"The times in column {names[1]!r} skip nearly every step. {_NUMBER_THE_STEPS}"
        )
    first_row = np.unique(of_row, return_index=True)[1]
    ids = None if ids is None else ids[first_row]
    least = (1.0 * jumps[~is_first]).min(initial=math.inf)
    return Sequences(of_row, step, length, first_row, first_time, ids, float(least))


def require_consecutive_steps(least_jump: float, name: str) -> None:
    """Years such as 2000, 2005, 2010 would otherwise be fitted with four missing steps between."""
    if 1 < least_jump < math.inf:
        raise BnfitError(
            f"No two times in column {name!r} are consecutive: the nearest are {least_jump:.0f} "
            f"apart. {_NUMBER_THE_STEPS}"
        )


def require_one_weight_each(sequences: Sequences, weights: Floats, source: Source) -> None:
    if len(odd := np.flatnonzero(weights != weights[sequences.first_row][sequences.of_row])):
        raise BnfitError(
            f"The weight in {source.place(int(odd[0]))} differs from that of its sequence's first "
            "row. A weight counts whole sequences."
        )


def _whole_times(times: pl.Series, name: str, source: Source) -> Ints:
    if times.dtype.is_temporal():
        raise BnfitError(
            f"Column {name!r} holds dates, but how long is a step? {_NUMBER_THE_STEPS}"
        )
    require_clear_marks(signs := signs_in(times, name, source))
    numbers = as_numbers(times, name, grouping_in(signs))
    if len(bad := np.flatnonzero(~((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)))):
        raise BnfitError(
            f"The time in column {name!r}, {source.place(int(bad[0]))}, is {times[int(bad[0])]!r} "
            f"and not a whole number. {_NUMBER_THE_STEPS}"
        )
    return numbers.astype(np.int64)
