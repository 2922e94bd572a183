"""What the engine multiplies, and what an E-step gives back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnfit.utils.arrays import Array, Floats, Ints


class Points(NamedTuple):
    """Observed values of DENSITY nodes, each with the address of a row that it may belong to."""

    addresses: Ints
    values: Floats

    def among(self, addresses: range) -> tuple[Ints | slice, Ints]:
        """Which of them lie at these addresses, and at the how-manyth each does."""
        is_there = (self.addresses >= addresses.start) & (self.addresses < addresses.stop)
        chosen = slice(None) if is_there.all() else np.flatnonzero(is_there)
        return chosen, (self.addresses[chosen] - addresses.start) // addresses.step


class PointLikelihood(ABC):
    """A distribution of one number for each of some DENSITY rows, which are numbered from 0."""

    is_discrete = False
    """Whether all its values are whole numbers."""

    def __init__(self, parameters: Array, addresses: range) -> None:
        self.parameters, self.addresses = parameters, addresses

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """Each row's mean and variance, by which a missing value is known."""

    @abstractmethod
    def logs(self, rows: Ints, values: Floats) -> Floats: ...

    @abstractmethod
    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def cdf(self, row: int, x: Floats) -> Floats: ...


class Values(NamedTuple):
    probs: Floats
    logs: Floats
    regressions: Floats  # a DENSITY node's row holds its mean and variance
    likelihoods: tuple[PointLikelihood, ...] = ()

    @staticmethod
    def joined(parts: Sequence["Values"]) -> "Values":
        if len(parts) == 1:
            return parts[0]
        *arrays, likelihoods = zip(*parts, strict=True)
        probs, logs, regressions = map(np.concatenate, arrays)
        return Values(probs, logs, regressions, sum(likelihoods, ()))

    def draw(self, addresses: Ints, rng: np.random.Generator) -> Floats:
        """A value from each of these DENSITY rows."""
        drawn = Points(addresses, np.empty(len(addresses)))
        for likelihood in self.likelihoods:
            chosen, rows = drawn.among(likelihood.addresses)
            drawn.values[chosen] = likelihood.draw(rows, rng)
        return drawn.values


class ScoredPoints:
    """Scoring points is slow, and most fits and all chains never change their kernel densities."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self._scored: dict[range, tuple[Array, Floats]] = {}

    def under(self, values: Values) -> Floats:
        found = np.empty(len(self.points.values))
        for likelihood in values.likelihoods:
            parameters, logs = self._scored.get(likelihood.addresses, (None, found))
            if parameters is likelihood.parameters and len(values.likelihoods) == 1:
                return logs
            chosen, rows = self.points.among(likelihood.addresses)
            if parameters is not likelihood.parameters:
                logs = likelihood.logs(rows, self.points.values[chosen])
                self._scored[likelihood.addresses] = likelihood.parameters, logs
            found[chosen] = logs
        return found


class Expectation(NamedTuple):
    log_likelihood: float
    counts: Floats  # like the probabilities
    moments: Floats  # like the regressions
    points: Points
    point_weights: Floats


def logarithms(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)


def weighted_sum(weights: Floats, numbers: Floats) -> float:
    """Not a dot product: BLAS would make the last bits depend on its own threads."""
    return float((weights * numbers).sum())
