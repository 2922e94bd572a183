"""The options of a fit, checked before any record is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnfit.engine.discrete.elimination_order import MAX_CELLS
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, listing, require_choice, require_number, require_whole
from bnfit.model.history import TREATMENTS, History, Settings
from bnfit.model.model import Model, blocks_of, continuous_of, learned_of
from bnfit.network.coercion import NetworkLike, as_network
from bnfit.network.static import Network
from bnfit.parameters.continuous_layout import Lines
from bnfit.parameters.tying import axes_of, schemes_of
from bnfit.priors.choices import DEFAULT, NAMED, OTHERS, BDeu, Expert, checked_name
from bnfit.priors.dirichlet import Dirichlet, expert_strengths
from bnfit.records.encoded import Records, code_records
from bnfit.records.schema.states import never_shown
from bnfit.records.selection import ReadOptions
from bnfit.records.totals import DataTotals

MAX_ITER = 10_000

_LATENT_STARTS = 20
_TOLERANCE, _LATENT_TOLERANCE = 1e-8, 1e-10


@dataclass(frozen=True)
class Recipe:
    network: Network
    settings: Settings
    priors: Mapping[str, Any]  # for each table
    named_priors: frozenset[str]  # the tables whose prior was given by name
    start: Model | None
    restarts: int
    max_iter: int
    tol: float
    seed: int
    threads: int | None
    may_lack_weights: bool = False
    is_refit: bool = False  # by a call that takes its options from a model, not from the user
    optional: Sequence[str] = ()
    inferred: Sequence[str] = ()

    @property
    def unconverged(self) -> str:
        if self.is_refit:
            return f"EM stopped after {self.max_iter:,} steps, before it converged."
        return (
            f"EM stopped at max_iter={self.max_iter} before it converged. Raise max_iter, or go "
            "on from a fitted model with start=."
        )

    @property
    def reading(self) -> ReadOptions:
        given = self.settings
        return ReadOptions(
            [node for node in given.latent if node not in self.optional],
            given.weights,
            given.unknown,
            given.sequence,
            given.time,
            self.may_lack_weights,
            takes_unknown=not self.is_refit,
            optional=self.optional,
            inferred=self.inferred,
        )

    def read(self, data: Any, workers: Workers) -> Records:
        """All the records at once."""
        if isinstance(data, Records):
            return data
        return code_records(self.network, data, workers, self.reading)

    def require_shown(self, totals: DataTotals) -> None:
        totals.require_some_known()
        held = {*(self.start or ()), *(name for group in self.network.ties for name in group)}
        for node in self.network.nodes if totals.summary.weight else ():
            if node in totals.unshown - held and not isinstance(self.priors[node], Expert):
                raise never_shown(node, totals.gaps[node])
        if totals.summary.weight and not totals.used:
            raise BnfitError(
                "Every record has a gap, so missing='drop' leaves none. Use missing='em'."
            )


def make_recipe(
    network: NetworkLike,
    *,
    prior: Any = DEFAULT,
    estimate: str = "mean",
    missing: str = "em",
    weights: str | None = None,
    latent: Sequence[str] = (),
    unknown: str = "error",
    start: Model | None = None,
    frozen: Sequence[str] = (),
    restarts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    sequence: str | None = None,
    time: str | None = None,
    approximate: bool | float = False,
    **unexpected: object,
) -> Recipe:
    if unexpected:
        raise BnfitError(
            f"There is no option {listing(unexpected)} here. It takes those of fit but for memory, "
            "online and scheduler, since it holds all the records."
        )
    network = _with_states_of(start, as_network(network)).with_states({})
    require_choice("estimate", estimate, ("mean", "mode"))
    require_choice("missing", missing, TREATMENTS)
    latent = network.find_all((*network.latent, *network.find_all(latent)))
    frozen = network.find_tables(frozen)
    if not isinstance(approximate, bool):
        approximate = require_number(
            "approximate, unless True or False,", approximate, 1, MAX_CELLS
        )
    settings = Settings(
        estimate, missing, unknown, weights, latent, frozen, sequence, time, approximate
    )
    priors, named = _priors_by_node(network, network.prior if prior is DEFAULT else prior)
    experts = {id(each.model): each.model for each in priors.values() if isinstance(each, Expert)}
    for model in experts.values():
        network = _with_states_of(model, network)
    _require_sound(network, settings, start)
    if restarts is None:
        restarts = _LATENT_STARTS if latent and start is None else 1
    if tol is None:
        tol = _LATENT_TOLERANCE if latent else _TOLERANCE
    return Recipe(
        network,
        settings,
        priors,
        named,
        start,
        restarts=max(require_whole("restarts", restarts, 0), 1),
        max_iter=require_whole("max_iter", max_iter, 1),
        tol=require_number("tol", tol),
        seed=require_whole("seed", seed, 0),
        threads=None if threads is None else require_whole("threads", threads, 1),
    )


def history_of(model: Model) -> History:
    return learned_of(model).history


def recipe_of(model: Model, keeps_strength: bool = False, **changes: Any) -> Recipe:
    """How to fit a model again, from where it stands. A learned prior is learned again, unless
    it is cross-validated and `keeps_strength`."""
    settings, priors = history_of(model).settings, {}
    for table in (*blocks_of(model), *continuous_of(model)):
        is_pooled = model.network.pools_under(table.name) is not None
        priors[table.name] = _as_chosen(table.prior, keeps_strength, is_pooled)
    options: dict[str, Any] = vars(settings) | {"prior": priors, "start": model}
    recipe = make_recipe(model, **options | changes)
    return replace(
        recipe,
        may_lack_weights="weights" not in changes,
        is_refit="max_iter" not in changes,
        optional=history_of(model).census.shown_latent,
    )


def _as_chosen(prior: Any, keeps_strength: bool, is_pooled: bool) -> Any:
    """By its name where it has one, since other records may bring other states, or rows to pool."""
    if not isinstance(prior, Dirichlet):
        return prior and {"auto": "auto", "weak": "laplace"}.get(prior.kind, prior)
    if prior.kind in ("number", "bdeu"):
        return BDeu(prior.strength or 0.0) if prior.kind == "bdeu" else prior.strength
    if prior.kind == "cv" and keeps_strength:
        return prior
    if prior.kind in (*NAMED, "weak"):
        return "auto" if prior.kind == "weak" else prior.kind
    counts = np.asarray(prior.pseudo_counts)
    return counts.reshape(-1, counts.shape[-1]).mean(axis=0) if is_pooled else prior


def _priors_by_node(network: Network, prior: Any) -> tuple[dict[str, Any], frozenset[str]]:
    named = dict(prior) if isinstance(prior, Mapping) else {}
    if not isinstance(prior, Mapping):
        others = prior
    else:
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


def _with_states_of(model: Any, network: Network) -> Network:
    if model is None:
        return network
    if not isinstance(model, Model):
        raise BnfitError(f"start must be a Model, not a {type(model).__name__}.")
    if set(model.network.nodes).isdisjoint(network.nodes):
        raise BnfitError("The model given as start has none of the network's nodes.")
    for node in set(model.network.nodes).intersection(network.nodes):
        ours, theirs = (
            getattr(at.declaration(node), "edges", None) for at in (network, model.network)
        )
        if ours and theirs and not _are_close(ours[1:-1], theirs[1:-1]):
            raise BnfitError(
                f"The bins of {node!r} are cut at {listing(ours[1:-1])} in the network, but at "
                f"{listing(theirs[1:-1])} in the model given. They must be the same."
            )
    return network.completed(
        {node: model.network.declaration(node) for node in model.network.nodes}
    )


def _are_close(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=1e-12, atol=0)


def _require_sound(network: Network, settings: Settings, start: Model | None) -> None:
    held = set(() if start is None else start)
    held.update(name for group in network.ties if not held.isdisjoint(group) for name in group)
    if lacking := [node for node in settings.frozen if node not in held]:
        raise BnfitError(f"To freeze {listing(lacking)}, give a start model that holds its table.")
    if settings.latent and settings.missing != "em":
        raise BnfitError(
            f"missing={settings.missing!r} cannot learn the latent {listing(settings.latent)}. "
            "Use missing='em'."
        )
    for node in settings.latent:
        if node in network.undecided:
            raise BnfitError(
                f"The latent node {node!r} needs states. Declare it as Latent(k), with k classes."
            )
    if len(settings.latent) == len(network.nodes):
        raise BnfitError("Every node is latent, so there is nothing to learn from.")
    if not network.undecided:
        Lines(network)
        schemes_of(network, axes_of(network))  # refuses what is too large, or does not line up
