"""One family's part in a fit: its priors, its starts and its M-step."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Points, Values
from bnfit.errors import BnfitError
from bnfit.families.protocol.cpd import Prior
from bnfit.families.protocol.cpd_set import CpdSet
from bnfit.utils.arrays import Array, Floats


class CollapsedError(BnfitError):
    """The likelihood has no maximum, since some variance can fall to 0."""


class Context(NamedTuple):
    """What a fit tells every family."""

    choices: Mapping[str, Any]  # of prior, for one table of each block that is not frozen
    named: Collection[str]  # the tables whose prior was given by name
    estimate: str
    frozen: Collection[str]
    latent: Collection[str]
    near_latent: Collection[str]  # the tables of latent nodes and of their children
    records: float
    columns: Mapping[str, Floats]  # by continuous node: the moments of its observed cells
    points: Points  # that the E-step weighs
    known: Floats  # their weight where their row is observed
    shared: Floats  # and an even share of it, where it is hidden
    workers: Workers


class Seeds:
    """One random start. Each latent class begins at one record, picked as k-means++ picks."""

    def __init__(self, rng: np.random.Generator, examples: Mapping[str, Floats]) -> None:
        """`examples` has some records' values by continuous node, in deviations from the mean."""
        self.rng, self._examples = rng, examples
        self._picked: dict[str, dict[str, Floats]] = {}

    def centres(self, latent: str, classes: int, node: str) -> Floats:
        """Where each class of `latent` has a continuous node, in deviations from its mean."""
        if latent not in self._picked:
            self._picked[latent] = dict(zip(self._examples, self._far_apart(classes), strict=True))
        return self._picked[latent][node]

    def _far_apart(self, count: int) -> Floats:
        rng, examples = self.rng, np.array([*self._examples.values()])
        examples = np.where(np.isnan(examples), rng.standard_normal(examples.shape), examples)
        nearest, picked = np.full(examples.shape[1], 1e100), []
        for _ in range(count):
            picked.append(examples[:, rng.choice(len(nearest), p=nearest / nearest.sum())])
            nearest = np.minimum(nearest, np.square(examples.T - picked[-1]).sum(axis=1) + 1e-9)
        return np.transpose(picked) + 0.01 * rng.standard_normal((len(examples), count))


@dataclass(eq=False, repr=False)
class Estimator(ABC):
    """It chooses priors as it is made, and runs EM as `under` gives it."""

    cpds: CpdSet
    context: Context
    observed: Floats  # the statistics that need no inference
    given: Mapping[str, Array]  # the blocks of `start`

    is_monotone = True
    """Whether `maximise` is a true M-step. If not, EM goes on until nothing moves."""

    def __post_init__(self) -> None:
        choices, self.frozen = self.context.choices, self.cpds.owners(self.context.frozen)
        self.choices = {name: choices[name] for name in choices if name in self.cpds.scopes}
        self.priors: Mapping[str, Any] = {}

    @classmethod
    def pinned(cls, cpds: CpdSet, latent: Collection[str], choices: Mapping[str, Any]) -> list[str]:
        """The tables that must be frozen, since no records could tell their numbers."""
        return []

    # Priors, by the owner of each block

    @abstractmethod
    def first_priors(self) -> dict[str, Prior]:
        """Those that are to be learned begin weak."""

    def is_learned(self, name: str, prior: Prior) -> bool:
        """Whether it is to be chosen again, after a first run of EM."""
        return prior.kind == "auto"

    def learned_priors(
        self, names: Collection[str], statistics: Floats, complete: Mapping[str, float]
    ) -> dict[str, Prior]:
        """`complete` has the observed weight of each table whose statistics are partly expected."""
        return {}

    def at_strength(self, priors: Mapping[str, Prior], strength: float) -> dict[str, Prior]:
        """In place of those whose strength cross-validation is yet to choose."""
        return {}

    def under(self, priors: Mapping[str, Prior]) -> Self:
        changed = copy.copy(self)
        changed.priors = {name: each for name, each in priors.items() if name in self.cpds.scopes}
        return changed

    # EM

    @abstractmethod
    def maximise(self, statistics: Floats) -> Array:
        """The M-step."""

    def log_prior(self, parameters: Array, values: Values) -> float:
        """What `maximise` adds to the log-likelihood."""
        return 0.0

    @abstractmethod
    def unconstrained(self, parameters: Array) -> Floats:
        """One coordinate for each parameter, free of units, in which any step is valid."""

    @abstractmethod
    def constrained(self, coordinates: Floats) -> Array: ...

    def movement(self, parameters: tuple[Array, Array], statistics: tuple[Floats, Floats]) -> float:
        """The largest change in a step."""
        return float(np.abs(np.subtract(*map(self.unconstrained, parameters))).max())

    # Starts. All but `guess` keep the frozen blocks.

    @abstractmethod
    def guess(self) -> Array:
        """From the observed statistics alone."""

    def expert_guess(self) -> Array:
        """The same, but true to an expert's prior, which says which latent class is which."""
        return self.guess()

    @abstractmethod
    def random(self, seeds: Seeds) -> Array:
        """With latent nodes, only the tables near them are random."""

    @abstractmethod
    def perturbed(self, parameters: Array, size: float, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def resumed(self, parameters: Array, statistics: Floats | None = None) -> Array:
        """A start from these parameters, or from the earlier run that had these statistics too."""

    def lifted(self, parameters: Array) -> Array:
        """Without the zeros that are free to move, since EM cannot lift a zero."""
        return parameters
