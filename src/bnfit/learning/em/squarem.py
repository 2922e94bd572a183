"""Accelerated EM, and the best of several starts.

Acceleration is SQUAREM (Varadhan and Roland, 2008): two plain steps give a direction and a
curvature, and the next iterate is taken far along that curve if the objective agrees.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bnfit.families.protocol.estimator import CollapsedError
from bnfit.learning.em.problem import Iterate, Problem
from bnfit.parameters.layout import Parameters

_SHORT_RUN = 60
_FINALISTS = 4
_FIRST_CAP = 4.0
_WINDOW = 3  # steps whose joint gain must be under the tolerance: one whole accelerated cycle


class Tolerance(NamedTuple):
    gain: float
    movement: float
    fall: float
    """An approximate objective may fall by this much at its top."""


class EMRun:
    """EM from one start. It can be paused and taken up again."""

    def __init__(self, problem: Problem, start: Iterate, tolerance: Tolerance) -> None:
        self._problem, self._tolerance = problem, tolerance
        self._cap = _FIRST_CAP
        self._before: Parameters | None = None  # the iterate from which a plain step led here
        self._is_settled = True  # false right after an extrapolation, whose first step is no guide
        self.iterate = start
        self.statistics = start.statistics
        """Those from which the current parameters were made."""
        self.objectives: list[float] = []
        self.converged = False
        self.collapse: CollapsedError | None = None

    @property
    def objective(self) -> float:
        return -math.inf if self.collapse else self.iterate.objective

    def run(self, max_iter: int, on_step: Callable[["EMRun"], None]) -> "EMRun":
        """Iterate until convergence or `max_iter` M-steps in all. It ends on a plain step."""
        while not (self.converged or self.collapse) and len(self.objectives) < max_iter:
            try:
                self._step(self._problem.is_monotone and len(self.objectives) + 1 < max_iter)
            except CollapsedError as error:
                self.collapse = error
                break
            self.objectives.append(self.iterate.objective)
            on_step(self)
        return self

    def _step(self, may_extrapolate: bool) -> None:
        here, before = self.iterate, self._before
        following = self._problem.m_step(here.statistics)
        self._before = None
        if before and may_extrapolate and (farther := self._extrapolated(before, following)):
            self.iterate = farther
            return
        iterate = self._problem.e_step(following)
        if not self._problem.is_monotone:
            self.converged = self._problem.movement(here, iterate) <= self._tolerance.movement
        elif iterate.objective < here.objective:
            # EM cannot fall, so this is rounding at the top: keep the objective already reached.
            slack = {"rel_tol": 1e-12, "abs_tol": 1e-10 + self._tolerance.fall}
            self.converged = math.isclose(iterate.objective, here.objective, **slack)
            if self.converged:
                iterate = iterate._replace(objective=here.objective)
        elif len(self.objectives) >= _WINDOW:
            self.converged = iterate.objective - self.objectives[-_WINDOW] <= self._tolerance.gain
        self.iterate, self.statistics = iterate, here.statistics
        if self._is_settled:
            self._before = here.parameters
        self._is_settled = True

    def _extrapolated(self, before: Parameters, following: Parameters) -> Iterate | None:
        iterates = before, self.iterate.parameters, following
        first, second, third = map(self._problem.unconstrained, iterates)
        slope = second - first
        bend = third - second - slope
        curvature = float(np.square(bend).sum())
        length = min(math.sqrt(np.square(slope).sum() / curvature), self._cap) if curvature else 1.0
        if length <= 1.0:
            return None
        parameters = self._problem.constrained(first + 2.0 * length * slope + length**2 * bend)
        iterate = self._problem.e_step(parameters)
        if not iterate.objective >= self.iterate.objective:
            self._cap = max(length / 4.0, _FIRST_CAP / 2.0)
            return None
        if length == self._cap:
            self._cap *= 4.0
        self._is_settled = False
        return iterate


def best_of(
    runs: Iterable[EMRun],
    max_iter: int,
    on_step: Callable[[EMRun], None],
    side_by_side: Callable[..., Iterable[EMRun]] | None = None,
) -> tuple[EMRun, list[tuple[list[float], bool]]]:
    """Give each start a short run and let the best few finish.

    Returns the best, and each start's objectives and whether it converged; a start that
    collapses is left out. `side_by_side` is a `map` that runs runs in threads.
    """

    def advance(runs: Iterable[EMRun], steps: int) -> Iterable[EMRun]:
        if side_by_side is None:
            return (run.run(steps, on_step) for run in runs)
        return side_by_side(lambda run: run.run(steps, on_step), list(runs))

    finalists: dict[EMRun, int] = {}
    courses: dict[int, tuple[list[float], bool]] = {}
    for number, run in enumerate(advance(runs, min(_SHORT_RUN, max_iter))):
        if not run.collapse:
            courses[number] = run.objectives, run.converged
        ranked = sorted([*finalists.items(), (run, number)], key=lambda each: -each[0].objective)
        finalists = dict(ranked[:_FINALISTS])
    for run in advance(finalists, max_iter):
        courses[finalists[run]] = run.objectives, run.converged
        if run.collapse:
            del courses[finalists[run]]
    best = max(finalists, key=lambda run: run.objective)
    if best.collapse:
        raise best.collapse
    return best, list(courses.values())
