"""`update` and `merge`: more records for a model, and one model from several."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bnfit.errors import BnfitError, listing, require_choice, require_number
from bnfit.families.gaussian.cpd import least_squares, parameters_of
from bnfit.families.tables.binned import Binned
from bnfit.families.tables.cpd import extended
from bnfit.learning.data.dataset import grown
from bnfit.learning.data.stored_statistics import Past
from bnfit.learning.options import history_of, recipe_of
from bnfit.learning.running import run
from bnfit.model.model import Model, showable_latent
from bnfit.network.static import Network
from bnfit.priors.choices import DEFAULT, Default, Prior
from bnfit.records.schema.categories import UnknownStateError
from bnfit.records.schema.states import refuse_lookalikes
from bnfit.utils.labels import number_in


def updated(
    model: Model, data: Any, fading: float, weights: str | None, unknown: str | None, **options: Any
) -> Model:
    settings, network = history_of(model).settings, model.network
    unknown = settings.unknown if unknown is None else unknown
    require_choice("unknown", unknown, ("error", "missing", "add"))
    past = Past(model, require_number("fading", fading, 0, 1))
    recipe = recipe_of(
        model,
        keeps_strength=True,
        unknown=settings.unknown if unknown == "add" else unknown,
        threads=options.pop("threads"),
        **({} if weights is None else {"weights": weights}),
    )
    census = history_of(model).census
    optional = [node for node in showable_latent(model) if node not in census.ignored]
    recipe = replace(recipe, optional=optional, inferred=census.inferred)
    growing = [
        node
        for node in (network.nodes if unknown == "add" else ())
        if network.states(node) and not isinstance(network.declaration(node), Binned)
    ]
    try:
        return run(recipe, data, [past], growing, **options)
    except UnknownStateError as error:
        raise BnfitError(
            f"{error} To make it a new state of the model, use unknown='add'."
        ) from None


def merge(models: Iterable[Model], *, prior: Prior | Default = DEFAULT) -> Model:
    """The fit of all the models' records together, from their statistics alone.

    They must have one graph, but may have seen different states. `prior` is by default theirs.
    """
    models = list(models) if isinstance(models, Iterable) and not isinstance(models, Model) else []
    if not models:
        raise BnfitError("merge takes a list of fitted models.")
    # A cross-validated strength is that of the model with the most records.
    lead = max(models, key=lambda model: history_of(model).trace.records)
    if len(models) > 1 and (latent := [node for model in models for node in model.latent]):
        raise BnfitError(
            f"Models with the latent {latent[0]!r} cannot be merged: their classes were learned "
            "apart, and need not correspond. Update one of them with the others' records."
        )
    for model in models:
        _require_alike(models[0], model, prior is DEFAULT)
    recipe = recipe_of(lead, keeps_strength=True, **({} if prior is DEFAULT else {"prior": prior}))
    if "cv" in (each for each in recipe.priors.values() if isinstance(each, str)):
        raise BnfitError("Cross-validation needs the records. Merge under another prior.")
    network = models[0].network
    for node in network.nodes:
        inferred = (at.network for at in models if node in history_of(at).census.inferred)
        refuse_lookalikes(
            node, sorted({state for at in inferred for state in at.states(node) or ()})
        )
    for other in (model.network for model in models[1:]):
        network = grown(network, {at: _new_states(at, network, other) for at in network.nodes})
    return run(replace(recipe, network=network), [], [*map(Past, models)])


def _new_states(node: str, network: Network, other: Network) -> Sequence[str]:
    """Spellings match as values match states. What is left must not look like more of those."""
    ours, theirs = network.states(node) or (), other.states(node) or ()
    new = extended(ours, theirs)[len(ours) :]
    if min(len(ours), len(new)) > 1 and len(new) == len(theirs):
        raise BnfitError(
            f"The models share no state of {node!r}: one has {listing(ours)}, and another "
            f"{listing(theirs)}. Fit them with the same declared states."
        )
    numbers = {number_in(state): state for state in ours}
    for state in (
        each for each in new if number_in(each) is not None and number_in(each) in numbers
    ):
        refuse_lookalikes(node, [numbers[number_in(state)], state])
    return new


def _require_alike(first: Model, other: Model, with_priors: bool) -> None:
    ours, theirs = (_outline(model, with_priors) for model in (first, other))
    different = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    for name in () if different else first:
        is_frozen, prior = name in history_of(first).settings.frozen, first[name].prior
        is_given = with_priors and prior is not None and prior.kind in ("counts", "expert")
        if (is_frozen or is_given) and not _same_numbers(first[name], other[name], is_frozen):
            different.append(("frozen numbers" if is_frozen else "prior", name))
    if different:
        what, *nodes = different[0]
        advice = {
            "prior": " Say which to use with prior=.",
            "family": " Bins must have the same edges, so give those before fitting.",
        }
        raise BnfitError(
            f"The models differ in the {what}{f' of {listing(nodes)}' * bool(nodes)}, and so "
            f"cannot be merged.{advice.get(what, '')}"
        )


def _same_numbers(ours: Any, theirs: Any, is_frozen: bool) -> bool:
    """Those of the tables themselves, or else those of their priors."""
    if ours.states:
        ours, theirs = ours.compact, theirs.compact
        one, other = (each.probs if is_frozen else each.pseudo_counts for each in (ours, theirs))
        return one.size == other.size and np.allclose(one, theirs.rearranged(other, ours))
    if ours.is_density:
        pairs = zip(
            ours.densities, map(theirs.densities.__getitem__, theirs.order_for(ours)), strict=True
        )
        return all(np.array_equal(one.grid(), other.grid()) for one, other in pairs)
    lines = ours.lines, theirs.lines_for(ours)
    if not is_frozen:  # an expert's line, whose squared residuals show its strength too
        lines = (
            least_squares(ours.prior.moments),
            least_squares(theirs.moments_for(theirs.prior.moments, ours)),
        )
    return np.allclose(parameters_of(lines[0]), parameters_of(lines[1]))


def _outline(model: Model, with_priors: bool) -> dict[tuple[str, ...], object]:
    network, settings = model.network, history_of(model).settings
    outline: dict[tuple[str, ...], object] = {}
    for name in network.tables:
        declared, prior = network.declaration(name), model[name].prior
        options = {
            at: each
            for at, each in vars(declared).items()
            if at not in ("states", "typical", "bins", "method")
        }
        if network.pools_under(name) is not None:
            options["tie_rows"] = network.pools_under(name)
        outline["parents", name] = set(network.parents(name))
        outline["family", name] = type(declared), options
        is_learned = prior is not None and prior.kind in ("auto", "weak")
        outline["prior", name] = with_priors and prior and (is_learned or prior.name)
    return outline | {
        ("ties",): set(map(frozenset, network.ties)),
        ("frozen nodes",): set(settings.frozen),
        ("estimate",): settings.estimate,
    }
