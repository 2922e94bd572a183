"""Posterior draws by data augmentation (Tanner and Wong, 1987).

A chain alternates two exact steps: impute the missing values at random given the parameters, and
draw the parameters from their conjugate posteriors given the completed records.
"""

from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from bnfit.analysis.uncertainty.convergence import mixing
from bnfit.analysis.uncertainty.label_switching import Relabeller
from bnfit.engine.e_step import EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import ConvergenceWarning, warn
from bnfit.learning.data.missing import batches, require_whole_weights, treated
from bnfit.learning.progress import Progress
from bnfit.model.model import Model, fitted
from bnfit.parameters.layout import Parameters
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Floats

_GOOD_RHAT, _BAD_RHAT = 1.05, 1.2
_NOTICEABLE_STD = 0.005  # an entry that varies less cannot mislead, however its chains differ
_LEAST_WARMUP = 100
_STEP_OVERHEAD = 50_000  # what a step costs beyond its inference, in table cells
_CHEAP = 1_000_000_000  # cells: a few seconds' work, which is spent unasked if the chains need it
_CELLS_A_PARAMETER = 8  # what drawing it costs
_MAX_THINNING = 64
_MOST_JUDGED = 2_000


class Sample(NamedTuple):
    draws: Floats  # (draws of a chain, chains, kept entries)
    rhat: Floats  # of the standardised entries that vary most, by which the chains were judged
    ess: Floats


class Gibbs:
    """Keeps the draws of the tables in `spans`. What is not parametric stays as fitted."""

    def __init__(
        self, model: Model, records: Records, workers: Workers, spans: Mapping[str, slice]
    ) -> None:
        self._state, self._workers, self._spans = model.state, workers, spans
        layout = model.state.layout
        compiled, missing = layout.no_records(), fitted(model).history.settings.missing
        for unrolled, batch in batches(layout, treated(records, missing), missing):
            require_whole_weights(unrolled, batch.weights)
            with unrolled.exactly():
                compiled.add(batch, workers, cuts=1)
        self._e_step = EStep(compiled, workers, alone=True)
        self._relabeller = Relabeller(model)
        self._start = model.state.as_draw()
        self._work = self._e_step.cells + _CELLS_A_PARAMETER * layout.size
        free = {cpd.name: cpd for cpd in model.state.free() if cpd.is_parametric}
        self._samplers = {
            at: layout.families[at].sampler(self._start[at], [*own.values()])
            for at, own in enumerate(layout.by_family(free))
            if own
        }
        self._positions = {
            at: np.concatenate(
                [layout.families[at].parameters.positions(name).ravel() for name in own]
            )
            for at, own in enumerate(layout.by_family(spans))
            if own
        }

    def sample(self, draws: int, seed: int, chains: int, progress: Progress) -> Sample:
        """Chains that mix slowly run on, keeping every other draw."""
        rngs, latest = np.random.default_rng(seed).spawn(chains), [self._start] * chains

        def run(out: Floats, thinning: int, task: str) -> None:
            steps, done = len(out) * thinning, count(1)

            def advance(chain: int) -> None:
                for step in self._workers.while_open(range(steps)):
                    latest[chain] = self._step(latest[chain], rngs[chain])
                    if (step + 1) % thinning == 0:
                        out[step // thinning, chain] = self._kept(latest[chain])
                    progress.update(task, next(done) / (steps * chains))

            # Steps that are mostly Python would only fight over the interpreter.
            each: Any = self._workers.map if self._work > _STEP_OVERHEAD // 4 else map
            list(each(advance, range(chains)))

        length = -(-draws // chains)
        found = np.empty((length, chains, len(self._kept(self._start))))
        run(found[:1], max(_LEAST_WARMUP, length // 4), "Warming up")
        run(found, thinning := 1, "Drawing")
        while True:
            numbers = np.concatenate(self._standardised(found), axis=-1)
            spread = numbers[:: length // 32 + 1].std(axis=(0, 1))
            judged = np.argsort(-spread)[:_MOST_JUDGED]
            judged = judged[spread[judged] > _NOTICEABLE_STD]
            rhat, ess = mixing(numbers[..., judged])
            is_mixed = (rhat <= _GOOD_RHAT).all() and (ess >= draws / 4).all()
            cost = 2 * thinning * draws * (self._work + _STEP_OVERHEAD)
            if is_mixed or cost > _CHEAP or thinning == _MAX_THINNING:
                break
            found[: length // 2] = found[1::2]
            run(found[length // 2 :], thinning := 2 * thinning, "Drawing more")
        if rhat.max(initial=1.0) > _BAD_RHAT:
            sizes = [each.shape[-1] for each in self._standardised(found[:2])]
            node = np.repeat([*self._spans], sizes)[judged[rhat.argmax()]]
            warn(
                f"The chains disagree about {str(node)!r} (R-hat {rhat.max():.2f}), so "
                f"some of its intervals are rough. Ask for draws={4 * draws}, and see check.",
                ConvergenceWarning,
            )
        return Sample(found, rhat, ess)

    def _step(self, draw: Parameters, rng: np.random.Generator) -> Parameters:
        parameters, values = self._state.layout.evaluate(draw)
        filled = self._state.layout.statistics(self._e_step.run(values, rng), parameters, rng)
        draw = tuple(
            self._samplers[at](filled[at], rng) if at in self._samplers else own
            for at, own in enumerate(draw)
        )
        self._relabeller.align(draw)
        return draw

    def _kept(self, draw: Parameters) -> Floats:
        return np.concatenate([draw[family][at] for family, at in self._positions.items()])

    def _standardised(self, kept: Floats) -> list[Floats]:
        """By table: the numbers, on the scale of a probability, that must mix."""
        found, leading = [], kept.shape[:2]
        for name, span in self._spans.items():
            cpd = self._state.cpd(name)
            blocks = self._state.layout.family(name).from_draw(kept[..., span])
            numbers = cpd.standardised(blocks.reshape(*leading, *cpd.block.shape))
            found.append(numbers.reshape(*leading, -1))
        return found
