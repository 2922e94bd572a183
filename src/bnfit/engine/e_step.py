"""Records compiled once for any number of E-steps."""

import threading
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnfit.engine.continuous.moments import Groups
from bnfit.engine.continuous.observed import observed_moments, observed_points
from bnfit.engine.discrete.bundled_counting import observed_counts
from bnfit.engine.discrete.compiling import TooWideError
from bnfit.engine.discrete.passes import Runner
from bnfit.engine.factor_graph import Graph
from bnfit.engine.jobs import Inferred, Job, hidden_points, plan_jobs, run_jobs
from bnfit.engine.runtime.threads import Workers, split
from bnfit.engine.values import Expectation, Points, ScoredPoints, Values, weighted_sum
from bnfit.utils.arrays import Cells, Floats, Ints, summed

MAX_CUTS = 8  # steps merge within a cut only, so more of them would slow every E-step

_MAX_TASKS = 16
_GAPS_A_CUT = 2**13
_CELLS_A_PASS = 2**15
_WIDEST_BESIDE_LOOPY = 2**20


class Batch(NamedTuple):
    """Records of one graph. Sequences of unlike lengths come in several, over the same values."""

    graph: Graph
    cells: Cells
    weights: Floats
    gaps: Ints  # each node's missing cells, or more


class CompiledRecords:
    """Constant statistics from the observed factors, and jobs for the rest. It merges."""

    def __init__(self, size: int, groups: Groups) -> None:
        self.groups = groups
        self.counts, self.moments = np.zeros(size), np.zeros(groups.size)
        self.points: list[tuple[Points, Floats]] = []
        self.constant = 0.0
        """Of the log-likelihood."""
        self.jobs: list[Job] = []
        self.approximated = 0.0
        """The weight of the records that have an approximated component."""

    @property
    def bytes(self) -> int:
        points = sum(20 * len(weights) for _, weights in self.points)
        return points + sum(job.bytes for job in self.jobs)

    def add(
        self,
        batch: Batch,
        workers: Workers,
        cuts: int = MAX_CUTS,
        approximate: bool | float = False,
    ) -> None:
        """`approximate` is the most cells that a component may take and stay exact. If it is
        True, components are approximated only once one is too wide to be exact at all."""
        graph, cells, weights, gaps = batch
        self.counts += observed_counts(graph, cells.codes, weights, gaps, workers)
        if len(graph.continuous):
            moments = observed_moments(graph, cells, weights, self.groups, workers)
            self.moments = self.groups.merged(self.moments, moments)
            points, record = observed_points(graph, cells, range(len(weights)))
            self.points += [_pooled(points, weights[record])] if len(record) else []
        hidden = int(gaps.sum()) * graph.infers + len(graph.max_factors) * len(weights)
        runs = split(len(weights), min(hidden // _GAPS_A_CUT, cuts)) if hidden else []

        def plan(widest: float | None) -> list[Job]:
            parts = workers.map(partial(plan_jobs, graph, cells, weights, widest, workers), runs)
            return [job for part in parts for job in part]

        try:
            jobs = plan(None if isinstance(approximate, bool) else approximate)
        except TooWideError:
            if approximate is not True:
                raise
            jobs = plan(_WIDEST_BESIDE_LOOPY)
        self.jobs += jobs
        loopy = {component.record for job in jobs for component, _ in job.approximated}
        self.approximated += weights[[*loopy]].sum()

    def observed(self) -> Expectation:
        """The statistics that need no inference. It has no log-likelihood."""
        points, weights = _joined(self.points)
        return Expectation(0.0, self.counts.copy(), self.moments, points, weights)

    def absorb(self, other: "CompiledRecords") -> None:
        self.counts += other.counts
        self.moments = self.groups.merged(self.moments, other.moments)
        self.points += other.points
        self.constant += other.constant
        self.jobs += other.jobs
        self.approximated += other.approximated


class RemoteJobs(Protocol):
    """Jobs that other processes hold."""

    cells: int
    points: list[tuple[Points, Floats]]

    def run(self, values: Values) -> Iterable[Inferred]: ...


class EStep:
    """`alone` is for callers that run very many E-steps, in threads of their own."""

    def __init__(
        self,
        compiled: CompiledRecords,
        workers: Workers,
        remote: RemoteJobs | None = None,
        alone: bool = False,
    ) -> None:
        self.compiled, self._workers, self._remote = compiled, workers, remote
        self._local, self._seen = threading.local(), np.flatnonzero(compiled.counts)
        self._scored = [(ScoredPoints(points), weights) for points, weights in compiled.points]
        jobs, cells = compiled.jobs, sum(job.cells for job in compiled.jobs)
        worth = min(cells // max(_CELLS_A_PASS, len(compiled.counts) // 2), _MAX_TASKS)
        self._tasks = _deal(jobs, len(split(len(jobs), worth))) if jobs else []
        hidden = hidden_points([job for task in self._tasks for job in task])
        hidden += remote.points if remote else []
        self._points, self._shares = _joined([*compiled.points, *hidden])
        self.cells = cells + (remote.cells if remote else 0)
        """Table cells that one E-step works through. It is 0 when plain counting is exact."""
        self.is_serial = alone or (len(self._tasks) <= 1 and remote is None)
        """Whether an E-step stays in the thread that asks for it."""

    def point_shares(self) -> tuple[Points, Floats, Floats]:
        """The points of an expectation; the weight known to be in their rows; and an even share
        of the weight whose row is hidden."""
        known = sum(len(weights) for _, weights in self.compiled.points)
        is_known = np.arange(len(self._shares)) < known
        return self._points, self._shares * is_known, self._shares * ~is_known

    def run(self, values: Values, rng: np.random.Generator | None = None) -> Expectation:
        """The log-likelihood and statistics; with `rng` (and `alone`), those of one draw."""
        compiled, groups = self.compiled, self.compiled.groups

        def infer(task: list[Job]) -> Inferred:
            return run_jobs(self._workers.while_open(task), values, self._runner(), rng)

        each: Any = map if self.is_serial else self._workers.map
        parts = chain(each(infer, self._tasks), self._remote.run(values) if self._remote else ())
        log_likelihood = weighted_sum(compiled.counts[self._seen], values.logs[self._seen])
        counts, sums = compiled.counts.copy(), np.zeros(groups.size)
        point_weights = [np.empty(0), *(weights for _, weights in compiled.points)]
        for part in parts:
            log_likelihood += part.log_likelihood
            counts += part.counts
            sums += part.sums
            point_weights += part.point_weights
        if groups.size:
            log_likelihood += groups.log_likelihood(compiled.moments, values.regressions)
            for scored, weights in self._scored:
                log_likelihood += weighted_sum(weights, scored.under(values))
            sums = groups.merged(compiled.moments, groups.centred(sums, values.regressions))
        log_likelihood += compiled.constant
        weights = np.concatenate(point_weights)
        return Expectation(log_likelihood, counts, sums, self._points, weights)

    def _runner(self) -> Runner:
        if not hasattr(self._local, "runner"):
            self._local.runner = Runner()
        runner: Runner = self._local.runner
        return runner


def _joined(parts: Sequence[tuple[Points, Floats]]) -> tuple[Points, Floats]:
    columns: list[Any] = [(np.empty(0, np.int64), np.empty(0), np.empty(0))]
    columns += [(*points, weights) for points, weights in parts]
    addresses, values, weights = map(np.concatenate, zip(*columns, strict=True))
    return Points(addresses, values), weights


def _pooled(points: Points, weights: Floats) -> tuple[Points, Floats]:
    """Each point once, where they are small whole numbers. Counts then take constant memory."""
    (addresses, values), low = points, points.values.min()
    span = values.max() - low + 1
    if span * (addresses.max() + 1.0) > len(values) or (values != np.floor(values)).any():
        return points, weights
    totals = summed(addresses * np.int64(span) + (values - low).astype(np.int64), weights)
    addresses, above = np.divmod(kept := np.flatnonzero(totals), int(span))
    return Points(addresses, above + low), totals[kept]


def _deal(jobs: list[Job], hands: int) -> list[list[Job]]:
    """Share jobs among tasks of about equal work."""
    tasks: list[list[Job]] = [[] for _ in range(hands)]
    work = [0] * hands
    for job in sorted(jobs, key=lambda job: -job.cells):
        idlest = work.index(min(work))
        tasks[idlest].append(job)
        work[idlest] += job.cells
    return tasks
