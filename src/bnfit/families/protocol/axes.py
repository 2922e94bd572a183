"""What a node's numbers run over: its discrete parents' states, and its own."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnfit.errors import BnfitError, listing, require_number
from bnfit.priors.choices import OTHERS
from bnfit.utils.arrays import Array, Floats
from bnfit.utils.labels import Matcher, extended, spare_name

if TYPE_CHECKING:
    import polars as pl

NUMERIC_PRIOR = "A prior that is not a name, a BDeu, an Expert or a dict"


@dataclass(frozen=True, eq=False, repr=False)
class Axes:
    """A continuous node has no states here."""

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

    def embedded(self, array: Array, wanted: "Axes", fill: float = 0.0) -> Array:
        """As `rearranged`, but `wanted` may have more states, whose entries take `fill`."""
        states = dict(zip(self.parents, self.parent_states, strict=True))
        theirs = dict(zip(wanted.parents, wanted.parent_states, strict=True))
        pairs = [(states[parent], theirs.get(parent, ())) for parent in self.parents]
        pairs.append((self.states, wanted.states))
        *by_parent, own = (extended(*pair) for pair in pairs)
        grown = Axes(self.name, own, self.parents, tuple(by_parent))
        padding = [(0, new - old) for old, new in zip(self.shape, grown.shape, strict=True)]
        return grown.rearranged(np.pad(array, padding, constant_values=fill), wanted)

    def rearranged(self, array: Array, wanted: "Axes") -> Array:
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


def long_frame(
    names: Sequence[str], states: Sequence[Sequence[str]], arrays: Mapping[str, Any]
) -> "pl.DataFrame":
    """A line for each combination of the states, with a column for each array over them."""
    import polars as pl

    shape = tuple(map(len, states))
    positions = np.indices(shape).reshape(len(shape), lines := math.prod(shape))
    labels = map(pl.Series.gather, map(pl.Series, states), positions)
    columns = dict(zip(names, labels, strict=True))
    for name, array in arrays.items():
        values = [None] * lines if array is None else np.ravel(array)
        columns[spare_name(name, columns)] = pl.Series(values, dtype=pl.Float64)
    return pl.DataFrame(columns)


def row_strengths(strength: Any, axes: Axes) -> Floats:
    """An expert's strength for one table: one number, or an array over the rows of `axes`."""
    what = f"The expert's strength for {axes.name!r}"
    if isinstance(strength, Mapping):
        strength = _by_row(strength, axes, what)
    strengths = amounts_of(strength, [(), axes.shape[:-1]], what)
    if not strengths.all():
        raise BnfitError(f"{what} must be above 0. For no prior on it, pass a dict by node.")
    return strengths


def _by_row(numbers: Mapping[Any, Any], axes: Axes, what: str) -> Floats:
    by_row = np.full(axes.shape[:-1], np.nan)
    for row in sorted(numbers, key=lambda row: row != OTHERS):
        by_row[... if row == OTHERS else axes.find_row(row)] = require_number(what, numbers[row])
    if np.isnan(by_row).any():
        row_name = axes.row_name(np.argwhere(np.isnan(by_row))[0])
        raise BnfitError(f"{what} lacks the row {row_name}. Add it, or '*' for all other rows.")
    return by_row


def amounts_of(numbers: Any, shapes: Any, what: str) -> Floats:
    try:
        array = np.array(numbers, np.float64)
    except (TypeError, ValueError):
        raise BnfitError(f"{what} must be numbers, not {numbers!r}.") from None
    if array.shape not in shapes:
        wanted = " or ".join(str(shape) if shape else "a number" for shape in shapes)
        raise BnfitError(f"{what}: the shape is {array.shape}, but must be {wanted}.")
    if not ((array >= 0) & (array < 1e300)).all():
        raise BnfitError(f"{what} must be finite and 0 or more.")
    return array
