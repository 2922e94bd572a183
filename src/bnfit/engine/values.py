"""What the engine multiplies, and what an E-step gives back."""

from typing import NamedTuple, Protocol

import numpy as np

from bnfit.utils.arrays import Floats, Ints


class Points(NamedTuple):
    """Observed values of DENSITY nodes, each with the address of a row that it may belong to."""

    rows: Ints
    values: Floats


class Densities(Protocol):
    def logs(self, points: Points) -> Floats: ...

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats: ...


class ScoredPoints:
    """Scoring points is slow, and most fits and all chains never change their densities."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self._scored: tuple[Densities | None, Floats] = None, np.empty(0)

    def under(self, values: "Values") -> Floats:
        (scored, logs), densities = self._scored, values.densities
        if scored is not densities:
            self._scored = densities, (logs := densities.logs(self.points))
        return logs


class Values(NamedTuple):
    probs: Floats
    logs: Floats
    regressions: Floats  # a DENSITY node's row holds its mean and variance
    densities: Densities

    def draw(self, addresses: Ints, rng: np.random.Generator) -> Floats:
        return self.densities.draw(addresses, rng)


class Expectation(NamedTuple):
    log_likelihood: float
    counts: Floats  # like the probabilities
    moments: Floats  # like the lines
    point_weights: Floats


def logarithms(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)


def weighted_sum(weights: Floats, numbers: Floats) -> float:
    """Not a dot product: BLAS would make the last bits depend on its own threads."""
    return float((weights * numbers).sum())
