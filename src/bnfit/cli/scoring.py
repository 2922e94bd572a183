"""What `bnfit score` prints and writes."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import counted
from bnfit.model.model import Model, Reading, index_columns_of, records_for
from bnfit.records.columns import SEQUENCE
from bnfit.records.writing import write_records
from bnfit.utils.labels import spare_name


def report_scores(
    model: Model, data: Any, weights: str | None, reading: Reading, output: Path | None
) -> None:
    sequence, _ = index_columns_of(model, reading)
    column = weights or (model.history.settings.weights if model.history else None)
    with Workers() as workers:
        records = records_for(
            model, data, workers, reading, weights=column, may_lack_weights=weights is None
        )
        scores = model.state.inference(workers).log_likelihoods(records)
    sequences, units = records.sequences, records.unit_weights
    if output is not None:
        frame = pl.DataFrame({"log_likelihood": scores})
        if sequences is not None and sequences.ids is not None:
            name = spare_name(sequence or SEQUENCE, frame.columns)
            frame.insert_column(0, sequences.ids.alias(name))
        write_records(frame, output)
    rows, total = records.weights.sum(), (units[units > 0] * scores[units > 0]).sum()
    if sequences is not None:
        print(f"Sequences       {units.sum():,.10g}")
    print(f"Records         {rows:,.10g}")
    print(f"Log-likelihood  {total:.6f}")
    if rows:
        print(f"Per record      {total / rows:.6f}")
    if len(impossible := np.flatnonzero((scores == -np.inf) & (units > 0))):
        first = impossible[0] if sequences is None else sequences.first_row[impossible[0]]
        how_many = counted(len(impossible), "row" if sequences is None else "sequence")
        print(f"Impossible      {how_many}, first at {records.source.place(int(first))}")
