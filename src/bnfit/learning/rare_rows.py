"""`tie_rows={"under": n}`: find the rows that are rare, and name them in the network."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bnfit.learning.options import Recipe
from bnfit.model.model import Model
from bnfit.network.static import Network
from bnfit.utils.arrays import Floats


def pooling_limits(network: Network) -> dict[str, float]:
    return {at: limit for at in network.nodes if (limit := network.pools_under(at)) is not None}


def pooled_rows(
    recipe: Recipe, learn: Callable[[Recipe, Mapping[str, Any]], Model]
) -> tuple[Recipe, dict[str, Any], dict[str, Floats]]:
    """The recipe to go on with, each such node's `tie_rows`, and its counts before pooling.

    Which rows are rare is read off a fit in which they are not pooled yet.
    """
    limits = pooling_limits(recipe.network)
    frozen = set(recipe.settings.frozen)
    frozen.update(*(group for group in recipe.network.ties if not frozen.isdisjoint(group)))
    limits = {node: limit for node, limit in limits.items() if node not in frozen}
    if not limits:
        return recipe, {}, {}
    weak = replace(recipe, priors={**recipe.priors, **dict.fromkeys(limits, "laplace")})
    first, pooled = learn(weak, dict.fromkeys(limits)), {}
    for node, limit in limits.items():
        table = first[node]
        rare = np.argwhere(table.counts.sum(axis=-1) < limit).tolist()
        rows = [
            [states[at] for states, at in zip(table.parent_states, row, strict=True)]
            for row in rare
        ]
        pooled[node] = {"under": limit, "rows": rows}
    # Latent classes must keep the numbers that they had when the rows were named.
    again = replace(recipe, start=first, restarts=1) if recipe.settings.latent else recipe
    return again, pooled, {node: first[node].counts for node in limits}
