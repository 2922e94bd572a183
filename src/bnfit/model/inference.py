"""Inference on coded records, under one set of parameters."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from bnfit.engine import queries
from bnfit.engine.factor_graph import Graph, wanting, with_queries
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Values
from bnfit.errors import BnfitError
from bnfit.model.batches import RecordBatch, record_batches
from bnfit.parameters.factor_graph import MAX_UNROLLED_NODES, FactorGraph
from bnfit.parameters.layout import Layout
from bnfit.records.encoded import Records
from bnfit.utils.arrays import MISSING, Cells, Flags, Floats, Ints

_USE_A_PRIOR = "Check the values, or fit with a prior, which leaves no probability at 0."


class Inference:
    def __init__(self, layout: Layout, values: Values, workers: Workers) -> None:
        self._layout, self._values, self._workers = layout, values, workers

    def log_likelihoods(self, records: Records, units: Ints | None = None) -> Floats:
        """Of each row, or each sequence; or of these units."""
        found = np.empty(len(records.unit_weights))
        for batch in record_batches(self._layout, records, units):
            found[batch.units] = self._score(batch)
        return found if units is None else found[units]

    def posteriors(self, records: Records, node: str) -> Floats:
        """(rows, states), given all that the row, or its whole sequence, shows.

        For a continuous node, its mean and deviation take the states' place.
        """
        found = np.empty((len(records.weights), len(self.columns(node))))
        for batch in record_batches(self._layout, records, pad=False):
            found[batch.rows] = batch.by_row(self._posteriors(batch, node))
        return found

    def forecasts(self, records: Records, node: str, steps: int) -> Floats:
        """(sequences, steps after each one's last, states)."""
        nodes = len(records.unit_weights) * steps * len(self._layout.network.nodes)
        if nodes > MAX_UNROLLED_NODES * 16:
            raise BnfitError(f"A forecast of {steps:,} steps is too large. Ask for fewer.")
        found = np.empty((len(records.unit_weights), steps, len(self.columns(node))))
        for batch in record_batches(self._layout, records, pad=False, ahead=steps):
            found[batch.units] = self._posteriors(batch, node, steps)
        return found

    def columns(self, node: str) -> tuple[str, ...]:
        return self._layout.network.states(node) or ("mean", "std")

    def likeliest(self, records: Records) -> Cells:
        """Each gap's mean or likeliest state; where those clash, the likeliest completion."""
        out = Cells(*map(np.empty_like, records.cells))
        for batch in record_batches(self._layout, records, pad=False):
            numbers = _numbers(batch.factor_graph, list(records.columns))
            graph = with_queries(batch.factor_graph.graph, numbers, wanted=True)
            has_gap = (batch.cells.codes[numbers] < 0).any(axis=0)
            filled, _ = self._complete(batch, graph, has_gap)
            if not self._values.probs.all():
                states = Cells(filled.codes.copy(), batch.cells.numbers)
                states.codes[graph.continuous] = batch.cells.codes[graph.continuous]
                is_impossible = self._score(batch._replace(cells=states)) == -np.inf
                clash = np.flatnonzero(has_gap & is_impossible)
                _, joint, _ = queries.completions(
                    graph, batch.cells.of(clash), self._values, self._workers, jointly=True
                )
                filled.codes[:, clash], filled.numbers[:, clash] = joint
            batch.put_cells(filled, out)
        return out

    def drawn(self, records: Records, rng: np.random.Generator) -> Cells:
        """One joint draw of every gap, given the observed cells."""
        out = Cells(*map(np.empty_like, records.cells))
        for batch in record_batches(self._layout, records):
            codes, graph = batch.cells.codes, batch.factor_graph.graph
            queried = with_queries(graph, np.arange(len(codes)), wanted=False)
            filled, _ = self._complete(batch, queried, (codes < 0).any(axis=0), rng)
            # What is left has nothing observed below it.
            queries.sample_forward(graph, filled, self._values, self._workers, rng)
            batch.put_cells(filled, out)
        return out

    def sampled(self, factor_graph: FactorGraph, count: int, rng: np.random.Generator) -> Cells:
        cells = factor_graph.blank(count)
        queries.sample_forward(factor_graph.graph, cells, self._values, self._workers, rng)
        return cells

    def require_possible(self, batch: RecordBatch, under: str, advice: str) -> None:
        self._refuse_any(batch, self._score(batch) == -np.inf, under, advice)

    def refuse(
        self,
        factor_graph: FactorGraph,
        record: Cells,
        subject: str,
        under: str = "the model",
        advice: str = _USE_A_PRIOR,
    ) -> NoReturn:
        """Reveal the cells with parents first, and name the one at which the probability hits 0."""
        codes, graph = record.codes[:, 0], factor_graph.graph
        possible, impossible = 0, len(codes)
        while impossible - possible > 1:
            middle, partial = (possible + impossible) // 2, record.copy()
            partial.codes[middle:] = MISSING
            logs = queries.log_likelihoods(graph, partial, self._values, self._workers)
            possible, impossible = (
                (possible, middle) if logs[0] == -np.inf else (middle, impossible)
            )
        if (column := graph.column[possible]) >= 0:
            raise BnfitError(
                f"{subject} is impossible under {under}: {factor_graph.name(possible)}="
                f"{record.numbers[column, 0]:g} has density 0. Check it against the node's bounds."
            )
        scope = factor_graph.scope(possible)
        *given, cell = (
            f"{factor_graph.name(each)}={factor_graph.states(each)[codes[each]]}"
            for each in scope
            if codes[each] >= 0
        )
        if len(given) + 1 < len(scope) or len(given) > 8:
            given[8:] = ["the other values"]
        cause = f"{cell} has probability 0" + (f" given {', '.join(given)}" if given else "")
        raise BnfitError(f"{subject} is impossible under {under}: {cause}. {advice}")

    def _score(self, batch: RecordBatch) -> Floats:
        graph = batch.factor_graph.graph
        with batch.exactly():
            return queries.log_likelihoods(graph, batch.cells, self._values, self._workers)

    def _posteriors(self, batch: RecordBatch, node: str, last_steps: int = 0) -> Floats:
        """(units, steps, states)."""
        numbers = _numbers(batch.factor_graph, [node])[-last_steps:]
        graph = batch.factor_graph.graph
        if self._layout.network.declaration(node).is_continuous:
            filled, variances = self._complete(batch, wanting(graph, numbers), True)
            columns = graph.column[numbers]
            return np.stack([filled.numbers[columns], np.sqrt(variances[columns])]).T
        graph = with_queries(graph, numbers, wanted=True)
        with batch.exactly():
            logs, found = queries.posteriors(graph, batch.cells, self._values, self._workers)
        self._refuse_any(batch, logs == -np.inf)
        steps, units = np.nonzero((observed := batch.cells.codes[numbers]) >= 0)
        found[units, steps, observed[steps, units]] = 1.0
        return found

    def _complete(
        self, batch: RecordBatch, graph: Graph, matters: Any, rng: np.random.Generator | None = None
    ) -> tuple[Cells, Floats]:
        with batch.exactly():
            logs, filled, variances = queries.completions(
                graph, batch.cells, self._values, self._workers, rng=rng
            )
        self._refuse_any(batch, matters & (logs == -np.inf))
        return filled, variances

    def _refuse_any(self, batch: RecordBatch, impossible: Flags, *wording: str) -> None:
        if impossible.any():
            unit = np.flatnonzero(impossible)[:1]
            subject = batch.subject(int(unit[0]))
            self.refuse(batch.factor_graph, batch.cells.of(unit), subject, *wording)


def _numbers(factor_graph: FactorGraph, nodes: Sequence[str]) -> Ints:
    """Those of these nodes, at every step."""
    firsts = np.arange(0, len(factor_graph.graph.states), factor_graph.width)
    offsets = np.array([factor_graph.number[node] for node in nodes], int)
    return np.add.outer(firsts, offsets).ravel()
