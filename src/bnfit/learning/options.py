"""The options of a fit, as one value. They are checked before any record is read."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from bnfit.engine.discrete.elimination_order import MAX_CELLS
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import (
    BnfitError,
    listing,
    never_shown,
    require_choice,
    require_number,
    require_whole,
)
from bnfit.model.history import TREATMENTS, Settings
from bnfit.model.model import Model, fitted
from bnfit.network.coercion import as_network
from bnfit.network.static import Network
from bnfit.parameters.layout import Layout
from bnfit.priors.choices import DEFAULT, Expert, priors_by_table
from bnfit.records.encoded import Records, code_records
from bnfit.records.selection import ReadOptions
from bnfit.records.totals import DataTotals

MAX_ITER = 10_000
MEMORY = 8.0

_LATENT_STARTS = 20
_TOLERANCE, _LATENT_TOLERANCE = 1e-8, 1e-10


@dataclass
class FitOptions:
    """`fit` describes them. The network is completed by any `start` and experts."""

    network: Network
    prior: Any = DEFAULT
    estimate: str = "mean"
    missing: str = "em"
    weights: str | None = None
    latent: Sequence[str] = ()
    unknown: str = "error"
    start: Model | None = None
    frozen: Sequence[str] = ()
    restarts: int | None = None
    max_iter: int = MAX_ITER
    tol: float | None = None
    seed: int = 0
    threads: int | None = None
    sequence: str | None = None
    time: str | None = None
    approximate: bool | float = False
    online: bool = False
    memory: float = MEMORY
    scheduler: str | None = None
    is_refit: bool = field(default=False, init=False)
    """Whether they come from a fitted model, in a call that has no such options of its own."""

    def __post_init__(self) -> None:
        network = _completed(as_network(self.network), self.start).with_states({})
        require_choice("estimate", self.estimate, ("mean", "mode"))
        require_choice("missing", self.missing, TREATMENTS)
        self.latent = network.find_all((*network.latent, *network.find_all(self.latent)))
        self.frozen = network.find_tables(self.frozen)
        if not isinstance(self.approximate, bool):
            what = "approximate, unless True or False,"
            self.approximate = require_number(what, self.approximate, 1, MAX_CELLS)
        self.prior = network.prior if self.prior is DEFAULT else self.prior
        self.priors, self.named_priors = priors_by_table(self.prior, network)
        experts = (each.model for each in self.priors.values() if isinstance(each, Expert))
        for model in {id(model): model for model in experts}.values():
            network = _completed(network, model)
        self.network = network
        self._require_sound()
        starts = _LATENT_STARTS if self.latent and self.start is None else 1
        starts = require_whole("restarts", starts if self.restarts is None else self.restarts, 0)
        self.starts = max(starts, 1)
        tolerance = _LATENT_TOLERANCE if self.latent else _TOLERANCE
        self.tolerance = require_number("tol", tolerance if self.tol is None else self.tol)
        self.max_iter = require_whole("max_iter", self.max_iter, 1)
        self.seed = require_whole("seed", self.seed, 0)
        self.threads = None if self.threads is None else require_whole("threads", self.threads, 1)
        self.memory = require_number("memory, in GB,", self.memory)
        index_columns = self.sequence, self.time
        self.reading = ReadOptions(self.latent, self.weights, self.unknown, *index_columns)

    @staticmethod
    def in_memory(network: Any, **options: Any) -> "FitOptions":
        """For a call that holds all the records, and passes its other arguments on."""
        known = {each.name for each in fields(FitOptions) if each.init}
        if unexpected := options.keys() - (known - {"online", "memory", "scheduler"}):
            raise BnfitError(
                f"There is no option {listing(sorted(unexpected))} here. It takes those of fit but "
                "for memory, online and scheduler, since it holds all the records."
            )
        return FitOptions(network, **options)

    @staticmethod
    def of(model: Model, keeps_strength: bool = False, **changes: Any) -> "FitOptions":
        """How to fit a model again, from where it stands.

        A learned prior is learned again, unless it is cross-validated and `keeps_strength`.
        """
        history = fitted(model).history
        prior = {cpd.name: cpd.prior_choice(keeps_strength) for cpd in model.state.blocks()}
        options: dict[str, Any] = vars(history.settings) | {"start": model, "prior": prior}
        refit = FitOptions(as_network(model), **options | changes)
        refit.is_refit = "max_iter" not in changes
        reading = refit.reading._replace(
            may_lack_weights="weights" not in changes, takes_unknown=False
        )
        refit.reading = reading.showing(history.census.shown_latent)
        return refit

    def changed(self, **checked: Any) -> "FitOptions":
        changed = copy.copy(self)
        vars(changed).update(checked)
        return changed

    @property
    def settings(self) -> Settings:
        """Those that a model keeps."""
        return Settings(**{each.name: getattr(self, each.name) for each in fields(Settings)})

    def read(self, data: Any, workers: Workers) -> Records:
        """All the records at once."""
        if isinstance(data, Records):
            return data
        return code_records(self.network, data, workers, self.reading)

    def priors_by_block(self, layout: Layout, frozen: Collection[str]) -> dict[str, Any]:
        """One table for each block that is not frozen: the one whose prior was named, if any."""
        blocks: dict[str, list[str]] = {}
        for name in (name for name in layout.owner if name not in frozen):
            blocks.setdefault(layout.owner[name], []).append(name)
        choices = {}
        for names in blocks.values():
            if len(names) > 1:
                by_expert = [name for name in names if isinstance(self.priors[name], Expert)]
                named = [name for name in names if name in self.named_priors]
                if len({name in by_expert or repr(self.priors[name]) for name in named}) > 1:
                    raise BnfitError(
                        f"{listing(named)} are tied, and so take one prior. Name it once."
                    )
                names = named or by_expert or names
            choices[names[0]] = self.priors[names[0]]
        return choices

    @property
    def provisional(self) -> dict[str, dict[str, Any]]:
        """`Family.provisional`, of the nodes that have any."""
        frozen, declared = self._tied_to(self.frozen), self.network.declaration
        found = {at: declared(at).provisional() for at in self.network.nodes if at not in frozen}
        return {node: options for node, options in found.items() if options}

    @property
    def is_cross_validated(self) -> bool:
        return any(isinstance(each, str) and each == "cv" for each in self.priors.values())

    @property
    def takes_passes(self) -> bool:
        """Whether it may go over the records more than once."""
        fits_again = self.is_cross_validated or bool(self.provisional) or self.starts > 1
        return fits_again or self.missing == "mode"

    @property
    def unconverged(self) -> str:
        if self.is_refit:
            return f"EM stopped after {self.max_iter:,} steps, before it converged."
        return (
            f"EM stopped at max_iter={self.max_iter} before it converged. Raise max_iter, or go "
            "on from a fitted model with start=."
        )

    def require_shown(self, totals: DataTotals) -> None:
        totals.require_some_known()
        given = {*(self.start or ()), *(name for group in self.network.ties for name in group)}
        for node in self.network.nodes if totals.summary.weight else ():
            if node in totals.unshown - given and not isinstance(self.priors[node], Expert):
                raise never_shown(node)
        if totals.summary.weight and not totals.used:
            raise BnfitError("No record is complete: missing='drop' leaves none. Use missing='em'.")

    def _tied_to(self, tables: Collection[str]) -> set[str]:
        return {*tables}.union(*(at for at in self.network.ties if not {*at}.isdisjoint(tables)))

    def _require_sound(self) -> None:
        network, given = self.network, self._tied_to([*(self.start or ())])
        if lacking := [node for node in self.frozen if node not in given]:
            raise BnfitError(
                f"To freeze {listing(lacking)}, give a start model that holds its table."
            )
        if self.latent and self.missing != "em":
            raise BnfitError(
                f"missing={self.missing!r} cannot learn the latent {listing(self.latent)}. "
                "Use missing='em'."
            )
        for node in (node for node in self.latent if node in network.undecided):
            raise BnfitError(
                f"The latent node {node!r} needs states. Declare it as Latent(k), with k classes."
            )
        if len(self.latent) == len(network.nodes):
            raise BnfitError("Every node is latent, so there is nothing to learn from.")
        if self.online and (self.scheduler is not None or self.missing == "mode"):
            raise BnfitError(
                "online=True takes one pass in order: no scheduler, and no missing='mode'."
            )
        if not network.undecided:
            Layout(network)  # refuses what is too large, or does not line up


def _completed(network: Network, model: Any) -> Network:
    if model is None:
        return network
    if not isinstance(model, Model):
        raise BnfitError(f"start must be a Model, not a {type(model).__name__}.")
    theirs = {node: model.network.declaration(node) for node in model.network.nodes}
    if not (shared := [node for node in network.nodes if node in theirs]):
        raise BnfitError("The model given as start has none of the network's nodes.")
    for node in shared:
        both = network.declaration(node), theirs[node]
        one, other = (family.binning and family.binning.edges for family in both)
        if one and other and not _are_close(one[1:-1], other[1:-1]):
            raise BnfitError(
                f"The bins of {node!r} are cut at {listing(one[1:-1])} in the network, but at "
                f"{listing(other[1:-1])} in the model given. They must be the same."
            )
    return network.completed(theirs)


def _are_close(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=1e-12, atol=0)
