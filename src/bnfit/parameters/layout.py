"""Where each table's numbers lie: in the flat array of parameters, and in the engine's values.

The values begin with the parameters themselves, which is all that plain tables need. What the
other families make of their blocks follows. Continuous nodes have an array of their own.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnfit.engine.values import Values, logarithms, weighted_sum
from bnfit.errors import BnfitError
from bnfit.families.kde.cpd import RowDensities
from bnfit.families.tables.cpd import Axes
from bnfit.families.tables.scheme import MAX_TABLE_CELLS, Scheme, in_bytes
from bnfit.families.tables.simplex import Rows
from bnfit.network.static import Network
from bnfit.parameters.continuous_layout import Lines
from bnfit.parameters.factor_graph import FactorGraph
from bnfit.parameters.tying import axes_of, schemes_of
from bnfit.utils.arrays import Flags, Floats
from bnfit.utils.blocks import Flat


class Parameters(NamedTuple):
    probs: Floats
    lines: Floats
    densities: RowDensities


class Statistics(NamedTuple):
    counts: Floats
    moments: Floats
    point_weights: Floats


class Layout(Flat):
    """For a network whose states are all known.

    The blocks are the discrete ones; `lines` has the others.
    """

    def __init__(self, network: Network) -> None:
        if undecided := network.undecided:
            raise BnfitError(
                f"The states of {undecided[0]!r} are not known. Declare them in nodes=."
            )
        self.network, self.lines = network, Lines(network)
        self.axes = axes_of(network)
        self.schemes, self.owner = schemes_of(network, self.axes)
        self.blocks: dict[str, Axes] = {
            table: self.schemes[table].compact if table in self.schemes else axes
            for table, axes in self.axes.items()
            if self.owner[table] == table
        }
        self.owner |= self.lines.owner
        self._lay_out({table: axes.shape for table, axes in self.blocks.items()})
        self.value_size = self.size
        self._derived: list[tuple[str, Scheme, slice]] = []
        self.offsets = {table: self.span(table).start for table in self.axes}
        tied = {
            table: group[0] for group in network.ties for table in group[1:] if table in self.axes
        }
        for table, scheme in self.schemes.items():
            if table not in tied:
                self.offsets[table] = self.value_size
                self.value_size += scheme.size
                self._derived.append((table, scheme, slice(self.offsets[table], self.value_size)))
        self.offsets |= {table: self.offsets[first] for table, first in tied.items()}
        if self.value_size > 2 * MAX_TABLE_CELLS or self.size > MAX_TABLE_CELLS:
            largest = max(self.blocks, key=lambda table: math.prod(self._shapes[table]))
            raise BnfitError(
                f"The tables have {self.value_size:,} cells together{in_bytes(self.value_size)}, "
                f"and the limit is {MAX_TABLE_CELLS:,}. The largest is that of {largest!r}."
            )
        widths = np.array([shape[-1] for shape in self._shapes.values()], int)
        self.rows = Rows(np.repeat(widths, np.diff(self.starts) // widths))
        self._structures: dict[int, FactorGraph] = {}

    def factor_graph(self, steps: int = 1) -> FactorGraph:
        """The engine's graph; for a dynamic network, over this many steps."""
        found = self._structures.get(steps)
        if found is None:
            found = FactorGraph(
                self.network,
                self.axes,
                self.schemes,
                self.offsets,
                self.value_size,
                self.lines,
                steps,
            )
            self._structures = {steps: found}
        return found

    def values(self, parameters: Parameters, logs: Floats | None = None) -> Values:
        """What the engine multiplies. `logs` are those of the probabilities, if known."""
        probs, lines, densities = parameters
        lines = np.require(lines, requirements="W")  # a memory-mapped model's are read-only
        logs = logarithms(probs) if logs is None else logs
        if not self._derived:
            return Values(probs, logs, lines, densities)
        more = np.concatenate([each.values(self.part(probs, at)) for at, each, _ in self._derived])
        return Values(np.append(probs, more), np.append(logs, logarithms(more)), lines, densities)

    def statistics(
        self, flow: Floats, probs: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        """Counts for the parameters, from those of the values."""
        counts = flow[: self.size].copy() if self._derived else flow
        for table, scheme, span in self._derived:
            self.part(counts, table)[...] += scheme.statistics(
                flow[span], self.part(probs, table), rng
            )
        return counts

    def place(self, table: str) -> tuple[slice, tuple[int, ...]]:
        """Any block's span and shape, in the probabilities followed by the lines."""
        if table in self.axes:
            return self.span(table), self._shapes[self.owner[table]]
        span = self.lines.span(table)
        shape = self.lines.forms[table].block_shape
        return slice(self.size + span.start, self.size + span.stop), shape

    def sharing(self, tables: Iterable[str]) -> tuple[str, ...]:
        """These tables, and those that share a block with them."""
        chosen = {self.owner[table] for table in tables}
        return tuple(table for table in self.network.tables if self.owner[table] in chosen)

    def multiplicity_of(self, table: str) -> Floats | float:
        scheme = self.schemes.get(self.owner[table])
        return 1.0 if scheme is None else scheme.multiplicity

    @cached_property
    def multiplicity(self) -> Floats:
        """See `Scheme.multiplicity`."""
        flat = np.ones(self.size)
        for table, scheme, _ in self._derived:
            self.part(flat, table)[...] = scheme.multiplicity
        return flat

    def log_of_shares(self, counts: Floats) -> float:
        """What these counts add to a log-likelihood because tied cells share their entry."""
        return -weighted_sum(counts, np.log(np.maximum(self.multiplicity, 1.0)))

    def free_parameters(self, free: Flags) -> int:
        """How many numbers these entries hold, less one for each row."""
        used = free & (self.multiplicity > 0)
        return int(used.sum() - np.logical_or.reduceat(used, self.rows.starts[:-1]).sum())
