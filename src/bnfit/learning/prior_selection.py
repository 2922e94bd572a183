"""Each block's prior, from a recipe's choices."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, listing, require_number
from bnfit.families.continuous import Form
from bnfit.families.gaussian.cpd import (
    GaussianNode,
    NormalInverseGamma,
    different_family,
    least_squares,
)
from bnfit.families.tables.scheme import Scheme
from bnfit.families.tables.tied import Tied
from bnfit.learning.options import Recipe
from bnfit.model.model import Model
from bnfit.parameters.importing import blocks_from_model, discrete_table, has_like_rows
from bnfit.parameters.layout import Layout
from bnfit.priors.choices import BDeu, Expert
from bnfit.priors.dirichlet import LEARNED, Dirichlet, dirichlet_for, row_strengths
from bnfit.priors.empirical_bayes import learn_priors
from bnfit.priors.normal import expert_prior, weak_prior
from bnfit.utils.arrays import Floats

_LEAST_PAIRED = 0.1  # about the share of records that must show a node together with each parent


def first_priors(recipe: Recipe, layout: Layout) -> dict[str, Dirichlet]:
    """By owner, so that tied tables take their prior once. Those to be learned begin weak."""
    is_mode, priors = recipe.settings.estimate == "mode", {}
    near_latent = set(layout.owners(layout.network.with_children(recipe.settings.latent)))
    for name, choice in _choices_by_owner(recipe, layout, layout.axes).items():
        owner, scheme = layout.owner[name], layout.schemes.get(name)
        prior: Dirichlet | None
        if name not in recipe.named_priors and _is_static(layout, name):
            axes = layout.axes[name]
            prior = Dirichlet("expert", np.broadcast_to(np.eye(len(axes.states)), axes.shape))
        elif isinstance(choice, Expert):
            tied = layout.sharing([name]) if layout.network.ties and scheme is None else [name]
            believed = [_from_expert(choice, layout, at) for at in tied if at in choice.strength]
            prior = Dirichlet(
                "expert", sum(each.pseudo_counts for each in believed) / len(believed)
            )
        elif isinstance(choice, Dirichlet):
            prior = _carried(choice, recipe, layout, owner)
        else:
            is_auto = isinstance(choice, str) and choice == "auto"
            choice = "laplace" if is_auto and is_mode else choice
            choice = choice if scheme is None else _for_block(choice, scheme)
            prior = dirichlet_for(choice, layout.blocks[owner], layout.multiplicity_of(owner))
        if prior is None:
            continue
        # Borrowing across rows would blur latent classes, and needs rows of like, observed cells.
        is_odd = scheme is not None and np.ndim(scheme.multiplicity) > 0
        if prior.kind == "auto" and (owner in near_latent or is_odd):
            prior = replace(prior, kind="weak")
        elif is_mode and prior.kind != "cv":
            _require_mode(owner, prior, layout)
        priors[owner] = prior
    return priors


def _is_static(layout: Layout, name: str) -> bool:
    """Whether this table copies the last state of a node that its file says never changes."""
    note, last = layout.network.notes.get(name), layout.axes[name].parents[-1:]
    is_marked = note is not None and "static" in (note.marks or ())
    return is_marked and last == (f"{name}[t-1]",) and name not in layout.schemes


def normal_priors(
    recipe: Recipe, layout: Layout, moments: Floats, usual: Floats
) -> dict[str, NormalInverseGamma]:
    """By owner. Any choice but an expert, or no prior, gives a Gaussian node the weak one."""
    lines, priors = layout.lines, {}
    for name, choice in _choices_by_owner(recipe, layout, lines.forms).items():
        form, owner = lines.forms[name], lines.owner[name]
        if isinstance(choice, Iterable) and not isinstance(choice, str):
            raise BnfitError(f"{name!r} is continuous, and so takes no pseudo-counts.")
        if form.is_density or choice is None or choice in (0, BDeu(0)):
            continue
        seen = lines.part(moments, name), lines.part(usual, name)
        if isinstance(choice, NormalInverseGamma):
            priors[owner] = _carried_normal(cast(Model, recipe.start)[name], form, *seen)
        elif isinstance(choice, Expert):
            if not isinstance(node := choice.model[name], GaussianNode):
                raise different_family(node, form)
            strengths = row_strengths(choice.strength[name], node.rows)
            by_row = node.rows.rearranged(
                np.broadcast_to(strengths, node.unseen.shape)[..., None], form.rows
            )
            believed = node.lines_for(form)
            priors[owner] = expert_prior(believed, *seen, by_row[..., 0])
        else:
            if not isinstance(choice, str | BDeu):
                require_number("A prior that is not a name, a BDeu, an Expert or a dict", choice)
            kind = "auto" if choice in LEARNED else "weak"
            priors[owner] = weak_prior(kind, *seen)
    return priors


def _for_block(choice: Any, scheme: Scheme) -> Any:
    """Pseudo-counts for a tied table's own cells: an entry takes the mean of its cells'."""
    if not isinstance(scheme, Tied) or isinstance(choice, str) or not isinstance(choice, Iterable):
        return choice
    if (
        not isinstance(choice, Mapping)
        and np.shape(np.array(choice, object)) == scheme.compact.shape
    ):
        return choice
    given = cast(Dirichlet, dirichlet_for(choice, scheme.axes, 1.0)).pseudo_counts
    cells, block = np.broadcast_to(given, scheme.axes.shape).ravel(), np.empty(scheme.compact.shape)
    totals, times = (scheme.statistics(each, block, None) for each in (cells, np.ones(len(cells))))
    return totals / np.maximum(times, 1)


def at_strength(strength: float, layout: Layout, name: str, estimate: str) -> Dirichlet:
    """The "cv" prior. The mode takes one back from each cell, so there each has one more."""
    cells = layout.multiplicity_of(name)
    even = cast(Dirichlet, dirichlet_for("perks", layout.blocks[name], cells)).pseudo_counts
    return Dirichlet("cv", (estimate == "mode") * cells + strength * even, strength)


def learned_priors(
    layout: Layout,
    names: Sequence[str],
    counts: Floats,
    whole: Mapping[str, float],
    workers: Workers,
) -> dict[str, Dirichlet]:
    """What "auto" makes of these blocks' counts. `whole` is as `History.inexact`."""
    priors, plain = {}, {}
    for name in names:
        block, scheme = layout.part(counts, name), layout.schemes.get(name)
        even = np.full(block.shape, 1 / block.shape[-1])
        if scheme is not None and scheme.has_hidden_parts:
            # Many weak causes, each pulled towards a half, would add up to a large effect.
            pooled = block[1:].sum(axis=0) + even[0]
            even[1:] = pooled / pooled.sum()
            priors[name] = Dirichlet("auto", even, 1.0, "pooled")
        elif (
            scheme is None
            and whole.get(name, math.inf) < _LEAST_PAIRED ** (block.ndim / 2) * block.sum()
        ):
            priors[name] = Dirichlet("weak", 1 / block.shape[-1])  # its counts are mostly guesses
        else:
            plain[name] = block
    return priors | dict(
        zip(plain, learn_priors([*plain.values()], workers) if plain else (), strict=True)
    )


def _carried(prior: Dirichlet, recipe: Recipe, layout: Layout, name: str) -> Dirichlet:
    """The prior of the model that is being refitted. A new state takes 1/states."""
    if prior.kind == "cv":
        return at_strength(prior.strength or 1.0, layout, name, recipe.settings.estimate)
    old, new = cast(Model, recipe.start)[name].compact, layout.blocks[name]
    counts = np.broadcast_to(prior.pseudo_counts, old.shape)
    return replace(prior, pseudo_counts=old.embedded(counts, new, 1 / len(new.states)))


def _carried_normal(
    node: GaussianNode, form: Form, seen: Floats, usual: Floats
) -> NormalInverseGamma:
    """An expert's, over the columns as they are now. A new row takes the weak prior."""
    prior = cast(NormalInverseGamma, node.prior)
    moments = node.moments_for(prior.moments, form)
    lines, strengths = least_squares(moments), moments[..., 0]
    lines[..., 0] /= np.where(strengths > 0, strengths, 1.0)
    believed, weak = expert_prior(lines, seen, usual, strengths), weak_prior("weak", seen, usual)
    moments = np.where(strengths[..., None] > 0, believed.moments, weak.moments)
    return NormalInverseGamma("expert", moments, np.where(strengths > 0, strengths, weak.freedom))


def _choices_by_owner(recipe: Recipe, layout: Layout, tables: Iterable[str]) -> Mapping[str, Any]:
    """One table for each block that is not frozen: the one whose prior was named, if any."""
    frozen = set(layout.sharing(recipe.settings.frozen))
    groups: dict[str, list[str]] = {}
    for name in (name for name in tables if name not in frozen):
        groups.setdefault(layout.owner[name], []).append(name)
    choices = {}
    for names in groups.values():
        if len(names) > 1:
            by_expert = [name for name in names if isinstance(recipe.priors[name], Expert)]
            named = [name for name in names if name in recipe.named_priors]
            kinds = {name in by_expert or repr(recipe.priors[name]) for name in named}
            if len(kinds) > 1:
                raise BnfitError(f"{listing(named)} are tied, and so take one prior. Name it once.")
            names = named or by_expert or names
        choices[names[0]] = recipe.priors[names[0]]
    return choices


def _from_expert(expert: Expert, layout: Layout, name: str) -> Dirichlet:
    table, scheme = discrete_table(expert.model, layout.axes[name]), layout.schemes.get(name)
    if scheme is None or has_like_rows(layout, name, table):
        rows, axes = (
            (table, layout.axes[name]) if scheme is None else (table.compact, scheme.compact)
        )
        strengths = row_strengths(expert.strength[name], rows)
        return Dirichlet("expert", rows.rearranged(strengths[..., None] * rows.probs, axes))
    block = blocks_from_model(layout, expert.model, only=layout.sharing([name])).get(
        layout.owner[name]
    )
    if block is None:
        raise BnfitError(f"The expert needs tables for all of {listing(layout.sharing([name]))}.")
    strengths = row_strengths(expert.strength[name], scheme.compact)
    return Dirichlet("expert", strengths[..., None] * block)


def _require_mode(name: str, prior: Dirichlet, layout: Layout) -> None:
    counts, cells = np.broadcast_arrays(prior.pseudo_counts, layout.multiplicity_of(name))
    judged = (counts > 0) if prior.kind == "expert" else (cells > 0)
    if (least := (counts[judged] / cells[judged]).min()) < 1:
        raise BnfitError(
            f"The posterior has no mode where pseudo-counts are below 1, and {name!r} has "
            f"{least:.3g}. Use estimate='mean', or a stronger prior."
        )
