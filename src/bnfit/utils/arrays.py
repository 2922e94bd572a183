"""Names for the array types that the layers pass to each other."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bnfit.errors import BnfitError

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]

Codes: TypeAlias = NDArray[np.int16]
"""Records as state numbers, shaped (nodes, records), with `MISSING` where unobserved."""

MISSING = -1
MAX_STATES = 32_767
MAX_MEASUREMENT = 1e100  # so that sums of squares stay finite


class Cells(NamedTuple):
    """Records as the engine takes them. A continuous node's code is 0 where it is observed."""

    codes: Codes
    numbers: Floats  # (continuous nodes, records), with NaN for missing values

    def of(self, records: Ints) -> "Cells":
        return Cells(self.codes.take(records, axis=1), self.numbers.take(records, axis=1))

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return self.codes, self.numbers

    def copy(self) -> "Cells":
        return Cells(self.codes.copy(), self.numbers.copy())


def blank_cells(nodes: int, continuous: int, records: int) -> Cells:
    codes = np.full((nodes, records), MISSING, np.int16)
    return Cells(codes, np.full((continuous, records), np.nan))


def summed(groups: Ints, weights: Floats, size: int = 0) -> Floats:
    """The total weight in each numbered group."""
    return np.asarray(np.bincount(groups, weights, size), np.float64)


def starts_of(sizes: Any) -> Ints:
    """Where each of several runs begins when laid end to end, and last where they stop."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def narrowed(numbers: Ints) -> Ints:
    """NumPy sorts integers of up to 16 bits by radix, several times faster."""
    return numbers.astype(np.min_scalar_type(numbers.max()))


def grouped(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each key that occurs, and where."""
    if len(keys):
        order = np.argsort(narrowed(keys), kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[chosen[0]]), chosen


def merged_points(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The distinct values that have any weight, in order, and each one's weight."""
    if weights is None:
        points, counts = np.unique(values, return_counts=True)
        return points, counts.astype(np.float64)
    if not (values[1:] > values[:-1]).all():
        values, which = np.unique(values, return_inverse=True)
        weights = summed(which, weights)
    return values[weights > 0], weights[weights > 0]


def as_floats(numbers: Any, subject: str) -> Floats:
    try:
        plain = np.ma.filled(numbers.astype(float), np.nan) if np.ma.isMA(numbers) else numbers
        return np.array(plain, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise BnfitError(f"{subject} must be numeric ({error}).") from None


def ratio(above: Floats | float, below: Floats, otherwise: Floats | float = np.inf) -> Floats:
    return np.where(below > 0, above / np.where(below > 0, below, 1.0), otherwise)
