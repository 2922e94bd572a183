"""What can be said of a node in `nodes=`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

from bnfit.errors import BnfitError, listing, require_number, require_whole, suggestion
from bnfit.utils.arrays import MAX_STATES
from bnfit.utils.labels import label, naturally_sorted

_NAMED_TIES = ("exchangeable", "channel", "symmetric")


@dataclass(frozen=True, init=False)
class Discrete:
    states: tuple[str, ...] | None

    def __init__(self, states: Iterable[object] | None, **others: object) -> None:
        vars(self).update(others, states=None if states is None else _checked_states(states))

    def changed(self, **fields: Any) -> "Discrete":
        changed = object.__new__(type(self))
        Discrete.__init__(changed, **vars(self) | fields)
        return changed


@dataclass(frozen=True, init=False)
class Categorical(Discrete):
    """A node with a table. Without `states`, the records decide them.

    `tie_rows` makes rows or entries share their numbers:

    - a list of groups, each a list of parent rows or a dict of the values that its rows have;
    - "exchangeable": only how many parents are in each state matters;
    - `{"under": n}`: the rows with fewer than n records are pooled;
    - "channel": the table is the same under every relabelling of the states;
    - `{"relabel": {"a": "b", "b": "a"}}`: under this relabelling, or each of a list;
    - "symmetric": the joint table of this node and its one parent, a root, is symmetric.
    """

    tie_rows: Any

    def __init__(self, states: Iterable[object] | None = None, tie_rows: Any = None) -> None:
        super().__init__(states, tie_rows=_checked_ties(tie_rows))


class Undeclared(Categorical):
    """A node of which nothing was said. Its column decides whether it is categorical."""

    def changed(self, **fields: Any) -> Discrete:
        return Categorical().changed(**fields)


@dataclass(frozen=True, init=False)
class Latent(Categorical):
    """A node that no record shows, with `classes` states named "0", "1", ..."""

    def __init__(self, classes: int | Iterable[object], tie_rows: Any = None) -> None:
        if not isinstance(classes, Iterable):
            classes = range(min(require_whole("The number of classes", classes, 1), MAX_STATES + 1))
        super().__init__(classes, tie_rows)


@dataclass(frozen=True, init=False)
class NoisyMax(Discrete):
    """A node that takes the highest of the levels which a leak and each parent independently cause.

    `states` run from absent to strongest, or the other way. `absent` names the state that means
    "absent": one for this node and its parents, or a dict by node. Otherwise it is the state named
    0, no, false, absent or none; for this node, failing that, the first.
    """

    absent: Any

    def __init__(self, states: Iterable[object] | None, absent: Any = None) -> None:
        if states is None and type(self) is NoisyMax:
            raise BnfitError("NoisyMax needs its states, in order from absent to strongest.")
        super().__init__(states, absent=_plain(absent))


@dataclass(frozen=True, init=False)
class NoisyOr(NoisyMax):
    """A two-state node that is present if a leak or any parent, each on its own, makes it so."""

    def __init__(self, states: Iterable[object] | None = None, absent: Any = None) -> None:
        super().__init__(states, absent)


def _checked_states(states: Iterable[object]) -> tuple[str, ...]:
    if isinstance(states, str | bytes | Mapping) or not isinstance(states, Iterable):
        raise BnfitError(f"States must be a list, such as ['no', 'yes'], not {states!r}.")
    values = list(states)
    if any(value is None or (isinstance(value, float) and value != value) for value in values):
        raise BnfitError("None and NaN mean a gap and cannot be states. Leave them out.")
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
        pooled = {"rows": _plain(ties["rows"])} if "rows" in ties else {}
        return {"under": require_number("The count under which rows pool", ties["under"])} | pooled
    is_relabelling = isinstance(ties, Mapping) and set(ties) == {"relabel"}
    if ties is None or is_relabelling or isinstance(ties, list | tuple) or ties in _NAMED_TIES:
        return _plain(ties)
    raise BnfitError(
        f"tie_rows cannot be {ties!r}.{suggestion(ties, _NAMED_TIES)} Give a list of groups of "
        f"rows, {listing(_NAMED_TIES)}, {{'under': n}} or {{'relabel': {{...}}}}."
    )


def _plain(value: Any) -> Any:
    """Lists, dicts and labels only, so that it is saved and compared exactly."""
    if isinstance(value, Mapping):
        return {label(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | Set):
        return [_plain(each) for each in value]
    return None if value is None else label(value)
