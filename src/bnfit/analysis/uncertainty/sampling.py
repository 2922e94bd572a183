"""`posterior`: in closed form where the counts allow it, and else by draws."""

from typing import Any

from bnfit.analysis.own_records import own_records
from bnfit.analysis.uncertainty.gibbs import Gibbs
from bnfit.analysis.uncertainty.result import (
    Posterior,
    needs_records,
    require_room,
    sampled_nodes,
    sampled_spans,
)
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, require_whole
from bnfit.learning.progress import Progress
from bnfit.model.model import Model, fitted
from bnfit.records.encoded import Records


def posterior(
    model: Model, data: Any = None, draws: int = 1_000, seed: int = 0, *, chains: int = 4
) -> Posterior:
    """The posterior of a model's parameters under its prior.

    With complete records it is in closed form. With missing values or latent nodes it is found by
    Gibbs sampling.

    Args:
        model: A model that was fitted with a prior.
        data: The records that it was fitted to, in any order. Only sampling needs them.
        draws: How many draws to keep, over all chains. Sampling needs at least 8 for each chain.
        seed: For the random draws.
        chains: How many Gibbs chains to run.

    Returns:
        A `Posterior`.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> found = bnfit.posterior(bnfit.fit("late", records, prior="laplace"))
        >>> found.dirichlet("late").tolist()
        [4.0, 2.0]
    """
    require_posterior(model)
    chains, seed = require_whole("chains", chains, 1), require_whole("seed", seed, 0)
    draws = require_whole("draws", draws, 1)
    if data is None:
        if sampled := sampled_nodes(model):
            raise needs_records(sampled)
        return Posterior(model, draws, seed)
    with Workers() as workers, Progress() as progress:
        records = own_records(model, data)
        return sampled_posterior(model, records, workers, progress, draws, seed, chains)


def sampled_posterior(
    model: Model,
    records: Records,
    workers: Workers,
    progress: Progress,
    draws: int,
    seed: int,
    chains: int = 4,
    only: str | None = None,
) -> Posterior:
    """With `only`, draws are kept and judged for that table alone."""
    spans = sampled_spans(model, only)
    if not spans:
        return Posterior(model, draws, seed)
    if draws < 8 * chains:
        raise BnfitError(f"{chains} chains need at least {8 * chains} draws, not {draws}.")
    require_room(2 * draws, max(span.stop for span in spans.values()))
    sample = Gibbs(model, records, workers, spans).sample(draws, seed, chains, progress)
    return Posterior(model, draws, seed, sample, spans)


def require_posterior(model: Model) -> None:
    history = fitted(model).history
    if history.settings.missing == "mode" and history.census.gaps:
        raise BnfitError(
            "Values imputed by the mode would count as observed. Fit with missing='em'."
        )
    for cpd in model.state.free():
        if not cpd.has_posterior:
            raise BnfitError(
                f"{cpd.name!r} was fitted without a prior, so it has no posterior. Fit with "
                "one, or use bnfit.confidence for maximum-likelihood tables."
            )
