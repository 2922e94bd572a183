"""What is declared of a node, and what a family is told of its place in the network."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from bnfit.errors import BnfitError
from bnfit.families.protocol.axes import Axes
from bnfit.utils.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    from bnfit.families.protocol.cpd import Cpd
    from bnfit.families.protocol.cpd_set import CpdSet

FAMILIES: dict[str, type["Family"]] = {}
"""By name, each family whose module has been imported."""


class Family(ABC):
    """A subclass that sets `name` is known by it in files and on the command line."""

    name: ClassVar[str]
    title: ClassVar[str]
    """What messages call such a node."""
    cpd_set: ClassVar[type["CpdSet"]]
    keys: ClassVar[tuple[str, ...]] = ()
    """The options that files hold."""
    is_continuous: ClassVar[bool] = False
    """Whether the node's values are numbers rather than states."""
    is_count: ClassVar[bool] = False
    """Whether those numbers are whole."""
    is_latent: ClassVar[bool] = False
    is_undeclared: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def states(self) -> tuple[str, ...] | None: ...

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @property
    @abstractmethod
    def is_undecided(self) -> bool:
        """Whether the records have yet to give its states, or its family."""

    @property
    def binning(self) -> "Binning | None":
        """How its column's numbers become states, if they do."""
        return None

    @property
    def reads_numbers(self) -> bool:
        return self.is_continuous or self.binning is not None

    @property
    def about(self) -> str:
        """What a report's reader must know to read its numbers."""
        return ""

    @property
    def signature(self) -> object:
        """Equal for declarations that differ at most in what the records decided."""
        return self.name, self.is_latent, {**vars(self), "states": None}

    def impossible(self, numbers: Floats) -> tuple[Flags, str] | None:
        """Which of these values no such node can have, and a clause that says why."""
        return None

    def changed(self, **options: Any) -> "Family":
        changed = copy.copy(self)
        vars(changed).update(options)
        return changed

    def completed_by(self, other: "Family") -> "Family":
        """With what it leaves open taken from another declaration, where the two agree."""
        return self

    def as_latent(self, states: Any = None) -> "Family":
        """With these states, or this many, or its own. Only a table can be declared latent."""
        return self

    def alike(self, node: str, parents: Sequence[str]) -> Sequence[str]:
        """Those of the node and its parents that must have the same states."""
        return ()

    @property
    def depends_on_order(self) -> bool:
        """Whether its fit depends on which state is which."""
        return False

    def provisional(self) -> dict[str, Any]:
        """Where some options depend on a first fit, what that fit is to take in their place."""
        return {}

    def settled(self, first: "Cpd") -> tuple[dict[str, Any], Any]:
        """After that first fit: those options, and what the model keeps as `Cpd.extra`."""
        return {}, None

    def to_dict(self) -> dict[str, Any]:
        options = {key: value for key in self.keys if (value := vars(self).get(key)) is not None}
        return {"family": self.name} | options

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> "Family":
        return cls(**options)

    @classmethod
    def suggested_by(cls, numbers: Any) -> "Family | None":
        """For an undeclared node, if these numbers of `Model.from_tables` are this family's."""
        return None


class Binning(Protocol):
    @property
    def edges(self) -> tuple[float | None, ...] | None: ...

    @property
    def typical(self) -> tuple[float, ...] | None:
        """Each bin's median, once records have given it."""

    @property
    def stand_ins(self) -> Floats: ...

    def states_of(self, values: Any) -> Ints: ...

    def are_outside(self, values: Any) -> Flags: ...

    def learned(self, values: Floats, weights: Floats) -> Family: ...


@dataclass(frozen=True, eq=False)
class Scope:
    """One table of a network. In a dynamic network, a node has several, and parents have lags."""

    axes: Axes
    """Its name, its states if it has any, and its discrete parents with theirs."""
    node: str
    family: Family
    parents: tuple[str, ...]
    parent_nodes: Mapping[str, str]
    parent_families: tuple[Family, ...]
    tied_to: str
    """The first table of its tie, or itself."""
    is_constant: bool
    """Whether the network's file says that the node never changes over time."""

    @property
    def name(self) -> str:
        return self.axes.name

    @property
    def continuous_parents(self) -> tuple[str, ...]:
        pairs = zip(self.parents, self.parent_families, strict=True)
        return tuple(parent for parent, family in pairs if family.is_continuous)

    def refuse_continuous_parents(self) -> None:
        if parents := self.continuous_parents:
            raise BnfitError(
                f"The {self.family.title} {self.name!r} has the continuous parent "
                f"{', '.join(map(repr, parents))}, for which there is no exact method. Cut the "
                f"parent into bins with nodes={{{self.parent_nodes[parents[0]]!r}: Binned(4)}}, or "
                f"reverse the edge. If {self.node!r} is a measurement, "
                f"nodes={{{self.node!r}: Gaussian()}} takes such a parent too."
            )
