"""A node's table: one row of probabilities for each combination of its parents' states."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnfit.display.notebook import ShownNode
from bnfit.errors import BnfitError, listing
from bnfit.utils.arrays import Flags, Floats
from bnfit.utils.labels import Matcher, spare_name

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Axes:
    """What a node's table runs over: its parents in order, then itself."""

    name: str
    states: tuple[str, ...]
    parents: tuple[str, ...]
    parent_states: tuple[tuple[str, ...], ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return *map(len, self.parent_states), len(self.states)

    def over(self, parent: str, rows: tuple[str, ...]) -> "Axes":
        """The same node, with these named rows in place of its parents'."""
        return Axes(self.name, self.states, (spare_name(parent, [self.name]),), (rows,))

    def row_name(self, row: Iterable[Any]) -> str:
        """Such as `storm=yes, roadwork=no`."""
        given = zip(self.parents, self.parent_states, row, strict=True)
        return ", ".join(f"{parent}={states[state]}" for parent, states, state in given)

    def find_row(self, row: Any) -> tuple[int, ...]:
        """The position of a row given as a dict by parent, a tuple of states or a lone state."""
        if isinstance(row, Mapping):
            values = [row[parent] for parent in self.parents if parent in row]
            values += [None] * (len(row) > len(values))
        elif isinstance(row, str) and len(self.parents) > 1:
            values = row.split(",")
        else:
            values = list(row) if isinstance(row, tuple | list) else [row]
        found = [
            Matcher(states).find(value)
            for states, value in zip(self.parent_states, values, strict=False)
        ]
        if len(values) != len(self.parents) or None in found:
            raise BnfitError(
                f"{row!r} is not a row of the table of {self.name!r}, which needs one state for "
                f"each of its parents [{listing(self.parents)}]."
            )
        return tuple(state for state in found if state is not None)

    def find_state(self, state: Any) -> int:
        if (position := Matcher(self.states).find(state)) is None:
            raise BnfitError(f"{state!r} is not one of {self.name!r}'s {listing(self.states)}.")
        return position

    def embedded(self, array: Floats, wanted: "Axes", fill: float = 0.0) -> Floats:
        """As `rearranged`, but `wanted` may have more states, whose entries take `fill`."""
        states = dict(zip(self.parents, self.parent_states, strict=True))
        theirs = dict(zip(wanted.parents, wanted.parent_states, strict=True))
        pairs = [(states[at], theirs.get(at, ())) for at in self.parents] + [
            (self.states, wanted.states)
        ]
        *by_parent, own = (extended(*pair) for pair in pairs)
        grown = Axes(self.name, own, self.parents, tuple(by_parent))
        padding = [(0, new - old) for old, new in zip(self.shape, grown.shape, strict=True)]
        return grown.rearranged(np.pad(array, padding, constant_values=fill), wanted)

    def rearranged(self, array: Floats, wanted: "Axes") -> Floats:
        """An array over these axes, with its parents and states matched by name to `wanted`."""
        if set(self.parents) != set(wanted.parents):
            raise BnfitError(
                f"{self.name!r} has the parents [{listing(wanted.parents)}] in the network, but "
                f"[{listing(self.parents)}] in the model given. They must be the same."
            )
        order = [*map(self.parents.index, wanted.parents), len(self.parents)]
        array = array.transpose(order)
        for axis, source in enumerate(order):
            theirs = (*self.parent_states, self.states)[source]
            ours = (*wanted.parent_states, wanted.states)[axis]
            if ours != theirs:
                found = list(map(Matcher(theirs).find, ours))
                if len(ours) != len(theirs) or set(found) != set(range(len(theirs))):
                    raise BnfitError(
                        f"{(*self.parents, self.name)[source]!r} has the states {listing(ours)} "
                        f"in the network, but {listing(theirs)} in the model given. They must be "
                        "the same."
                    )
                array = array.take(np.array(found), axis)
        return array


def extended(states: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    """These states, and then those of `more` that match none of them."""
    more, matcher = tuple(more), Matcher(states)
    if set(states) <= set(more):
        return *states, *(state for state in more if state not in states)
    return *states, *(state for state in more if matcher.find(state) is None)


@dataclass(frozen=True, eq=False, repr=False)
class Table(Axes, ShownNode):
    """A node's numbers. Arrays are read-only, with the parents' axes in order, then its own."""

    probs: Floats
    counts: Floats | None = None
    """Weighted records behind each entry, expected ones where there were gaps. It leaves out the
    prior, and records that show neither the node nor anything below it."""
    prior: Any = None
    """The `Dirichlet` prior, or None for maximum likelihood."""

    def __post_init__(self) -> None:
        for array in self.probs, self.counts:
            if array is not None:
                array.flags.writeable = False

    @property
    def compact(self) -> "Table":
        """The rows that are free to differ. In a plain table, that is all of them."""
        return self

    @property
    def shown(self) -> "Table":
        """The form in which people read it best."""
        return self

    @property
    def pseudo_counts(self) -> Floats | None:
        return None if self.prior is None else np.broadcast_to(self.prior.pseudo_counts, self.shape)

    @property
    def unseen(self) -> Flags:
        """By parent row: whether no record reached it, so that it holds the prior alone."""
        if self.counts is None:
            return np.zeros(self.probs.shape[:-1], np.bool_)
        return np.asarray(self.counts.sum(axis=-1) == 0)

    def table(self) -> "pl.DataFrame":
        """One line for each entry: the parents' states, the node's own, count and probability."""
        axes = (*self.parents, self.name), (*self.parent_states, self.states)
        return long_frame(*axes, {"count": self.counts, "probability": self.probs})

    def __repr__(self) -> str:
        given = f" | {', '.join(self.parents)}" if self.parents else ""
        return f"<Table P({self.name}{given}) over {listing(self.states)}>"


def long_frame(
    names: Sequence[str], states: Sequence[Sequence[str]], arrays: Mapping[str, Any]
) -> "pl.DataFrame":
    """A line for each combination of the states, with a column for each array over them."""
    import polars as pl

    shape = tuple(map(len, states))
    positions = np.indices(shape).reshape(len(shape), lines := math.prod(shape))
    columns = dict(
        zip(names, map(pl.Series.gather, map(pl.Series, states), positions), strict=True)
    )
    for name, array in arrays.items():
        values = [None] * lines if array is None else np.ravel(array)
        columns[spare_name(name, columns)] = pl.Series(values, dtype=pl.Float64)
    return pl.DataFrame(columns)
