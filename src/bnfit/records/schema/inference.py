"""What tables show of the nodes that a network leaves open. The findings merge, so that records in
any number of parts decide the network as they would in one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import polars as pl

from bnfit.errors import BnfitError, listing, never_shown
from bnfit.families.protocol.family import Binning
from bnfit.families.registry import MEASURED
from bnfit.network.static import Network
from bnfit.records.columns import PEEK_ROWS, Column
from bnfit.records.forks import require_polars_threads
from bnfit.records.schema.categories import values_in_use
from bnfit.records.schema.histograms import Histogram, pooled
from bnfit.records.schema.measurements import read_measurements
from bnfit.records.schema.states import (
    Unknown,
    WholeNumbersError,
    are_measurements,
    infer_states,
    marker_of,
    refuse_lookalikes,
)
from bnfit.records.selection import Table
from bnfit.utils.arrays import MAX_STATES, merged_points
from bnfit.utils.labels import naturally_sorted

_NO_ROWS = np.empty(0, np.int8)
_FIRST_ROWS = 4096


@dataclass(frozen=True)
class SchemaInference:
    values: Mapping[str, Column] = field(default_factory=dict)  # those in use, with no rows
    measured: frozenset[str] = frozenset()
    numbers: Mapping[str, Sequence[Histogram]] = field(default_factory=dict)
    """Points and weights, for the nodes whose bins are yet to be learned."""

    @staticmethod
    def of(
        network: Network, table: Table, unknown: Unknown, growing: Collection[str] = ()
    ) -> "SchemaInference":
        """`growing` nodes have states already, and may gain more."""
        values, measured, numbers = {}, set(), {}
        open_nodes = {*network.undecided, *growing}
        counted_rows = table.weights > 0 if open_nodes and not table.weights.all() else None
        for node, column in table.columns.items():
            declared = network.declaration(node)
            if declared.binning and declared.binning.typical is None:
                read = np.empty(len(table.weights))
                read_measurements(node, declared, table, unknown, read)
                points = merged_points(read[read == read], table.weights[read == read])
                numbers[node] = _kept([Histogram(*points)], declared.binning)
            elif node in open_nodes and not declared.binning:
                if declared.is_undeclared and _is_surely_measured(column):
                    measured.add(node)
                elif isinstance(column, Column):
                    used = values_in_use(column, counted_rows)
                    values[node] = column._replace(values=used, codes=_NO_ROWS)
                else:
                    cells = column if counted_rows is None else column.filter(counted_rows)
                    values[node] = _distinct(cells)
        return SchemaInference(values, frozenset(measured), numbers)

    @staticmethod
    def merged(schemas: Iterable["SchemaInference"], network: Network) -> "SchemaInference":
        values: dict[str, Column] = {}
        numbers: dict[str, Sequence[Histogram]] = {}
        measured: frozenset[str] = frozenset()
        for schema in schemas:
            measured |= schema.measured
            values |= {at: _union(values.get(at), each) for at, each in schema.values.items()}
            for node, parts in schema.numbers.items():
                bins = _bins(network, node)
                numbers[node] = _kept([*numbers[node], *parts], bins) if node in numbers else parts
        return SchemaInference(values, measured, numbers)

    def decided(self, network: Network) -> Network:
        measured = self.measured | {
            node
            for node, column in self.values.items()
            if network.declaration(node).is_undeclared and are_measurements(column)
        }
        network = self._with_bins(network.completed(dict.fromkeys(measured, MEASURED)))
        states, doubtful = {}, {}
        for node in network.undecided:
            if (column := self.values.get(node)) and column.values:
                try:
                    is_categorical = not network.declaration(node).is_undeclared
                    states[node] = infer_states(node, column, is_categorical)
                except WholeNumbersError as error:
                    doubtful[node] = error
        if doubtful:
            first, *others = doubtful
            more = f" The same goes for {listing(others, 20)}." * bool(others)
            raise BnfitError(f"{doubtful[first]}{more}")
        for group in network.alike_nodes():
            if shown := {node: states[node] for node in group if node in states}:
                states |= dict.fromkeys(shown, _shared_states(shown))
        network = network.with_states(states)
        if lacking := [node for node in network.undecided if node in self.values]:
            raise never_shown(lacking[0])
        return network

    def new_states(self, network: Network, growing: Collection[str]) -> dict[str, Sequence[str]]:
        """Those that the columns of these nodes show beyond the network's."""
        found: dict[str, Sequence[str]] = {}
        for node in self.values.keys() & growing:
            column, matcher = self.values[node], network.matcher(node)
            if strangers := [value for value in column.values if matcher.find(value) is None]:
                found[node] = infer_states(node, column._replace(values=strangers), True)
        return found

    def _with_bins(self, network: Network) -> Network:
        """Nodes that a tie makes alike share their edges."""
        learned, groups = {}, {node: group for group in network.alike_nodes() for node in group}
        for node in self.numbers:
            group = groups.get(node, [node])
            parts = [part for each in group for part in self.numbers.get(each, ())]
            points = np.concatenate([part.points for part in parts])
            weights = np.concatenate([part.weights for part in parts])
            if not (len(points) or network.states(node)):
                raise never_shown(node)
            learned[node] = _bins(network, node).learned(points, weights)
        return network.redeclared(learned)


def _bins(network: Network, node: str) -> Binning:
    return cast(Binning, network.declaration(node).binning)


def _kept(parts: list[Histogram], bins: Binning) -> list[Histogram]:
    """Edges are learned from every point. Typical values alone can do with fewer."""
    return [pooled(parts, bins)] if bins.edges else parts


def _is_surely_measured(column: Column | pl.Series) -> bool:
    if isinstance(column, Column):
        return are_measurements(column, is_part=True)
    return column.dtype != pl.String or any(
        are_measurements(Column(column.head(rows).to_list(), _NO_ROWS, "file"), is_part=True)
        for rows in (PEEK_ROWS, _FIRST_ROWS)
    )


def _distinct(texts: pl.Series) -> Column:
    require_polars_threads("read a column of text that begins with fractions")
    values = texts.unique().sort().to_list()
    return Column([value for value in values if marker_of(value) is None], _NO_ROWS, "file")


def _union(old: Column | None, new: Column) -> Column:
    """An order of categories holds only if one part has them all."""
    if old is None or not old.values or not new.values:
        return old if old and old.values else new
    values = list(dict.fromkeys([*old.values, *new.values]))[: MAX_STATES + 1]
    kind = old.kind
    if new.kind != kind:
        kind = "file" if {old.kind, new.kind} == {"file", "number"} else "text"
    whole = next((at for at in (old, new) if at.ordered and len(at.values) == len(values)), None)
    return whole or Column(values, _NO_ROWS, "text" if old.ordered and kind == "number" else kind)


def _shared_states(shown: Mapping[str, list[str]]) -> list[str]:
    """Nodes that a tie makes alike take the states that any of their columns shows."""
    (first, ours), *others = shown.items()
    union = sorted({state for states in shown.values() for state in states})
    reason = f" The nodes {listing(shown)} are tied, and share their states."
    refuse_lookalikes(first, union, reason)
    for node, theirs in others:
        if min(len(ours), len(theirs)) > 1 and set(ours).isdisjoint(theirs):
            raise BnfitError(
                f"A tie needs the same states in {first!r} and {node!r}, but their columns hold "
                f"{listing(ours)} and {listing(theirs)}. Spell them alike."
            )
    whole = (states for states in shown.values() if len(states) == len(union))
    return next(whole, None) or naturally_sorted(union)
