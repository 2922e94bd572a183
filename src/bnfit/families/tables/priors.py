"""Each block's Dirichlet prior, from a fit's choices."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, listing
from bnfit.families.protocol.axes import row_strengths
from bnfit.families.protocol.estimator import Context
from bnfit.families.tables.cpd import Table
from bnfit.families.tables.dirichlet import Dirichlet, dirichlet_for
from bnfit.families.tables.importing import as_table, has_like_rows
from bnfit.families.tables.scheme import Scheme
from bnfit.families.tables.tied import Tied
from bnfit.priors.choices import Expert
from bnfit.priors.empirical_bayes import learn_priors
from bnfit.utils.arrays import Floats

if TYPE_CHECKING:
    from bnfit.families.tables.cpd_set import Tables

_LEAST_PAIRED = 0.1  # about the share of records that must have both a node and each parent


def first(cpds: "Tables", name: str, choice: Any, context: Context) -> Dirichlet | None:
    scope, owner, scheme = cpds.scopes[name], cpds.owner[name], cpds.schemes.get(name)
    is_mode, prior = context.estimate == "mode", None
    is_copy = scope.is_constant and scope.parents[-1:] == (f"{name}[t-1]",) and scheme is None
    if is_copy and name not in context.named:
        prior = Dirichlet("expert", np.broadcast_to(np.eye(scope.axes.shape[-1]), scope.axes.shape))
    elif isinstance(choice, Expert):
        tied = [name] if scheme else [at for at in cpds.sharing(name) if at in choice.strength]
        prior = Dirichlet("expert", sum(_from_expert(cpds, at, choice) for at in tied) / len(tied))
    elif isinstance(choice, Table):
        prior = _carried(cpds, owner, choice, context.estimate)
    else:
        choice = "laplace" if is_mode and isinstance(choice, str) and choice == "auto" else choice
        axes, cells = cpds.compact[owner], cpds.multiplicity_of(owner)
        prior = dirichlet_for(_for_block(choice, scheme), axes, cells)
    if prior is None:
        return None
    # Borrowing across rows would blur latent classes, and needs rows of like, observed cells.
    is_odd = scheme is not None and np.ndim(scheme.multiplicity) > 0
    if prior.kind == "auto" and (name in context.near_latent or is_odd):
        return replace(prior, kind="weak")
    if is_mode and prior.kind != "cv":
        _require_mode(owner, prior, cpds.multiplicity_of(owner))
    return prior


def at_strength(cpds: "Tables", name: str, strength: float, estimate: str) -> Dirichlet:
    """The "cv" prior. The mode takes one back from each cell, so there each has one more."""
    cells = cpds.multiplicity_of(name)
    even = cast(Dirichlet, dirichlet_for("perks", cpds.compact[name], cells)).pseudo_counts
    return Dirichlet("cv", (estimate == "mode") * cells + strength * even, strength)


def learned(
    cpds: "Tables",
    names: Collection[str],
    counts: Floats,
    complete: Mapping[str, float],
    workers: Workers,
) -> dict[str, Dirichlet]:
    """What "auto" makes of these blocks' counts."""
    priors, plain = {}, {}
    for name in names:
        block, scheme = cpds.statistics.part(counts, name), cpds.schemes.get(name)
        least = _LEAST_PAIRED ** (block.ndim / 2)
        if scheme is not None and scheme.cpd_class.has_hidden_parts:
            # Many weak causes, each pulled towards a half, would add up to a large effect.
            even = np.full(block.shape, 1 / block.shape[-1])
            pooled = block[1:].sum(axis=0) + even[0]
            even[1:] = pooled / pooled.sum()
            priors[name] = Dirichlet("auto", even, 1.0, "pooled")
        elif scheme is None and complete.get(name, math.inf) < least * block.sum():
            priors[name] = Dirichlet("weak", 1 / block.shape[-1])  # its counts are mostly guesses
        else:
            plain[name] = block
    found = learn_priors([*plain.values()], workers) if plain else ()
    return priors | {at: Dirichlet("auto", *each) for at, each in zip(plain, found, strict=True)}


def _for_block(choice: Any, scheme: Scheme | None) -> Any:
    """Pseudo-counts for a tied table's own cells: an entry takes the mean of its cells'."""
    if not isinstance(scheme, Tied) or isinstance(choice, str) or not isinstance(choice, Iterable):
        return choice
    if np.shape(np.array(choice, object)) == scheme.compact.shape:
        return choice
    given = cast(Dirichlet, dirichlet_for(choice, scheme.axes, 1.0)).pseudo_counts
    cells, block = np.broadcast_to(given, scheme.axes.shape).ravel(), np.empty(scheme.compact.shape)
    totals, times = (scheme.statistics(each, block, None) for each in (cells, np.ones(len(cells))))
    return totals / np.maximum(times, 1)


def _carried(cpds: "Tables", name: str, old: Table, estimate: str) -> Dirichlet:
    """The prior of the model that is being refitted. A new state takes 1/states."""
    if old.prior.kind == "cv":
        return at_strength(cpds, name, old.prior.strength or 1.0, estimate)
    new, counts = cpds.compact[name], np.asarray(old.compact.pseudo_counts)
    counts = old.compact.axes.embedded(counts, new, 1 / len(new.states))
    return replace(old.prior, pseudo_counts=counts)


def _from_expert(cpds: "Tables", name: str, expert: Expert) -> Floats:
    table, scheme = as_table(expert.model[name]), cpds.schemes.get(name)
    if scheme is None or has_like_rows(scheme, table):
        rows = table.compact if scheme else table
        axes = scheme.compact if scheme else cpds.scopes[name].axes
        strengths = row_strengths(expert.strength[name], rows.axes)
        return rows.axes.rearranged(strengths[..., None] * rows.probs, axes)
    sharing = cpds.sharing(name)
    blocks = cpds.imported({at: expert.model[at] for at in expert.model if at in sharing})
    if (block := blocks.get(cpds.owner[name])) is None:
        raise BnfitError(f"The expert needs tables for all of {listing(sharing)}.")
    return row_strengths(expert.strength[name], scheme.compact)[..., None] * block


def _require_mode(name: str, prior: Dirichlet, multiplicity: Floats | float) -> None:
    counts, cells = np.broadcast_arrays(prior.pseudo_counts, multiplicity)
    judged = (counts > 0) if prior.kind == "expert" else (cells > 0)
    if (least := (counts[judged] / cells[judged]).min()) < 1:
        raise BnfitError(
            f"The posterior has no mode where pseudo-counts are below 1, and {name!r} has "
            f"{least:.3g}. Use estimate='mean', or a stronger prior."
        )
