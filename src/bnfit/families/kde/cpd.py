"""Kernel density nodes: a density for each row of their discrete parents."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnfit.engine.values import Points
from bnfit.families.continuous import ContinuousNode, Form, read_only
from bnfit.families.gaussian.cpd import different_family
from bnfit.families.kde.density import Density
from bnfit.utils.arrays import Floats, Ints, narrowed

if TYPE_CHECKING:
    import polars as pl


class RowDensities(dict[int, Density]):
    """By the address of their row among the lines."""

    def logs(self, points: Points) -> Floats:
        logs = np.empty(len(points.rows))
        for row, chosen in by_row(points.rows):
            logs[chosen] = self[row].logpdf(points.values[chosen])
        return logs

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        drawn = np.empty(len(rows))
        for row, chosen in by_row(rows):
            drawn[chosen] = self[row].sample(len(chosen), rng)
        return drawn


def by_row(rows: Ints) -> Iterator[tuple[int, Ints]]:
    """Each row that occurs, and where."""
    if len(rows):
        order = np.argsort(narrowed(rows), kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
            yield int(rows[chosen[0]]), chosen


@dataclass(frozen=True, eq=False, repr=False)
class KdeNode(ContinuousNode):
    """`given` has a state for each parent. A row that no record reached has the pooled density."""

    densities: tuple[Density, ...]
    """By row, with the first parent changing slowest."""

    prior = None

    @property
    def bandwidth(self) -> Any:
        """With the parents' axes in order."""
        return read_only(self._each("bandwidth"))

    def density(self, given: Mapping[str, Any] | None = None) -> Density:
        row = self.rows.find_row(given or {})
        return self.densities[self._numbers()[row]]

    def pdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        return self.density(given).pdf(x)

    def logpdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        return self.density(given).logpdf(x)

    def cdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        return self.density(given).cdf(x)

    def sample(self, n: int, given: Mapping[str, Any] | None = None, seed: int = 0) -> Floats:
        return self.density(given).sample(n, seed)

    def table(self) -> "pl.DataFrame":
        """One line for each row of the parents."""
        return self._table({name: self._each(name) for name in ("mean", "variance", "bandwidth")})

    def order_for(self, wanted: Form) -> list[int]:
        """Which of its rows stands for each of those, matched by name."""
        if not wanted.is_density:
            raise different_family(self, wanted)
        return [*map(int, self.rows.rearranged(self._numbers()[..., None], wanted.rows).flat)]

    def _numbers(self) -> Any:
        return np.arange(len(self.densities)).reshape(self.block_shape[:-1])

    def _each(self, field: str) -> Floats:
        return np.reshape([getattr(each, field) for each in self.densities], self.block_shape[:-1])

    def __repr__(self) -> str:
        given = f" | {', '.join(self.parents)}" if self.parents else ""
        return f"<Kde p({self.name}{given})>"
