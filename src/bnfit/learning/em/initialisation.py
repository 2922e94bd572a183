"""Where climbs begin."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.moments import Parts
from bnfit.families.kde.cpd import RowDensities
from bnfit.learning.em.label_symmetry import labellings
from bnfit.learning.em.problem import NetworkProblem
from bnfit.learning.em.squarem import Point
from bnfit.parameters.layout import Parameters, Statistics
from bnfit.utils.arrays import Floats

_NUDGE = 0.3
_BLEND = 1e-3


class Given(NamedTuple):
    """What the caller's start holds, by block."""

    tables: dict[str, Floats]
    lines: dict[str, Floats]
    densities: RowDensities


class Hints(NamedTuple):
    """What the records suggest without any inference."""

    observed: Statistics
    lines: Floats  # fitted to those, under a weak prior
    examples: Floats  # (continuous nodes, some records)


class Starts:
    def __init__(
        self,
        problem: NetworkProblem,
        given: Given,
        hints: Hints,
        experts: Collection[str],
        latent: Collection[str],
        seed: int,
    ) -> None:
        self._problem, self._given, self._hints = problem, given, hints
        self._experts, self._latent = experts, latent
        self._layout, self._tables = problem.layout, problem.tables
        self._rng = np.random.default_rng(seed)
        self._near_latent = self._layout.network.with_children(latent)

    @cached_property
    def _counted(self) -> Floats:
        """The fully observed families are a good guess, and the half keeps entries above 0."""
        added = np.maximum(self._tables.added, 0.5)
        return self._tables.probabilities(self._hints.observed.counts + added)

    def points(self, count: int) -> Iterator[Point]:
        yield self._first()
        for _ in range(count - 1):
            yield self._problem.expect(self._random())

    def nudged(self, point: Point) -> Point | None:
        """A start near this point, if EM may be stuck there and not at a top.

        EM can neither part two hidden states that are twins nor lift a start's zero.
        """
        (probs, lines, densities), tables = point.parameters, self._tables
        lifted = (
            tables.probabilities(probs + _BLEND * self._counted) if self._given.tables else probs
        )
        if (lifted[probs == 0] == 0).all() and not self._has_twins(point):
            return None
        noise = np.exp(_NUDGE * self._rng.standard_normal(self._layout.size))
        nearby = tables.probabilities(lifted * noise), self._shaken(lines, _NUDGE), densities
        return self._problem.expect(self._problem.assembled(*nearby))

    def resumed(self, probs: Floats, lines: Floats, densities: RowDensities) -> Point:
        problem, lines = self._problem, self._problem.lines.holding(lines)
        if problem.is_monotone:
            densities = problem.densities.first
        point = problem.expect(
            problem.assembled(self._tables.probabilities(probs), lines, densities)
        )
        if point.log_likelihood > -np.inf:
            return point
        # A zero in a table that is free to move must not rule a record out.
        lifted = self._tables.probabilities(probs + _BLEND * self._counted)
        return problem.expect(point.parameters._replace(probs=lifted))

    def _first(self) -> Point:
        layout, given = self._layout, self._given
        probs, lines, densities = self._counted, self._hints.lines, self._problem.densities.first
        if self._latent:  # an expert's tables say which class is which
            believed = self._tables.maximise(self._hints.observed.counts)
            probs, random, densities = self._random()
            probs = np.where(layout.mask(self._experts), believed, probs)
            lines = np.where(layout.lines.mask(self._experts), lines, random)
        return self.resumed(
            np.where(layout.mask(given.tables), layout.join(given.tables), probs),
            np.where(layout.lines.mask(given.lines), layout.lines.join(given.lines), lines),
            RowDensities(densities | given.densities),
        )

    def _random(self) -> Parameters:
        """Uniform over each row that a latent node touches; over every row if there is none."""
        weights, problem = self._rng.standard_exponential(self._layout.size), self._problem
        if not self._latent:
            lines = self._shaken(self._hints.lines, 1.0)
            return problem.assembled(
                self._tables.probabilities(weights), lines, problem.densities.first
            )
        weights = np.where(self._layout.mask(self._near_latent), weights, self._counted)
        lines = self._seeded()
        densities = problem.densities.around(lines)
        return problem.assembled(
            self._tables.probabilities(weights), problem.lines.holding(lines), densities
        )

    def _shaken(self, lines: Floats, size: float) -> Floats:
        shaken = lines.copy()
        for (rows,) in self._layout.lines.groups.rows(shaken):
            noise = size * self._rng.standard_normal(len(rows))
            Parts.of(rows).centre[:, -1] += noise * np.sqrt(rows[:, 0])
        return self._problem.lines.holding(shaken)

    def _seeded(self) -> Floats:
        """Each latent class starts at one record, and each latent number with a random effect."""
        network, lines, fit = self._layout.network, self._layout.lines, self._problem.lines
        scaled = np.where(lines.mask(self._near_latent), 0.0, fit.unconstrained(self._hints.lines))
        seeds: dict[str, Floats] = {}
        for name in lines.owners(self._near_latent):
            form, line = lines.forms[name], Parts.of(lines.part(scaled, name))
            column = network.continuous.index(network.variable(name))
            for axis, parent in enumerate(map(network.variable, form.discrete_parents)):
                if parent in self._latent:
                    if parent not in seeds:
                        seeds[parent] = self._far_apart(line.first.shape[axis])
                    np.moveaxis(line.centre[..., -1], axis, -1)[...] += seeds[parent][column]
            for position, parent in enumerate(map(network.variable, form.continuous_parents)):
                if parent in self._latent:
                    line.slopes[..., position] = self._rng.uniform(-1, 1, line.first.shape)
        return fit.constrained(scaled) if lines.size else scaled

    def _far_apart(self, count: int) -> Floats:
        """(continuous nodes, count) in deviations from the mean, picked as k-means++ picks."""
        examples = self._hints.examples
        examples = np.where(np.isnan(examples), self._rng.standard_normal(examples.shape), examples)
        nearest, picked = np.full(examples.shape[1], 1e100), []
        for _ in range(count):
            picked.append(examples[:, self._rng.choice(len(nearest), p=nearest / nearest.sum())])
            nearest = np.minimum(nearest, np.square(examples.T - picked[-1]).sum(axis=1) + 1e-9)
        return np.transpose(picked) + 0.01 * self._rng.standard_normal((len(examples), count))

    def _has_twins(self, point: Point) -> bool:
        """Whether a node seldom seen with a child has two states that no child tells apart."""
        layout, lines, network = self._layout, self._layout.lines, self._layout.network
        observed, expected = (
            np.append(
                np.add.reduceat(each.counts, layout.starts[:-1]),
                [lines.part(each.moments, name)[..., 0].sum() for name in lines.blocks],
            )
            for each in (self._hints.observed, point.statistics)
        )
        hidden = compress([*layout.blocks, *lines.blocks], 2 * observed < expected)
        parents = (network.variable(each) for table in hidden for each in network.parents(table))
        scaled = self._problem.lines.unconstrained(point.parameters.lines)
        for labelling in labellings(layout, parents):
            cells, rows = labelling.cells(as_parent=True), labelling.rows()
            numbers = [scaled[each].reshape(len(each), -1) for each in rows]
            uses = [point.statistics.moments[each[..., 0]] for each in rows]
            if cells is not None:
                numbers.append(point.parameters.probs[cells])
                uses.append(point.statistics.counts[cells])
            if numbers:
                in_use = np.hstack(numbers)[np.hstack(uses).sum(axis=1) >= 1].round(7) + 0.0
                if len({row.tobytes() for row in in_use}) < len(in_use):
                    return True
        return False
