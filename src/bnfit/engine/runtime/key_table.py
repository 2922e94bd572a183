"""A hash table that numbers distinct sequences of integers 0, 1, 2, ... in order of arrival."""

from typing import NamedTuple

import numpy as np

from bnfit.engine.runtime.containers import NONE, Struct, int32_buffer, new_struct, struct_type
from bnfit.engine.runtime.hashing import GOLDEN
from bnfit.engine.runtime.jit import i64, inline, noinline, u64
from bnfit.utils.arrays import Ints

_FIRST_SLOTS = 256
_STATE = struct_type("keys mask")


class KeyTable(NamedTuple):
    """A caller writes its key in place, from `key_start(table)` on, and then calls `intern`."""

    words: Ints  # the keys, end to end
    start: Ints  # (keys + 1,) into `words`
    hashes: Ints  # (keys,)
    slots: Ints  # open addressing; only the part under the mask is in use
    state: Struct


def key_table(capacity: int) -> KeyTable:
    """An empty table for keys of `capacity` words in all."""
    slots, state = int32_buffer(4 * capacity + _FIRST_SLOTS), new_struct(_STATE)
    keys, start, hashes = int32_buffer(capacity), int32_buffer(capacity + 1), int32_buffer(capacity)
    table = KeyTable(keys, start, hashes, slots, state)
    clear(table)
    return table


def clear(table: KeyTable) -> None:
    table.start[0] = 0
    table.slots[:_FIRST_SLOTS] = NONE
    table.state["keys"], table.state["mask"] = 0, _FIRST_SLOTS - 1


def key_starts(table: KeyTable) -> Ints:
    return table.start[: table.state["keys"]]


@inline
def key_start(table: KeyTable) -> int:
    return i64(table.start[u64(table.state.keys)])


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
    mask = table.state.mask
    slot = code & mask
    while table.slots[u64(slot)] != NONE:
        key = table.slots[u64(slot)]
        if table.hashes[u64(key)] == code and _equals(table, key, start, stop):
            return i64(key)
        slot = (slot + 1) & mask
    key = table.state.keys
    table.slots[u64(slot)] = key
    table.hashes[u64(key)] = code
    table.start[u64(key + 1)] = stop
    table.state.keys = key + 1
    if 2 * key > mask:
        _double_slots(table.slots, table.hashes, table.state)
    return i64(key)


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
def _double_slots(slots: Ints, hashes: Ints, state: Struct) -> None:
    mask = state.mask = 2 * state.mask + 1
    for slot in range(mask + 1):
        slots[slot] = NONE
    for key in range(state.keys):
        slot = hashes[key] & mask
        while slots[slot] != NONE:
            slot = (slot + 1) & mask
        slots[slot] = key
