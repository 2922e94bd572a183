"""One set of records, planned once and climbed under any prior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.moments import Parts
from bnfit.engine.e_step import EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, listing
from bnfit.families.gaussian.cpd import NormalInverseGamma, recentred
from bnfit.families.kde.cpd import RowDensities
from bnfit.learning.data.dataset import Dataset
from bnfit.learning.data.missing import batches
from bnfit.learning.data.statistics import RecordSelection
from bnfit.learning.data.stored_statistics import Past
from bnfit.learning.em.gaussian_step import LineFit, usual_moments
from bnfit.learning.em.initialisation import Given, Hints, Starts
from bnfit.learning.em.kde_step import DensityFit
from bnfit.learning.em.problem import NetworkProblem
from bnfit.learning.em.squarem import Climb, Point, Tolerance, race
from bnfit.learning.em.table_step import TableFit
from bnfit.learning.options import Recipe, history_of
from bnfit.learning.progress import Progress
from bnfit.model.history import Restart, Trace
from bnfit.model.inference import Inference
from bnfit.parameters.importing import blocks_from_model, continuous_from_model
from bnfit.parameters.layout import Layout, Parameters, Statistics
from bnfit.priors.choices import Expert
from bnfit.priors.dirichlet import Dirichlet
from bnfit.priors.normal import weak_prior
from bnfit.records.encoded import Records
from bnfit.records.sequences import require_consecutive_steps
from bnfit.utils.arrays import Floats, summed

# For a climb that only serves to choose a prior. Sampling noise is worth about 0.5 a parameter.
_ROUGH_GAIN_A_PARAMETER = 0.01
_CELLS_WORTH_A_THREAD = 100_000


class Priors(NamedTuple):
    tables: Mapping[str, Dirichlet]
    lines: Mapping[str, NormalInverseGamma]


class Summit(NamedTuple):
    parameters: Parameters
    statistics: Statistics
    trace: Trace
    priors: Priors


class Climber:
    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        selection: RecordSelection,
        workers: Workers,
        progress: Progress,
        pasts: Sequence[Past] = (),
    ) -> None:
        self.dataset, self.selection, self.workers, self.progress = (
            dataset,
            selection,
            workers,
            progress,
        )
        layout, share, remote = dataset.gather(selection)
        self.layout, self.recipe, self._pasts = layout, _with_all_frozen(recipe, layout), pasts
        require_consecutive_steps(share.totals.least_jump, str(recipe.settings.time))
        if not (pasts or selection.fold or selection.thinning):
            recipe.require_shown(share.totals)
        self._new = self._observed(
            share.compiled.counts.copy(), share.compiled.moments, np.empty(0)
        )
        self._new_points = [*share.compiled.points]
        for past in pasts:
            share.absorb(past.share(layout, workers))
        self.share, self.evidence = share, EStep(share.compiled, workers, remote)
        progress.planned(self.evidence.cells)
        points, known, shared = self.evidence.points()
        self.point_rows = points.rows
        self.observed = self._observed(share.compiled.counts, share.compiled.moments, known)
        """The statistics that need no inference."""
        self._take_start()
        frozen = layout.lines.owners(self.recipe.settings.frozen)
        addresses = (address for name in frozen for address in layout.lines.addresses(name))
        held = {at: self._given.densities[at] for at in addresses if at in self._given.densities}
        self._densities = DensityFit(layout.lines, points, known, shared, RowDensities(held))
        self._leader: tuple[Climb, Priors] | None = None

    def climb(
        self, priors: Priors, start: Summit | None, rough: bool = False, max_iter: int = 0
    ) -> Summit:
        """From the statistics of an earlier climb, or else from the recipe's starts."""
        recipe, settings, layout = self.recipe, self.recipe.settings, self.layout
        frozen = {name: self._given.tables[name] for name in layout.owners(settings.frozen)}
        problem = NetworkProblem(
            layout,
            self.evidence,
            TableFit(layout, priors.tables, settings.estimate, frozen),
            LineFit(layout.lines, self.usual, priors.lines, self._held),
            self._densities,
        )
        if self.evidence.cells == 0:
            point = self._possible(problem.expect(problem.maximise(self.observed)))
            return Summit(
                point.parameters, self.observed, self._trace([point.objective], point, True), priors
            )

        least_gain = self.share.totals.used * recipe.tol
        # Starts that race are told apart by small differences, and hidden causes move slowly.
        if rough and not (settings.latent or self.share.patterns):
            least_gain = max(
                least_gain, _ROUGH_GAIN_A_PARAMETER * (layout.size + layout.lines.size)
            )
        movement = math.sqrt(least_gain / self.share.totals.used) / 10
        tolerance = Tolerance(
            least_gain, movement, least_gain * 100 * bool(self.share.compiled.approximated)
        )
        experts = [at for each in priors for at, prior in each.items() if prior.kind == "expert"]
        unlabelled = () if self._pasts else settings.latent  # old statistics tell classes apart
        starts = Starts(problem, self._given, self._hints(priors), experts, unlabelled, recipe.seed)
        if start is None:
            count, points = recipe.restarts, starts.points(recipe.restarts)
        else:
            probs = problem.tables.maximise(start.statistics.counts)
            count, points = 1, iter([starts.resumed(probs, *start.parameters[1:])])
        report = self.progress.watcher(count, least_gain)

        def watch(climb: Climb) -> None:
            leader = self._leader
            if leader is None or leader[1] is not priors or climb.height > leader[0].height:
                self._leader = climb, priors
            report(climb)

        climbs = (Climb(problem, self._possible(point), tolerance) for point in points)
        # One long sequence is one piece, which leaves the other cores to the other starts.
        is_idle = self.evidence.is_serial and self.evidence.cells > _CELLS_WORTH_A_THREAD
        best, courses = race(
            climbs, max_iter or recipe.max_iter, watch, self.workers.map if is_idle else None
        )
        if start is None and best.converged and (nudged := starts.nudged(best.point)):
            rival = Climb(problem, nudged, tolerance).run(recipe.max_iter, watch)
            if rival.height > best.height + 100 * least_gain + 1e-9:
                best, courses = rival, [*courses, (rival.objective, rival.converged)]
        restarts = tuple(Restart(tuple(each), done) for each, done in courses if len(courses) > 1)
        trace = replace(self._trace(best.objective, best.point, best.converged), restarts=restarts)
        return Summit(best.point.parameters, best.statistics, trace, priors)

    def so_far(self) -> Summit | None:
        """The highest point yet of the latest climb."""
        if self._leader is None:
            return None
        climb, priors = self._leader
        point = climb.point
        return Summit(
            point.parameters, climb.statistics, self._trace(climb.objective, point, False), priors
        )

    def inexact_tables(self, statistics: Statistics) -> dict[str, float]:
        """Those that some piece, or some filled gap, contributes to; and their observed weight."""
        layout, lines, (counts, moments, weights) = self.layout, self.layout.lines, statistics
        differs = np.logical_or.reduceat(counts != self.observed.counts, layout.starts[:-1])
        tables = [*compress(layout.blocks, differs), *self.share.patterns]
        differs = moments != self.observed.moments
        differs[self.point_rows[weights != self.observed.point_weights]] = True
        tables += [name for name in lines.blocks if lines.part(differs, name)[..., 0].any()]
        if self.recipe.settings.missing == "mode":
            holed = [node for node, gaps in self.share.totals.gaps.items() if gaps]
            tables += layout.network.with_children(holed)
        tables += [name for past in self._pasts for name in history_of(past.model).inexact]
        by_row = self._new.moments + sum(
            summed(at.rows, each, lines.size) for at, each in self._new_points
        )

        def whole_weight(name: str) -> float:
            if layout.owner[name] in self.share.patterns:
                return sum(
                    float(at.weights.sum()) for at in self.share.patterns[layout.owner[name]]
                )
            new = (
                lines.part(by_row, name)[..., 0]
                if name in lines.forms
                else layout.part(self._new.counts, name)
            )
            return float(new.sum()) + sum(past.whole_weight(name) for past in self._pasts)

        return {name: whole_weight(name) for name in layout.sharing(tables)}

    def _observed(self, flow: Floats, moments: Floats, weights: Floats) -> Statistics:
        return Statistics(self.layout.statistics(flow, np.ones(self.layout.size)), moments, weights)

    def _take_start(self) -> None:
        """Beside old statistics, which are the better start, only the frozen tables are taken."""
        layout, lines, settings = self.layout, self.layout.lines, self.recipe.settings
        model = self.recipe.start
        start = (
            {at: model[at] for at in model if at in settings.frozen or not self._pasts}
            if model
            else {}
        )
        tables = blocks_from_model(layout, start, layout.axes, exact=settings.frozen)
        if lacking := set(layout.owners(settings.frozen)) - tables.keys():
            raise BnfitError(
                f"To freeze {listing(layout.sharing(lacking))}, start must hold them all."
            )
        given, densities = continuous_from_model(lines, start)
        experts = ((name, self.recipe.priors[name]) for name in lines.blocks)
        believed = {name: each.model[name] for name, each in experts if isinstance(each, Expert)}
        known = continuous_from_model(lines, believed)[0] | given
        self.usual = usual_moments(
            layout,
            self.share.totals.columns,
            self.share.totals.summary.weight,
            settings.latent,
            known,
        )
        plain = LineFit(lines, self.usual, {}, {}).plain
        held = (at for at, form in lines.blocks.items() if form.is_density or at in settings.frozen)
        self._held = {name: given.get(name, lines.part(plain, name)) for name in held}
        # Sums are taken about a line's own point, which must therefore lie near the records.
        near = {
            at: recentred(each, Parts.of(lines.part(plain, at)).centre)
            for at, each in given.items()
        }
        self._given = Given(tables, near, densities)

    def _trace(self, objective: Sequence[float], point: Point, converged: bool) -> Trace:
        weights = self.share.totals.used, float(self.share.compiled.approximated)
        records, approximated = (int(each) if each.is_integer() else each for each in weights)
        return Trace(
            tuple(objective),
            point.log_likelihood,
            len(objective),
            converged,
            records,
            (),
            approximated,
        )

    def _hints(self, priors: Priors) -> Hints:
        lines, moments, totals = self.layout.lines, self.observed.moments, self.share.totals
        weak = {
            name: weak_prior("weak", lines.part(moments, name), lines.part(self.usual, name))
            for name in lines.blocks.keys() - priors.lines.keys() - self._held.keys()
        }
        fitted = LineFit(lines, self.usual, {**priors.lines, **weak}, self._held).maximise(moments)
        weight, mean, root = totals.columns.T[..., None]
        spread = root / np.sqrt(np.maximum(weight, 1e-300))
        return Hints(
            self.observed, fitted, (totals.examples - mean) / np.where(spread, spread, 1.0)
        )

    def _possible(self, point: Point) -> Point:
        if point.log_likelihood == -math.inf:
            under = "the frozen tables" if self.recipe.settings.frozen else "the expert's tables"
            list(
                self.dataset.each(
                    partial(_name_impossible, self.selection, point.parameters, under)
                )
            )
            raise BnfitError(f"Some record is impossible under {under}. {_NEVER_MOVE}")
        return point


_NEVER_MOVE = (
    "Frozen tables and an expert's zeros never move. Correct the record, or give that entry some "
    "probability."
)


def _name_impossible(
    selection: RecordSelection,
    parameters: Parameters,
    under: str,
    records: Records,
    workers: Workers,
) -> None:
    layout = selection.layout(records.network)
    for part, _ in batches(layout, selection.records(records), selection.missing):
        Inference(layout, parameters, workers).require_possible(part, under, _NEVER_MOVE)


def _with_all_frozen(recipe: Recipe, layout: Layout) -> Recipe:
    """A latent Gaussian root has no units, so it is held at 0 ± 1, or where `start` has it."""
    roots = (
        name
        for name, form in layout.lines.forms.items()
        if not (form.parents or form.is_density)
        and layout.network.variable(name) in recipe.settings.latent
        and not isinstance(recipe.priors[name], Expert)
    )
    frozen = layout.sharing((*recipe.settings.frozen, *roots))
    return replace(recipe, settings=replace(recipe.settings, frozen=frozen))
