"""The declarations of nodes with a table."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np

from bnfit.errors import BnfitError, listing, require_number, require_whole, suggestion
from bnfit.families.protocol.cpd import Cpd
from bnfit.families.protocol.family import Family, Scope
from bnfit.families.tables import tied
from bnfit.families.tables.cpd_set import Tables
from bnfit.families.tables.exchangeable import Exchangeable
from bnfit.families.tables.importing import as_array
from bnfit.families.tables.scheme import Scheme
from bnfit.utils.arrays import MAX_STATES
from bnfit.utils.labels import label, naturally_sorted

_NAMED_TIES = ("exchangeable", "channel", "symmetric")


@dataclass(frozen=True, init=False)
class Discrete(Family):
    states: tuple[str, ...] | None

    title, cpd_set = Tables.cpd_class.title, Tables

    def __init__(self, states: Iterable[object] | None, **others: object) -> None:
        vars(self).update(others, states=None if states is None else _checked_states(states))

    def changed(self, **fields: Any) -> "Discrete":
        changed = object.__new__(type(self))
        Discrete.__init__(changed, **vars(self) | fields)
        return changed

    @property
    def is_undecided(self) -> bool:
        return not self.states

    @property
    def pools_under(self) -> float | None:
        """The count under which its rows are pooled, if they are."""
        return None

    def completed_by(self, other: Family) -> Family:
        return self if self.states or not other.states else self.changed(states=other.states)

    def scheme(self, scope: Scope) -> Scheme | None:
        return None


@dataclass(frozen=True, init=False)
class Categorical(Discrete):
    """A discrete node with a conditional probability table.

    `tie_rows` is one of:

    - a list of groups, each a list of parent rows or a dict of the values that its rows have;
    - "exchangeable": only how many parents are in each state matters;
    - `{"under": n}`: the rows with fewer than n records are pooled;
    - "channel": the table is the same under every relabelling of the states;
    - `{"relabel": {"a": "b", "b": "a"}}`: under this relabelling, or each of a list;
    - "symmetric": the joint table of this node and its one parent, a root, is symmetric.

    Args:
        states: Its states, in order. Without them, the records decide.
        tie_rows: Makes rows or entries share their numbers.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("dose -> pain", {"dose": bnfit.Categorical(["low", "high"])})
        >>> network.states("dose")
        ('low', 'high')
    """

    tie_rows: Any

    name, keys = "categorical", ("states", "latent", "tie_rows")

    def __init__(self, states: Iterable[object] | None = None, tie_rows: Any = None) -> None:
        super().__init__(states, tie_rows=_checked_ties(tie_rows))

    @property
    def pools_under(self) -> float | None:
        return self.tie_rows.get("under") if isinstance(self.tie_rows, dict) else None

    @property
    def depends_on_order(self) -> bool:
        return bool(self.tie_rows)

    @property
    def about(self) -> str:
        return "Some of its rows or entries are tied, and pool their records." * bool(self.tie_rows)

    @property
    def signature(self) -> object:
        ties = self.tie_rows if self.pools_under is None else self.pools_under
        return self.name, self.is_latent, ties

    def scheme(self, scope: Scope) -> Scheme | None:
        ties, axes = self.tie_rows, scope.axes
        if ties == "exchangeable":
            return Exchangeable(axes)
        if ties == "symmetric":
            return tied.SymmetricJoint(axes, axes)
        if isinstance(ties, list):
            return tied.grouped(axes, ties)
        if ties == "channel" or "relabel" in (ties or ()):
            return tied.relabelled(axes, ties if ties == "channel" else ties["relabel"])
        return tied.grouped(axes, [ties["rows"]]) if "rows" in (ties or ()) else None

    def alike(self, node: str, parents: Sequence[str]) -> Sequence[str]:
        is_paired = self.tie_rows in ("symmetric", "channel") and len(parents) == 1
        return (node, *parents) if is_paired else parents if self.tie_rows == "exchangeable" else ()

    def as_latent(self, states: Any = None) -> Family:
        latent = Latent(1 if states is None else states, self.tie_rows)
        return latent.changed(states=self.states) if states is None else latent

    def provisional(self) -> dict[str, Any]:
        """Which rows are rare is read off a fit in which they are not pooled yet."""
        return {} if self.pools_under is None else {"tie_rows": None}

    def settled(self, first: Cpd) -> tuple[dict[str, Any], Any]:
        rare = np.argwhere(np.sum(np.asarray(first.counts), axis=-1) < self.tie_rows["under"])
        rows = [list(map(getitem, first.parent_states, row)) for row in rare]
        return {"tie_rows": {"under": self.pools_under, "rows": rows}}, first.counts

    def to_dict(self) -> dict[str, Any]:
        latent = {"latent": True} if self.is_latent else {}
        return {"family": self.name, **latent} | super().to_dict()

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> Family:
        latent = options.get("latent", False)
        states = options.get("states")
        ties = options.get("tie_rows")
        if latent is False:
            return Categorical(states, ties)
        if (latent is True) == (states is None):
            raise BnfitError("Write { latent = 3 }, or { latent = true, states = [...] }.")
        return Latent((states or ()) if latent is True else latent, ties)

    @staticmethod
    def for_table(node: str, numbers: Any) -> "Categorical":
        """A dict is a noisy-OR's."""
        states = 2 if isinstance(numbers, Mapping) else as_array(node, numbers).shape[-1]
        return Categorical(range(states))


class Undeclared(Categorical):
    """A node of which nothing was said. Its column decides whether it is categorical."""

    is_undeclared = True

    def completed_by(self, other: Family) -> Family:
        return other if other.reads_numbers else super().completed_by(other)

    def changed(self, **fields: Any) -> Discrete:
        return Categorical().changed(**fields)


@dataclass(frozen=True, init=False)
class Latent(Categorical):
    """A discrete node that is never observed, and is learned by EM.

    Args:
        classes: How many states it has, which are named "0", "1" and so on; or their names.
        tie_rows: As for `Categorical`.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("kind -> a; kind -> b", {"kind": bnfit.Latent(3)})
        >>> network.latent, network.states("kind")
        (('kind',), ('0', '1', '2'))
    """

    is_latent = True

    def __init__(self, classes: int | Iterable[object], tie_rows: Any = None) -> None:
        if not isinstance(classes, Iterable):
            classes = range(min(require_whole("The number of classes", classes, 1), MAX_STATES + 1))
        super().__init__(classes, tie_rows)


def _checked_states(states: Iterable[object]) -> tuple[str, ...]:
    if isinstance(states, str | bytes | Mapping) or not isinstance(states, Iterable):
        raise BnfitError(f"States must be a list, such as ['no', 'yes'], not {states!r}.")
    values = list(states)
    if any(value is None or (isinstance(value, float) and value != value) for value in values):
        raise BnfitError("None and NaN mean a missing value and cannot be states. Leave them out.")
    if any(isinstance(value, list | dict | set) for value in values):
        raise BnfitError(f"Each state must be one text or number, unlike those in {values!r}.")
    labels = [label(value) for value in values]
    if not 1 <= len(labels) <= MAX_STATES:
        raise BnfitError(f"A node takes from 1 to {MAX_STATES:,} states.")
    if repeated := [text for text, times in Counter(labels).items() if times > 1]:
        raise BnfitError(f"The state {listing(repeated)} is listed twice.")
    return tuple(naturally_sorted(labels) if isinstance(states, Set) else labels)


def _checked_ties(ties: Any) -> Any:
    if isinstance(ties, int | float):
        ties = {"under": ties}
    if isinstance(ties, Mapping) and set(ties) - {"rows"} == {"under"}:
        pooled = {"rows": plain(ties["rows"])} if "rows" in ties else {}
        return {"under": require_number("The count under which rows pool", ties["under"])} | pooled
    is_relabelling = isinstance(ties, Mapping) and set(ties) == {"relabel"}
    if ties is None or is_relabelling or isinstance(ties, list | tuple) or ties in _NAMED_TIES:
        return plain(ties)
    raise BnfitError(
        f"tie_rows cannot be {ties!r}.{suggestion(ties, _NAMED_TIES)} Give a list of groups of "
        f"rows, {listing(_NAMED_TIES)}, {{'under': n}} or {{'relabel': {{...}}}}."
    )


def plain(value: Any) -> Any:
    """Lists, dicts and labels only, so that it is saved and compared exactly."""
    if isinstance(value, Mapping):
        return {label(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | Set):
        return [plain(each) for each in value]
    return None if value is None else label(value)
