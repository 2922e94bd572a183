"""The three containers that kernels need, over buffers of fixed size."""

from typing import NamedTuple

import numpy as np

from bnfit.engine.runtime.hashing import GOLDEN
from bnfit.engine.runtime.jit import inline, noinline, u64
from bnfit.utils.arrays import Ints

NONE = -1

_COUNT, _MASK = 0, 1
_FIRST_SLOTS = 256


def words(size: int) -> Ints:
    """An uninitialised buffer. The system backs it with memory only where it is written."""
    return np.empty(size, np.int32)


class KeyTable(NamedTuple):
    """Numbers distinct sequences of integers 0, 1, 2, ... in order of arrival.

    A caller writes its key in place, from `key_start(table)` on, and then calls `intern`.
    """

    words: Ints  # the keys, end to end
    start: Ints  # (keys + 1,) into `words`
    hashes: Ints  # (keys,)
    slots: Ints  # open addressing; only the part under the mask is in use
    state: Ints  # the number of keys, and the mask


def key_table(capacity: int) -> KeyTable:
    """An empty table for keys of `capacity` words in all."""
    slots = words(4 * capacity + _FIRST_SLOTS)
    table = KeyTable(words(capacity), words(capacity + 1), words(capacity), slots, words(2))
    clear(table)
    return table


def clear(table: KeyTable) -> None:
    table.start[0] = 0
    table.slots[:_FIRST_SLOTS] = NONE
    table.state[:] = 0, _FIRST_SLOTS - 1


def key_starts(table: KeyTable) -> Ints:
    return table.start[: table.state[_COUNT]]


@inline
def key_count(table: KeyTable) -> int:
    return int(table.state[_COUNT])


@inline
def key_start(table: KeyTable) -> int:
    return int(table.start[u64(table.state[_COUNT])])


@inline
def has_room(table: KeyTable, length: int) -> bool:
    return key_start(table) + length <= len(table.words)


@inline
def intern(table: KeyTable, stop: int) -> int:
    """The number of the key just written up to `stop`. Keys are compared, not only hashes."""
    start = key_start(table)
    mixed = u64(0)
    for position in range(u64(start), u64(stop)):
        mixed = (mixed + u64(table.words[position]) + u64(1)) * GOLDEN
    code = np.int32(((mixed ^ (mixed >> u64(29))) * GOLDEN) >> u64(33))
    mask = table.state[_MASK]
    slot = code & mask
    while table.slots[u64(slot)] != NONE:
        key = table.slots[u64(slot)]
        if table.hashes[u64(key)] == code and _equals(table, key, start, stop):
            return int(key)
        slot = (slot + 1) & mask
    key = key_count(table)
    table.slots[u64(slot)] = key
    table.hashes[u64(key)] = code
    table.start[u64(key + 1)] = stop
    table.state[_COUNT] = key + 1
    if 2 * key > mask:
        _double_slots(table.slots, table.hashes, table.state)
    return key


@inline
def _equals(table: KeyTable, key: int, start: int, stop: int) -> bool:
    other = table.start[u64(key)]
    if table.start[u64(key + 1)] - other != stop - start:
        return False
    difference = 0
    for word in range(u64(stop - start)):
        difference |= table.words[u64(start) + word] ^ table.words[u64(other) + word]
    return difference == 0


@noinline
def _double_slots(slots: Ints, hashes: Ints, state: Ints) -> None:
    mask = state[_MASK] = 2 * state[_MASK] + 1
    for slot in range(mask + 1):
        slots[slot] = NONE
    for key in range(state[_COUNT]):
        slot = hashes[key] & mask
        while slots[slot] != NONE:
            slot = (slot + 1) & mask
        slots[slot] = key


class Queues(NamedTuple):
    """Linked lists of items. An item is in one list at a time, and `NONE` ends a list."""

    first: Ints  # (lists,)
    last: Ints  # (lists,)
    following: Ints  # (items,)


def queues(lists: int, items: int) -> Queues:
    return Queues(words(lists), words(lists), words(items))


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
