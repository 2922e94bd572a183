"""Totals that describe a set of records. They merge."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from bnfit.engine.continuous.moments import merged
from bnfit.engine.continuous.observed import column_moments
from bnfit.engine.runtime.threads import Workers, split
from bnfit.errors import BnfitError
from bnfit.records.encoded import Records
from bnfit.records.fingerprint import fingerprint
from bnfit.records.schema.states import UNKNOWN
from bnfit.utils.arrays import Floats

_EXAMPLES = 1_000
_CELLS_A_TASK = 2**20


@dataclass(frozen=True)
class DataSummary:
    """The records as they were given. It holds totals only."""

    rows: int
    weight: float
    incomplete_rows: int
    gaps: Mapping[str, int]
    """Missing cells by marker, latent nodes aside."""
    inferred: tuple[str, ...]
    """Nodes whose states came from the records."""
    ignored: tuple[str, ...]
    """Latent nodes whose columns were left unread."""
    fingerprint: str
    """Empty where no table holds these records any more, as after fading."""
    sequences: int | None
    skipped_steps: int
    skipped_lines: Mapping[str, int] = field(default_factory=dict)
    """A file's lines that were no record, by kind."""
    encodings: tuple[str, ...] = ()
    """Those of the text files that were not UTF-8."""
    outside_bins: Mapping[str, int] = field(default_factory=dict)
    """By node, the values beyond the outer edges, which the end bins took."""
    shown_latent: tuple[str, ...] = ()
    """Latent nodes for which the records of an update had a column."""

    def merged(self, other: "DataSummary") -> "DataSummary":
        prints = [int(each.fingerprint, 16) for each in (self, other) if each.fingerprint]
        return DataSummary(
            self.rows + other.rows,
            self.weight + other.weight,
            self.incomplete_rows + other.incomplete_rows,
            dict((Counter(self.gaps) + Counter(other.gaps)).most_common()),
            tuple(dict.fromkeys((*self.inferred, *other.inferred))),
            tuple(dict.fromkeys((*self.ignored, *other.ignored))),
            f"{sum(prints) % 2**64:016x}" if len(prints) == 2 else "",
            None if self.sequences is None else self.sequences + (other.sequences or 0),
            self.skipped_steps + other.skipped_steps,
            dict(Counter(self.skipped_lines) + Counter(other.skipped_lines)),
            tuple(sorted({*self.encodings, *other.encodings})),
            dict(Counter(self.outside_bins) + Counter(other.outside_bins)),
            tuple(dict.fromkeys((*self.shown_latent, *other.shown_latent))),
        )

    def faded(self, factor: float) -> "DataSummary":
        return self if factor == 1 else replace(self, weight=factor * self.weight, fingerprint="")


@dataclass(frozen=True)
class DataTotals:
    summary: DataSummary
    used: float  # the weight that the treatment of missing values leaves
    units: float  # of rows or sequences
    gaps: Mapping[str, Counter[str]]  # by node
    unshown: frozenset[str]
    columns: Floats  # (continuous nodes, 3): the moments of each one's observed cells
    examples: Floats  # (continuous nodes, some records), where there are latent nodes
    least_jump: float = math.inf  # in time

    def require_some_known(self) -> None:
        """A column of which every value was treated as missing is miscoded, whatever the prior."""
        for node, gaps in self.gaps.items():
            if node in self.unshown and UNKNOWN in gaps:
                raise BnfitError(
                    f"No value in column {node!r} is one that the node can take. Recode the column."
                )

    def merged(self, other: "DataTotals") -> "DataTotals":
        if not (self.summary.weight and other.summary.weight):
            unshown = self.unshown if self.summary.weight else other.unshown
        else:
            unshown = self.unshown & other.unshown
        share = self.summary.weight / max(self.summary.weight + other.summary.weight, 1e-300)
        kept = round(share * _EXAMPLES)
        gaps = {at: each + other.gaps.get(at, Counter()) for at, each in self.gaps.items()}
        return DataTotals(
            self.summary.merged(other.summary),
            self.used + other.used,
            self.units + other.units,
            {**other.gaps, **gaps},
            unshown,
            merged(self.columns, other.columns),
            np.hstack([self.examples[:, :kept], other.examples[:, : _EXAMPLES - kept]]),
            min(self.least_jump, other.least_jump),
        )


def _columns(records: Records, workers: Workers) -> Floats:
    """A fold of the records may show no spread; then all of them give the scale."""
    numbers = records.cells.numbers
    runs = split(len(numbers), numbers.size // _CELLS_A_TASK)
    parts = workers.map(
        lambda run: column_moments(numbers[run.start : run.stop], records.weights), runs
    )
    columns = np.vstack([*parts])
    if columns[:, 2].all() or not records.is_part:
        return columns
    every = column_moments(records.cells.numbers, np.ones(len(records.weights)))
    return np.where(columns[:, 2:] > 0, columns, every)


def totals_of(records: Records, used: Records, workers: Workers) -> DataTotals:
    (codes, numbers), weights, sequences = records.cells, records.weights, records.sequences
    read, nodes = records.columns, records.network.nodes
    holed = (codes[at] for at, node in enumerate(nodes) if node in read and read[node].gaps)
    incomplete = reduce(np.bitwise_or, holed, np.int16(0))
    weight = float(weights.sum())
    summary = DataSummary(
        rows=len(weights),
        weight=weight,
        incomplete_rows=int(np.count_nonzero(incomplete < 0)),
        gaps=dict(records.gaps.most_common()),
        inferred=(),
        ignored=records.ignored,
        fingerprint=fingerprint(records, workers),
        sequences=None if sequences is None else len(sequences.length),
        skipped_steps=0 if sequences is None else int(sequences.length.sum()) - len(weights),
        skipped_lines=dict(records.audit.skipped_lines),
        encodings=tuple(sorted(records.audit.encodings)),
        outside_bins=dict(records.audit.outside_bins),
        shown_latent=records.optional,
    )
    rows = np.empty(0, np.intp)
    if len(numbers) and weight and len(records.columns) < len(codes):
        rows = np.random.default_rng(0).choice(len(weights), _EXAMPLES, p=weights / weight)
    return DataTotals(
        summary,
        weight if used is records else float(used.weights.sum()),
        weight if sequences is None else float(records.unit_weights.sum()),
        {node: column.gaps for node, column in records.columns.items()},
        records.unshown,
        _columns(records, workers),
        numbers[:, rows],
        math.inf if sequences is None else sequences.least_jump,
    )
