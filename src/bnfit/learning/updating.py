"""`update` and `merge`: more records for a model, and one model from several."""

from collections.abc import Iterable, Sequence
from typing import Any

from bnfit.errors import BnfitError, listing, require_choice, require_number
from bnfit.learning.data.dataset import grown
from bnfit.learning.data.stored_statistics import StoredStatistics
from bnfit.learning.fitting import fit_with
from bnfit.learning.options import FitOptions
from bnfit.model.model import Model, fitted, showable_latent
from bnfit.network.static import Network
from bnfit.priors.choices import DEFAULT, Default, Prior
from bnfit.records.schema.categories import UnknownStateError
from bnfit.records.schema.states import refuse_lookalikes
from bnfit.utils.labels import extended, number_in


def updated(
    model: Model, data: Any, fading: float, weights: str | None, unknown: str | None, **options: Any
) -> Model:
    history, network = fitted(model).history, model.network
    unknown = history.settings.unknown if unknown is None else unknown
    require_choice("unknown", unknown, ("error", "missing", "add"))
    stored = StoredStatistics(model, require_number("fading", fading, 0, 1))
    options |= {} if unknown == "add" else {"unknown": unknown}
    options |= {} if weights is None else {"weights": weights}
    refit = FitOptions.of(model, keeps_strength=True, **options)
    optional = [node for node in showable_latent(model) if node not in history.census.ignored]
    refit.reading = refit.reading.showing(optional)._replace(inferred=history.census.inferred)
    discrete = [node for node in network.nodes if not network.declaration(node).reads_numbers]
    try:
        return fit_with(refit, data, [stored], discrete if unknown == "add" else [])
    except UnknownStateError as error:
        advice = "To make it a new state of the model, use unknown='add'."
        raise BnfitError(f"{error} {advice}") from None


def merge(models: Iterable[Model], *, prior: Prior | Default = DEFAULT) -> Model:
    """The fit of all the models' records together, from their statistics alone.

    Args:
        models: Fitted models with one graph and no latent node. They may have seen other states.
        prior: As for `fit`; by default the models' own.

    Returns:
        A new fitted model.

    Examples:
        >>> import bnfit
        >>> north = bnfit.fit("a -> b", {"a": [0, 1], "b": [0, 1]}, prior=None)
        >>> south = bnfit.fit("a -> b", {"a": [1, 1], "b": [0, 1]}, prior=None)
        >>> bnfit.merge([north, south])["a"].probs.tolist()
        [0.25, 0.75]
    """
    models = list(models) if isinstance(models, Iterable) and not isinstance(models, Model) else []
    if not models:
        raise BnfitError("merge takes a list of fitted models.")
    # A cross-validated strength is that of the model with the most records.
    lead = max(models, key=lambda model: fitted(model).history.trace.records)
    if len(models) > 1 and (latent := [node for model in models for node in model.latent]):
        raise BnfitError(
            f"Models with the latent {latent[0]!r} cannot be merged: their classes were learned "
            "apart, and need not correspond. Update one of them with the others' records."
        )
    for model in models:
        _require_alike(models[0], model, prior is DEFAULT)
    changes = {} if prior is DEFAULT else {"prior": prior}
    options = FitOptions.of(lead, keeps_strength=True, **changes)
    if options.is_cross_validated:
        raise BnfitError("Cross-validation needs the records. Merge under another prior.")
    network = models[0].network
    for node in network.nodes:
        inferred = (at.network for at in models if node in fitted(at).history.census.inferred)
        states = {state for each in inferred for state in each.states(node) or ()}
        refuse_lookalikes(node, sorted(states))
    for other in (model.network for model in models[1:]):
        network = grown(network, {at: _new_states(at, network, other) for at in network.nodes})
    return fit_with(options.changed(network=network), [], [*map(StoredStatistics, models)])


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
    for state in new:
        if (number := number_in(state)) is not None and number in numbers:
            refuse_lookalikes(node, [numbers[number], state])
    return new


def _require_alike(first: Model, other: Model, with_priors: bool) -> None:
    ours, theirs = (_outline(model, with_priors) for model in (first, other))
    different = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    for name in () if different else first:
        cpd = first[name]
        is_given = with_priors and cpd.prior is not None and cpd.prior.kind in ("counts", "expert")
        if (cpd.is_frozen or is_given) and not cpd.agrees_with(other[name]):
            different.append(("frozen numbers" if cpd.is_frozen else "prior", name))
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


def _outline(model: Model, with_priors: bool) -> dict[tuple[str, ...], object]:
    network, settings = model.network, fitted(model).history.settings
    outline: dict[tuple[str, ...], object] = {}
    for name in network.tables:
        prior = model[name].prior
        outline["parents", name] = set(network.parents(name))
        outline["family", name] = network.declaration(name).signature
        is_learned = prior is not None and prior.kind in ("auto", "weak")
        outline["prior", name] = with_priors and prior and (is_learned or prior.name)
    return outline | {
        ("ties",): set(map(frozenset, network.ties)),
        ("frozen nodes",): set(settings.frozen),
        ("estimate",): settings.estimate,
    }
