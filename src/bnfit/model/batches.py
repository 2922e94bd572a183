"""Records as the engine takes them. A *unit* is what is independent: a row, or a whole sequence."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnfit.parameters.factor_graph import FactorGraph
from bnfit.parameters.layout import Layout
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Cells, Ints


class RecordBatch(NamedTuple):
    factor_graph: FactorGraph
    cells: Cells  # over the factor graph's nodes and these units
    units: Ints | slice
    subject: Callable[[int], str]  # what to call a unit in an error
    rows: Ints | slice
    places: tuple[Any, Any]  # the step and the unit of each of those rows

    def exactly(self) -> AbstractContextManager[None]:
        """Wraps exact inference on these units, and names the one on which it cannot be done."""
        if len(self.cells.numbers):
            self.factor_graph.require_exact(self.cells.codes, self.subject)
        return self.factor_graph.naming_wide_components(self.subject)

    def by_row(self, found: NDArray[Any]) -> NDArray[Any]:
        """From (units, steps, ...) to the rows."""
        step, unit = self.places
        return found[unit, step]

    def put_cells(self, filled: Cells, out: Cells) -> None:
        steps, units = len(filled.codes) // self.factor_graph.width, filled.codes.shape[1]
        for unrolled, by_row in zip(filled.arrays, out.arrays, strict=True):
            by_unit = unrolled.reshape(steps, len(by_row), units).transpose(2, 0, 1)
            by_row[:, self.rows] = self.by_row(by_unit).T


def record_batches(
    layout: Layout, records: Records, units: Ints | None = None, *, pad: bool = True, ahead: int = 0
) -> Iterator[RecordBatch]:
    """These units, or all. Sequences come in one batch for each length.

    With `pad`, like lengths share a batch: the steps added are missing, and so are pruned. Each
    sequence goes on for `ahead` more steps.
    """
    sequences = records.sequences
    if sequences is None:
        chosen: Any = slice(None) if units is None else units
        cells = records.cells if units is None else records.cells.of(units)
        subject = records.subject if units is None else _naming(records, units)
        yield RecordBatch(layout.factor_graph(), cells, chosen, subject, chosen, (0, slice(None)))
        return
    group = np.frexp(sequences.length)[1] if pad else sequences.length.copy()
    if units is not None:
        group[~np.isin(np.arange(len(group)), units)] = 0
    unit_order, row_group = np.argsort(group, kind="stable"), group[sequences.of_row]
    row_order = np.argsort(row_group, kind="stable")
    keys = np.unique(group[group > 0])
    unit_cuts = np.searchsorted(group[unit_order], keys)
    row_cuts = np.searchsorted(row_group[row_order], keys)
    by_group = np.split(unit_order, unit_cuts)[1:], np.split(row_order, row_cuts)[1:]
    for members, rows in zip(*by_group, strict=True):
        steps = int(sequences.length[members].max()) + ahead
        factor_graph = layout.factor_graph(steps)
        places = sequences.step[rows], np.searchsorted(members, sequences.of_row[rows])
        cells = factor_graph.blank(len(members))
        for unrolled, by_row in zip(cells.arrays, records.cells.arrays, strict=True):
            by_step = unrolled.reshape(steps, len(by_row), len(members))
            by_step[places[0], :, places[1]] = by_row[:, rows].T
        yield RecordBatch(factor_graph, cells, members, _naming(records, members), rows, places)


def _naming(records: Records, units: Ints) -> Callable[[int], str]:
    return lambda position: records.subject(int(units[position]))
