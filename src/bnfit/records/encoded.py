"""Turn tables' values into states and numbers."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
import polars as pl

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError
from bnfit.network.static import Network
from bnfit.records.audit import Audit, Quantity, States, audit_of
from bnfit.records.columns import SEQUENCE, Column, Filling, Source
from bnfit.records.forks import require_polars_threads
from bnfit.records.schema.categories import (
    Categories,
    fill_column,
    match_states,
    refuse_other_case,
    write_states,
)
from bnfit.records.schema.inference import SchemaInference
from bnfit.records.schema.measurements import (
    as_categories,
    as_series,
    read_measurements,
    refuse_two_spellings,
    write_codes,
)
from bnfit.records.schema.states import NULL, Unknown, marker_of
from bnfit.records.selection import ReadOptions, Table, grouped_alike, read_table
from bnfit.records.sequences import Sequences, read_sequences, require_one_weight_each
from bnfit.records.sources.partitions import sources_of
from bnfit.utils.arrays import MISSING, Cells, Floats, Ints, starts_of

_CELLS_WORTH_THREADS = 2**20
_IF_CATEGORIES = " If the column holds categories, declare nodes={{{!r}: Categorical()}}."


class _Read(NamedTuple):
    position: int
    categories: Categories | None  # None for measurements
    gaps: Counter[str]  # cells by marker


@dataclass(frozen=True)
class Records:
    network: Network  # with every node decided
    cells: Cells
    weights: Floats
    source: Source
    columns: Mapping[str, _Read]  # of the nodes that were read
    ignored: tuple[str, ...]  # hidden nodes that do have a column
    sequences: Sequences | None
    unshown: frozenset[str]  # nodes whose columns have no observed value
    audit: Audit
    optional: tuple[str, ...]  # nodes that needed no column, and have one
    is_part: bool = False  # of the records that were read
    first_row: int = 0  # among all those of a stream

    @property
    def gaps(self) -> Counter[str]:
        """Missing cells by marker, in the columns that were read."""
        return sum((coded.gaps for coded in self.columns.values()), Counter())

    @property
    def gaps_by_node(self) -> Ints:
        read = {node: coded.gaps.total() for node, coded in self.columns.items()}
        return np.array([read.get(node, len(self.weights)) for node in self.network.nodes])

    @property
    def unit_weights(self) -> Floats:
        """By what is independent: a row, or a whole sequence."""
        return self.weights if self.sequences is None else self.weights[self.sequences.first_row]

    def reweighted(self, unit_weights: Floats) -> "Records":
        """The same rows, standing for other numbers of records: a fold, or a first part."""
        by_row = unit_weights if self.sequences is None else unit_weights[self.sequences.of_row]
        return replace(self, weights=by_row, is_part=True)

    def subject(self, unit: int) -> str:
        if self.sequences is None:
            return f"The record in {self.source.place(unit)}"
        return f"The sequence of {self.source.place(int(self.sequences.first_row[unit]))}"

    def filled(self, cells: Cells, keeps_unknown: bool = False) -> Any:
        """The caller's data, with the missing cells of the columns read taking their values here.

        With `keeps_unknown`, a value that was read as missing for being no state is left as it is.
        """
        if isinstance(self.source, _Joined):
            self.source.replaced({})
        replaced: dict[int, Column | Filling] = {}
        kinds = {each.categories.column.kind for each in self.columns.values() if each.categories}
        numbers = dict(zip(self.network.continuous, cells.numbers, strict=True))
        for node, old, new in zip(self.network.nodes, self.cells.codes, cells.codes, strict=True):
            if node not in self.columns or not (read := self.columns[node]).gaps:
                continue
            if read.categories is not None:
                column, is_gap = read.categories.column, old < 0
                if keeps_unknown:
                    is_marker = np.array([*map(marker_of, column.values), True], np.bool_)
                    is_gap &= is_marker[column.codes]
                replaced[read.position] = fill_column(read.categories, is_gap, new, kinds)
            else:
                rows, family = np.flatnonzero(old < 0), self.network.declaration(node)
                bins = family.binning
                found = bins.stand_ins[new[rows]] if bins else numbers[node][rows]
                found = found.round().astype(np.int64) if family.is_count else found
                replaced[read.position] = Filling(rows, found)
        return self.source.replaced(replaced)


def code_records(network: Network, data: Any, workers: Workers, reading: ReadOptions) -> Records:
    """All of `data` at once."""
    sources = sources_of(data, reading.sought(network), whole=True)
    tables = grouped_alike([read_table(network, source, reading) for source in sources])
    schemas = (SchemaInference.of(network, table, reading.for_unknown) for table in tables)
    decided = SchemaInference.merged(schemas, network).decided(network)
    records = code_tables(network, decided, tables, workers, reading)
    records.audit.verify()
    return records


def code_tables(
    declared: Network, network: Network, tables: list[Table], workers: Workers, reading: ReadOptions
) -> Records:
    """`network` is the `declared` one with every node decided."""
    starts, first = starts_of([len(table.weights) for table in tables]).tolist(), tables[0]
    cells = Cells(
        np.empty((len(network.nodes), starts[-1]), np.int16),
        np.empty((len(network.continuous), starts[-1])),
    )
    codes = dict(zip(network.nodes, cells.codes, strict=True))
    numbers = dict(zip(network.continuous, cells.numbers, strict=True))
    for node in (*reading.hidden, *reading.optional):
        codes[node].fill(MISSING)
        numbers.get(node, np.empty(0)).fill(np.nan)
    inferred, unknown = set(declared.undecided), reading.for_unknown
    positions = {node: at for table in tables[::-1] for node, at in table.positions.items()}
    spans = [*map(slice, starts, starts[1:])]
    by_table: list[dict[str, Quantity | States]] = [{} for _ in tables]

    def read(node: str) -> _Read:
        gaps: Counter[str] = Counter()
        family, categories = network.declaration(node), None
        for table, rows, audited in zip(tables, spans, by_table, strict=True):
            if node not in table.columns:
                gaps[NULL] += len(table.weights)
                continue
            column, out = table.columns[node], codes[node][rows]
            if family.reads_numbers:
                values = numbers[node][rows] if node in numbers else np.empty(len(out))
                is_guess = node in inferred and node in numbers
                advice = _IF_CATEGORIES.format(node) * is_guess
                found = read_measurements(node, family, table, unknown, values, advice)
                if is_guess:
                    refuse_two_spellings(node, as_series(column), values)
                write_codes(family, values, bool(found), out)
                audited[node] = Quantity.of(table, values, family.binning)
            else:
                # Inferred states leave out only the values of rows that have no weight.
                rule = Unknown(is_error=False) if node in inferred else unknown
                categories = match_states(node, as_categories(column), network, table.source, rule)
                found = write_states(categories, out)
                if node in reading.inferred:
                    refuse_other_case(node, categories)
                audited[node] = States(out, categories.lookup[categories.lookup >= 0])
            gaps += found
        return _Read(positions[node], categories, +gaps)

    run: Any = workers.map if cells.codes.size > _CELLS_WORTH_THREADS else map
    columns = dict(zip(positions, run(read, list(positions)), strict=True))
    source, weights = first.source, first.weights
    if len(tables) > 1:
        source = cast(Source, _Joined([table.source for table in tables], starts))
        weights = np.concatenate([table.weights for table in tables])
    audit = Audit()
    for table, audited in zip(tables, by_table, strict=True):
        audit.absorb(audit_of(table, declared, network, {at: audited[at] for at in table.columns}))
    sequences = None
    if reading.time is not None:
        if len(tables) > 1:
            require_polars_threads("join the parts of sequences")
        frames = (pl.DataFrame(dict(table.index_columns)) for table in tables)
        index = pl.concat(frames, how="diagonal_relaxed").to_dict()
        names = reading.sequence or SEQUENCE, reading.time
        sequences = read_sequences(index.get("sequence"), index["time"], names, source)
        require_one_weight_each(sequences, weights, source)
    holed = [node for node, column in columns.items() if column.gaps]
    counted = slice(None) if not holed or weights.all() else weights > 0
    unshown = frozenset(node for node in holed if codes[node][counted].max(initial=MISSING) < 0)
    optional = tuple(node for node in reading.optional if node in columns)
    return Records(
        network, cells, weights, source, columns, first.ignored, sequences, unshown, audit, optional
    )


class _Joined:
    """Several sources, end to end."""

    def __init__(self, sources: Sequence[Source], starts: Sequence[int]) -> None:
        self._sources, self._starts = sources, starts

    def place(self, row: int) -> str:
        which = bisect_right(self._starts, row) - 1
        return self._sources[which].place(row - self._starts[which])

    def replaced(self, columns: Mapping[int, Column | Filling]) -> NoReturn:
        raise BnfitError(
            "Missing values are filled in one table or file at a time. Pass each on its own."
        )

    def frame(self, columns: Mapping[str, Floats]) -> Any:
        return pl.DataFrame(dict(columns))
