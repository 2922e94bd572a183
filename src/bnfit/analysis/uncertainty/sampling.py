"""`posterior`: in closed form where the counts allow it, and else by draws."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bnfit.analysis.uncertainty.convergence import standardised
from bnfit.analysis.uncertainty.dirichlet import counts_of, credence_of, prior_of
from bnfit.analysis.uncertainty.gibbs import augment
from bnfit.analysis.uncertainty.label_switching import Relabeller
from bnfit.analysis.uncertainty.normal_inverse_gamma import Normals
from bnfit.analysis.uncertainty.result import (
    Posterior,
    needs_records,
    require_room,
    sampled_nodes,
    sampled_spans,
)
from bnfit.analysis.validation.cross_validation import are_its_records
from bnfit.engine.e_step import CompiledRecords, EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import logarithms
from bnfit.errors import BnfitError, ConvergenceWarning, require_whole, warn
from bnfit.learning.data.missing import batches, require_whole_weights, treated
from bnfit.learning.options import history_of, recipe_of
from bnfit.learning.progress import Progress
from bnfit.model.model import Model, blocks_of, continuous_of, learned_of, parts_of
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
        records = recipe_of(model).read(data, workers)
        if not history_of(model).census.fingerprint:
            raise BnfitError(
                "This model's records were faded or gained states, so no table stands for them any "
                "more. For intervals with gaps, fit all the records at once."
            )
        if not are_its_records(model, records, workers):
            raise BnfitError(
                f"These {len(records.weights):,} rows are not the records that the model was "
                f"fitted to, which had {history_of(model).census.rows:,}. Pass those, in any "
                "order; after an update, all the batches, as a list, a folder or a glob."
            )
        return posterior_of(model, records, draws, seed, chains, workers, progress)


def posterior_of(
    model: Model,
    records: Records,
    draws: int,
    seed: int,
    chains: int,
    workers: Workers,
    progress: Progress,
    only: Collection[str] | None = None,
) -> Posterior:
    """With `only`, the chains are kept and judged for those tables alone."""
    layout, settings = parts_of(model)[0], history_of(model).settings
    if not (spans := sampled_spans(model, only)):
        return Posterior(model, draws, seed)
    if draws < 8 * chains:
        raise BnfitError(f"{chains} chains need at least {8 * chains} draws, not {draws}.")
    places = [layout.place(name)[0] for name in spans]
    kept = np.concatenate([np.arange(place.start, place.stop) for place in places])
    require_room(2 * draws, len(kept))
    prepared = CompiledRecords(layout.value_size, layout.lines.groups)
    for part, batch in batches(layout, treated(records, settings.missing), settings.missing):
        require_whole_weights(part, batch.weights)
        with part.exactly():
            prepared.add(batch, workers, cuts=1)
    evidence = EStep(prepared, workers, alone=True)
    sampler, rngs = _Sampler(model, evidence, spans), np.random.default_rng(seed).spawn(chains)
    sample = augment(
        sampler.step,
        evidence.cells,
        sampler.start,
        kept,
        sampler.scaled,
        draws,
        rngs,
        workers,
        progress,
    )
    if sample.rhat.max(initial=1.0) > _BAD_RHAT:
        worst = sample.judged[sample.rhat.argmax()]
        node = next(name for name, span in spans.items() if worst < span.stop)
        warn(
            f"The chains disagree about {node!r} (R-hat {sample.rhat.max():.2f}), so some of its "
            f"intervals are rough. Ask for more, such as draws={4 * draws}, and see check.",
            ConvergenceWarning,
        )
    return Posterior(model, draws, seed, sample, only)


class _Sampler:
    """One step of a chain, whose state is the probabilities and then the lines.

    Kernel densities are held as they were fitted.
    """

    def __init__(self, model: Model, evidence: EStep, spans: Mapping[str, slice]) -> None:
        self._layout, self._fitted = layout, (probs, lines, _) = parts_of(model)
        self._evidence, self._spans, learned = evidence, spans, learned_of(model)
        self._normal_priors, settings = learned.normal_priors, learned.history.settings
        frozen = layout.mask(settings.frozen)
        tables = [table for table in blocks_of(model) if table.name not in settings.frozen]
        self._prior = layout.join({table.name: prior_of(table) for table in tables}) + frozen
        self._credence = layout.join({table.name: credence_of(table) for table in tables}) + frozen
        self._frozen = np.flatnonzero(frozen)
        self.start = np.append(probs, lines), logarithms(probs)
        believed = {
            at: each.moments for at, each in self._normal_priors.items() if each.kind == "expert"
        }
        fixed = [
            np.append(self._prior, layout.lines.join(believed)),
            self.start[0] * np.append(frozen, layout.lines.mask(settings.frozen)),
        ]
        self._relabeller = Relabeller(
            layout, settings.latent, learned.counts, learned.moments, fixed
        )

    def step(self, state: Floats, logs: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        layout, fitted = self._layout, self._fitted
        probs, lines = state[: layout.size], state[layout.size :]
        values = layout.values(Parameters(probs, lines, fitted.densities), logs)
        _, flow, moments, _ = self._evidence.expect(values, rng)
        filled = layout.statistics(flow, probs, rng)
        probs, logs = layout.rows.drawn((filled + self._prior) * self._credence, rng)
        probs[self._frozen], logs[self._frozen] = (
            fitted.probs[self._frozen],
            self.start[1][self._frozen],
        )
        state = np.append(probs, fitted.lines)
        for name, prior in self._normal_priors.items():
            drawn = Normals(layout.lines.part(moments, name), prior).draw(rng)
            layout.lines.part(state[layout.size :], name)[...] = drawn
        self._relabeller.align(state, logs)
        return state, logs

    def scaled(self, kept: Floats) -> Floats:
        lines = self._layout.lines
        numbers = kept.copy() if lines.size else kept
        for name in self._spans.keys() & lines.forms.keys():
            span, fitted = self._spans[name], lines.part(self._fitted.lines, name)
            numbers[..., span] = standardised(kept[..., span], fitted)
        return numbers


def require_posterior(model: Model) -> None:
    settings = history_of(model).settings
    if settings.missing == "mode" and history_of(model).census.gaps:
        raise BnfitError(
            "Gaps filled with the commonest value would count as observed. Fit with missing='em'."
        )
    gaussians = (node for node in continuous_of(model) if not node.is_density)
    for table in (
        each for each in (*blocks_of(model), *gaussians) if each.name not in settings.frozen
    ):
        if table.prior is None or (
            table.states and not (counts_of(table) + prior_of(table)).any(axis=-1).all()
        ):
            raise BnfitError(
                f"{table.name!r} was fitted without a prior, so it has no posterior. Fit with "
                "one, or use bnfit.confidence for maximum-likelihood tables."
            )
