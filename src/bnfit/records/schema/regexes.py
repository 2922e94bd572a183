"""Regular expressions over a column of text: by Polars, or by Python where a fork has left Polars
no threads. A pattern must mean the same to both."""

import re

import polars as pl

from bnfit.records.forks import polars_has_threads


def matching(texts: pl.Series, pattern: str) -> pl.Series:
    """Whether each cell holds the pattern. A null does not."""
    if polars_has_threads():
        return texts.str.contains(pattern).fill_null(False)
    search = re.compile(pattern).search
    found = [cell is not None and bool(search(cell)) for cell in texts.to_list()]
    return pl.Series(found, dtype=pl.Boolean)


def substituted(texts: pl.Series, pattern: str, replacement: str) -> pl.Series:
    if polars_has_threads():
        return texts.str.replace_all(pattern, replacement)
    substitute = re.compile(pattern).sub
    cells = [cell and substitute(replacement, cell) for cell in texts.to_list()]
    return pl.Series(texts.name, cells, pl.String)


def stripped(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars() if polars_has_threads() else substituted(texts, r"^\s+|\s+$", "")


def replaced(texts: pl.Series, old: str, new: str) -> pl.Series:
    """The first `old` in each cell, which is much faster than a pattern."""
    if polars_has_threads():
        return texts.str.replace(old, new, literal=True)
    cells = [cell and cell.replace(old, new, 1) for cell in texts.to_list()]
    return pl.Series(texts.name, cells, pl.String)
