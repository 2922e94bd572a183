"""The columns that a network needs, taken from one table as they are."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from bnfit.errors import BnfitError, require_choice
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.records.columns import SEQUENCE, Column, Offset, Origin, Source, sheet_of
from bnfit.records.schema.categories import refuse_repeated_header
from bnfit.records.schema.numbers import Grouping, Signs, grouping_in, read_weights, signs_in
from bnfit.records.schema.states import Unknown, are_measurements
from bnfit.records.sources.frames import add_absent_keys
from bnfit.records.sources.headers import ColumnFinder
from bnfit.records.sources.stray_lines import Doubt, doubt_header, sift
from bnfit.utils.arrays import Flags, Floats
from bnfit.utils.labels import folded

_NETICA_WEIGHTS = "NumCases"


class ReadOptions(NamedTuple):
    """How to read. `hidden` nodes are missing throughout, whether or not they have a column."""

    hidden: Collection[str] = ()
    weights: str | None = None
    unknown: str = "error"
    sequence: str | None = None
    time: str | None = None
    may_lack_weights: bool = False
    takes_unknown: bool = True  # whether the caller has that option, for a message to advise
    optional: Collection[str] = ()  # nodes that need no column, but are read where they have one
    inferred: Collection[str] = ()  # nodes whose states earlier records gave

    def showing(self, optional: Collection[str]) -> "ReadOptions":
        """With these of the hidden nodes read, where they have a column."""
        nodes = dict.fromkeys((*self.hidden, *self.optional))
        return self._replace(hidden=[at for at in nodes if at not in optional], optional=optional)

    @property
    def others(self) -> dict[str, str]:
        """The columns that are no node, by role."""
        named = {"weights": self.weights, "sequence": self.sequence, "time": self.time}
        return {role: name for role, name in named.items() if name is not None}

    @property
    def for_unknown(self) -> Unknown:
        return Unknown(self.unknown == "error", self.takes_unknown)

    def sought(self, network: Network) -> list[str]:
        require_choice("unknown", self.unknown, ("error", "missing"))
        is_timed = self.time is not None
        if isinstance(network, DynamicNetwork) != is_timed or (self.sequence and not is_timed):
            raise BnfitError(
                "A DynamicNetwork needs time=, the column that numbers the steps, and sequence= "
                "if there are several sequences. No other network takes them."
            )
        if not all(isinstance(name, str) for name in self.others.values()):
            raise BnfitError(
                f"{' and '.join(self.others)} must be the name of a column of the records."
            )
        shown, titles = [at for at in network.nodes if at not in self.hidden], network.titles
        return [*shown, *self.others.values(), *filter(None, map(titles.get, shown))]


@dataclass(frozen=True)
class Table:
    source: Source
    positions: Mapping[str, int]
    columns: Mapping[str, Column | pl.Series]  # by node; a series holds measurements
    weights: Floats
    index_columns: Mapping[str, pl.Series]  # the sequence and the time, where there are any
    ignored: tuple[str, ...]  # hidden nodes that do have a column
    origin: Origin
    doubts: Sequence[Doubt]
    signs: Signs  # of the marks in its numbers
    grouping: Grouping  # by which it is read
    weighed_by: str | None
    weight_cells: pl.Series | None  # kept only if they have marks

    def grouped(self, grouping: Grouping) -> "Table":
        """With what other tables show of the marks that group thousands."""
        if grouping <= self.grouping:
            return self
        grouping, weights = grouping | self.grouping, self.weights
        if self.weight_cells is not None:
            name = str(self.weighed_by)
            weights = read_weights(
                self.weight_cells, name, self.source, grouping, lambda: self.weights == 0
            )
        return replace(self, grouping=grouping, weights=weights)

    def sliced(self, start: int, stop: int) -> "Table":
        """What was skipped is counted with the first rows, and the sheet ends with the last."""
        rows, origin = slice(start, stop), self.origin
        origin = origin._replace(is_last=origin.is_last and stop == len(self.weights))
        columns = {
            node: each._replace(codes=each.codes[rows]) if isinstance(each, Column) else each[rows]
            for node, each in self.columns.items()
        }
        return replace(
            self,
            source=cast(Source, Offset(start, self.source.place)),
            columns=columns,
            weights=self.weights[rows],
            index_columns={role: each[rows] for role, each in self.index_columns.items()},
            origin=origin._replace(skipped_lines={}) if start else origin,
            weight_cells=None if self.weight_cells is None else self.weight_cells[rows],
        )

    @property
    def size(self) -> int:
        """In cells, with a measurement as four."""
        widths = (1 if isinstance(each, Column) else 4 for each in self.columns.values())
        return len(self.weights) * (sum(widths) + 4)


def read_table(network: Network, source: Source, reading: ReadOptions) -> Table:
    sought = reading.sought(network)
    add_absent_keys(source, network, [at for at in sought if at not in reading.optional])
    sheet, sought = sheet_of(source), [*network.nodes, *sought]
    finder = ColumnFinder(source.names, sought, getattr(source, "part", ""), sheet is not None)
    titled = {
        at: each for at, each in network.titles.items() if finder.find(each) and not finder.find(at)
    }
    absent = (node for node in reading.optional if node not in titled and not finder.find(node))
    unread = {*reading.hidden, *absent}
    shown = (node for node in network.nodes if node not in unread)
    positions = {node: finder.require(titled.get(node, node), "node") for node in shown}
    others = reading.others
    is_taken = SEQUENCE in (*network.nodes, *others.values())
    if reading.time and not is_taken and finder.find(SEQUENCE):
        others.setdefault("sequence", SEQUENCE)
    if reading.may_lack_weights and not finder.find(reading.weights or ""):
        others.pop("weights", None)
    if counts := own_weights(source, [*sought, *network.titles.values()]):
        others.setdefault("weights", counts)
    plain = [finder.require(name, role) for role, name in others.items()]
    for (role, name), position in zip(others.items(), plain, strict=True):
        if position in positions.values():
            raise BnfitError(f"Column {name!r} cannot be both a node and the {role}.")
    doubts: list[Doubt] = []
    if sheet is not None:
        nodes, top = {at: node for node, at in positions.items()}, sheet.top()
        doubts = doubt_header(top, network, nodes) if top else []
        doubts += sift(sheet, network, nodes, len(source.names))
        if reading.time:  # a step needs its time
            sheet.skip_empty_rows()
    measured = {
        node: at for node, at in positions.items() if _is_measured(network, node, source, at)
    }
    coded = {node: at for node, at in positions.items() if node not in measured}
    rows, categories, series = source.read([*coded.values()], [*plain, *measured.values()])
    if not coded.keys().isdisjoint(network.undecided):
        refuse_repeated_header(source, [*coded.values()], categories)
    read = dict(zip([*coded, *measured], [*categories, *series[len(plain) :]], strict=True))
    columns = {node: cast(Column | pl.Series, read[node]) for node in positions}
    by_role, weights = dict(zip(others, series, strict=False)), np.ones(rows)
    may_be_measured = {*measured, *network.undecided}
    numeric = {at: columns[at] for at in positions if at in may_be_measured}
    if (weighed_by := others.get("weights")) is not None:
        numeric[weighed_by] = by_role["weights"]
    signs: dict[tuple[str, str, str], str] = {}
    for name, each in numeric.items():
        signs |= signs_in(each, name, source)
    grouping, cells = grouping_in(signs), by_role.pop("weights", None)
    if weighed_by is not None and cells is not None:
        weights = read_weights(cells, weighed_by, source, grouping, lambda: _blank(columns, rows))
    return Table(
        source,
        positions,
        columns,
        weights,
        index_columns=by_role,
        ignored=tuple(node for node in reading.hidden if finder.find(node) is not None),
        origin=source.origin,
        doubts=doubts,
        signs=signs,
        grouping=grouping,
        weighed_by=weighed_by,
        weight_cells=cells if any(key[0] == weighed_by for key in signs) else None,
    )


def grouped_alike(tables: Sequence[Table], known: Grouping = frozenset()) -> list[Table]:
    grouping = known.union(*(table.grouping for table in tables))
    return [table.grouped(grouping) for table in tables]


def own_weights(source: Source, taken: Collection[str]) -> str | None:
    """The column of weights that a case file has, in whatever format it comes."""
    names = {folded(name): name for name in source.names}
    counts = getattr(source, "weights", None) or names.get(folded(_NETICA_WEIGHTS))
    return counts if counts and folded(counts) not in map(folded, taken) else None


def _is_measured(network: Network, node: str, source: Source, position: int) -> bool:
    if (declared := network.declaration(node)).is_undeclared:
        return (rows := source.peek(position)) is not None and are_measurements(rows)
    return declared.reads_numbers


def _blank(columns: Mapping[str, Column | pl.Series], rows: int) -> Flags:
    is_blank = np.ones(rows, np.bool_)
    for each in columns.values():
        is_blank &= each.codes < 0 if isinstance(each, Column) else each.is_null().to_numpy()
    return is_blank
