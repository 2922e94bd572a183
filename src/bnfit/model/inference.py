"""Questions put to a network's numbers, about coded records."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from bnfit.engine import queries
from bnfit.engine.factor_graph import Graph, wanting, with_probes
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError
from bnfit.model.batches import Part, parts_of_records
from bnfit.parameters.factor_graph import MAX_UNROLLED_NODES, Structure
from bnfit.parameters.layout import Layout, Parameters
from bnfit.records.encoded import Records
from bnfit.utils.arrays import MISSING, Cells, Flags, Floats, Ints

_USE_A_PRIOR = "Check the values, or fit with a prior, which leaves no probability at 0."


class Inference:
    def __init__(self, layout: Layout, parameters: Parameters, workers: Workers) -> None:
        self._layout, self._workers = layout, workers
        self._values = layout.values(parameters)

    def log_likelihoods(self, records: Records, units: Ints | None = None) -> Floats:
        """Of each row, or each sequence; or of these units."""
        found = np.empty(len(records.unit_weights))
        for part in parts_of_records(self._layout, records, units):
            found[part.units] = self._score(part)
        return found if units is None else found[units]

    def posteriors(self, records: Records, node: str) -> Floats:
        """(rows, states), given all that the row, or its whole sequence, shows.

        For a continuous node, its mean and deviation take the states' place.
        """
        found = np.empty((len(records.weights), len(self.columns(node))))
        for part in parts_of_records(self._layout, records, pad=False):
            found[part.rows] = part.by_row(self._posteriors(part, node))
        return found

    def forecasts(self, records: Records, node: str, steps: int) -> Floats:
        """(sequences, steps after each one's last, states)."""
        if (
            len(records.unit_weights) * steps * len(self._layout.network.nodes)
            > MAX_UNROLLED_NODES * 16
        ):
            raise BnfitError(f"A forecast of {steps:,} steps is too large. Ask for fewer.")
        found = np.empty((len(records.unit_weights), steps, len(self.columns(node))))
        for part in parts_of_records(self._layout, records, pad=False, ahead=steps):
            found[part.units] = self._posteriors(part, node, steps)
        return found

    def columns(self, node: str) -> tuple[str, ...]:
        return self._layout.network.states(node) or ("mean", "std")

    def likeliest(self, records: Records) -> Cells:
        """Each gap's mean or likeliest state; where those clash, the likeliest completion."""
        out = Cells(*map(np.empty_like, records.cells))
        for part in parts_of_records(self._layout, records, pad=False):
            numbers = _numbers(part.structure, list(records.columns))
            graph = with_probes(part.structure.graph, numbers, wanted=True)
            has_gap = (part.cells.codes[numbers] < 0).any(axis=0)
            filled, _ = self._complete(part, graph, has_gap)
            if not self._values.probs.all():
                states = Cells(filled.codes.copy(), part.cells.numbers)
                states.codes[graph.continuous] = part.cells.codes[graph.continuous]
                is_impossible = self._score(part._replace(cells=states)) == -np.inf
                clash = np.flatnonzero(has_gap & is_impossible)
                _, joint, _ = queries.completions(
                    graph, part.cells.of(clash), self._values, self._workers, jointly=True
                )
                filled.codes[:, clash], filled.numbers[:, clash] = joint
            part.put_cells(filled, out)
        return out

    def drawn(self, records: Records, rng: np.random.Generator) -> Cells:
        """One joint draw of every gap, given the observed cells."""
        out = Cells(*map(np.empty_like, records.cells))
        for part in parts_of_records(self._layout, records):
            codes = part.cells.codes
            graph = with_probes(part.structure.graph, np.arange(len(codes)), wanted=False)
            filled, _ = self._complete(part, graph, (codes < 0).any(axis=0), rng)
            # What is left has nothing observed below it.
            queries.sample_forward(part.structure.graph, filled, self._values, self._workers, rng)
            part.put_cells(filled, out)
        return out

    def sampled(self, structure: Structure, count: int, rng: np.random.Generator) -> Cells:
        cells = structure.blank(count)
        queries.sample_forward(structure.graph, cells, self._values, self._workers, rng)
        return cells

    def require_possible(self, part: Part, under: str, advice: str) -> None:
        self._refuse_any(part, self._score(part) == -np.inf, under, advice)

    def refuse(
        self,
        structure: Structure,
        record: Cells,
        subject: str,
        under: str = "the model",
        advice: str = _USE_A_PRIOR,
    ) -> NoReturn:
        """Reveal the cells with parents first, and name the one at which the probability hits 0."""
        codes, graph = record.codes[:, 0], structure.graph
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
                f"{subject} is impossible under {under}: {structure.name(possible)}="
                f"{record.numbers[column, 0]:g} has density 0. Check it against the node's bounds."
            )
        scope = structure.scope(possible)
        *given, cell = (
            f"{structure.name(each)}={structure.states(each)[codes[each]]}"
            for each in scope
            if codes[each] >= 0
        )
        if len(given) + 1 < len(scope) or len(given) > 8:
            given[8:] = ["the other values"]
        cause = f"{cell} has probability 0" + (f" given {', '.join(given)}" if given else "")
        raise BnfitError(f"{subject} is impossible under {under}: {cause}. {advice}")

    def _score(self, part: Part) -> Floats:
        with part.exactly():
            return queries.log_likelihoods(
                part.structure.graph, part.cells, self._values, self._workers
            )

    def _posteriors(self, part: Part, node: str, last_steps: int = 0) -> Floats:
        """(units, steps, states)."""
        numbers, graph = _numbers(part.structure, [node])[-last_steps:], part.structure.graph
        if node in self._layout.lines.forms:
            filled, variances = self._complete(part, wanting(graph, numbers), True)
            columns = graph.column[numbers]
            return np.stack([filled.numbers[columns], np.sqrt(variances[columns])]).T
        graph = with_probes(graph, numbers, wanted=True)
        with part.exactly():
            logs, found = queries.posteriors(graph, part.cells, self._values, self._workers)
        self._refuse_any(part, logs == -np.inf)
        steps, units = np.nonzero((observed := part.cells.codes[numbers]) >= 0)
        found[units, steps, observed[steps, units]] = 1.0
        return found

    def _complete(
        self, part: Part, graph: Graph, matters: Any, rng: np.random.Generator | None = None
    ) -> tuple[Cells, Floats]:
        with part.exactly():
            logs, filled, variances = queries.completions(
                graph, part.cells, self._values, self._workers, rng=rng
            )
        self._refuse_any(part, matters & (logs == -np.inf))
        return filled, variances

    def _refuse_any(self, part: Part, impossible: Flags, *wording: str) -> None:
        if impossible.any():
            unit = np.flatnonzero(impossible)[:1]
            self.refuse(part.structure, part.cells.of(unit), part.subject(int(unit[0])), *wording)


def _numbers(structure: Structure, nodes: Sequence[str]) -> Ints:
    """Those of these nodes, at every step."""
    firsts = np.arange(0, len(structure.graph.states), structure.width)
    return np.add.outer(firsts, np.array([structure.number[node] for node in nodes], int)).ravel()
