"""`learning_curve`: how one entry and its interval move as records arrive."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from bnfit.analysis.uncertainty.frequentist import confidence
from bnfit.analysis.uncertainty.sampling import require_posterior, sampled_posterior
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import require_level, require_whole
from bnfit.learning.driver import learn
from bnfit.learning.options import FitOptions
from bnfit.learning.progress import Progress
from bnfit.network.coercion import NetworkLike


def learning_curve(
    network: NetworkLike,
    data: Any,
    node: str,
    state: Any,
    given: Mapping[str, Any] | None = None,
    *,
    points: int = 12,
    level: float = 0.95,
    draws: int = 400,
    **options: Any,
) -> pl.DataFrame:
    """Follow one probability and its interval, fitted to a growing number of the first rows.

    Args:
        network: A network, as for `fit`.
        data: The records, which are all held in memory.
        node: A discrete node.
        state: The state whose probability is followed.
        given: The state of each of the node's parents, as a dict.
        points: The most fits to make. Their sizes are spaced geometrically.
        level: The coverage of the interval: a credible one, or Clopper-Pearson's without a prior.
        draws: How many posterior draws to take where there is no closed form, at least 32.
        **options: Other arguments of `fit`, except `memory`, `online` and `scheduler`.

    Returns:
        A Polars frame with a row for each fit, and the columns `records`, `estimate`, `low`, `high`
        and `frequency` (the state's plain share of its row's records).

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> curve = bnfit.learning_curve("late", records, "late", "yes", points=3, prior="laplace")
        >>> curve["records"].to_list(), curve["estimate"].round(2).to_list()
        ([1.0, 2.0, 4.0], [0.33, 0.25, 0.33])
    """
    require_level(level)
    points, draws = require_whole("points", points, 1), require_whole("draws", draws, 32)
    fit, rows = FitOptions.in_memory(network, **options), []
    with Workers(fit.threads) as workers, Progress() as progress:
        records = fit.read(data, workers)
        full, total = learn(fit, records, workers), len(records.unit_weights)
        full[node].frequency(state, given)  # refuses what has none
        if fit.latent:  # so that the classes keep their numbers along the curve
            fit = fit.changed(start=full, starts=1)
        for size in np.unique(np.geomspace(max(total, 1), 1, points).round()):
            progress.update(f"Fitting to {size:,.0f} records", size / max(total, 1))
            first = records.reweighted(records.unit_weights * (np.arange(total) < size))
            cpd = (model := learn(fit, first, workers))[node]
            if cpd.prior is None:
                low, high = confidence(model).interval(node, level)
            else:
                require_posterior(model)
                found = sampled_posterior(
                    model, first, workers, Progress(), draws, fit.seed, only=cpd.name
                )
                low, high = found.interval(node, level)
            entry, estimate, frequency = cpd.frequency(state, given)
            rows.append((first.weights.sum(), estimate, low[entry], high[entry], frequency))
    columns = dict.fromkeys(["records", "estimate", "low", "high", "frequency"], pl.Float64)
    return pl.DataFrame(rows, columns, orient="row")
