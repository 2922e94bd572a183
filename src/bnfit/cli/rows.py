"""What `score`, `predict` and `impute` give for each row of a file."""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnfit.cli.advice import in_options
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, ConvergenceWarning, counted
from bnfit.model.model import Model, Reading, index_columns_of, predictions, records_for
from bnfit.records.columns import SEQUENCE, Source
from bnfit.records.selection import own_weights
from bnfit.records.sources.headers import are_sought
from bnfit.records.sources.partitions import partitions_of
from bnfit.records.writing import write_records
from bnfit.utils.labels import spare_name

_LEAST_DRAWS = 200
_ROUGH = (
    "The posterior's chains disagree, so the imputations' variance is imprecise. See 'bnfit check'."
)
_WRITABLE = pl.String, pl.Categorical, pl.Enum, pl.Date, pl.Datetime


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


def predicted(model: Model, data: Any, target: str, reading: Reading, smooth: bool) -> pl.DataFrame:
    found, source = predictions(model, data, target, reading, hides_target=not smooth)
    return _with_ids(model, source, found) if partitions_of(data) is None else found


def _with_ids(model: Model, source: Source, found: pl.DataFrame) -> pl.DataFrame:
    """After the file's first column, if that is no node and tells its rows apart.

    Blank lines give no row, so pasting the answers beside the file might misalign them.
    """
    first, nodes = source.names[0], [*model.network.nodes, *model.network.titles.values()]
    if are_sought([first], nodes)[0] or first == own_weights(source, nodes):
        return found
    (ids,) = source.read([], [0])[2]
    is_plain = ids.dtype.is_numeric() or ids.dtype in _WRITABLE
    if not (is_plain and ids.count() and ids.drop_nulls().is_unique().all()):
        return found
    return found.insert_column(0, ids.alias(spare_name(first, found.columns)))


def drawn_copies(model: Model, data: Any, draws: int, seed: int, reading: Reading) -> pl.DataFrame:
    """Stacked and numbered. Where the model has a posterior, each is under a draw of its own."""
    from bnfit.analysis.uncertainty.result import sampled_nodes
    from bnfit.analysis.uncertainty.sampling import posterior  # SciPy is slow to import

    try:
        own = data if sampled_nodes(model) else None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            found = posterior(model, own, max(draws, _LEAST_DRAWS), seed)
    except BnfitError as error:
        copies = model.impute(data, draws=draws, seed=seed, **reading)
        if model.history:
            reason = in_options(str(error))
            print(f"The copies take the fitted parameters as certain. {reason}", file=sys.stderr)
    else:
        for each in caught:  # a posterior advises more draws, which here would be more copies
            warnings.warn(
                _ROUGH if each.category is ConvergenceWarning else each.message,
                each.category,
                stacklevel=2,
            )
        copies = found.impute(data, draws, **reading)
    name = spare_name("draw", copies[0].columns)
    numbered = (
        copy.select(pl.repeat(number, pl.len()).alias(name), pl.all())
        for number, copy in enumerate(copies, start=1)
    )
    return pl.concat(numbered, how="vertical_relaxed")
