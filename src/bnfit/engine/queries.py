"""One pass over records, with an answer for each: its probability, and what fills its gaps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.marginalising import NO_DRAWS, Components
from bnfit.engine.continuous.observed import sample_measured, score_measured
from bnfit.engine.discrete.counting import count_observed, score_observed
from bnfit.engine.discrete.passes import Runner
from bnfit.engine.discrete.sampling import sample_gaps
from bnfit.engine.factor_graph import Graph
from bnfit.engine.hybrid import sections
from bnfit.engine.runtime.jit import kernel, u64
from bnfit.engine.runtime.threads import Workers, split
from bnfit.engine.values import Values
from bnfit.utils.arrays import Cells, Codes, Floats, Ints

_CELLS_A_TASK = 2**15
_MAX_CELLS_A_TASK = 2**22
_MIN_TASKS = 8


class _Probed(NamedTuple):
    """The probes of one circuit, after its backward pass."""

    record: Ints
    factor: Ints
    address: Ints  # of the probe's posterior in `flow`
    flow: Floats


def log_likelihoods(graph: Graph, cells: Cells, values: Values, workers: Workers) -> Floats:
    return _answer(graph, cells, values, workers)


def posteriors(
    graph: Graph, cells: Cells, values: Values, workers: Workers
) -> tuple[Floats, Floats]:
    """Log-likelihoods, and (records, probes, cells): posteriors, or zeros where none is hidden."""
    entries = np.arange(-graph.offset[-1])
    found = np.zeros((cells.codes.shape[1], len(graph.child) - graph.tables, len(entries)))

    def keep(probed: _Probed) -> None:
        probes = probed.record, probed.factor - graph.tables
        found[probes] = probed.flow[probed.address[:, None] + entries]

    return _answer(graph, cells, values, workers, keep), found


class RepeatedPosterior:
    """One record's posterior, planned for many uses."""

    def __init__(self, graph: Graph, cells: Cells) -> None:
        self._graph, self._cells, self._runner = graph, cells, Runner()
        self._section, plans = next(sections(graph, cells, range(1)))
        self._plans = [
            (circuit, address[steps.pieces[:, 1]] - circuit.first_root, address[steps.probes[:, 2]])
            for steps, circuit, address in plans
        ]
        observed = count_observed(graph, cells.codes, np.ones(1), range(1))
        self._seen = np.flatnonzero(observed)
        self._times = observed[self._seen]

    def under(self, values: Values) -> tuple[float, Floats, Components]:
        """The log-likelihood, the posterior over the probe if there is one, and the unknowns."""
        graph, runner, found = self._graph, self._runner, np.ones(1)
        log_likelihood = (self._times * values.logs[self._seen]).sum()
        log_likelihood += self._section.load(runner, values).sum()
        if len(graph.continuous):
            log_likelihood += score_measured(graph, self._cells, values, range(1))[0]
        for circuit, roots, probes in self._plans:
            log_likelihood += runner.forward(circuit)[roots].sum()
            runner.backward(circuit, 1.0)
            for address in probes:
                found = runner.flow[address : address - graph.offset[-1]].copy()
        return float(log_likelihood), found, self._section.components(runner.flow, values)


def completions(
    graph: Graph,
    cells: Cells,
    values: Values,
    workers: Workers,
    *,
    jointly: bool = False,
    rng: np.random.Generator | None = None,
) -> tuple[Floats, Cells, Floats]:
    """Log-likelihoods; the records with their gaps filled; and the variance of each number.

    A gap with a probe of its own takes its most probable state, and a number that was not pruned
    its mean. With `jointly` the states are the most probable completion (whose log-probability
    then stands for the record's), and with `rng` all are a joint draw.
    """
    filled, variances = cells.copy(), np.zeros(cells.numbers.shape)

    def keep(probed: _Probed) -> None:
        _take_likeliest(graph, probed, filled.codes)

    def keep_numbers(parts: Components) -> None:
        places, first, which = np.unique(parts.place, return_index=True, return_inverse=True)
        apart = parts.mean - parts.mean[first][which]
        shift = np.bincount(which, parts.weight * apart)
        spread = parts.variance + (apart - shift[which]) ** 2
        filled.numbers.flat[places] = parts.mean[first] + shift
        variances.flat[places] = np.bincount(which, parts.weight * spread)

    logs = _answer(graph, cells, values, workers, keep, keep_numbers, jointly, rng)
    filled.codes[graph.continuous] = -np.isnan(filled.numbers).view(np.int8)
    return logs, filled, variances


def sample_forward(
    graph: Graph, cells: Cells, values: Values, workers: Workers, rng: np.random.Generator
) -> None:
    """Fill the gaps in place."""
    key = int(rng.integers(2**63))

    def run(records: range) -> None:
        sample_gaps(graph, cells.codes, values.probs, records, key)

    list(workers.map(run, _tasks(graph, cells.codes)))
    if len(graph.continuous):
        sample_measured(graph, cells, values, rng)


def _tasks(graph: Graph, codes: Codes) -> list[range]:
    worth = min(codes.size // max(_CELLS_A_TASK, graph.size // 4), _MIN_TASKS)
    return split(codes.shape[1], max(worth, 2 * codes.size // _MAX_CELLS_A_TASK))


def _answer(
    graph: Graph,
    cells: Cells,
    values: Values,
    workers: Workers,
    keep: Callable[[_Probed], None] | None = None,
    keep_numbers: Callable[[Components], None] | None = None,
    maximise: bool = False,
    rng: np.random.Generator | None = None,
) -> Floats:
    codes, padded_logs = cells.codes, np.append(values.logs, 0.0)
    graph = graph._replace(shares_probes=rng is None)
    tasks = _tasks(graph, codes)
    rngs = [None] * len(tasks) if rng is None else rng.spawn(len(tasks))

    def run(task: int) -> Floats:
        records, runner, rng = tasks[task], Runner(), rngs[task]
        scores = score_observed(graph, codes, padded_logs, records)
        if len(graph.continuous):
            scores += score_measured(graph, cells, values, records)
        if not len(graph.max_gates) and codes[:, records.start : records.stop].min(initial=0) >= 0:
            return scores

        def add(record: Ints, logs: Floats) -> None:
            by_record = np.bincount(record - record[0], logs)
            scores[record[0] - records.start :][: len(by_record)] += by_record

        for section, plans in sections(graph, cells, records):
            if len(tops := section.load(runner, values)):
                add(section.source_record, tops)
            for steps, circuit, address in workers.while_open(plans):
                record, root = steps.pieces.T
                logs = runner.forward(circuit, maximise=maximise)
                add(record, logs[address[root] - circuit.first_root])
                if keep is not None:
                    runner.backward(circuit, 1.0, rng)
                    record, factor, step = np.ascontiguousarray(steps.probes.T)
                    keep(_Probed(record, factor, address[step], runner.flow))
            if keep_numbers is not None and section.work:
                key = NO_DRAWS if rng is None else int(rng.integers(2**62))
                keep_numbers(section.components(runner.flow, values, key))
        return scores

    return np.concatenate(list(workers.map(run, range(len(tasks)))))


@kernel
def _take_likeliest(graph: Graph, probed: _Probed, filled: Codes) -> None:
    for probe in range(len(probed.record)):
        node, first = graph.child[probed.factor[probe]], probed.address[probe]
        best = 0
        for state in range(1, graph.states[node]):
            # A tie goes to the first state, however rounding fell.
            if probed.flow[u64(first + state)] > probed.flow[u64(first + best)] * (1.0 + 1e-12):
                best = state
        filled[node, probed.record[probe]] = best
