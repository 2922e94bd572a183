"""All the families together, as one problem for the EM driver."""

import numpy as np

from bnfit.engine.e_step import EStep
from bnfit.families.kde.cpd import RowDensities
from bnfit.learning.em.gaussian_step import LineFit
from bnfit.learning.em.kde_step import DensityFit
from bnfit.learning.em.squarem import Point
from bnfit.learning.em.table_step import TableFit
from bnfit.parameters.layout import Layout, Parameters, Statistics
from bnfit.utils.arrays import Floats


class NetworkProblem:
    def __init__(
        self,
        layout: Layout,
        evidence: EStep,
        tables: TableFit,
        lines: LineFit,
        densities: DensityFit,
    ) -> None:
        self.layout, self.evidence = layout, evidence
        self.tables, self.lines, self.densities = tables, lines, densities
        self.is_monotone = not densities.is_reweighted

    def expect(self, parameters: Parameters) -> Point:
        values = self.layout.values(parameters)
        log_likelihood, flow, moments, point_weights = self.evidence.expect(values)
        counts = self.layout.statistics(flow, parameters.probs)
        log_prior = self.tables.log_prior(values.logs) + self.lines.log_prior(parameters.lines)
        statistics = Statistics(counts, moments, point_weights)
        return Point(parameters, log_likelihood + log_prior, log_likelihood, statistics)

    def maximise(self, statistics: Statistics) -> Parameters:
        return self.assembled(
            self.tables.maximise(statistics.counts),
            self.lines.maximise(statistics.moments),
            self.densities.maximise(statistics.point_weights),
        )

    def unconstrained(self, parameters: Parameters) -> Floats:
        return np.append(np.sqrt(parameters.probs), self.lines.unconstrained(parameters.lines))

    def constrained(self, coordinates: Floats) -> Parameters:
        roots, lines = np.split(coordinates, [self.layout.size])
        probs = self.tables.probabilities(np.square(roots))
        return self.assembled(probs, self.lines.constrained(lines), self.densities.first)

    def movement(self, old: Point, new: Point) -> float:
        """The largest change in a probability, a scaled line, or a point's share of its record."""
        before, after = (point.statistics.point_weights for point in (old, new))
        changes = [
            new.parameters.probs - old.parameters.probs,
            np.subtract(*(self.lines.unconstrained(each.parameters.lines) for each in (new, old))),
            (after - before) / max(after.max(initial=0.0), 1e-300),
        ]
        return float(np.abs(np.concatenate(changes)).max())

    def assembled(self, probs: Floats, lines: Floats, densities: RowDensities) -> Parameters:
        self.layout.lines.put_densities(densities, lines)
        return Parameters(probs, lines, densities)
