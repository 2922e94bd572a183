"""Which family each table has, and which tables share a block of parameters."""

from collections.abc import Mapping
from typing import Any

from bnfit.errors import BnfitError, listing
from bnfit.families.tables import noisy, tied
from bnfit.families.tables.cpd import Axes
from bnfit.families.tables.declarations import Categorical, NoisyMax, NoisyOr
from bnfit.families.tables.exchangeable import Exchangeable
from bnfit.families.tables.scheme import Scheme, require_small_table
from bnfit.network.static import Network
from bnfit.utils.labels import Matcher


def axes_of(network: Network) -> dict[str, Axes]:
    """Of the discrete tables, whose parents must be discrete too."""
    states = {node: found for node in network.nodes if (found := network.states(node))}
    axes = {}
    for table in (table for table in network.tables if network.variable(table) in states):
        parents = network.parents(table)
        parent_states = tuple(states[network.variable(parent)] for parent in parents)
        axes[table] = Axes(table, states[network.variable(table)], parents, parent_states)
    return axes


def schemes_of(
    network: Network, axes: Mapping[str, Axes]
) -> tuple[dict[str, Scheme], dict[str, str]]:
    """The schemes of the tables that are not plain, and the table that owns each one's block."""
    schemes: dict[str, Scheme] = {}
    owner = {table: table for table in axes}
    for table, own in axes.items():
        # A first-slice table has other parents than the declaration speaks of, and is plain.
        declared = network.declaration(table) if table == network.variable(table) else Categorical()
        ties: Any = getattr(declared, "tie_rows", None)
        if isinstance(declared, NoisyMax):
            schemes[table] = _noisy(network, own, declared)
        elif ties == "exchangeable":
            schemes[table] = Exchangeable(own)
        elif ties == "symmetric":
            root = _symmetric_root(network, own, schemes)
            schemes[table] = tied.SymmetricJoint(own, own)
            schemes[root], owner[root] = tied.SymmetricJoint(axes[root], own), table
        elif isinstance(ties, list):
            schemes[table] = tied.grouped(own, ties)
        elif isinstance(ties, dict) and "rows" in ties:
            schemes[table] = tied.grouped(own, [ties["rows"]])
        elif ties == "channel" or "relabel" in (ties or ()):
            schemes[table] = tied.relabelled(own, ties if ties == "channel" else ties["relabel"])
        else:
            require_small_table(own)
    for first, *others in (group for group in network.ties if group[0] in axes):
        for other in others:
            _require_alike(network, axes[first], axes[other], schemes)
            owner[other] = first
    return schemes, owner


def _noisy(network: Network, axes: Axes, declared: NoisyMax) -> noisy.Noisy:
    members = [network.variable(name) for name in (*axes.parents, axes.name)]
    if isinstance(declared.absent, dict) and (strangers := declared.absent.keys() - set(members)):
        raise BnfitError(f"absent= names {listing(strangers)}: not {axes.name!r} or its parents.")
    labels = (*axes.parent_states, axes.states)
    if isinstance(declared.absent, str) and all(
        Matcher(at).find(declared.absent) is None for at in labels
    ):
        raise BnfitError(f"absent={declared.absent!r} is no state of {axes.name!r} or its parents.")
    rests = []
    for node, states in zip(members, axes.parent_states, strict=False):
        rest, theirs = noisy.absent_state(node, states, declared.absent), network.declaration(node)
        if rest is None and isinstance(theirs, NoisyMax):
            rest = noisy.own_absent_state(node, states, theirs)
        if rest is None:
            raise noisy.unknown_absent_state(node, states)
        rests.append(rest)
    rests.append(noisy.own_absent_state(axes.name, axes.states, declared))
    return noisy.Noisy(axes, rests, isinstance(declared, NoisyOr))


def _symmetric_root(network: Network, child: Axes, schemes: Mapping[str, Scheme]) -> str:
    root = child.parents[0] if len(child.parents) == 1 else None
    if root not in network.tables or network.parents(root) or root in schemes:
        raise BnfitError(
            f"A symmetric joint table needs {child.name!r} to have one parent, which is a root "
            "with a plain table and has no other such child."
        )
    if set(child.parent_states[0]) != set(child.states):
        raise BnfitError(
            f"A symmetric joint table needs the same states on both sides, but {root!r} has "
            f"{listing(child.parent_states[0])} and {child.name!r} has {listing(child.states)}."
        )
    return str(root)


def _require_alike(
    network: Network, first: Axes, other: Axes, schemes: Mapping[str, Scheme]
) -> None:
    """Parents are paired by position."""
    cannot = f"{first.name!r} and {other.name!r} cannot be tied:"
    if len(first.parents) != len(other.parents):
        raise BnfitError(
            f"{cannot} their parents are [{listing(first.parents)}] and [{listing(other.parents)}]."
        )
    members = (
        zip((*each.parents, each.name), (*each.parent_states, each.states), strict=True)
        for each in (first, other)
    )
    for (one, ours), (another, theirs) in zip(*members, strict=True):
        if ours != theirs:
            raise BnfitError(
                f"{cannot} {one!r} has the states {listing(ours)}, and {another!r}, in its place, "
                f"has {listing(theirs)}. Declare the same states in the same order, and list the "
                "parents' edges in matching order."
            )
    if _signature(network, first.name, schemes) != _signature(network, other.name, schemes):
        raise BnfitError(f"{cannot} they must have the same family, tie_rows and absent states.")
    if isinstance(schemes.get(first.name), tied.SymmetricJoint):
        raise BnfitError(f"{cannot} a symmetric joint table already ties them to other nodes.")


def _signature(network: Network, table: str, schemes: Mapping[str, Scheme]) -> object:
    scheme = schemes.get(table)
    return None if scheme is None else (type(scheme), scheme.signature), network.pools_under(table)
