"""Posterior draws by data augmentation (Tanner and Wong, 1987).

A chain alternates two exact steps: fill the gaps at random given the tables, on the engine's
pieces, and draw the tables from their conjugate posteriors given the filled records.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from bnfit.analysis.uncertainty.convergence import mixing
from bnfit.engine.runtime.threads import Workers
from bnfit.learning.progress import Progress
from bnfit.utils.arrays import Floats, Ints

GOOD_RHAT = 1.05
_NOTICEABLE_STD = 0.005  # an entry that varies less cannot mislead, however its chains differ

_LEAST_WARMUP = 100
_STEP_OVERHEAD = 50_000  # what a step costs beyond its pieces, in table cells
_CHEAP = 1_000_000_000  # cells: a few seconds' work, which is spent unasked if the chains need it
_CELLS_A_PARAMETER = 8  # what drawing it costs
_MAX_THINNING = 64
_MOST_JUDGED = 2_000

Step = Callable[[Floats, Floats, np.random.Generator], tuple[Floats, Floats]]
"""From a state, and the logarithms of its probabilities, to the next ones."""


class Sample(NamedTuple):
    draws: Floats  # (draws of a chain, chains, kept entries)
    judged: Ints  # the entries that vary most, by which the chains were judged
    rhat: Floats  # of those
    ess: Floats


class _Chain:
    def __init__(self, state: Floats, logs: Floats, rng: np.random.Generator) -> None:
        self.state, self.logs, self.rng = state, logs, rng


def augment(
    step_from: Step,
    cells: int,
    start: tuple[Floats, Floats],
    kept: Ints,
    scaled: Callable[[Floats], Floats],
    draws: int,
    rngs: list[np.random.Generator],
    workers: Workers,
    progress: Progress,
) -> Sample:
    """One chain for each generator. Chains that mix slowly run on, keeping every other draw.

    `scaled` gives the numbers, on the scale of a probability, by which kept entries must mix.
    """
    chains = [_Chain(*start, rng) for rng in rngs]
    length, work = -(-draws // len(chains)), cells + _CELLS_A_PARAMETER * len(start[0])
    found = np.empty((length, len(chains), len(kept)))

    def run(out: Floats, thinning: int, task: str) -> None:
        steps, done = len(out) * thinning, count(1)

        def advance(number: int) -> None:
            chain = chains[number]
            for step in workers.while_open(range(steps)):
                chain.state, chain.logs = step_from(chain.state, chain.logs, chain.rng)
                if (step + 1) % thinning == 0:
                    out[step // thinning, number] = chain.state[kept]
                progress.update(task, next(done) / (steps * len(chains)))

        # Steps that are mostly Python would only fight over the interpreter.
        each: Any = workers.map if work > _STEP_OVERHEAD // 4 else map
        list(each(advance, range(len(chains))))

    run(found[:1], max(_LEAST_WARMUP, length // 4), "Warming up")
    run(found, thinning := 1, "Drawing")
    while True:
        numbers = scaled(found)
        spread = numbers[:: length // 32 + 1].std(axis=(0, 1))
        judged = np.argsort(-spread)[:_MOST_JUDGED]
        judged = judged[spread[judged] > _NOTICEABLE_STD]
        rhat, ess = mixing(numbers[..., judged])
        is_mixed = (rhat <= GOOD_RHAT).all() and (ess >= draws / 4).all()
        cost = 2 * thinning * draws * (work + _STEP_OVERHEAD)
        if is_mixed or cost > _CHEAP or thinning == _MAX_THINNING:
            return Sample(found, judged, rhat, ess)
        found[: length // 2] = found[1::2]
        run(found[length // 2 :], thinning := 2 * thinning, "Drawing more")
