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
    """P(`node` = `state` | its parents as `given`), fitted to ever more of the first rows.

    Other options go to `fit`. The frame has `records`, the `estimate` with its `low` and `high`,
    and the row's plain `frequency`. Without a prior, the interval is Clopper-Pearson's.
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
