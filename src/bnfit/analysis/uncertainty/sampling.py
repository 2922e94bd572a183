"""`posterior`: in closed form where the counts allow it, and else by draws."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bnfit.analysis.own_records import own_records
from bnfit.analysis.uncertainty.gibbs import Gibbs
from bnfit.analysis.uncertainty.label_switching import Relabeller
from bnfit.analysis.uncertainty.result import (
    Posterior,
    needs_records,
    require_room,
    sampled_nodes,
    sampled_spans,
)
from bnfit.engine.e_step import EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, ConvergenceWarning, require_whole, warn
from bnfit.learning.data.missing import batches, require_whole_weights, treated
from bnfit.learning.progress import Progress
from bnfit.model.model import Model, fitted
from bnfit.parameters.layout import Parameters
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Floats

_BAD_RHAT = 1.2


def posterior(
    model: Model, data: Any = None, draws: int = 1_000, seed: int = 0, *, chains: int = 4
) -> Posterior:
    """The posterior of a model's tables under its prior.

    With complete records it is in closed form, and `data` is not needed. With gaps or latent nodes
    it is sampled, and `data` must be the records that the model was fitted to.
    """
    require_posterior(model)
    chains, seed = require_whole("chains", chains, 1), require_whole("seed", seed, 0)
    draws = require_whole("draws", draws, 1)
    if data is None:
        if sampled := sampled_nodes(model):
            raise needs_records(sampled)
        return Posterior(model, draws, seed)
    with Workers() as workers, Progress() as progress:
        chain = Chain(model, own_records(model, data), workers)
        return chain.posterior(draws, seed, chains, progress)


class Chain:
    """The steps of data augmentation for one model. What is not parametric stays as fitted."""

    def __init__(
        self, model: Model, records: Records, workers: Workers, only: Collection[str] | None = None
    ) -> None:
        """With `only`, draws are kept and judged for those tables alone."""
        self._model, self._records, self._workers = model, records, workers
        self._layout, self._spans = model.state.layout, sampled_spans(model, only)

    def posterior(self, draws: int, seed: int, chains: int, progress: Progress) -> Posterior:
        if not self._spans:
            return Posterior(self._model, draws, seed)
        if draws < 8 * chains:
            raise BnfitError(f"{chains} chains need at least {8 * chains} draws, not {draws}.")
        require_room(2 * draws, max(span.stop for span in self._spans.values()))
        self._prepare()
        gibbs = Gibbs(self, np.random.default_rng(seed).spawn(chains), self._workers, progress)
        sample = gibbs.sample(draws)
        if sample.rhat.max(initial=1.0) > _BAD_RHAT:
            sizes = [each.shape[-1] for each in self._standardised(sample.draws[:2]).values()]
            node = np.repeat([*self._spans], sizes)[sample.judged[sample.rhat.argmax()]]
            warn(
                f"The chains disagree about {str(node)!r} (R-hat {sample.rhat.max():.2f}), so "
                f"some of its intervals are rough. Ask for draws={4 * draws}, and see check.",
                ConvergenceWarning,
            )
        return Posterior(self._model, draws, seed, sample, self._spans)

    def _prepare(self) -> None:
        layout, state = self._layout, self._model.state
        compiled, missing = layout.no_records(), fitted(self._model).history.settings.missing
        for unrolled, batch in batches(layout, treated(self._records, missing), missing):
            require_whole_weights(unrolled, batch.weights)
            with unrolled.exactly():
                compiled.add(batch, self._workers, cuts=1)
        self._e_step, self._relabeller = (
            EStep(compiled, self._workers, alone=True),
            Relabeller(self._model),
        )
        self.start = tuple(
            at.to_draw(own) for at, own in zip(layout.families, state.parameters, strict=True)
        )
        self.cells, self.size = self._e_step.cells, layout.size
        free = {cpd.name: cpd for cpd in state.blocks() if cpd.is_parametric and not cpd.is_frozen}
        self._samplers = {
            at: cpds.sampler(self.start[at], [*own.values()])
            for at, (cpds, own) in enumerate(
                zip(layout.families, layout.by_family(free), strict=True)
            )
            if own
        }
        masks = (cpds.parameters for cpds in layout.families)
        self._kept = {
            at: np.concatenate([blocks.positions(name).ravel() for name in own])
            for at, (blocks, own) in enumerate(
                zip(masks, layout.by_family(self._spans), strict=True)
            )
            if own
        }

    def step(self, draw: Parameters, rng: np.random.Generator) -> Parameters:
        parameters, values = self._layout.evaluate(draw)
        filled = self._layout.statistics(self._e_step.run(values, rng), parameters, rng)
        draw = tuple(
            self._samplers[at](filled[at], rng) if at in self._samplers else own
            for at, own in enumerate(draw)
        )
        self._relabeller.align(draw)
        return draw

    def kept(self, draw: Parameters) -> Floats:
        return np.concatenate([draw[family][positions] for family, positions in self._kept.items()])

    def standardised(self, kept: Floats) -> Floats:
        return np.concatenate([*self._standardised(kept).values()], axis=-1)

    def _standardised(self, kept: Floats) -> Mapping[str, Floats]:
        found, leading = {}, kept.shape[:2]
        for name, span in self._spans.items():
            cpd, blocks = (
                self._model.state.cpd(name),
                self._layout.family(name).from_draw(kept[..., span]),
            )
            found[name] = cpd.standardised(blocks.reshape(*leading, *cpd.block.shape)).reshape(
                *leading, -1
            )
        return found


def require_posterior(model: Model) -> None:
    history = fitted(model).history
    if history.settings.missing == "mode" and history.census.gaps:
        raise BnfitError(
            "Gaps filled with the commonest value would count as observed. Fit with missing='em'."
        )
    for cpd in model.state.blocks():
        if not (cpd.is_frozen or cpd.has_posterior):
            raise BnfitError(
                f"{cpd.name!r} was fitted without a prior, so it has no posterior. Fit with "
                "one, or use bnfit.confidence for maximum-likelihood tables."
            )
