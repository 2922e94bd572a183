"""All the families together, under one choice of priors: what EM iterates."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bnfit.engine.values import Values
from bnfit.families.protocol.cpd import Prior
from bnfit.learning.data.prepared import PreparedRecords
from bnfit.parameters.layout import Parameters, Statistics
from bnfit.utils.arrays import Floats


class Iterate(NamedTuple):
    """Parameters, and what the E-step made of them."""

    parameters: Parameters
    objective: float
    log_likelihood: float
    statistics: Statistics


class Problem:
    def __init__(self, records: PreparedRecords, priors: Mapping[str, Prior]) -> None:
        self.records, self.priors = records, priors
        self.estimators = [estimator.under(priors) for estimator in records.estimators]
        self.is_monotone = all(estimator.is_monotone for estimator in self.estimators)
        self._cuts = np.cumsum([cpds.parameters.size for cpds in records.layout.families])[:-1]

    def e_step(self, parameters: Parameters) -> Iterate:
        parts = [*zip(self.estimators, parameters, strict=True)]
        values = [estimator.cpds.values(own) for estimator, own in parts]
        expected = self.records.e_step.run(Values.joined(values))
        terms = zip(parts, values, strict=True)
        log_prior = sum(estimator.log_prior(own, each) for (estimator, own), each in terms)
        objective = expected.log_likelihood + log_prior
        statistics = self.records.layout.statistics(expected, parameters)
        return Iterate(parameters, objective, expected.log_likelihood, statistics)

    def m_step(self, statistics: Statistics) -> Parameters:
        return tuple(at.maximise(own) for at, own in zip(self.estimators, statistics, strict=True))

    def unconstrained(self, parameters: Parameters) -> Floats:
        """Coordinates in which any extrapolation gives valid parameters."""
        parts = zip(self.estimators, parameters, strict=True)
        return np.concatenate([estimator.unconstrained(own) for estimator, own in parts])

    def constrained(self, coordinates: Floats) -> Parameters:
        parts = zip(self.estimators, np.split(coordinates, self._cuts), strict=True)
        return tuple(estimator.constrained(own) for estimator, own in parts)

    def movement(self, old: Iterate, new: Iterate) -> float:
        return max(
            each.movement(
                (old.parameters[at], new.parameters[at]), (old.statistics[at], new.statistics[at])
            )
            for at, each in enumerate(self.estimators)
        )
