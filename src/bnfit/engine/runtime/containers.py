"""The containers that kernels need, over buffers of fixed size."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bnfit.engine.runtime.jit import inline, u64
from bnfit.utils.arrays import Ints

NONE = -1

Struct: TypeAlias = Any
"""An element of a structured array: named fields that a kernel can change in place.

A kernel reaches them as attributes, and plain Python as `struct["field"]`.
"""


def struct_type(fields: str, dtype: type = np.int64) -> np.dtype[Any]:
    return np.dtype([(field, dtype) for field in fields.split()])


def new_struct(dtype: np.dtype[Any]) -> Struct:
    return np.zeros(1, dtype)[0]


@inline
def span(starts: Ints, item: int) -> range:
    """An item's entries, where those of all items lie end to end. The indices are unsigned."""
    return range(u64(starts[u64(item)]), u64(starts[u64(item) + u64(1)]))


def int32_buffer(size: int) -> Ints:
    """An uninitialised buffer. The system backs it with memory only where it is written."""
    return np.empty(size, np.int32)


class Queues(NamedTuple):
    """Linked lists of items. An item is in one list at a time, and `NONE` ends a list."""

    first: Ints  # (lists,)
    last: Ints  # (lists,)
    following: Ints  # (items,)


def queues(lists: int, items: int) -> Queues:
    return Queues(int32_buffer(lists), int32_buffer(lists), int32_buffer(items))


@inline
def enqueue(lists: Queues, which: int, item: int) -> None:
    if lists.first[u64(which)] == NONE:
        lists.first[u64(which)] = item
    else:
        lists.following[u64(lists.last[u64(which)])] = item
    lists.last[u64(which)] = item
    lists.following[u64(item)] = NONE


@inline
def leader(merged_into: Ints, item: int) -> int:
    """Union-find: the item that stands for all those merged with this one."""
    while merged_into[u64(item)] != item:
        above = merged_into[u64(item)]
        merged_into[u64(item)] = merged_into[u64(above)]
        item = above
    return item
