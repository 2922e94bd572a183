"""The declarations of noisy-OR and noisy-MAX nodes, and which state of each member means absent."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bnfit.errors import BnfitError, listing
from bnfit.families.protocol.family import Family, Scope
from bnfit.families.tables.declarations import Discrete, plain
from bnfit.families.tables.noisy import Noisy
from bnfit.families.tables.scheme import Scheme
from bnfit.utils.labels import Matcher, folded

_ABSENT_NAMES = ("0", "no", "false", "absent", "none")


@dataclass(frozen=True, init=False)
class NoisyMax(Discrete):
    """A node that takes the highest of the levels which a leak and each parent independently cause.

    `model[node]` is a `NoisyTable`.

    Args:
        states: Its levels, from absent to strongest or the other way.
        absent: The state that means "absent": one for this node and its parents, or a dict by
            node. By default it is the state named 0, no, false, absent or none; for this node,
            failing that, the first.

    Examples:
        >>> import bnfit
        >>> nodes = {"flu": ["no", "yes"], "fever": bnfit.NoisyMax(["none", "mild", "high"])}
        >>> fever = {"leak": [1, 0, 0], "strengths": [[0.2, 0.5, 0.3]]}
        >>> network = bnfit.Network("flu -> fever", nodes)
        >>> model = bnfit.Model.from_tables(network, {"flu": [0.9, 0.1], "fever": fever})
        >>> model["fever"].probs.round(2).tolist()
        [[1.0, 0.0, 0.0], [0.2, 0.5, 0.3]]
    """

    absent: Any

    name, keys, depends_on_order = "noisy-max", ("states", "absent"), True

    def __init__(self, states: Iterable[object] | None, absent: Any = None) -> None:
        if states is None and type(self) is NoisyMax:
            raise BnfitError("NoisyMax needs its states, in order from absent to strongest.")
        super().__init__(states, absent=plain(absent))

    @property
    def about(self) -> str:
        kind = "OR" if isinstance(self, NoisyOr) else "MAX"
        return f"Noisy-{kind}: a row is what one cause, or the leak, would bring about on its own."

    def scheme(self, scope: Scope) -> Scheme:
        axes, members = scope.axes, [*scope.parent_nodes.values(), scope.node]
        if isinstance(self.absent, dict) and (strangers := self.absent.keys() - set(members)):
            raise BnfitError(
                f"absent= names {listing(strangers)}: not {axes.name!r} or its parents."
            )
        labels = (*axes.parent_states, axes.states)
        is_one_label = isinstance(self.absent, str)
        if is_one_label and all(Matcher(each).find(self.absent) is None for each in labels):
            raise BnfitError(f"absent={self.absent!r} is no state of {axes.name!r} or its parents.")
        absent = []
        for node, states, theirs in zip(members, labels, scope.parent_families, strict=False):
            found = _absent_state(node, states, self.absent)
            if found is None and not isinstance(theirs, NoisyMax):
                raise _unknown_absent_state(node, states)
            absent.append(_own_absent_state(node, states, theirs) if found is None else found)
        absent.append(_own_absent_state(axes.name, axes.states, self))
        return Noisy(axes, absent, isinstance(self, NoisyOr))

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> Family:
        return cls(options.get("states"), options.get("absent"))


@dataclass(frozen=True, init=False)
class NoisyOr(NoisyMax):
    """A two-state node that is present if a leak or any parent, each on its own, makes it so.

    Args:
        states: Its two states. Without them, the records decide.
        absent: As for `NoisyMax`.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("storm -> jam; roadwork -> jam", {"jam": bnfit.NoisyOr()})
        >>> bnfit.fit(network, "examples/mornings.csv")["jam"].causes
        (('storm', 'yes'), ('roadwork', 'yes'))
    """

    name = "noisy-or"

    def __init__(self, states: Iterable[object] | None = None, absent: Any = None) -> None:
        super().__init__(states, absent)


def _absent_state(node: str, states: Sequence[str], declared: Any) -> int | None:
    """`declared` is one label for every node that has it, or a dict by node."""
    matcher = Matcher(states)
    if isinstance(declared, Mapping) and node in declared:
        if (found := matcher.find(declared[node])) is None:
            raise BnfitError(f"{declared[node]!r} is not one of {node!r}'s {listing(states)}.")
        return found
    if isinstance(declared, str) and (found := matcher.find(declared)) is not None:
        return found
    named = [at for at, state in enumerate(states) if folded(state) in _ABSENT_NAMES]
    return named[0] if len(named) == 1 else None


def _own_absent_state(node: str, states: Sequence[str], declaration: Any) -> int:
    found = _absent_state(node, states, declaration.absent)
    if not isinstance(declaration, NoisyOr):
        if found not in (None, 0, len(states) - 1):
            raise BnfitError(f"The absent state of {node!r} must be its first or its last.")
        return found or 0
    if len(states) != 2:
        raise BnfitError(
            f"A noisy-OR has two states, but {node!r} has {listing(states)}. Declare both, or use "
            "NoisyMax(states)."
        )
    if found is None:
        raise _unknown_absent_state(node, states)
    return found


def _unknown_absent_state(node: str, states: Sequence[str]) -> BnfitError:
    return BnfitError(
        f"Which of {node!r}'s states {listing(states)} means absent? Name exactly one of them "
        f"{listing(_ABSENT_NAMES)}, or declare absent={{{node!r}: state}} on the noisy node."
    )
