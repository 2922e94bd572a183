"""Learn from `data` in whichever way its form calls for."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, require_number
from bnfit.learning.data.dask_dataset import DaskDataset, client_for
from bnfit.learning.data.dataset import Audited, Dataset, Reader, open_dataset
from bnfit.learning.data.stored_statistics import Past
from bnfit.learning.driver import learn
from bnfit.learning.online import learn_online
from bnfit.learning.options import Recipe
from bnfit.learning.progress import Progress
from bnfit.learning.rare_rows import pooling_limits
from bnfit.model.model import Model
from bnfit.records.sources.partitions import is_repeatable

MEMORY = 8.0


def run(
    recipe: Recipe,
    data: Any,
    pasts: Sequence[Past] = (),
    growing: Sequence[str] = (),
    *,
    memory: float = MEMORY,
    scheduler: str | None = None,
    online: bool = False,
) -> Model:
    reader = Reader(recipe.network, recipe.reading, growing)
    memory = require_number("memory, in GB,", memory)
    if online and (scheduler is not None or recipe.settings.missing == "mode"):
        raise BnfitError(
            "online=True takes one pass in order: no scheduler, and no missing='mode'."
        )
    with Workers(recipe.threads) as workers, Progress() as progress, ExitStack() as stack:
        if online:
            model = learn_online(recipe, data, workers, progress)
        else:
            dataset: Dataset
            if (client := client_for(data, scheduler, stack)) is not None:
                dataset = Audited(DaskDataset(reader, data, client))
            else:
                spill = stack if reader.is_open or _takes_passes(recipe) else None
                dataset = open_dataset(
                    reader, data, workers, memory, progress, spill, is_repeatable(data)
                )
            model = learn(recipe, dataset, workers, progress, pasts)
    return model


def _takes_passes(recipe: Recipe) -> bool:
    is_validated = any(isinstance(each, str) and each == "cv" for each in recipe.priors.values())
    is_pooled = bool(pooling_limits(recipe.network))
    return is_validated or is_pooled or recipe.settings.missing == "mode" or recipe.restarts > 1
