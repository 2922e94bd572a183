"""Complete records that a family keeps, so that an update can equal one fit."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bnfit.utils.arrays import Codes, Floats, Ints, summed

_FORGOTTEN = 1e-8  # of the heaviest point or pattern


class Patterns(NamedTuple):
    """The distinct states of complete records for a node and all its parents."""

    codes: Codes  # (its parents and then the node, patterns)
    weights: Floats


def distinct(parts: Iterable[Patterns]) -> Patterns:
    """In order of first appearance, without those that have a gap or no weight."""
    codes, weights = map(np.hstack, zip(*parts, strict=True))
    is_kept = (codes.min(axis=0) >= 0) & (weights > 0)
    codes, weights = codes.compress(is_kept, axis=1), weights[is_kept]
    first = _first_alike(codes)
    is_first = first == np.arange(len(first))
    return Patterns(codes.compress(is_first, axis=1), summed(first, weights, len(first))[is_first])


def _first_alike(codes: Codes) -> Ints:
    """For each pattern, the first that equals it."""
    rows = codes.shape[1]
    keys, size = np.zeros(rows, np.int64), 1  # a pattern's members as digits of a number below size
    for member in codes:
        states = int(member.max(initial=0)) + 1
        if size * states >= 2**63:
            keys, size = np.unique(keys, return_inverse=True)[1], rows
        keys *= states
        keys += member
        size *= states
    if size > rows:
        keys, size = np.unique(keys, return_inverse=True)[1], rows
    first = np.full(size, rows)
    np.minimum.at(first, keys, np.arange(rows))
    return first[keys]


def faded(weights: Floats, factor: float) -> Floats:
    """What has all but faded is let go, so that a model's size follows its memory."""
    return factor * weights * (weights >= _FORGOTTEN * weights.max(initial=0.0) * (factor < 1))
