"""Numbers from outside a fit, as blocks of a layout: a user's arrays, or another model's."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bnfit.errors import BnfitError, listing
from bnfit.families.gaussian.cpd import GaussianNode, different_family, lines_from
from bnfit.families.kde.cpd import KdeNode, RowDensities
from bnfit.families.kde.density import Density
from bnfit.families.tables.binned import Gaussian, Kde
from bnfit.families.tables.cpd import Axes
from bnfit.families.tables.declarations import Categorical
from bnfit.families.tables.scheme import SharedTable
from bnfit.families.tables.tied import SymmetricJoint
from bnfit.network.static import Family, Network
from bnfit.parameters.continuous_layout import Lines
from bnfit.parameters.layout import Layout, Parameters
from bnfit.utils.arrays import Floats

_ROUNDING = 1e-12
_SAME = 1e-6


def as_array(node: str, table: Any) -> Floats:
    try:
        return np.array(table, np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise BnfitError(f"The table of {node!r} is not a regular array of numbers.") from None


def completed_by(network: Network, given: Mapping[str, Any]) -> Network:
    """Undecided nodes take the family and the number of states that their numbers show."""
    known: dict[str, Family] = {}
    undecided = set(network.undecided)
    for name, numbers in given.items():
        if (node := network.variable(name)) not in undecided:
            continue
        if isinstance(numbers, Mapping):
            known[node] = Gaussian() if "variance" in numbers else Categorical(range(2))
        elif isinstance(first := next(np.array(numbers, object).flat, None), Density):
            known[node] = Kde(bounds=first.bounds)
        else:
            known[node] = Categorical(range(as_array(name, numbers).shape[-1]))
    return network.completed(known)


def parameters_from(layout: Layout, given: Mapping[str, Any]) -> Parameters:
    lines, densities = layout.lines, RowDensities()
    if absent := [name for name in lines.blocks if name not in lines.owners(given)]:
        raise BnfitError(f"There are no numbers for {listing(absent)}.")
    flat = np.zeros(lines.size)
    for name in (name for name in given if name in lines.forms):
        form, block = lines.forms[name], lines.part(flat, name)
        if form.is_density:
            densities.update(zip(lines.addresses(name), _densities(form, given[name]), strict=True))
        elif block.any() and not np.allclose(block, lines_from(form, given[name]), _SAME, 0):
            raise BnfitError(f"{name!r} is tied to another node, but is given other numbers.")
        else:
            block[...] = lines_from(form, given[name])
    lines.put_densities(densities, flat)
    blocks = _blocks_from_arrays(layout, {at: given[at] for at in given if at in layout.axes})
    return Parameters(layout.join(blocks), flat, densities)


def _densities(form: Any, given: Any) -> list[Density]:
    array, limits = np.array(given, object), form.declaration.limits
    are_densities = all(isinstance(each, Density) and each.bounds == limits for each in array.flat)
    if array.shape != form.block_shape[:-1] or not are_densities:
        raise BnfitError(
            f"{form.name!r} needs a density from bnfit.kde, with the node's bounds, for each row "
            f"of its parents: nested lists of the shape {form.block_shape[:-1]}."
        )
    return list(array.flat)


def continuous_from_model(lines: Lines, model: Any) -> tuple[dict[str, Floats], RowDensities]:
    """The model's lines by block, and its densities, matched by name."""
    blocks, densities = {}, RowDensities()
    for name in (name for name in model if name in lines.forms):
        node, form = model[name], lines.forms[name]
        if isinstance(node, GaussianNode):
            blocks[lines.owner[name]] = node.lines_for(form)
        elif isinstance(node, KdeNode):
            found = (node.densities[row] for row in node.order_for(form))
            densities.update(zip(lines.addresses(name), found, strict=True))
        else:
            raise different_family(node, form)
    return blocks, densities


def _blocks_from_arrays(layout: Layout, given: Mapping[str, Any]) -> dict[str, Floats]:
    """Full tables must have the declared form. One member of a tie may stand for all."""
    blocks, tables = {}, {}
    for name, numbers in given.items():
        if isinstance(numbers, Mapping) and name in layout.schemes:
            try:
                rows = as_array(name, layout.schemes[name].read(numbers))
            except TypeError:
                raise BnfitError(f"The leak and strengths of {name!r} must be numbers.") from None
            blocks[layout.owner[name]] = checked_rows(layout.schemes[name].compact, rows)
            if np.any(rows * (layout.multiplicity_of(name) == 0)):
                raise BnfitError(f"The rows of {name!r} must be 0 in the entries that are tied.")
        else:
            tables[name] = checked_rows(layout.axes[name], as_array(name, numbers))
    blocks = _contracted(layout, tables) | blocks
    if absent := [name for name in layout.blocks if name not in blocks]:
        raise BnfitError(f"There is no table for {listing(absent)}.")
    for name, table in tables.items():
        _require_same(layout, name, blocks[layout.owner[name]], table)
    return blocks


def blocks_from_model(
    layout: Layout, model: Any, only: Collection[str], exact: Collection[str] = ()
) -> dict[str, Floats]:
    """The model's tables, matched by name. One of another form gives the nearest block, unless it
    must be `exact`."""
    blocks, tables = {}, {}
    for name in (name for name in model if name in only):
        table = discrete_table(model, layout.axes[name])
        if has_like_rows(layout, name, table):
            rows = table.compact
            blocks[layout.owner[name]] = rows.rearranged(rows.probs, layout.schemes[name].compact)
        else:
            tables[name] = table.rearranged(table.probs, layout.axes[name])
    blocks = _contracted(layout, tables) | blocks
    for name in tables.keys() & exact:
        _require_same(layout, name, blocks.get(layout.owner[name]), tables[name])
    return blocks


def discrete_table(model: Any, wanted: Axes) -> Any:
    if not isinstance(table := model[wanted.name], Axes):
        raise different_family(table, wanted)
    return table


def has_like_rows(layout: Layout, name: str, table: Any) -> bool:
    scheme = layout.schemes.get(name)
    if (
        not isinstance(table, SharedTable)
        or scheme is None
        or type(scheme) is not type(table.scheme)
    ):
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


def _contracted(layout: Layout, tables: Mapping[str, Floats]) -> dict[str, Floats]:
    blocks: dict[str, Floats] = {}
    for name, table in tables.items():
        scheme, parents = layout.schemes.get(name), layout.axes[name].parents
        if isinstance(scheme, SymmetricJoint):
            if not parents or parents[0] not in tables:
                continue
            table = tables[parents[0]][:, None] * table
        blocks.setdefault(layout.owner[name], table if scheme is None else scheme.contract(table))
    return blocks


def _require_same(layout: Layout, name: str, block: Floats | None, table: Floats) -> None:
    if block is not table:
        scheme = layout.schemes.get(name)
        made = block if scheme is None or block is None else scheme.expand(block)
        if made is None or np.abs(made - table).max() > _SAME:
            raise BnfitError(
                f"The table given for {name!r} does not have the form that the network declares "
                "for it: its ties, or its noisy-OR or noisy-MAX."
            )
