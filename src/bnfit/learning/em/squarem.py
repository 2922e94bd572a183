"""The EM driver: accelerated climbs, and a race among several starts.

Acceleration is SQUAREM (Varadhan and Roland, 2008): two plain steps give a direction and a
curvature, and the next point is taken far along that curve if the objective agrees.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from bnfit.learning.em.gaussian_step import CollapsedError
from bnfit.parameters.layout import Parameters, Statistics
from bnfit.utils.arrays import Floats

_HEAT_STEPS = 60
_FINALISTS = 4
_FIRST_CAP = 4.0
_WINDOW = 3  # steps whose joint gain must be under the tolerance: one whole accelerated cycle


class Point(NamedTuple):
    """Parameters, and what the E-step made of them."""

    parameters: Parameters
    objective: float
    log_likelihood: float
    statistics: Statistics


class Problem(Protocol):
    is_monotone: bool
    """Whether `maximise` is a true M-step. If not, the climb goes on until it stops moving."""

    def expect(self, parameters: Parameters) -> Point: ...

    def maximise(self, statistics: Statistics) -> Parameters: ...

    def unconstrained(self, parameters: Parameters) -> Floats:
        """Coordinates in which any extrapolation gives valid parameters."""

    def constrained(self, coordinates: Floats) -> Parameters: ...

    def movement(self, old: Point, new: Point) -> float: ...


class Tolerance(NamedTuple):
    gain: float
    movement: float
    fall: float
    """An approximate objective may fall by this much at its top."""


class Climb:
    """EM from one start. It can be paused and taken up again."""

    def __init__(self, problem: Problem, start: Point, tolerance: Tolerance) -> None:
        self._problem, self._tolerance = problem, tolerance
        self._cap = _FIRST_CAP
        self._before: Parameters | None = None  # the point from which a plain step led here
        self._is_settled = True  # false right after a leap, whose first step is no guide
        self.point = start
        self.statistics = start.statistics
        """Those from which the current parameters were made."""
        self.objective: list[float] = []
        self.converged = False
        self.collapse: CollapsedError | None = None

    @property
    def height(self) -> float:
        return -math.inf if self.collapse else self.point.objective

    def run(self, max_iter: int, on_step: Callable[["Climb"], None]) -> "Climb":
        """Climb until convergence or `max_iter` M-steps in all. It ends on a plain step."""
        while not (self.converged or self.collapse) and len(self.objective) < max_iter:
            try:
                self._step(self._problem.is_monotone and len(self.objective) + 1 < max_iter)
            except CollapsedError as error:
                self.collapse = error
                break
            self.objective.append(self.point.objective)
            on_step(self)
        return self

    def _step(self, may_leap: bool) -> None:
        here, before = self.point, self._before
        following = self._problem.maximise(here.statistics)
        self._before = None
        if before is not None and may_leap and (leap := self._leap(before, following)):
            self.point = leap
            return
        point = self._problem.expect(following)
        if not self._problem.is_monotone:
            self.converged = self._problem.movement(here, point) <= self._tolerance.movement
        elif point.objective < here.objective:
            # EM cannot fall, so this is rounding at the top: keep the height already reached.
            self.converged = math.isclose(
                point.objective, here.objective, rel_tol=1e-12, abs_tol=1e-10 + self._tolerance.fall
            )
            if self.converged:
                point = point._replace(objective=here.objective)
        elif len(self.objective) >= _WINDOW:
            self.converged = point.objective - self.objective[-_WINDOW] <= self._tolerance.gain
        self.point, self.statistics = point, here.statistics
        if self._is_settled:
            self._before = here.parameters
        self._is_settled = True

    def _leap(self, before: Parameters, following: Parameters) -> Point | None:
        first, second, third = map(
            self._problem.unconstrained, (before, self.point.parameters, following)
        )
        slope = second - first
        bend = third - second - slope
        curvature = float(np.square(bend).sum())
        length = min(math.sqrt(np.square(slope).sum() / curvature), self._cap) if curvature else 1.0
        if length <= 1.0:
            return None
        parameters = self._problem.constrained(first + 2.0 * length * slope + length**2 * bend)
        point = self._problem.expect(parameters)
        if not point.objective >= self.point.objective:
            self._cap = max(length / 4.0, _FIRST_CAP / 2.0)
            return None
        if length == self._cap:
            self._cap *= 4.0
        self._is_settled = False
        return point


def race(
    climbs: Iterable[Climb],
    max_iter: int,
    on_step: Callable[[Climb], None],
    side_by_side: Callable[..., Iterable[Climb]] | None = None,
) -> tuple[Climb, list[tuple[list[float], bool]]]:
    """Give each start a short heat and let the best few finish.

    Returns the winner, and each start's objectives and whether it converged; a start that
    collapses is left out. `side_by_side` is a `map` that runs climbs in threads.
    """

    def run(climbs: Iterable[Climb], steps: int) -> Iterable[Climb]:
        if side_by_side is None:
            return (climb.run(steps, on_step) for climb in climbs)
        return side_by_side(lambda climb: climb.run(steps, on_step), list(climbs))

    leaders: dict[Climb, int] = {}
    courses: dict[int, tuple[list[float], bool]] = {}
    for number, climb in enumerate(run(climbs, min(_HEAT_STEPS, max_iter))):
        if not climb.collapse:
            courses[number] = climb.objective, climb.converged
        ranked = sorted([*leaders.items(), (climb, number)], key=lambda each: -each[0].height)
        leaders = dict(ranked[:_FINALISTS])
    for climb in run(leaders, max_iter):
        courses[leaders[climb]] = climb.objective, climb.converged
        if climb.collapse:
            del courses[leaders[climb]]
    best = max(leaders, key=lambda climb: climb.height)
    if best.collapse:
        raise best.collapse
    return best, list(courses.values())
