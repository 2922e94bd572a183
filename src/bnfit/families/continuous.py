"""What a continuous node's numbers run over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnfit.display.notebook import ShownNode
from bnfit.engine.continuous.moments import row_width
from bnfit.engine.factor_graph import DENSITY, GAUSSIAN, Factor
from bnfit.families.tables.binned import Continuous, Kde
from bnfit.families.tables.cpd import Axes, long_frame
from bnfit.utils.arrays import Flags, Floats

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    name: str
    parents: tuple[str, ...]
    rows: Axes
    """Its discrete parents and their states."""
    declaration: Continuous

    states = None

    @property
    def discrete_parents(self) -> tuple[str, ...]:
        return self.rows.parents

    @property
    def continuous_parents(self) -> tuple[str, ...]:
        return tuple(parent for parent in self.parents if parent not in self.rows.parents)

    @property
    def members(self) -> int:
        return len(self.parents) - len(self.rows.parents) + 1

    @property
    def is_density(self) -> bool:
        return isinstance(self.declaration, Kde)

    @property
    def block_shape(self) -> tuple[int, ...]:
        return *self.rows.shape[:-1], row_width(self.members)

    def factor(self, scope: Sequence[int], offset: int) -> Factor:
        steps = np.cumprod(self.block_shape[::-1])[-2::-1].tolist()
        strides = dict(zip(self.rows.parents, steps, strict=True))
        by_member = [*(strides.get(parent, 0) for parent in self.parents), 0]
        return Factor(scope, offset, by_member, DENSITY if self.is_density else GAUSSIAN)


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousNode(Form, ShownNode):
    """Arrays have the discrete parents' axes in order."""

    counts: Floats | None
    """Weighted records behind each row, expected ones where there were gaps."""

    @property
    def unseen(self) -> Flags:
        return np.asarray(
            np.zeros(self.block_shape[:-1], bool) if self.counts is None else self.counts == 0
        )

    def row_name(self, row: Any) -> str:
        return self.rows.row_name(row)

    def _table(self, columns: Mapping[str, Any]) -> "pl.DataFrame":
        return long_frame(
            self.rows.parents, self.rows.parent_states, {"count": self.counts, **columns}
        )


def read_only(array: Any) -> Any:
    """A view that cannot be written to; or, with no axes, a plain number."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view[()]
