"""Where runs of EM begin."""

from collections.abc import Iterator

import numpy as np

from bnfit.families.protocol.estimator import Seeds
from bnfit.learning.em.label_symmetry import symmetries
from bnfit.learning.em.problem import Iterate, Problem
from bnfit.parameters.layout import Parameters, Statistics

_PERTURBATION = 0.3


class Starts:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._records = problem, problem.records
        self._estimators = problem.estimators
        self._rng = np.random.default_rng(self._records.options.seed)

    def several(self, count: int) -> Iterator[Iterate]:
        yield self._first()
        for _ in range(count - 1):
            yield self._problem.e_step(self._random())

    def resumed(self, parameters: Parameters, statistics: Statistics | None = None) -> Iterate:
        parameters = tuple(
            estimator.resumed(parameters[at], None if statistics is None else statistics[at])
            for at, estimator in enumerate(self._estimators)
        )
        start = self._problem.e_step(parameters)
        # A zero in a table that is free to move must not rule a record out.
        if start.log_likelihood > -np.inf:
            return start
        parts = zip(self._estimators, parameters, strict=True)
        return self._problem.e_step(tuple(estimator.lifted(own) for estimator, own in parts))

    def perturbed(self, end: Iterate) -> Iterate | None:
        """A start near this end, if EM may be stuck there and not at a maximum.

        EM can neither part two hidden states that are identical nor lift a start's zero.
        """
        parts = [
            (at, own, at.lifted(own) if at.given else own)
            for at, own in zip(self._estimators, end.parameters, strict=True)
        ]
        has_zeros = any((lifted[own == 0] != 0).any() for _, own, lifted in parts)
        if not (has_zeros or self._has_identical_states(end)):
            return None
        nearby = tuple(at.perturbed(own, _PERTURBATION, self._rng) for at, _, own in parts)
        return self._problem.e_step(nearby)

    def _first(self) -> Iterate:
        parameters = [estimator.guess() for estimator in self._estimators]
        if self._records.options.latent and not self._records.earlier:  # which tell classes apart
            experts = [at for at, prior in self._problem.priors.items() if prior.kind == "expert"]
            parameters = [
                np.where(at.cpds.parameters.mask(experts), at.expert_guess(), random)
                for at, random in zip(self._estimators, self._random(), strict=True)
            ]
        parts = zip(self._estimators, parameters, strict=True)
        return self.resumed(tuple(at.cpds.parameters.join(at.given, own) for at, own in parts))

    def _random(self) -> Parameters:
        seeds = Seeds(self._rng, self._records.examples())
        return tuple(estimator.random(seeds) for estimator in self._estimators)

    def _has_identical_states(self, end: Iterate) -> bool:
        """Whether a node seldom seen with a child has two states that no child tells apart."""
        layout, network = self._records.layout, self._records.layout.network
        observed = layout.weights(self._records.observed)
        expected = layout.weights(end.statistics)
        hidden = (name for name in expected if 2 * observed[name] < expected[name])
        parents = (network.variable(parent) for name in hidden for parent in network.parents(name))
        for symmetry in symmetries(layout, parents):
            numbers, weights = [], []
            for family, parameters, statistics in symmetry.by_state(as_parent=True):
                scaled = self._estimators[family].unconstrained(end.parameters[family])
                numbers.append(scaled[parameters].reshape(len(parameters), -1))
                weights.append(end.statistics[family][statistics[..., 0]])
            if numbers:
                in_use = np.hstack(numbers)[np.hstack(weights).sum(axis=1) >= 1].round(7) + 0.0
                if len({row.tobytes() for row in in_use}) < len(in_use):
                    return True
        return False
