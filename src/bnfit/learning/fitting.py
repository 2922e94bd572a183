"""`fit`: a network and records in, a model out."""

from collections.abc import Sequence
from typing import Any

from bnfit.learning.options import MAX_ITER, make_recipe
from bnfit.learning.running import MEMORY, run
from bnfit.model.model import Model
from bnfit.network.coercion import NetworkLike
from bnfit.priors.choices import DEFAULT, Default, Prior


def fit(
    network: NetworkLike,
    data: Any,
    *,
    prior: Prior | Default = DEFAULT,
    estimate: str = "mean",
    missing: str = "em",
    weights: str | None = None,
    latent: Sequence[str] = (),
    unknown: str = "error",
    start: Model | None = None,
    frozen: Sequence[str] = (),
    restarts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    sequence: str | None = None,
    time: str | None = None,
    approximate: bool | float = False,
    online: bool = False,
    memory: float = MEMORY,
    scheduler: str | None = None,
) -> Model:
    """Learn a network's tables from records.

    Args:
        network: A `Network`, a `Model` (for its graph and states), arrow text or a list of edges.
        data: A path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts.
            Or records in parts: a glob, a folder, a lazy or Dask frame, or batches of the above.
        prior: "auto" learns one from the counts. Else None for maximum likelihood, "laplace",
            "jeffreys", "perks", "cv", a pseudo-count for each cell, `BDeu(ess)`,
            `Expert(model, strength)`, or a dict of those by node, in which a node may also take
            a dict of pseudo-counts by state.
        estimate: The "mean" or the "mode" of the posterior.
        missing: "em" uses every observed cell. For comparison: "drop" keeps complete records,
            "available" complete families, and "mode" fills gaps with the commonest value.
        weights: A column that says how many records each row stands for.
        latent: Nodes with declared states that no record shows.
        unknown: "missing" takes a value that is no declared state for a gap, not an "error".
        start: A model whose tables EM starts from.
        frozen: Nodes that keep their tables from `start`.
        restarts: How many starts to try: by default 20 with latent nodes and no `start`, else 1.
        max_iter: The most M-steps from one start. Reaching it gives a `ConvergenceWarning`.
        tol: EM stops once the objective gains less than this per record: by default 1e-8, or
            1e-10 with latent nodes.
        seed: For the random starts.
        threads: By default, every core. It changes no bit of the result.
        sequence: For a `DynamicNetwork`, the column that tells several sequences apart.
        time: For a `DynamicNetwork`, the column that numbers the steps.
        approximate: Where gaps are too entangled to be exact, use loopy belief propagation. A
            number does so for every piece that would take more table cells than that.
        online: Take one pass over batches by stepwise EM, and keep none of them.
        memory: The most GB that exact EM may keep of records that come in parts.
        scheduler: The address of a Dask scheduler whose workers are to read the files.

    Ctrl-C raises `bnfit.Interrupted`, whose `model` has the numbers so far.
    """
    recipe = make_recipe(
        network,
        prior=prior,
        estimate=estimate,
        missing=missing,
        weights=weights,
        latent=latent,
        unknown=unknown,
        start=start,
        frozen=frozen,
        restarts=restarts,
        max_iter=max_iter,
        tol=tol,
        seed=seed,
        threads=threads,
        sequence=sequence,
        time=time,
        approximate=approximate,
    )
    return run(recipe, data, memory=memory, scheduler=scheduler, online=online)
