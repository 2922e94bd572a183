"""`update`, which takes a model or its file."""

import os
from pathlib import Path
from typing import Any, cast

from bnfit.formats.files import load, require_savable, save
from bnfit.learning.options import MEMORY
from bnfit.learning.updating import updated
from bnfit.model.model import Model, fitted
from bnfit.utils.files import AnyPath, extension


def update(
    model: Model | AnyPath,
    data: Any,
    fading: float = 1.0,
    weights: str | None = None,
    *,
    unknown: str | None = None,
    threads: int | None = None,
    memory: float = MEMORY,
    scheduler: str | None = None,
) -> Model:
    """Add records to a fitted model.

    With complete records the result equals one fit of all the records. With missing values it is an
    approximation, since the old records' expected counts are not recomputed.

    Args:
        model: A fitted model. Or the path of its .json file, which is then updated in place,
            atomically, and in turn with any other update of that file.
        data: The new records, in any form that `fit` takes.
        fading: A forgetting factor from 0 to 1, which first multiplies the old statistics.
        weights: A column of frequency weights. By default that of the fit, if `data` has it.
        unknown: For a value that is not a state: "error", "missing", or "add" to make it one. By
            default, as in the fit.
        threads: How many threads to use. By default, every core.
        memory: The most GB that exact EM may keep of records that come in batches.
        scheduler: The address of a Dask scheduler whose workers are to read the files.

    Returns:
        A new `Model`.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("late", {"late": ["no", "yes"]}, prior="none")
        >>> bnfit.update(model, {"late": ["no", "no"]})["late"].probs.round(2).tolist()
        [0.75, 0.25]
    """
    options: dict[str, Any] = {"threads": threads, "memory": memory, "scheduler": scheduler}
    if not isinstance(model, str | os.PathLike):
        return updated(model, data, fading, weights, unknown, **options)
    from filelock import FileLock

    path = Path(model).expanduser().resolve()
    require_savable(path)
    if not (extension(path) == ".json" and path.exists()):
        fitted(load(path))  # which says what is wrong
    with FileLock(path.with_name(f".{path.name}.lock")):
        model = updated(cast(Model, load(path)), data, fading, weights, unknown, **options)
        save(model, path)
    return model
