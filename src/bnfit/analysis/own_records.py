"""The records that a model was fitted to, read again."""

from typing import Any

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError
from bnfit.learning.options import FitOptions
from bnfit.model.model import Model, fitted
from bnfit.records.encoded import Records
from bnfit.records.fingerprint import fingerprint


def own_records(model: Model, data: Any) -> Records:
    if isinstance(data, Records):
        return data
    if model.history is None:
        raise BnfitError("This model was not fitted, so it has no records. Leave them out.")
    if not model.history.census.fingerprint:
        raise BnfitError(
            "This model's records were faded or gained states, so no table stands for them any "
            "more. For intervals with missing values, fit all the records at once."
        )
    with Workers() as workers:
        records = FitOptions.of(model).read(data, workers)
        if not are_its_records(model, records, workers):
            raise BnfitError(
                f"These {len(records.weights):,} rows are not the records that the model was "
                f"fitted to, which had {model.history.census.rows:,}. Pass those, in any "
                "order; after an update, all the batches, as a list, a folder or a glob."
            )
    return records


def are_its_records(model: Model, records: Records, workers: Workers) -> bool:
    return fitted(model).history.census.fingerprint == fingerprint(records, workers)
