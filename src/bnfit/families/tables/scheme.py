"""Tables with fewer parameters than cells: how their free rows become what the engine multiplies.

A discrete node's parameters are always a *block* of probability rows. So priors, the M-step,
acceleration and posterior draws are written once, for rows, and a scheme only maps rows to values
and expected counts back. A plain table is its own block and needs no scheme.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from bnfit.engine.factor_graph import Factor, table_factor
from bnfit.errors import BnfitError, counted, in_bytes
from bnfit.families.protocol.axes import Axes
from bnfit.families.protocol.cpd_set import MAX_TABLE_CELLS
from bnfit.families.tables.cpd import SharedTable
from bnfit.utils.arrays import Floats

_MAX_EXPANDED_CELLS = 2**22
_MAX_PARENTS = 60  # NumPy arrays have at most 64 axes


class Scheme(ABC):
    cpd_class = SharedTable
    axes: Axes  # of the node's full table
    compact: Axes  # of its block
    size: int  # how many values it gives the engine
    multiplicity: Floats | float = 1.0
    """How many of a row's cells each entry of the block stands for. 0 marks an unused entry."""
    is_linear = True
    """Whether each cell of the full table is a fixed share of one entry of the block."""
    is_shown_compact = False
    signature: object = None
    """Equal for two schemes of one class and shape if they make the same values of a block."""

    def values(self, block: Floats) -> Floats:
        return self.expand(block).ravel()

    @abstractmethod
    def statistics(self, totals: Floats, block: Floats, rng: np.random.Generator | None) -> Floats:
        """The block's counts from `totals`, those of the values: expected, or with `rng` drawn."""

    @abstractmethod
    def expand(self, block: Floats) -> Floats:
        """The full table. `block` may have leading axes."""

    @abstractmethod
    def contract(self, table: Floats) -> Floats:
        """The block that gives this full table, or one near it."""

    def pooled(self, counts: Floats) -> Floats | None:
        """The block's counts as the full table shows them."""
        return self.expand(counts) if self.is_linear else None

    def carried(self, old: Any, counts: Floats) -> Floats:
        """The counts of this node's block in a model with fewer states, or in another order."""
        return old.compact.embedded(counts, self.compact)

    def factor(self, scope: Sequence[int], states: Sequence[int], offset: int) -> Factor:
        return table_factor(scope, states, offset)

    def read(self, given: Any) -> Any:
        """A block from numbers given as a dict."""
        if set(given) != {"rows"}:
            name = self.axes.name
            raise BnfitError(f"The numbers of {name!r} must be a table or {{'rows': ...}}.")
        return given["rows"]

    def require_expandable(self) -> None:
        cells, parents = math.prod(self.axes.shape), len(self.axes.parents)
        if cells > _MAX_EXPANDED_CELLS or parents > _MAX_PARENTS:
            raise BnfitError(
                f"The full table of {self.axes.name!r}, over {counted(parents, 'parent')}, is too "
                "large to build. Its own rows are in .compact, or with compact=True; and a .json "
                "file holds them."
            )


def require_small_table(axes: Axes) -> None:
    cells = math.prod(axes.shape)
    if cells > MAX_TABLE_CELLS or len(axes.parents) > _MAX_PARENTS:
        is_power = cells.bit_count() == 1
        size = f"2^{cells.bit_length() - 1}" if is_power else f"about 10^{int(math.log10(cells))}"
        size = f"{cells:,} ({size})" if cells < 1e18 else size
        raise BnfitError(
            f"The table of {axes.name!r}, with {counted(len(axes.parents), 'parent')}, has {size} "
            f"cells{in_bytes(cells)}; the limits are {MAX_TABLE_CELLS:,} cells and {_MAX_PARENTS} "
            "parents. Make it a noisy-OR (NoisyOr, NoisyMax), use tying (tie_rows='exchangeable'), "
            "or give it fewer parents."
        )
