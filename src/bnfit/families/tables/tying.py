"""Which scheme each table has, and which tables share a block of parameters."""

from collections.abc import Mapping
from typing import Any, cast

from bnfit.errors import BnfitError, listing
from bnfit.families.protocol.family import Scope
from bnfit.families.tables.scheme import Scheme, require_small_table
from bnfit.families.tables.tied import SymmetricJoint


def schemes_of(scopes: Mapping[str, Scope]) -> tuple[dict[str, Scheme], dict[str, str]]:
    """The schemes of the tables that are not plain, and the table that owns each one's block."""
    schemes: dict[str, Scheme] = {}
    owner = {name: scope.tied_to for name, scope in scopes.items()}
    for name, scope in scopes.items():
        scope.refuse_continuous_parents()
        # A first step's table has other parents than the declaration speaks of, and is plain.
        scheme = cast(Any, scope.family).scheme(scope) if name == scope.node else None
        if scheme is None:
            require_small_table(scope.axes)
            continue
        schemes[name] = scheme
        if isinstance(scheme, SymmetricJoint):
            root = scopes.get(scope.parents[0])
            if root is None or root.parents or root.name in schemes:
                raise SymmetricJoint.without_root(name)
            schemes[root.name], owner[root.name] = SymmetricJoint(root.axes, scope.axes), name
    for scope in (scope for scope in scopes.values() if scope.tied_to != scope.name):
        _require_alike(scopes[scope.tied_to], scope, schemes)
    return schemes, owner


def _require_alike(first: Scope, other: Scope, schemes: Mapping[str, Scheme]) -> None:
    """Parents are paired by position."""
    cannot = f"{first.name!r} and {other.name!r} cannot be tied:"
    if len(first.parents) != len(other.parents):
        raise BnfitError(
            f"{cannot} their parents are [{listing(first.parents)}] and [{listing(other.parents)}]."
        )
    members = (
        zip((*axes.parents, axes.name), (*axes.parent_states, axes.states), strict=True)
        for axes in (first.axes, other.axes)
    )
    for (one, ours), (another, theirs) in zip(*members, strict=True):
        if ours != theirs:
            raise BnfitError(
                f"{cannot} {one!r} has the states {listing(ours)}, and {another!r}, in its place, "
                f"has {listing(theirs)}. Declare the same states in the same order, and list the "
                "parents' edges in matching order."
            )
    if _signature(first, schemes) != _signature(other, schemes):
        raise BnfitError(f"{cannot} they must have the same family, tie_rows and absent states.")
    if isinstance(schemes.get(first.name), SymmetricJoint):
        raise BnfitError(f"{cannot} a symmetric joint table already ties them to other nodes.")


def _signature(scope: Scope, schemes: Mapping[str, Scheme]) -> object:
    scheme = schemes.get(scope.name)
    return scheme and (type(scheme), scheme.signature), cast(Any, scope.family).pools_under
