"""What two families keep beyond their counts, so that an update can equal one fit."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from bnfit.utils.arrays import Codes, Floats, Ints, summed


class Patterns(NamedTuple):
    """The distinct ways in which records showed a whole family."""

    codes: Codes  # (its parents and then the node, patterns)
    weights: Floats


class Kept(NamedTuple):
    patterns: Mapping[str, Patterns]  # of each noisy node, whose counts depend on its numbers
    unpooled: Mapping[str, Floats]  # the full counts of each table whose rare rows were pooled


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
