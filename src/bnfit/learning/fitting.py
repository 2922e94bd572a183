"""`fit`: a network and records in, a model out."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from bnfit.engine.runtime.threads import Workers
from bnfit.learning.data.dask_dataset import DaskDataset, client_for
from bnfit.learning.data.dataset import Audited, Dataset, Reader, open_dataset
from bnfit.learning.data.stored_statistics import StoredStatistics
from bnfit.learning.driver import learn
from bnfit.learning.online import learn_online
from bnfit.learning.options import MAX_ITER, MEMORY, FitOptions
from bnfit.learning.progress import Progress
from bnfit.model.model import Model
from bnfit.network.coercion import NetworkLike
from bnfit.priors.choices import DEFAULT, Default, Prior
from bnfit.records.sources.partitions import is_repeatable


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
    """Learn a network's parameters from records.

    Args:
        network: A `Network`, a `Model` (for its graph and states), arrow text or a list of edges.
        data: A path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts.
            Or partitioned records: a glob, a folder, a lazy or Dask frame, or batches of the above.
        prior: "auto" learns one from the counts. Else None for maximum likelihood, "laplace",
            "jeffreys", "perks", "cv", a pseudo-count for each cell, `BDeu(ess)`,
            `Expert(model, strength)`, or a dict of those by node, in which a node may also take
            a dict of pseudo-counts by state.
        estimate: The "mean" or the "mode" of the posterior.
        missing: "em" uses every observed cell. For comparison: "drop" keeps complete records,
            "available" uses for each node the records that have it and its parents, and "mode"
            fills in each column's commonest value.
        weights: A column that says how many records each row stands for.
        latent: Nodes with declared states that are never observed.
        unknown: "missing" treats a value that is no declared state as missing, not as an "error".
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
        approximate: Use loopy belief propagation where exact inference would be too large. With a
            number, for every group of linked missing values that needs more table cells.
        online: Take one pass over batches by stepwise EM, and keep none of them.
        memory: The most GB that exact EM may keep of partitioned records.
        scheduler: The address of a Dask scheduler whose workers are to read the files.

    Returns:
        The fitted model. `model[node]` has a node's numbers, and `model.summary()` tells the fit.

    Raises:
        Interrupted: On Ctrl-C. Its `model` has the numbers so far.

    Examples:
        >>> import bnfit
        >>> records = {"rain": ["no", "no", "no", "yes"], "wet": ["no", None, "yes", "yes"]}
        >>> model = bnfit.fit("rain -> wet", records, prior=None)
        >>> model["rain"].probs.tolist(), model["wet"].probs[0].tolist()
        ([0.75, 0.25], [0.5, 0.5])
    """
    options = {name: value for name, value in locals().items() if name != "data"}
    return fit_with(FitOptions(**options), data)


def fit_with(
    options: FitOptions,
    data: Any,
    earlier: Sequence[StoredStatistics] = (),
    growing: Sequence[str] = (),
) -> Model:
    """Open `data` in the way that its form calls for. The `growing` nodes may gain states."""
    reader = Reader(options.network, options.reading, growing)
    with Workers(options.threads) as workers, Progress() as progress, ExitStack() as stack:
        if options.online:
            return learn_online(options, data, workers, progress)
        dataset: Dataset
        if (client := client_for(data, options.scheduler, stack)) is not None:
            dataset = Audited(DaskDataset(reader, data, client))
        else:
            spill = stack if reader.is_open or options.takes_passes else None
            repeats = is_repeatable(data)
            dataset = open_dataset(reader, data, workers, options.memory, progress, spill, repeats)
        return learn(options, dataset, workers, progress, earlier)
