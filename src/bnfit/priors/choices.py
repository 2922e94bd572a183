"""What can be passed as `prior=`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from bnfit.errors import BnfitError, listing, require_number, suggestion
from bnfit.utils.arrays import Floats

NAMED = ("auto", "laplace", "jeffreys", "perks", "cv")
LEARNED = ("auto", "cv")
OTHERS = "*"
"""In a dict of priors by node, the key for the nodes that it does not name."""

_NO_EXPERIENCE = 1e-9  # a strength of 0 would forbid every state, as an expert's zeros do


@dataclass(frozen=True)
class BDeu:
    """The BDeu prior: a Dirichlet with equal pseudo-counts over each node's whole table.

    Pass it as `prior=`. Each entry gets `ess / (rows * states)`.

    Args:
        ess: The equivalent sample size, which is the sum of a table's pseudo-counts.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("coin", {"coin": [*"HHHT"]}, prior=bnfit.BDeu(4))
        >>> model["coin"].probs.round(3).tolist()  # (3 + 2) / 8 and (1 + 2) / 8
        [0.625, 0.375]
    """

    ess: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", require_number("BDeu's equivalent sample size", self.ess))


@runtime_checkable
class HasTables(Protocol):
    @property
    def network(self) -> Any: ...

    def __getitem__(self, node: str) -> Any: ...

    def __iter__(self) -> Iterator[str]: ...


@dataclass(frozen=True, eq=False)
class Expert:
    """A prior whose mean is another model's parameters. Pass it as `prior=`.

    Nodes and states are matched by name. The expert's zeros stay zeros.

    Args:
        model: The expert's model, from `load`, `Model.from_tables` or an earlier fit.
        strength: The equivalent sample size of each parent row: a number, or a dict by node. There,
            a node takes a number, an array over its parent rows, or a dict by tuple of parent
            states (in the order of `model[node].parents`, with "*" for the other rows). By default
            a row is worth its experience: what a NET or DNE file gives it, or what the model was
            learned from. Nodes that have none take the default prior.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network(nodes={"coin": ["H", "T"]})
        >>> fair = bnfit.Model.from_tables(network, {"coin": [0.5, 0.5]})
        >>> model = bnfit.fit(network, {"coin": [*"HHHT"]}, prior=bnfit.Expert(fair, 16))
        >>> model["coin"].probs.round(3).tolist()  # (3 + 8) / 20 and (1 + 8) / 20
        [0.55, 0.45]
    """

    model: HasTables
    strength: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, HasTables):
            raise BnfitError(
                f"Expert takes a Model with parameters, not a {type(self.model).__name__}. Get one "
                "from bnfit.load or Model.from_tables."
            )
        if self.strength is None:
            object.__setattr__(self, "strength", _experience_by_node(self.model))
        if not isinstance(self.strength, Mapping):
            require_number("An expert's strength, unless it is a dict by node,", self.strength)


def experience_of(cpd: Any, noted: Sequence[float] | None = None) -> Floats | None:
    """How many records each row of a table is worth: its counts and its prior's, or as noted."""
    rows = cpd.axes.shape[:-1]
    is_noted = noted and len(noted) in (1, math.prod(rows))
    return np.resize(noted or (), rows) if is_noted and cpd.counts is None else cpd.experience()


def _experience_by_node(model: HasTables) -> dict[str, Floats]:
    network, by_node, others = model.network, {}, {}
    for name in (name for name in model if model[name].is_parametric):
        table, note = model[name].compact, network.notes.get(name)
        if (rows := experience_of(table, note and note.experience)) is not None:
            if (rows < 0).any():
                raise BnfitError(
                    f"{name!r} has negative experience, which tells Hugin not to learn it. Give "
                    "the expert a strength, and to keep the table, freeze it."
                )
            by_node[name] = np.where(rows == 0, _NO_EXPERIENCE, rows)
        else:
            others[name] = np.ones(())
    if not by_node:
        raise BnfitError(
            "The expert's model has no experience counts. Say how many records a row is worth: "
            "prior=Expert(model, strength)."
        )
    return by_node | others


Prior: TypeAlias = str | float | BDeu | Expert | Mapping[Any, Any] | None


class Default(Enum):
    """Stands for a prior that was not given, since None means maximum likelihood."""

    DEFAULT = "auto"

    def __repr__(self) -> str:
        return repr(self.value)


DEFAULT = Default.DEFAULT


def checked_name(name: str) -> str | None:
    if name.lower() == "none":
        return None
    if name.lower() not in NAMED:
        raise BnfitError(
            f"There is no prior {name!r}.{suggestion(name, NAMED)} Choose {listing(NAMED)}, a "
            "number, BDeu(ess), Expert(model, strength), or none for maximum likelihood."
        )
    return name.lower()


def expert_strengths(expert: Expert) -> dict[str, Any]:
    """By node, for the nodes that the expert speaks of."""
    if not isinstance(expert.strength, Mapping):
        return dict.fromkeys(expert.model, expert.strength)
    named = dict(expert.strength)
    others = dict.fromkeys(expert.model, named.pop(OTHERS)) if OTHERS in named else {}
    return others | {expert.model.network.find_table(node): given for node, given in named.items()}


def priors_by_table(prior: Any, network: Any) -> tuple[dict[str, Any], frozenset[str]]:
    """Each table's choice, and the tables that `prior` names."""
    named, others = {}, prior
    if isinstance(prior, Mapping):
        named = dict(prior)
        others = DEFAULT if OTHERS in network.nodes else named.pop(OTHERS, DEFAULT)
    priors = dict.fromkeys(network.tables, _for_nodes(others, network.tables))
    for name, given in named.items():
        node = network.find_table(name)
        priors[node] = _for_nodes(given, [node])
    # An expert says nothing of the nodes that it lacks, or gives no strength.
    return {
        node: DEFAULT.value if isinstance(each, Expert) and node not in each.strength else each
        for node, each in priors.items()
    }, frozenset(network.find_tables(named))


def _for_nodes(prior: Any, nodes: Sequence[str]) -> Any:
    if isinstance(prior, Expert):
        strengths = expert_strengths(prior)
        if strengths.keys().isdisjoint(nodes):
            raise BnfitError(f"The expert has no table and strength for {listing(nodes)}.")
        return Expert(prior.model, strengths)
    if prior is DEFAULT:
        return DEFAULT.value
    return checked_name(prior) if isinstance(prior, str) else prior
