"""Posterior draws by data augmentation (Tanner and Wong, 1987).

A chain alternates two exact steps: fill the gaps at random given the parameters, and draw the
parameters from their conjugate posteriors given the filled records.
"""

from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnfit.analysis.uncertainty.convergence import mixing
from bnfit.engine.runtime.threads import Workers
from bnfit.learning.progress import Progress
from bnfit.parameters.layout import Parameters
from bnfit.utils.arrays import Floats, Ints

GOOD_RHAT = 1.05

_NOTICEABLE_STD = 0.005  # an entry that varies less cannot mislead, however its chains differ
_LEAST_WARMUP = 100
_STEP_OVERHEAD = 50_000  # what a step costs beyond its inference, in table cells
_CHEAP = 1_000_000_000  # cells: a few seconds' work, which is spent unasked if the chains need it
_CELLS_A_PARAMETER = 8  # what drawing it costs
_MAX_THINNING = 64
_MOST_JUDGED = 2_000


class Transition(Protocol):
    start: Parameters
    cells: int  # that a step's inference works through
    size: int  # of a draw

    def step(self, draw: Parameters, rng: np.random.Generator) -> Parameters: ...

    def kept(self, draw: Parameters) -> Floats: ...

    def standardised(self, kept: Floats) -> Floats:
        """The numbers, on the scale of a probability, that must mix."""


class Sample(NamedTuple):
    draws: Floats  # (draws of a chain, chains, kept entries)
    judged: Ints  # the standardised numbers that vary most, by which the chains were judged
    rhat: Floats  # of those
    ess: Floats


class Gibbs:
    """One chain for each generator."""

    def __init__(
        self,
        transition: Transition,
        rngs: list[np.random.Generator],
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._transition, self._rngs, self._workers, self._progress = (
            transition,
            rngs,
            workers,
            progress,
        )
        self._latest = [transition.start] * len(rngs)
        self._work = transition.cells + _CELLS_A_PARAMETER * transition.size

    def sample(self, draws: int) -> Sample:
        """Chains that mix slowly run on, keeping every other draw."""
        transition, length = self._transition, -(-draws // len(self._rngs))
        found = np.empty((length, len(self._rngs), len(transition.kept(transition.start))))
        self._run(found[:1], max(_LEAST_WARMUP, length // 4), "Warming up")
        self._run(found, thinning := 1, "Drawing")
        while True:
            numbers = transition.standardised(found)
            spread = numbers[:: length // 32 + 1].std(axis=(0, 1))
            judged = np.argsort(-spread)[:_MOST_JUDGED]
            judged = judged[spread[judged] > _NOTICEABLE_STD]
            rhat, ess = mixing(numbers[..., judged])
            is_mixed = (rhat <= GOOD_RHAT).all() and (ess >= draws / 4).all()
            cost = 2 * thinning * draws * (self._work + _STEP_OVERHEAD)
            if is_mixed or cost > _CHEAP or thinning == _MAX_THINNING:
                return Sample(found, judged, rhat, ess)
            found[: length // 2] = found[1::2]
            self._run(found[length // 2 :], thinning := 2 * thinning, "Drawing more")

    def _run(self, out: Floats, thinning: int, task: str) -> None:
        steps, done, latest = len(out) * thinning, count(1), self._latest

        def advance(chain: int) -> None:
            for step in self._workers.while_open(range(steps)):
                latest[chain] = self._transition.step(latest[chain], self._rngs[chain])
                if (step + 1) % thinning == 0:
                    out[step // thinning, chain] = self._transition.kept(latest[chain])
                self._progress.update(task, next(done) / (steps * len(latest)))

        # Steps that are mostly Python would only fight over the interpreter.
        each: Any = self._workers.map if self._work > _STEP_OVERHEAD // 4 else map
        list(each(advance, range(len(latest))))
