"""A chunk of records with its Gaussian components, which wrap the passes over its circuits."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bnfit.engine.continuous import components as fields
from bnfit.engine.continuous import marginalising
from bnfit.engine.continuous.components import GaussianComponents, gaussian_components
from bnfit.engine.continuous.marginalising import NO_DRAWS, MixtureTerms
from bnfit.engine.discrete.circuits import Circuit, lay_out
from bnfit.engine.discrete.compiling import Approximation, Steps, compile_steps
from bnfit.engine.discrete.passes import Runner
from bnfit.engine.discrete.signatures import VirtualEvidence
from bnfit.engine.factor_graph import Graph
from bnfit.engine.runtime.containers import span
from bnfit.engine.runtime.jit import kernel
from bnfit.engine.values import Points, ScoredPoints, Values
from bnfit.utils.arrays import Cells, Floats, Ints

_ZERO = np.zeros(1, np.int32)
_NO_EVIDENCE = VirtualEvidence(0, _ZERO.reshape(1, 1), _ZERO, _ZERO, _ZERO)


class Planned(NamedTuple):
    """Its steps are overwritten when the next one is planned."""

    steps: Steps
    circuit: Circuit
    address: Ints  # of each step's message


class HybridChunk:
    """With no continuous node, it has no Gaussian components and passes the values on unchanged."""

    def __init__(
        self,
        evidence: VirtualEvidence = _NO_EVIDENCE,
        gaussians: GaussianComponents | None = None,
        work: int = 0,
    ) -> None:
        self._gaussians, self.work, self._cell_start = gaussians, work, evidence.cell_start
        self.likelihood_record = evidence.scope[evidence.scope_start[:-1]]
        self._constants = np.flatnonzero(np.diff(evidence.scope_start) == 1)  # in no circuit
        self.points, self._point_cells = _points(gaussians)
        self._scored = ScoredPoints(self.points)

    def load(self, runner: Runner, values: Values) -> Floats:
        """Give the runner the values and then the likelihood factors, each scaled to a top of 1.

        Returns the logarithm of each one's scale.
        """
        if self._gaussians is None:
            runner.load(values.probs, values.logs)
            return np.empty(0)
        size = len(values.probs)
        probs, logs = np.zeros((2, size + self._cell_start[-1]))
        probs[:size], logs[:size] = values.probs, values.logs
        marginalising.add_log_densities(self._gaussians, values.regressions, logs[size:])
        if len(self._point_cells):
            np.add.at(logs[size:], self._point_cells, self._scored.under(values))
        tops = np.empty(len(self.likelihood_record))
        _rescale(self._cell_start, logs[size:], tops)
        np.exp(logs[size:], out=probs[size:])
        runner.load(probs, logs)
        return tops

    def add_sums(
        self, runner: Runner, weights: Floats, values: Values, sums: Floats, key: int = NO_DRAWS
    ) -> Floats:
        """After the backward passes, with each likelihood factor's weight. Returns the points'."""
        if self._gaussians is None:
            return np.empty(0)
        cells = self._cell_weights(runner, values, weights[self._constants])
        marginalising.add_expected_sums(self._gaussians, values.regressions, cells, key, sums)
        return cells[self._point_cells]

    def mixtures(self, runner: Runner, values: Values, key: int = NO_DRAWS) -> MixtureTerms:
        """After the backward passes, with a weight of 1 for each record."""
        if self._gaussians is None:
            return marginalising.empty_mixtures(0)
        cells = self._cell_weights(runner, values, 1.0)
        return marginalising.mixtures(self._gaussians, values.regressions, cells, key)

    def even_weights(self, weights: Floats) -> Floats:
        """The points' weights if each likelihood factor shared its own evenly among its cells."""
        factor = np.searchsorted(self._cell_start, self._point_cells, "right") - 1
        return weights[factor] / np.diff(self._cell_start)[factor]

    @property
    def bytes(self) -> int:
        own = self._cell_start, self.likelihood_record, self._constants, *self.points
        return sum(each.nbytes for each in (*own, *(self._gaussians or ())))

    def forget_places(self) -> None:
        """Only `mixtures` needs them, and they take as much room as the numbers."""
        if self._gaussians is not None:
            self._gaussians = self._gaussians._replace(places=np.empty(0, np.int64))

    def _cell_weights(self, runner: Runner, values: Values, of_constants: Floats | float) -> Floats:
        cells = runner.adjoints[len(values.probs) :][: self._cell_start[-1]]
        cells[self._cell_start[self._constants]] = of_constants
        return cells


def hybrid_chunks(
    graph: Graph, cells: Cells, records: range, approximation: Approximation | None = None
) -> Iterator[tuple[HybridChunk, Iterator[Planned]]]:
    def planned(evidence: VirtualEvidence, records: range) -> Iterator[Planned]:
        for steps in compile_steps(graph, cells.codes, evidence, records, approximation):
            yield Planned(steps, *lay_out(steps, graph.size + int(evidence.cell_start[-1])))

    if not (len(graph.continuous) and graph.infers):
        yield HybridChunk(), planned(_NO_EVIDENCE, records)
        return
    for run, evidence, gaussians, work in gaussian_components(graph, cells, records):
        yield HybridChunk(evidence, gaussians, work), planned(evidence, run)


def _points(found: GaussianComponents | None) -> tuple[Points, Ints]:
    """Each observed density's value under each configuration, and the likelihood's cell for it."""
    parts: list[Any] = [(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))]
    if found is not None:
        for group in found.groups[found.groups["is_density"] > 0]:
            head, configurations = found.words[group["body"] :], np.arange(group["configurations"])
            entries = head[fields.HEAD_WORDS :][: fields.PARENT_WORDS * head[fields.PARENTS]]
            cell_stride, states, row_stride = entries.reshape(-1, fields.PARENT_WORDS).T
            chosen = configurations[:, None] // cell_stride % states
            rows = head[fields.ADDRESS] + (chosen * row_stride).sum(axis=1)
            cells = configurations[:, None] + found.cell[group["first"] :][: group["count"]]
            values = found.numbers[group["given"] :][: group["slots"] * group["count"]]
            parts.append((rows.repeat(len(values)), np.tile(values, len(rows)), cells.ravel()))
    rows, values, cells = map(np.concatenate, zip(*parts, strict=True))
    return Points(rows, values), cells


@kernel
def _rescale(starts: Ints, logs: Floats, tops: Floats) -> None:
    for factor in range(len(tops)):
        top = -math.inf
        for cell in span(starts, factor):
            top = max(top, logs[cell])
        for cell in span(starts, factor):
            logs[cell] = logs[cell] - top if top > -math.inf else 0.0
        tops[factor] = top
