"""A node's numbers in rows and columns, as aligned text or as an HTML table."""

from collections.abc import Sequence
from itertools import islice, product
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from rich.cells import cell_len

from bnfit.display.markup import tag
from bnfit.utils.arrays import Floats


class Grid(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]
    labels: int  # how many of the columns hold names

    def text(self) -> str:
        cells = [[printable(cell) for cell in row] for row in self.rows]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        lines = [printable(self.title)]
        for row in cells:
            pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            padded = (
                cell + pad if at < self.labels else pad + cell
                for at, (cell, pad) in enumerate(zip(row, pads, strict=True))
            )
            lines.append("  " + "  ".join(padded))
        return "\n".join(lines)

    def element(self) -> Element:
        def line(kind: str, row: Sequence[str]) -> Element:
            sides = ["left"] * self.labels + ["right"] * len(row)
            cells = zip(row, sides, strict=False)
            return tag("tr", *(tag(kind, cell, style=f"text-align:{at}") for cell, at in cells))

        header, *body = self.rows
        return tag(
            "table",
            tag("caption", self.title, style="caption-side:top;text-align:left"),
            tag("thead", line("th", header)),
            tag("tbody", *(line("td", row) for row in body)),
        )


class Numbers(NamedTuple):
    """A node of any family, in the form in which people read it best."""

    title: str
    axes: Any  # with the `parents` and `parent_states` that its rows run over
    columns: Sequence[str]
    values: Floats  # (rows, columns)
    records: Floats | None  # (rows,)
    counts: Floats | None = None  # of a table, like the values
    pseudo_counts: Floats | None = None
    is_compact: bool = False  # whether these are its compact rows


def node_grid(
    node: Any, interval: tuple[Floats, Floats] | None = None, most: int | None = None
) -> Grid:
    """One line for each parent row, with the records behind it."""
    title, axes, columns, values, records, *_ = node.numbers()
    arrays = [each.reshape(values.shape) for each in (values, *(interval or ()))]
    spell = probability_text if node.states else number_text
    rows = [[*axes.parents, *columns, *["records"] * (records is not None)]]
    for row, given in enumerate(islice(product(*axes.parent_states), most)):
        rows.append([*given, *map(spell, *(array[row] for array in arrays))])
        if records is not None:
            rows[-1].append(f"{records[row]:,.1f}".removesuffix(".0") if records[row] else "unseen")
    if len(rows) <= len(values):
        title += f": the first {most} of {len(values):,} rows"
    return Grid(title, rows, len(axes.parents))


def heading(targets: Sequence[str], given: Sequence[str], kind: str = "P") -> str:
    return f"{kind}({', '.join(targets)}{' | ' * bool(given)}{', '.join(given)})"


def probability_text(value: float, *bounds: float) -> str:
    """A small probability never shows as 0."""
    text = f"{value:.4f}" if value == 0 or value >= 5e-5 else f"{value:.0e}"
    return text + (" [{:.3f}, {:.3f}]".format(*bounds) if bounds else "")


def number_text(value: float, *bounds: float) -> str:
    text, *ends = figures(value, *bounds)
    return text + (" [{}, {}]".format(*ends) if bounds else "")


def figures(value: float, *bounds: float) -> list[str]:
    """Five digits, and more where the interval is narrow enough to need them."""
    width = abs(bounds[1] - bounds[0]) if bounds else 0.0
    digits = int(np.clip(np.log10(abs(value) / width + 1) + 3, 5, 15)) if width else 5
    return [f"{number:.{digits}g}" for number in (value, *bounds)]


def printable(text: str) -> str:
    """Names and states come from files, and must not steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
