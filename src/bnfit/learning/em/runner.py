"""Run EM on prepared records: from several starts, or on from an earlier result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError
from bnfit.families.protocol.cpd import Prior
from bnfit.learning.data.missing import batches
from bnfit.learning.data.prepared import PreparedRecords
from bnfit.learning.data.statistics import RecordSelection
from bnfit.learning.em.initialisation import Starts
from bnfit.learning.em.problem import Iterate, Problem
from bnfit.learning.em.squarem import EMRun, Tolerance, best_of
from bnfit.learning.progress import Progress
from bnfit.model.history import Restart, Trace
from bnfit.model.inference import Inference
from bnfit.parameters.layout import Parameters, Statistics
from bnfit.records.encoded import Records

# For a run that only serves to choose a prior. Sampling noise is worth about 0.5 a parameter.
_ROUGH_GAIN_A_PARAMETER = 0.01
_CELLS_WORTH_A_THREAD = 100_000
_NEVER_MOVE = (
    "Frozen tables and an expert's zeros never move. Correct the record, or give that entry some "
    "probability."
)


class EMResult(NamedTuple):
    parameters: Parameters
    statistics: Statistics
    trace: Trace
    priors: Mapping[str, Prior]

    def with_restarts_of(self, other: "EMResult") -> "EMResult":
        return self._replace(trace=replace(self.trace, restarts=other.trace.restarts))


class EMRunner:
    def __init__(self, records: PreparedRecords, progress: Progress) -> None:
        self.records, self.progress = records, progress
        self._best: tuple[EMRun, Mapping[str, Prior]] | None = None
        progress.planned(records.e_step.cells)

    def run(
        self,
        priors: Mapping[str, Prior],
        start: EMResult | None = None,
        rough: bool = False,
        max_iter: int = 0,
    ) -> EMResult:
        records, options = self.records, self.records.options
        problem = Problem(records, priors)
        if records.e_step.cells == 0:
            end = self._possible(problem.e_step(problem.m_step(records.observed)))
            trace = self._trace([end.objective], end, True)
            return EMResult(end.parameters, records.observed, trace, priors)
        tolerance, starts = self._tolerance(rough), Starts(problem)
        count = options.starts if start is None else 1
        first = starts.several(count) if start is None else [starts.resumed(*start[:2])]
        report = self.progress.watcher(count, tolerance.gain)

        def watch(run: EMRun) -> None:
            best = self._best
            if best is None or best[1] is not priors or run.objective > best[0].objective:
                self._best = run, priors
            report(run.objectives)

        # One long sequence is one component, which leaves the other cores to the other starts.
        is_idle = records.e_step.is_serial and records.e_step.cells > _CELLS_WORTH_A_THREAD
        runs = (EMRun(problem, self._possible(each), tolerance) for each in first)
        side_by_side = records.workers.map if is_idle else None
        best, courses = best_of(runs, max_iter or options.max_iter, watch, side_by_side)
        if start is None and best.converged and (nearby := starts.perturbed(best.iterate)):
            rival = EMRun(problem, nearby, tolerance).run(options.max_iter, watch)
            if rival.objective > best.objective + 100 * tolerance.gain + 1e-9:
                best, courses = rival, [*courses, (rival.objectives, rival.converged)]
        restarts = tuple(Restart(tuple(each), done) for each, done in courses if len(courses) > 1)
        trace = self._trace(best.objectives, best.iterate, best.converged)
        trace = replace(trace, restarts=restarts)
        return EMResult(best.iterate.parameters, best.statistics, trace, priors)

    def so_far(self) -> EMResult | None:
        """The best iterate yet under the latest priors."""
        if self._best is None:
            return None
        run, priors = self._best
        trace = self._trace(run.objectives, run.iterate, False)
        return EMResult(run.iterate.parameters, run.statistics, trace, priors)

    def _tolerance(self, rough: bool) -> Tolerance:
        records = self.records
        gain = records.totals.used * records.options.tolerance
        # Several starts are told apart by small differences, and hidden causes move slowly.
        if rough and not (records.options.latent or records.patterns):
            gain = max(gain, _ROUGH_GAIN_A_PARAMETER * records.layout.size)
        fall = 100 * gain * bool(records.e_step.compiled.approximated)
        return Tolerance(gain, math.sqrt(gain / records.totals.used) / 10, fall)

    def _trace(self, objectives: Sequence[float], end: Iterate, converged: bool) -> Trace:
        weights = self.records.totals.used, float(self.records.e_step.compiled.approximated)
        used, approximated = (int(each) if each.is_integer() else each for each in weights)
        course = tuple(objectives), end.log_likelihood, len(objectives), converged
        return Trace(*course, used, (), approximated)

    def _possible(self, start: Iterate) -> Iterate:
        if start.log_likelihood == -math.inf:
            records = self.records
            under = "the frozen tables" if records.frozen else "the expert's tables"
            name = partial(_name_impossible, records.selection, start.parameters, under)
            list(records.dataset.each(name))
            raise BnfitError(f"Some record is impossible under {under}. {_NEVER_MOVE}")
        return start


def _name_impossible(
    selection: RecordSelection,
    parameters: Parameters,
    under: str,
    records: Records,
    workers: Workers,
) -> None:
    layout = selection.layout(records.network)
    inference = Inference(layout, layout.values(parameters), workers)
    for batch, _ in batches(layout, selection.records(records), selection.missing):
        inference.require_possible(batch, under, _NEVER_MOVE)
