"""Random splits of weighted records."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from bnfit.errors import BnfitError
from bnfit.records.encoded import Records
from bnfit.records.forks import require_polars_threads
from bnfit.records.sequences import read_sequences
from bnfit.utils.arrays import Floats

_STRETCH = 256  # steps


def require_folds(units: float, folds: int) -> None:
    if units < folds:
        raise BnfitError(
            f"{folds} folds need as many records or sequences, not {units:g}. A long sequence "
            "can be cut into stretches, with a sequence column that numbers them."
        )


def deal_folds(weights: Floats, folds: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Each fold's share of the weights. A row of weight 3 is three records, which may part."""
    whole = np.floor(np.minimum(weights, 2.0**62)).astype(np.int64)
    fraction = weights - whole
    # Single records are dealt in turn, so that the folds come out even.
    is_single = (whole == 1) & (fraction == 0)
    fraction[is_single], whole[is_single] = 1.0, 0
    dealt = np.flatnonzero(fraction)
    hand = np.zeros(len(weights), np.int64)
    hand[rng.permutation(dealt)] = np.arange(len(dealt)) % folds
    for fold in range(folds):
        taken = rng.binomial(whole, 1.0 / (folds - fold)) if whole.any() else np.zeros_like(whole)
        whole -= taken
        yield np.where(hand == fold, fraction, 0.0) + taken.astype(np.float64)


def thinned(records: Records, each: float) -> Records:
    """A sample with one record for `each` of weight. Long sequences give stretches of their steps.

    It goes by row numbers or sequence ids, and so is the same however the records are split.
    """
    keys = pl.Series(np.arange(len(records.weights)) + records.first_row).hash()
    if (sequences := records.sequences) is not None:
        require_polars_threads("sample sequences")
        ids = pl.Series([""]) if sequences.ids is None else sequences.ids.cast(pl.String)
        stretches = {"id": ids[sequences.of_row], "number": sequences.step // _STRETCH}
        keys = pl.DataFrame(stretches).hash_rows()
        cut = read_sequences(keys, pl.Series(sequences.step), (None, ""), records.source)
        records = replace(records, sequences=cut)
    shares = records.weights / each
    is_kept = keys.to_numpy() * 2.0**-64 < shares
    return replace(records, weights=np.maximum(shares, 1.0) * is_kept, is_part=True)
