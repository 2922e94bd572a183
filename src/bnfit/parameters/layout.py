"""A network's nodes, sorted by family, with the place of each in the engine's flat arrays."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from bnfit.engine.continuous.moments import Groups
from bnfit.engine.e_step import CompiledRecords
from bnfit.engine.values import Expectation, Values
from bnfit.errors import BnfitError, listing
from bnfit.families.protocol.axes import Axes
from bnfit.families.protocol.cpd_set import Addresses, CpdSet
from bnfit.families.protocol.family import Scope
from bnfit.network.static import Network
from bnfit.parameters.factor_graph import FactorGraph
from bnfit.utils.arrays import Array, Floats

Parameters: TypeAlias = tuple[Array, ...]
Statistics: TypeAlias = tuple[Floats, ...]
"""Both have a flat array for each of `Layout.families`."""


class Layout:
    """For a network whose states are all known."""

    def __init__(self, network: Network) -> None:
        if unknown := network.undecided:
            raise BnfitError(f"The states of {unknown[0]!r} are not known. Declare them in nodes=.")
        by_family: dict[type[CpdSet], list[Scope]] = {}
        for scope in sorted(_scopes(network), key=lambda scope: scope.family.is_continuous):
            by_family.setdefault(scope.family.cpd_set, []).append(scope)
        self.network = network
        self.families: list[CpdSet] = []
        stop = Addresses()
        for cpd_set, scopes in by_family.items():
            self.families.append(cpd_set(scopes, stop))
            stop = self.families[-1].stop
        self.position = {name: at for at, cpds in enumerate(self.families) for name in cpds.scopes}
        """Of each table's family."""
        self.owner = {name: owner for cpds in self.families for name, owner in cpds.owner.items()}
        self.size = sum(cpds.parameters.size for cpds in self.families)
        self._value_count = stop.probs
        self._groups = Groups([run for cpds in self.families for run in cpds.runs])
        self._graphs: dict[int, FactorGraph] = {}

    def family(self, table: str) -> CpdSet:
        return self.families[self.position[table]]

    def owners(self, tables: Iterable[str] | None = None) -> list[str]:
        """Of the blocks of these tables, or of all."""
        chosen = {self.owner[table] for table in (self.owner if tables is None else tables)}
        return [table for table in self.owner if table in chosen]

    def sharing(self, tables: Iterable[str]) -> tuple[str, ...]:
        """These tables, and those that share a block with them."""
        chosen = {self.owner[table] for table in tables}
        return tuple(table for table in self.network.tables if self.owner[table] in chosen)

    def by_family(self, by_table: Mapping[str, Any]) -> list[dict[str, Any]]:
        names = (cpds.scopes for cpds in self.families)
        return [{at: each for at, each in by_table.items() if at in own} for own in names]

    def factor_graph(self, steps: int = 1) -> FactorGraph:
        """For a dynamic network, unrolled over this many steps."""
        found = self._graphs.get(steps)
        if found is None:
            found = FactorGraph(self.network, self.family, self._value_count, steps)
            self._graphs = {steps: found}
        return found

    def no_records(self) -> CompiledRecords:
        return CompiledRecords(self._value_count, self._groups)

    def values(self, parameters: Parameters) -> Values:
        """What the engine multiplies."""
        parts = zip(self.families, parameters, strict=True)
        return Values.joined([cpds.values(own) for cpds, own in parts])

    def evaluate(self, draw: Parameters) -> tuple[Parameters, Values]:
        """The parameters and the values of a posterior draw."""
        parts = [cpds.evaluate(own) for cpds, own in zip(self.families, draw, strict=True)]
        return tuple(own for own, _ in parts), Values.joined([values for _, values in parts])

    def statistics(
        self,
        expected: Expectation,
        parameters: Parameters | None = None,
        rng: np.random.Generator | None = None,
    ) -> Statistics:
        return tuple(
            cpds.statistics_from(expected, None if parameters is None else parameters[at], rng)
            for at, cpds in enumerate(self.families)
        )

    def weights(self, statistics: Statistics) -> dict[str, float]:
        """Of the records behind each block."""
        parts = (cpds.weights(own) for cpds, own in zip(self.families, statistics, strict=True))
        return {name: weight for part in parts for name, weight in part.items()}


def _scopes(network: Network) -> Iterator[Scope]:
    families = {node: network.declaration(node) for node in network.nodes}
    tied_to = {table: group[0] for group in network.ties for table in group}
    for group in network.ties:
        if len({network.declaration(table).cpd_set for table in group}) > 1:
            raise BnfitError(f"{listing(group)} cannot be tied: they must have the same family.")
    for table in network.tables:
        node = network.variable(table)
        parents = network.parents(table)
        note = network.notes.get(table)
        nodes = {parent: network.variable(parent) for parent in parents}
        states = {parent: found for parent in parents if (found := families[nodes[parent]].states)}
        yield Scope(
            Axes(table, families[node].states or (), tuple(states), tuple(states.values())),
            node,
            families[node],
            parents,
            nodes,
            tuple(map(families.__getitem__, nodes.values())),
            tied_to.get(table, table),
            is_constant=note is not None and "static" in (note.marks or ()),
        )
