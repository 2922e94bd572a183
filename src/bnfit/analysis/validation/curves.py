"""`learning_curve`: how one entry and its interval move as records arrive."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bnfit.analysis.uncertainty.frequentist import confidence
from bnfit.analysis.uncertainty.sampling import posterior_of, require_posterior
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, require_level, require_whole
from bnfit.families.tables.scheme import is_linear
from bnfit.learning.driver import learn
from bnfit.learning.options import make_recipe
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
    recipe, rows = make_recipe(network, **options), []
    with Workers(recipe.threads) as workers, Progress() as progress:
        records = recipe.read(data, workers)
        whole = learn(recipe, records, workers)
        table, total = whole[node], len(records.unit_weights)
        if not table.states:
            raise BnfitError(f"{table.name!r} is continuous, and a curve follows a probability.")
        position = table.find_state(state)
        if not is_linear(table):
            raise BnfitError(
                f"An entry of {table.name!r} is made of several of its parameters, and so has no "
                "frequency of its own. Fit to the first rows yourself, and use posterior's query."
            )
        row = table.find_row({} if given is None else given)
        entry = (*row, position)
        if recipe.settings.latent:  # so that the classes keep their numbers along the curve
            recipe = replace(recipe, start=whole, restarts=1)
        for size in np.unique(np.geomspace(max(total, 1), 1, points).round()):
            progress.update(f"Fitting to {size:,.0f} records", size / max(total, 1))
            part = records.reweighted(records.unit_weights * (np.arange(total) < size))
            model = learn(recipe, part, workers)
            if table.prior is None:
                low, high = confidence(model).interval(node, level)
            else:
                require_posterior(model)
                found = posterior_of(
                    model, part, draws, recipe.seed, 4, workers, Progress(), [table.name]
                )
                low, high = found.interval(node, level)
            pooled = model[node].counts
            counts = np.zeros(1) if pooled is None else pooled[row]
            frequency = counts[position] / counts.sum() if counts.any() else None
            rows.append(
                (part.weights.sum(), model[node].probs[entry], low[entry], high[entry], frequency)
            )
    columns = dict.fromkeys(["records", "estimate", "low", "high", "frequency"], pl.Float64)
    return pl.DataFrame(rows, columns, orient="row")
