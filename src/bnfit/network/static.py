"""The declared graph."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeAlias

from bnfit.display.notebook import ShownNetwork
from bnfit.errors import BnfitError, counted, listing, suggestion
from bnfit.families.protocol.family import Family
from bnfit.families.registry import UNDECLARED, categorical
from bnfit.network.annotations import Annotation
from bnfit.network.arrow_text import parse_arrows
from bnfit.network.dag import merged_groups, parents_first
from bnfit.network.foreign_graphs import parsed_graph
from bnfit.priors.choices import DEFAULT, Default, Prior
from bnfit.utils.labels import Matcher, folded, label

Edges: TypeAlias = str | Iterable[tuple[Any, Any]]
Declaration: TypeAlias = Family | Iterable[Any] | None


class Network(ShownNetwork):
    """A directed acyclic graph, with what is known about each node before any record is seen.

    Args:
        edges: Arrow text (`"storm -> jam -> late; roadwork -> jam"`), (parent, child) pairs,
            DAGitty or DOT text, a bnlearn model string or a NetworkX graph. Parents keep the order
            in which their edges are given.
        nodes: A dict from names to lists of states or to declarations such as `Latent(3)`, or a
            list of names. It may add nodes that have no edge.
        tie: Groups of nodes. Those in a group share one table, with their parents paired in order.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("storm -> jam; roadwork -> jam", {"jam": ["no", "yes"]})
        >>> network.parents("jam"), network.states("jam")
        (('storm', 'roadwork'), ('no', 'yes'))
    """

    def __init__(
        self,
        edges: Edges = (),
        nodes: Mapping[Any, Declaration] | Iterable[str] | None = None,
        *,
        tie: Iterable[Iterable[str]] = (),
    ) -> None:
        parsed = parsed_graph(edges)
        self._build(*((parsed.nodes, parsed.edges) if parsed else read_edges(edges)), nodes)
        self._finish(tie)
        if parsed:
            self._notes: Mapping[str, Annotation] = parsed.notes
            for name in parsed.latent:  # how many classes each has is for `nodes` to say
                self._declared[name] = self._declared[name].as_latent()

    @staticmethod
    def from_parents(
        parents: Mapping[str, Sequence[str]],
        nodes: Mapping[str, Declaration] | None = None,
        tie: Iterable[Iterable[str]] = (),
    ) -> "Network":
        """From each node's list of parents. Nodes keep this order as far as their edges allow."""
        for node, names in parents.items():
            if len(set(names)) < len(names):
                raise BnfitError(f"{node!r} lists a parent twice: {listing(names)}.")
        mentioned, pairs = read_edges((name, node) for node in parents for name in parents[node])
        network = Network.__new__(Network)
        network._build([*map(label, parents), *mentioned], pairs, nodes)
        network._finish(tie)
        return network

    def _build(self, mentioned: list[str], pairs: list[tuple[str, str]], nodes: Any) -> None:
        declared = _read_declarations(nodes)
        parents: dict[str, dict[str, None]] = {name: {} for name in (*mentioned, *declared)}
        for parent, child in pairs:
            parents[child][parent] = None
        edged = {folded(name): name for name in mentioned if name not in declared}
        for name in declared.keys() - set(mentioned):
            if twin := edged.get(folded(name)):
                raise BnfitError(f"{name!r} is declared, but the edges spell it {twin!r}.")
        if not parents:
            raise BnfitError("The network has no nodes. Give edges such as 'a -> b', or nodes=.")
        self._parents = {name: tuple(parents[name]) for name in parents_first(parents)}
        self._declared = {name: declared.get(name, UNDECLARED) for name in self._parents}
        self._nodes = tuple(self._parents)

    def _finish(self, tie: Any) -> None:
        self._tables = tuple(self._parents)
        self._matcher = Matcher(self._tables)
        self._prior: Prior | Default = DEFAULT
        self._notes = {}
        groups = list(tie) if isinstance(tie, Iterable) else [tie]
        if any(isinstance(group, str) or not isinstance(group, Iterable) for group in groups):
            raise BnfitError("tie must be a list of groups of nodes, such as [['a', 'b']].")
        self._ties = merged_groups([self.find_tables(group) for group in groups], self._tables)

    @property
    def nodes(self) -> tuple[str, ...]:
        """Names, with parents before their children."""
        return self._nodes

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of the tables: those of the nodes, and in a dynamic network a few more."""
        return self._tables

    @property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """The (parent, child) pairs."""
        return tuple((parent, node) for node in self._nodes for parent in self._parents[node])

    @property
    def ties(self) -> tuple[tuple[str, ...], ...]:
        """The groups of nodes that share a table."""
        return self._ties

    @property
    def latent(self) -> tuple[str, ...]:
        """The nodes that are declared latent."""
        return tuple(node for node in self._nodes if self._declared[node].is_latent)

    @property
    def continuous(self) -> tuple[str, ...]:
        """The nodes whose values are numbers, not states."""
        return tuple(node for node in self._nodes if self._declared[node].is_continuous)

    @property
    def undecided(self) -> tuple[str, ...]:
        """The nodes whose states, or whose family, the records have yet to decide."""
        return tuple(node for node, family in self._declared.items() if family.is_undecided)

    @property
    def prior(self) -> Prior | Default:
        """The prior that the network's file declares. `fit` takes it unless given another."""
        return self._prior

    @property
    def notes(self) -> Mapping[str, Annotation]:
        """What the network's file says of its nodes beyond the graph, by node."""
        return self._notes

    def parents(self, node: str) -> tuple[str, ...]:
        """A node's parents.

        Args:
            node: A node's name.

        Returns:
            A tuple of names, in the order in which their edges were given.
        """
        return self._parents[self.find_table(node)]

    def states(self, node: str) -> tuple[str, ...] | None:
        """A node's declared states.

        Args:
            node: A node's name.

        Returns:
            A tuple of names. None where the records decide, and for a continuous node.
        """
        return self.declaration(node).states

    def matcher(self, node: str) -> Matcher:
        """Finds the node's states, by their labels or else by their display names."""
        states, note = self.states(node) or (), self._notes.get(node)
        titles = [*map(note.state_titles.get, states)] if note and note.state_titles else ()
        return Matcher(states, titles)

    def declaration(self, node: str) -> Family:
        """How a node is declared.

        Args:
            node: A node's name.

        Returns:
            Its family, such as a `Categorical` or a `Gaussian`.
        """
        return self._declared[self.variable(self.find_table(node))]

    def variable(self, name: str) -> str:
        """The node behind a table's or a parent's name. They differ only in a dynamic network."""
        return name

    def with_children(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """The tables that involve these nodes: their own and their children's."""
        chosen = set(nodes)
        return tuple(
            table
            for table, parents in (self._parents.items() if chosen else ())
            if not chosen.isdisjoint(map(self.variable, (table, *parents)))
        )

    def with_ancestors(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """The tables on which a question about these nodes depends."""
        chosen = set(nodes)
        for node in reversed(self._nodes):
            if node in chosen:
                chosen.update(self._parents[node])
        return tuple(node for node in self._nodes if node in chosen)

    def find_table(self, name: object) -> str:
        if isinstance(name, str) and name in self._parents:
            return name
        if (position := self._matcher.find(name)) is not None:
            return self._tables[position]
        by_title = {folded(title): node for node, title in self.titles.items()}
        if node := by_title.get(folded(label(name))):
            return node
        hint = suggestion(name, self._tables) or f" Its nodes are {listing(self._tables)}."
        raise BnfitError(f"The network has no node {name!r}.{hint}")

    @property
    def titles(self) -> dict[str, str]:
        """The display names that could stand for their nodes, by node."""
        titles = {node: note.title for node, note in self._notes.items() if note.title}
        uses = Counter(map(folded, [*titles.values(), *self._tables]))
        return {node: title for node, title in titles.items() if uses[folded(title)] == 1}

    def find_tables(self, names: object) -> tuple[str, ...]:
        """The tables that one name, or several, mean."""
        several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        return tuple(dict.fromkeys(map(self.find_table, several)))

    def find(self, name: object) -> str:
        """The node that a name means."""
        found = self.find_table(name)
        if found not in self._declared:
            raise BnfitError(
                f"{found!r} is one step's table. Name the node: {self.variable(found)!r}."
            )
        return found

    def find_all(self, names: object) -> tuple[str, ...]:
        return tuple(map(self.find, self.find_tables(names)))

    def with_states(self, states: Mapping[str, Iterable[str]]) -> Self:
        """A copy in which nodes without states have these, or those of a node tied to them."""
        undecided = set(self.undecided)
        return self.completed({at: categorical(states[at]) for at in states if at in undecided})

    def completed(self, known: Mapping[str, Family]) -> Self:
        """A copy in which undecided nodes follow these declarations, or a node tied to them."""
        found = {
            name: self._declared[name].completed_by(known[name])
            for name in self.undecided
            if name in known
        }
        for group in self.alike_nodes():
            members = [found.get(name) or self._declared[name] for name in group]
            decided = (each for each in members if not each.is_undecided)
            if lead := next(decided, None):
                found |= {
                    at: own.completed_by(lead) for at, own in zip(group, members, strict=True)
                }
        return self.redeclared(found)

    def alike_nodes(self) -> tuple[tuple[str, ...], ...]:
        """Groups of nodes that must have the same states, because of some tie."""
        groups: list[Sequence[str]] = []
        for tied in self._ties:
            groups += zip(*((table, *self._parents[table]) for table in tied), strict=False)
        groups += (each.alike(at, self._parents[at]) for at, each in self._declared.items())
        return merged_groups(
            [list(map(self.variable, group)) for group in groups if group], self._nodes
        )

    def redeclared(self, declarations: Mapping[str, Family]) -> Self:
        """A copy in which some nodes are declared anew.

        Args:
            declarations: A dict from node names to families, such as `{"delay": Gaussian()}`.

        Returns:
            A network of the same class, with the same edges.
        """
        changed = copy.copy(self)
        changed._declared = self._declared | dict(declarations)
        return changed

    def with_prior(self, prior: Prior | Default) -> Self:
        changed = copy.copy(self)
        changed._prior = prior
        return changed

    def with_notes(self, notes: Mapping[str, Annotation]) -> Self:
        changed = copy.copy(self)
        changed._notes = {self.find_table(name): note for name, note in notes.items()}
        return changed

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network):
            return NotImplemented
        ours, theirs = (set(map(frozenset, each._ties)) for each in (self, other))
        return (self._parents, self._declared, ours) == (other._parents, other._declared, theirs)

    def __hash__(self) -> int:
        return hash(frozenset(self._parents.items()))

    def __repr__(self) -> str:
        size = f"{counted(len(self._nodes), 'node')}, {counted(len(self.edges), 'edge')}"
        return f"<{type(self).__name__} of {size}: {listing(self._nodes)}>"


def read_edges(edges: Any) -> tuple[list[str], list[tuple[str, str]]]:
    """The nodes in order of mention, and the (parent, child) pairs."""
    if parsed := parsed_graph(edges):
        return parsed.nodes, parsed.edges
    if isinstance(edges, str):
        return parse_arrows(edges)
    advice = "Give arrow text such as 'a -> b', or a list of (parent, child) pairs."
    if isinstance(edges, Mapping) or not isinstance(edges, Iterable):
        raise BnfitError(f"A {type(edges).__name__} is not a network. {advice}")
    pairs = []
    for edge in edges:
        ends = () if isinstance(edge, str | set) or not isinstance(edge, Iterable) else tuple(edge)
        if len(ends) != 2:
            raise BnfitError(f"{edge!r} is not an edge. {advice}")
        pairs.append((label(ends[0]), label(ends[1])))
    return [name for pair in pairs for name in pair], pairs


def _read_declarations(nodes: Any) -> dict[str, Family]:
    if not isinstance(nodes, Mapping):
        if isinstance(nodes, str) or not isinstance(nodes, Iterable | None):
            raise BnfitError(f"nodes must map names to their states, and cannot be {nodes!r}.")
        nodes = dict.fromkeys(() if nodes is None else nodes)
    declared: dict[str, Family] = {}
    for name, given in nodes.items():
        try:
            if isinstance(given, type):
                raise BnfitError(f"Write {given.__name__}(), with its brackets.")
            given = UNDECLARED if given is None else given
            declared[label(name)] = given if isinstance(given, Family) else categorical(given)
        except BnfitError as error:
            raise BnfitError(f"Node {name!r}: {error}") from None
    return declared
