"""The ends of ranges, which users give with None for an open side."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

from bnfit.errors import BnfitError


def rising(given: Any, what: str) -> list[float]:
    """Rising numbers, with None for an infinite end."""
    ends = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if len(ends) >= 2:
        ends[0] = -math.inf if ends[0] is None else ends[0]
        ends[-1] = math.inf if ends[-1] is None else ends[-1]
    are_numbers = len(ends) >= 2 and all(isinstance(end, Real) for end in ends)
    if not (are_numbers and all(low < high for low, high in pairwise(ends))):
        raise BnfitError(f"{what} must be two or more numbers that rise, not {given!r}.")
    return [*map(float, ends)]


def open_ended(ends: Sequence[float]) -> tuple[float | None, ...]:
    return tuple(None if math.isinf(end) else end for end in ends)
