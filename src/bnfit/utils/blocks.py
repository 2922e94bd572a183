"""Named blocks of numbers, laid end to end in one flat array."""

import math
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnfit.utils.arrays import Flags, Floats


class Flat:
    """Tables that share a block have one of them as its `owner`. Methods take any of them."""

    owner: dict[str, str]
    blocks: Mapping[str, Any]

    def _lay_out(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """In the order of `shapes`."""
        self._shapes = shapes
        self.starts: list[int] = [*accumulate(map(math.prod, shapes.values()), initial=0)]
        self._spans = dict(zip(shapes, map(slice, self.starts, self.starts[1:]), strict=True))
        self.size = self.starts[-1]

    def span(self, table: str) -> slice:
        return self._spans[self.owner[table]]

    def part(self, flat: NDArray[Any], table: str) -> NDArray[Any]:
        return flat[self.span(table)].reshape(self._shapes[self.owner[table]])

    def join(self, parts: Mapping[str, Floats | float]) -> Floats:
        """The flat array that holds these blocks, and zeros for the others."""
        flat = np.zeros(self.size)
        for table, part in parts.items():
            self.part(flat, table)[...] = part
        return flat

    def mask(self, tables: Iterable[str]) -> Flags:
        return self.join(dict.fromkeys(self.owners(tables), 1.0)) > 0

    def owners(self, tables: Iterable[str]) -> list[str]:
        """Of those of these tables that lie in this array."""
        chosen = set(map(self.owner.get, tables))
        return [table for table in self.blocks if table in chosen] if chosen else []
