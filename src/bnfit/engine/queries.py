"""One pass over records, with an answer for each: its probability, and what fills its gaps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.marginalising import NO_DRAWS, MixtureTerms
from bnfit.engine.continuous.observed import sample_continuous, score_continuous
from bnfit.engine.discrete.counting import count_observed, score_observed
from bnfit.engine.discrete.passes import Runner
from bnfit.engine.discrete.sampling import sample_gaps
from bnfit.engine.factor_graph import Graph
from bnfit.engine.hybrid import hybrid_chunks
from bnfit.engine.runtime.containers import Struct
from bnfit.engine.runtime.jit import kernel, u64
from bnfit.engine.runtime.threads import Workers, split
from bnfit.engine.values import Values
from bnfit.utils.arrays import Cells, Codes, Floats, Ints

_CELLS_A_TASK = 2**15
_MAX_CELLS_A_TASK = 2**22
_MIN_TASKS = 8


class _Queried(NamedTuple):
    """The query factors of one circuit, after its backward pass."""

    log: Struct  # each one's record and factor
    address: Ints  # of each one's posterior in `adjoints`
    adjoints: Floats


class _Request(NamedTuple):
    """What a pass gives beside log-likelihoods."""

    keep: Callable[[_Queried], None] | None = None
    keep_numbers: Callable[[MixtureTerms], None] | None = None
    maximise: bool = False
    rng: np.random.Generator | None = None


def log_likelihoods(graph: Graph, cells: Cells, values: Values, workers: Workers) -> Floats:
    return _answer(graph, cells, values, workers, _Request())


def posteriors(
    graph: Graph, cells: Cells, values: Values, workers: Workers
) -> tuple[Floats, Floats]:
    """Log-likelihoods, and (records, query factors, cells): posteriors, or 0 if none is hidden."""
    entries = np.arange(-graph.offset[-1])
    found = np.zeros((cells.codes.shape[1], len(graph.child) - graph.tables, len(entries)))

    def keep(queried: _Queried) -> None:
        queries = queried.log["record"], queried.log["factor"] - graph.tables
        found[queries] = queried.adjoints[queried.address[:, None] + entries]

    return _answer(graph, cells, values, workers, _Request(keep)), found


class RepeatedPosterior:
    """One record's posterior, planned for many uses."""

    def __init__(self, graph: Graph, cells: Cells) -> None:
        self._graph, self._cells, self._runner = graph, cells, Runner()
        self._chunk, plans = next(hybrid_chunks(graph, cells, range(1)))
        self._plans = [
            (circuit, at[steps.roots["step"]] - circuit.first_root, at[steps.queries["step"]])
            for steps, circuit, at in plans
        ]
        observed = count_observed(graph, cells.codes, np.ones(1), range(1))
        self._seen = np.flatnonzero(observed)
        self._times = observed[self._seen]

    def under(self, values: Values) -> tuple[float, Floats, MixtureTerms]:
        """The log-likelihood, the posterior over any query factor, and the missing numbers."""
        graph, runner, found = self._graph, self._runner, np.ones(1)
        log_likelihood = (self._times * values.logs[self._seen]).sum()
        log_likelihood += self._chunk.load(runner, values).sum()
        if len(graph.continuous):
            log_likelihood += score_continuous(graph, self._cells, values, range(1))[0]
        for circuit, roots, queries in self._plans:
            log_likelihood += runner.forward(circuit)[roots].sum()
            runner.backward(circuit, 1.0)
            for address in queries:
                found = runner.adjoints[address : address - graph.offset[-1]].copy()
        return float(log_likelihood), found, self._chunk.mixtures(runner, values)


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

    A gap with a query factor takes its most probable state, and a number that was not pruned its
    mean. With `jointly` the states are the most probable completion (whose log-probability then
    stands for the record's), and with `rng` all are a joint draw.
    """
    filled, variances = cells.copy(), np.zeros(cells.numbers.shape)

    def keep(queried: _Queried) -> None:
        _take_likeliest(graph, queried, filled.codes)

    def keep_numbers(parts: MixtureTerms) -> None:
        places, first, which = np.unique(parts.place, return_index=True, return_inverse=True)
        apart = parts.mean - parts.mean[first][which]
        shift = np.bincount(which, parts.weight * apart)
        spread = parts.variance + (apart - shift[which]) ** 2
        filled.numbers.flat[places] = parts.mean[first] + shift
        variances.flat[places] = np.bincount(which, parts.weight * spread)

    logs = _answer(graph, cells, values, workers, _Request(keep, keep_numbers, jointly, rng))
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
        sample_continuous(graph, cells, values, rng)


def _tasks(graph: Graph, codes: Codes) -> list[range]:
    worth = min(codes.size // max(_CELLS_A_TASK, graph.size // 4), _MIN_TASKS)
    return split(codes.shape[1], max(worth, 2 * codes.size // _MAX_CELLS_A_TASK))


def _answer(
    graph: Graph, cells: Cells, values: Values, workers: Workers, asked: _Request
) -> Floats:
    keep, keep_numbers, maximise, rng = asked
    codes, padded_logs = cells.codes, np.append(values.logs, 0.0)
    graph = graph._replace(shares_queries=rng is None)
    tasks = _tasks(graph, codes)
    rngs = [None] * len(tasks) if rng is None else rng.spawn(len(tasks))

    def run(task: int) -> Floats:
        records, runner, rng = tasks[task], Runner(), rngs[task]
        scores = score_observed(graph, codes, padded_logs, records)
        if len(graph.continuous):
            scores += score_continuous(graph, cells, values, records)
        is_complete = codes[:, records.start : records.stop].min(initial=0) >= 0
        if is_complete and not len(graph.max_factors):
            return scores

        def add(record: Ints, logs: Floats) -> None:
            by_record = np.bincount(record - record[0], logs)
            scores[record[0] - records.start :][: len(by_record)] += by_record

        for chunk, plans in hybrid_chunks(graph, cells, records):
            if len(tops := chunk.load(runner, values)):
                add(chunk.likelihood_record, tops)
            for steps, circuit, address in workers.while_open(plans):
                logs = runner.forward(circuit, maximise=maximise)
                add(steps.roots["record"], logs[address[steps.roots["step"]] - circuit.first_root])
                if keep is not None:
                    runner.backward(circuit, 1.0, rng)
                    keep(_Queried(steps.queries, address[steps.queries["step"]], runner.adjoints))
            if keep_numbers is not None and chunk.work:
                key = NO_DRAWS if rng is None else int(rng.integers(2**62))
                keep_numbers(chunk.mixtures(runner, values, key))
        return scores

    return np.concatenate(list(workers.map(run, range(len(tasks)))))


@kernel
def _take_likeliest(graph: Graph, queried: _Queried, filled: Codes) -> None:
    for query in range(len(queried.log)):
        node, first = graph.child[queried.log[query].factor], queried.address[query]
        best, posterior = 0, queried.adjoints
        for state in range(1, graph.states[node]):
            # A tie goes to the first state, however rounding fell.
            if posterior[u64(first + state)] > posterior[u64(first + best)] * (1.0 + 1e-12):
                best = state
        filled[node, queried.log[query].record] = best
