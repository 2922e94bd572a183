"""A run of records with its continuous clusters, which wrap the passes over its circuits."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bnfit.engine.continuous.components import (
    HEADER,
    IS_DENSITY,
    SETTINGS,
    UNKNOWNS,
    Clusters,
    find_clusters,
)
from bnfit.engine.continuous.marginalising import (
    LOGS,
    NO_DRAWS,
    SUMS,
    UNKNOWN,
    Components,
    components_for,
    integrate,
)
from bnfit.engine.discrete.circuits import Circuit, lay_out
from bnfit.engine.discrete.compiling import Loosening, Steps, cut
from bnfit.engine.discrete.passes import Runner
from bnfit.engine.discrete.signatures import Sources
from bnfit.engine.factor_graph import Graph
from bnfit.engine.runtime.jit import kernel, u64
from bnfit.engine.values import Points, ScoredPoints, Values
from bnfit.utils.arrays import Cells, Floats, Ints

_NONE = np.zeros(1, np.int32)
_NO_SOURCES = Sources(0, _NONE.reshape(1, 1), _NONE, _NONE, _NONE)


class Planned(NamedTuple):
    """Its steps are overwritten when the next one is planned."""

    steps: Steps
    circuit: Circuit
    address: Ints  # of each step's message


class Section:
    """With no continuous node, it has no clusters and passes the values on as they are."""

    def __init__(
        self, sources: Sources = _NO_SOURCES, clusters: Clusters | None = None, work: int = 0
    ) -> None:
        self._clusters, self.work, self._cell_start = clusters, work, sources.cell_start
        self.source_record = sources.scope[sources.scope_start[:-1]]
        self._lone = np.flatnonzero(np.diff(sources.scope_start) == 1)  # these are in no circuit
        self.points, self._point_cells = _points(clusters)
        self._scored = ScoredPoints(self.points)

    def load(self, runner: Runner, values: Values) -> Floats:
        """Give the runner the values and then the sources, each scaled to a top of 1.

        Returns the logarithm of each one's scale.
        """
        if self._clusters is None:
            runner.load(values.probs, values.logs)
            return np.empty(0)
        size = len(values.probs)
        probs, logs = np.zeros((2, size + self._cell_start[-1]))
        probs[:size], logs[:size] = values.probs, values.logs
        integrate(self._clusters, values.regressions, LOGS, logs[size:])
        if len(self._point_cells):
            np.add.at(logs[size:], self._point_cells, self._scored.under(values))
        tops = np.empty(len(self.source_record))
        _lower(self._cell_start, logs[size:], tops)
        np.exp(logs[size:], out=probs[size:])
        runner.load(probs, logs)
        return tops

    def add_sums(
        self, flow: Floats, weights: Floats, values: Values, sums: Floats, key: int = NO_DRAWS
    ) -> Floats:
        """After the backward passes, with a weight for each source. Returns the points' weights."""
        if self._clusters is None:
            return np.empty(0)
        cells = self._cell_weights(flow, values, weights[self._lone])
        integrate(self._clusters, values.regressions, SUMS, cells, sums, key=key)
        return cells[self._point_cells]

    def components(self, flow: Floats, values: Values, key: int = NO_DRAWS) -> Components:
        """After the backward passes, with a weight of 1 for each record."""
        if (clusters := self._clusters) is None:
            return components_for(0)
        unknowns, settings = (
            clusters.patterns[clusters.pattern_start + at] for at in (UNKNOWNS, SETTINGS)
        )
        out = components_for(int((np.diff(clusters.first) * unknowns * settings).sum()))
        cells = self._cell_weights(flow, values, 1.0)
        found = integrate(clusters, values.regressions, UNKNOWN, cells, out=out, key=key)
        return Components._make(each[:found] for each in out)

    def even_weights(self, weights: Floats) -> Floats:
        """The points' weights if each source shared its own evenly among its cells."""
        source = np.searchsorted(self._cell_start, self._point_cells, "right") - 1
        return weights[source] / np.diff(self._cell_start)[source]

    @property
    def bytes(self) -> int:
        arrays = (
            self._cell_start,
            self.source_record,
            self._lone,
            *self.points,
            *(self._clusters or ()),
        )
        return sum(each.nbytes for each in arrays)

    def forget_places(self) -> None:
        """Only `components` needs them, and they take as much room as the numbers."""
        if self._clusters is not None:
            self._clusters = self._clusters._replace(places=np.empty(0, np.int64))

    def _cell_weights(self, flow: Floats, values: Values, lone: Floats | float) -> Floats:
        cells = flow[len(values.probs) :][: self._cell_start[-1]]
        cells[self._cell_start[self._lone]] = lone
        return cells


def sections(
    graph: Graph, cells: Cells, records: range, loosening: Loosening | None = None
) -> Iterator[tuple[Section, Iterator[Planned]]]:
    def planned(sources: Sources, records: range) -> Iterator[Planned]:
        for steps in cut(graph, cells.codes, sources, records, loosening):
            yield Planned(steps, *lay_out(steps, graph.size + int(sources.cell_start[-1])))

    if not (len(graph.continuous) and graph.infers):
        yield Section(), planned(_NO_SOURCES, records)
        return
    for run, sources, clusters, work in find_clusters(graph, cells, records):
        yield Section(sources, clusters, work), planned(sources, run)


def _points(clusters: Clusters | None) -> tuple[Points, Ints]:
    """Each observed density's value under each setting, and the source's cell for that."""
    parts: list[Any] = [(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))]
    if clusters is not None:
        for pattern in np.flatnonzero(clusters.patterns[clusters.pattern_start + IS_DENSITY]):
            words = clusters.patterns[clusters.pattern_start[pattern] :]
            settings = np.arange(words[SETTINGS])[:, None]
            step, states, stride = words[HEADER + 3 :][: 3 * words[HEADER + 1]].reshape(-1, 3).T
            rows = words[HEADER] + (settings // step % states * stride).sum(axis=1)
            cells = settings + clusters.cell[slice(*clusters.first[pattern : pattern + 2])]
            values = clusters.numbers[slice(*clusters.number_start[pattern : pattern + 2])]
            parts.append((rows.repeat(len(values)), np.tile(values, len(rows)), cells.ravel()))
    rows, values, cells = map(np.concatenate, zip(*parts, strict=True))
    return Points(rows, values), cells


@kernel
def _lower(starts: Ints, logs: Floats, tops: Floats) -> None:
    for source in range(len(tops)):
        top = -math.inf
        for cell in range(u64(starts[source]), u64(starts[source + 1])):
            top = max(top, logs[cell])
        for cell in range(u64(starts[source]), u64(starts[source + 1])):
            logs[cell] = logs[cell] - top if top > -math.inf else 0.0
        tops[source] = top
