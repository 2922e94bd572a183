"""Addresses within a row, as `moments` lays it out. The row's own is its variance or weight."""

from bnfit.engine.runtime.jit import inline, u64


@inline
def centre_at(row: int, member: int) -> int:
    return u64(row) + u64(1) + u64(member)


@inline
def square_at(row: int, members: int, one: int, other: int) -> int:
    return centre_at(row, members) + u64(one) * u64(members) + u64(other)


@inline
def slope_at(row: int, members: int, parent: int) -> int:
    return centre_at(row, members) + u64(parent)
