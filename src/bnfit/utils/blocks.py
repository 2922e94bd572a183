"""Named blocks of numbers, laid end to end in one flat array."""

import math
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from bnfit.utils.arrays import Array, Flags, Ints


class Blocks:
    """Tied tables share the block of their `owner`. Methods take the name of any of them."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], owner: Mapping[str, str]) -> None:
        self.shapes, self._owner = shapes, owner
        self.starts: list[int] = [*accumulate(map(math.prod, shapes.values()), initial=0)]
        self._spans = dict(zip(shapes, map(slice, self.starts, self.starts[1:]), strict=True))
        self.size = self.starts[-1]

    def span(self, table: str) -> slice:
        return self._spans[self._owner[table]]

    def part(self, flat: Array, table: str) -> Array:
        return flat[self.span(table)].reshape(self.shapes[self._owner[table]])

    def positions(self, table: str) -> Ints:
        span = self.span(table)
        return np.arange(span.start, span.stop).reshape(self.shapes[self._owner[table]])

    def join(self, parts: Mapping[str, Any], others: Array | None = None) -> Array:
        """The flat array that holds these blocks, and elsewhere `others` or zeros."""
        flat = np.zeros(self.size) if others is None else others.copy()
        for table, part in parts.items():
            self.part(flat, table)[...] = part
        return flat

    def mask(self, tables: Iterable[str]) -> Flags:
        """Of those of these tables that lie in this array."""
        ours = (table for table in tables if table in self._owner)
        return self.join(dict.fromkeys(ours, True), np.zeros(self.size, np.bool_))
