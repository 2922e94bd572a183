"""The columns that a network needs, taken from one table as they are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from bnfit.arrays import Flags, Floats
from bnfit.dynamic import DynamicNetwork
from bnfit.errors import BnfitError, require_choice
from bnfit.families.declarations import Undeclared
from bnfit.families.measures import Binned, Continuous
from bnfit.network import Network
from bnfit.records.categories import refuse_repeated_header
from bnfit.records.columns import SEQUENCE, Column, Source
from bnfit.records.footers import refuse_total_row
from bnfit.records.frames import add_absent_keys
from bnfit.records.headers import ColumnFinder
from bnfit.records.numbers import read_weights
from bnfit.records.states import are_measurements


class Roles(NamedTuple):
    """How to read. `hidden` nodes are missing throughout, whether or not they have a column."""

    hidden: Collection[str] = ()
    weights: str | None = None
    unknown: str = "error"
    sequence: str | None = None
    time: str | None = None
    may_lack_weights: bool = False

    @property
    def others(self) -> dict[str, str]:
        """The columns that are no node, by role."""
        named = {"weights": self.weights, "sequence": self.sequence, "time": self.time}
        return {role: name for role, name in named.items() if name is not None}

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
    clock: Mapping[str, pl.Series]  # the sequence and the time, where there are any
    ignored: tuple[str, ...]  # hidden nodes that do have a column

    @property
    def size(self) -> int:
        """In cells, with a measurement as four."""
        widths = (1 if isinstance(each, Column) else 4 for each in self.columns.values())
        return len(self.weights) * (sum(widths) + 4)


def read_table(network: Network, source: Source, roles: Roles) -> Table:
    add_absent_keys(source, network, roles.sought(network))
    finder = ColumnFinder(
        source.names, [*network.nodes, *roles.sought(network)], getattr(source, "part", "")
    )
    titled = {
        at: each for at, each in network.titles.items() if finder.find(each) and not finder.find(at)
    }
    shown = (node for node in network.nodes if node not in roles.hidden)
    positions = {node: finder.require(titled.get(node, node), "node") for node in shown}
    others = roles.others
    if roles.time and SEQUENCE not in (*network.nodes, *others.values()) and finder.find(SEQUENCE):
        others.setdefault("sequence", SEQUENCE)
    if roles.may_lack_weights and not finder.find(roles.weights or ""):
        others.pop("weights", None)
    counts = getattr(source, "weights", None)  # a case file's own column of them
    if counts and source.names.index(counts) not in positions.values():
        others.setdefault("weights", counts)
    plain = [finder.require(name, role) for role, name in others.items()]
    for (role, name), position in zip(others.items(), plain, strict=True):
        if position in positions.values():
            raise BnfitError(f"Column {name!r} cannot be both a node and the {role}.")
    measured = {
        node: at for node, at in positions.items() if _is_measured(network, node, source, at)
    }
    coded = {node: at for node, at in positions.items() if node not in measured}
    rows, categories, series = source.read([*coded.values()], [*plain, *measured.values()])
    if not coded.keys().isdisjoint(network.undecided):
        refuse_repeated_header(source, [*coded.values()], categories)
    read = dict(zip([*coded, *measured], [*categories, *series[len(plain) :]], strict=True))
    columns = {node: cast(Column | pl.Series, read[node]) for node in positions}
    for node in filter(coded.__contains__, network.undecided):
        refuse_total_row(source, node, cast(Column, read[node]))
    by_role, weights = dict(zip(others, series, strict=False)), np.ones(rows)
    if "weights" in others:
        weights = read_weights(
            by_role.pop("weights"), others["weights"], source, lambda: _blank(columns, rows)
        )
    ignored = tuple(node for node in roles.hidden if finder.find(node) is not None)
    return Table(source, positions, columns, weights, by_role, ignored)


def _is_measured(network: Network, node: str, source: Source, position: int) -> bool:
    if isinstance(declared := network.declaration(node), Undeclared):
        return (rows := source.glance(position)) is not None and are_measurements(rows)
    return isinstance(declared, Continuous | Binned)


def _blank(columns: Mapping[str, Column | pl.Series], rows: int) -> Flags:
    is_blank = np.ones(rows, np.bool_)
    for each in columns.values():
        is_blank &= each.codes < 0 if isinstance(each, Column) else each.is_null().to_numpy()
    return is_blank
