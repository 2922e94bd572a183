"""Tables from outside a fit: a user's arrays, another model's CPDs, or a model file."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bnfit.errors import BnfitError, listing, require_choice
from bnfit.families.protocol.axes import Axes
from bnfit.families.protocol.cpd import Cpd, different_family
from bnfit.families.tables.cpd import SharedTable, Table
from bnfit.families.tables.dirichlet import Dirichlet
from bnfit.families.tables.noisy import Noisy
from bnfit.families.tables.scheme import Scheme
from bnfit.families.tables.tied import SymmetricJoint
from bnfit.priors.choices import NAMED
from bnfit.utils.arrays import Floats
from bnfit.utils.fields import amounts, typed

if TYPE_CHECKING:
    from bnfit.families.tables.cpd_set import Tables

_ROUNDING = 1e-12
_SAME = 1e-6
_PRIOR_KINDS = *NAMED, "weak", "bdeu", "number", "counts", "expert"


def as_array(node: str, table: Any) -> Floats:
    try:
        return np.array(table, np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise BnfitError(f"The table of {node!r} is not a regular array of numbers.") from None


def from_arrays(cpds: "Tables", given: Mapping[str, Any]) -> dict[str, Floats]:
    """Full tables must have the declared form. One member of a tie may stand for all."""
    blocks, tables = {}, {}
    for name, numbers in given.items():
        if isinstance(numbers, Mapping) and name in cpds.schemes:
            try:
                rows = as_array(name, cpds.schemes[name].read(numbers))
            except TypeError:
                raise BnfitError(f"The leak and strengths of {name!r} must be numbers.") from None
            blocks[cpds.owner[name]] = checked_rows(cpds.schemes[name].compact, rows)
            if np.any(rows * (cpds.multiplicity_of(name) == 0)):
                raise BnfitError(f"The rows of {name!r} must be 0 in the entries that are tied.")
        else:
            tables[name] = checked_rows(cpds.scopes[name].axes, as_array(name, numbers))
    blocks = _contracted(cpds, tables) | blocks
    if absent := [name for name in cpds.compact if name not in blocks]:
        raise BnfitError(f"There is no table for {listing(absent)}.")
    for name, table in tables.items():
        _require_same(cpds, name, blocks[cpds.owner[name]], table)
    return blocks


def from_cpds(
    cpds: "Tables", given: Mapping[str, Cpd], exact: Collection[str]
) -> dict[str, Floats]:
    blocks, tables = {}, {}
    for name, table in zip(given, map(as_table, given.values()), strict=True):
        if has_like_rows(cpds.schemes.get(name), table):
            wanted = cpds.schemes[name].compact
            blocks[cpds.owner[name]] = table.compact.axes.rearranged(table.block, wanted)
        else:
            tables[name] = table.axes.rearranged(table.probs, cpds.scopes[name].axes)
    blocks = _contracted(cpds, tables) | blocks
    for name in tables.keys() & exact:
        _require_same(cpds, name, blocks.get(cpds.owner[name]), tables[name])
    return blocks


def from_dict(cpds: "Tables", name: str, data: Mapping[str, Any], is_fitted: bool) -> Cpd:
    axes, scheme = cpds.compact[name], cpds.schemes.get(name)
    block = checked_rows(axes, amounts(data["probs"], axes.shape, f"probs of {name!r}"))
    if not is_fitted:
        return cpds.cpd(name, block)
    extra: Any = None
    if isinstance(scheme, Noisy):
        extra = scheme.read_patterns(data["patterns"])
    elif "unpooled" in data:
        extra = amounts(data["unpooled"], cpds.scopes[name].axes.shape, f"counts of {name!r}")
    counts = amounts(data["counts"], axes.shape, f"counts of {name!r}")
    prior = _read_prior(data["prior"], axes) if "prior" in data else None
    return cpds.cpd(name, block, statistics=counts, prior=prior, extra=extra)


def _read_prior(prior: Mapping[str, Any], axes: Axes) -> Dirichlet:
    counts, what = prior["pseudo_counts"], f"pseudo-counts of {axes.name!r}"
    require_choice("kind", kind := prior["kind"], _PRIOR_KINDS)
    strength = prior["strength"] if kind in ("bdeu", "number") else prior.get("strength")
    return Dirichlet(
        kind,
        amounts(counts, axes.shape, what) if np.ndim(counts) else float(amounts(counts, (), what)),
        float(typed(float, strength, "strength")) if "strength" in prior else None,
        typed(str | None, prior.get("mean"), "mean"),
    )


def as_table(cpd: Cpd) -> Table:
    if not isinstance(cpd, Table):
        raise different_family(cpd)
    return cpd


def has_like_rows(scheme: Scheme | None, table: Table) -> bool:
    if not (scheme and isinstance(table, SharedTable) and type(scheme) is type(table.scheme)):
        return False
    ours, theirs = scheme.compact, table.scheme.compact
    if ours.parents != theirs.parents or set(ours.states) != set(theirs.states):
        return False
    are_named_alike = list(map(set, ours.parent_states)) == list(map(set, theirs.parent_states))
    is_positional = scheme.is_shown_compact or scheme.signature == table.scheme.signature
    return are_named_alike and is_positional


def checked_rows(axes: Axes, array: Floats) -> Floats:
    if array.shape != axes.shape:
        raise BnfitError(
            f"The table of {axes.name!r} has the shape {array.shape}, but needs {axes.shape}: "
            f"one axis for each of {listing((*axes.parents, axes.name), 70)}, in that order."
        )
    totals = array.sum(axis=-1, keepdims=True)
    miss = np.abs(totals - 1.0)
    # As far as rounding each entry to two decimals can explain, within reason.
    slack = min(0.005 * array.shape[-1], 0.02) + _ROUNDING
    bad = ~((miss[..., 0] <= slack) & (array >= 0).all(axis=-1))
    if bad.any():
        row = tuple(np.argwhere(bad)[0])
        given = axes.row_name(row)
        raise BnfitError(
            f"The probabilities of {axes.name!r}{f' given {given}' if given else ''} are "
            f"{listing(array[row].tolist())}. They must be 0 or more and sum to 1."
        )
    return np.where(miss > _ROUNDING, array / totals, array)


def _contracted(cpds: "Tables", tables: Mapping[str, Floats]) -> dict[str, Floats]:
    blocks: dict[str, Floats] = {}
    for name, table in tables.items():
        scheme, parents = cpds.schemes.get(name), cpds.scopes[name].parents
        if isinstance(scheme, SymmetricJoint):
            if not parents or parents[0] not in tables:
                continue
            table = tables[parents[0]][:, None] * table
        blocks.setdefault(cpds.owner[name], table if scheme is None else scheme.contract(table))
    return blocks


def _require_same(cpds: "Tables", name: str, block: Floats | None, table: Floats) -> None:
    if block is not table:
        scheme = cpds.schemes.get(name)
        made = block if scheme is None or block is None else scheme.expand(block)
        if made is None or np.abs(made - table).max() > _SAME:
            raise BnfitError(
                f"The table given for {name!r} does not have the form that the network declares "
                "for it: its ties, or its noisy-OR or noisy-MAX."
            )
