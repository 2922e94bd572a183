"""Columns of quantities, such as weights, and the marks in their numbers.

`1.250` is 1.25 or 1250. The other cells of its column say which, wherever in the input they are.

Patterns run in Polars, or in Python where a fork has left Polars no threads. Each must mean the
same to both.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import polars as pl

from bnfit.errors import BnfitError
from bnfit.records.columns import PEEK_ROWS, Column, Source
from bnfit.records.forks import polars_has_threads
from bnfit.records.schema.states import marker_of
from bnfit.utils.arrays import Flags, Floats

_MAX_TOTAL = 1e100
_LEADING = r"^[+-]?[1-9]\d{0,2}"
_PLAIN_FRACTION = re.compile(rf"(?!{_LEADING}[.,]\d{{3}}$)-?\d+[.,]\d+")
_OTHER = {".": ",", ",": "."}

Signs = Mapping[tuple[str, str, str], str]
"""By column, mark and what it is there, the first cell that shows it. A mark is "decimal" or
"grouping", or else "doubtful"; a point is also "suspect" in a file that semicolons part."""
Grouping = frozenset[tuple[str, str]]
"""Columns, each with the mark that groups its thousands."""


def signs_in(cells: pl.Series | Column, name: str, source: Source) -> Signs:
    """What these cells show of the marks in their column."""
    if isinstance(cells, Column):
        texts = [value if isinstance(value, str) else "" for value in cells.values]
        if not any("." in text or "," in text for text in texts):
            return {}
        text = pl.Series(texts, dtype=pl.String)
    elif cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = cells.cast(pl.String)
    else:
        return {}
    marks = [at for at in getattr(source, "marks", _OTHER) if _holds(text, at)]
    found = _plain_sign(text, marks) or _first_signs(text, marks)
    signs = {(name, ".", "suspect"): ""} if getattr(source, "separator", None) == ";" else {}
    for (mark, role), at in found.items():
        row = int((cells.codes == at).argmax()) if isinstance(cells, Column) else at
        signs[name, mark, role] = f"{text[at]!r} in {source.place(row)}"
    return signs


def _holds(text: pl.Series, mark: str) -> bool:
    is_early = any(mark in (cell or "") for cell in text.head(PEEK_ROWS).to_list())
    return is_early or _matching(text, f"[{mark}]").any()


def _plain_sign(text: pl.Series, marks: Sequence[str]) -> dict[tuple[str, str], int]:
    """The usual case, quickly: the column has one mark, and an early cell shows it is decimal."""
    for row, cell in enumerate(text.head(PEEK_ROWS).to_list() if len(marks) == 1 else ()):
        if _PLAIN_FRACTION.fullmatch(cell or ""):
            return {(marks[0], "decimal"): row}
    return {}


def _first_signs(text: pl.Series, marks: Sequence[str]) -> dict[tuple[str, str], int]:
    text = _tidied(text) if marks else text
    found: dict[tuple[str, str], int] = {}
    for mark in marks:
        group, other = rf"[{mark}]\d{{3}}", _OTHER[mark]
        doubtful = _matching(text, f"{_LEADING}{group}$")
        decimal = rf"^[+-]?(\d[\d\s'{other}]*[{mark}]\d*|[{mark}]\d+)([eE][+-]?\d+)?$"
        by_role = {
            "doubtful": doubtful,
            "decimal": _matching(text, decimal) & ~doubtful,
            "grouping": _matching(text, rf"{_LEADING}({group})+({group}|[{other}]\d+)$"),
        }
        found |= {(mark, role): int(at.arg_true()[0]) for role, at in by_role.items() if at.any()}
    return found


def grouping_in(signs: Signs, role: str = "grouping") -> Grouping:
    return frozenset((name, mark) for name, mark, each in signs if each == role)


def decimal_mark(signs: Signs) -> str:
    """That of one column."""
    return "," if {(",", "decimal"), (".", "grouping")} & {key[1:] for key in signs} else "."


def require_clear_marks(signs: Signs) -> None:
    """`signs` are those of the whole input."""
    for (name, mark, role), cell in signs.items():
        decimal, grouping = (signs.get((name, mark, each)) for each in ("decimal", "grouping"))
        if decimal and grouping:
            raise BnfitError(
                f"In column {name!r}, the {mark!r} groups thousands in {grouping}, but is the "
                f"decimal mark in {decimal}. Write all its numbers in one way."
            )
        is_suspect = (name, ".", "suspect") in signs or (name, ",", "decimal") in signs
        is_usual = mark == "." and not is_suspect
        if role == "doubtful" and not (decimal or grouping or is_usual):
            raise BnfitError(
                f"In column {name!r}, {cell} is ambiguous: is the {mark!r} a decimal mark, or does "
                "it group thousands? Save the column without grouping, or with another number of "
                "decimals."
            )


def as_numbers(series: pl.Series, name: str, grouping: Collection[tuple[str, str]]) -> Floats:
    """Floats that may be read-only, with NaN for whatever is no number."""
    if series.dtype.is_nested() or series.dtype.is_temporal():
        raise BnfitError(f"Column {name!r} holds {series.dtype}, not numbers.")
    if not (series.dtype.is_numeric() or series.dtype == pl.Boolean):
        text = series.cast(pl.String, strict=False)
        marks = [mark for mark in _OTHER if (name, mark) in grouping]
        if not marks:
            has_commas = any("," in (cell or "") for cell in text.head(PEEK_ROWS).to_list())
            plain = _replaced(text, ",", ".") if has_commas else text
            numbers = plain.cast(pl.Float64, strict=False)
            is_whole = numbers.null_count() == text.null_count()
            if is_whole or not _matching(text.filter(numbers.is_null()), r"\d").any():
                return numbers.to_numpy()  # every number is plainly spelled
        text = _tidied(text)
        for mark in (*marks, r"\s'"):
            is_grouped = _matching(text, rf"{_LEADING}([{mark}]\d{{3}})+([.,]\d+)?$")
            if is_grouped.any():
                bare = _substituted(text, f"[{mark}]", "")
                text = bare.zip_with(is_grouped, text)
        series = _replaced(text, ",", ".")
    return series.cast(pl.Float64, strict=False).to_numpy()


def _tidied(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars() if polars_has_threads() else _substituted(text, r"^\s+|\s+$", "")
    return _replaced(text, "\N{MINUS SIGN}", "-")


def read_weights(
    series: pl.Series, name: str, source: Source, grouping: Grouping, is_blank: Callable[[], Flags]
) -> Floats:
    weights = as_numbers(series, name, grouping).copy()
    if series.has_nulls():  # a row of empty cells shows nothing, and so needs no weight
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


def _matching(texts: pl.Series, pattern: str) -> pl.Series:
    """Whether each cell holds the pattern. A null does not."""
    if polars_has_threads():
        return texts.str.contains(pattern).fill_null(False)
    search = re.compile(pattern).search
    found = [cell is not None and bool(search(cell)) for cell in texts.to_list()]
    return pl.Series(found, dtype=pl.Boolean)


def _substituted(texts: pl.Series, pattern: str, replacement: str) -> pl.Series:
    if polars_has_threads():
        return texts.str.replace_all(pattern, replacement)
    substitute = re.compile(pattern).sub
    cells = [cell and substitute(replacement, cell) for cell in texts.to_list()]
    return pl.Series(texts.name, cells, pl.String)


def _replaced(texts: pl.Series, old: str, new: str) -> pl.Series:
    """The first `old` in each cell, which is much faster than a pattern."""
    if polars_has_threads():
        return texts.str.replace(old, new, literal=True)
    cells = [cell and cell.replace(old, new, 1) for cell in texts.to_list()]
    return pl.Series(texts.name, cells, pl.String)
