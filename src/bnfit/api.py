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
    """A new model that also knows these records. With complete ones, it equals one fit of all.

    Args:
        model: A fitted model. Or the path of its .json file, which is then updated in place,
            atomically, and in turn with any other update of that file.
        data: The new records, in any form that `fit` takes.
        fading: First multiplies the old statistics, so that the model follows a drift.
        weights: A column of frequency weights. By default that of the fit, if `data` has it.
        unknown: For a value that is no state: "error", "missing", or "add" to make it one. By
            default, as in the fit.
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
