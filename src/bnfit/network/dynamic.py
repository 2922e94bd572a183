"""Networks over time."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bnfit.errors import BnfitError, listing
from bnfit.network.static import Declaration, Edges, Network, read_edges
from bnfit.utils.labels import label

MAX_LAG = 100

_LAGGED = re.compile(r"(.*?)(?<!\s)\s*\[\s*(?:t|t?\s*-\s*([0-9]{1,9}))\s*\]", re.DOTALL)
_AT_STEP = re.compile(r"(.*?)(?<!\s)\s*\[\s*([0-9]{1,9})\s*\]", re.DOTALL)


class DynamicNetwork(Network):
    """A dynamic Bayesian network: one time slice, repeated with the same tables.

    At the first steps a parent in an earlier slice does not exist yet, so its child has a table of
    its own there, such as `model["weather[0]"]`.

    Args:
        edges: As for `Network`. A parent in an earlier slice has its lag in brackets:
            `"weather[t-1] -> weather -> umbrella"`.
        nodes: A dict from names to lists of states or to declarations such as `Latent(3)`, or a
            list of names. It may add nodes that have no edge.
        first: Other edges for step 0. Every node then has a table of its own there.
        tie: Groups of nodes. Those in a group share one table, with their parents paired in order.

    Examples:
        >>> import bnfit
        >>> network = bnfit.DynamicNetwork("weather[t-1] -> weather -> umbrella")
        >>> network.parents("weather"), network.parents("weather[0]")
        (('weather[t-1]',), ())
    """

    def __init__(
        self,
        edges: Edges = (),
        nodes: Mapping[Any, Declaration] | Iterable[str] | None = None,
        *,
        first: Edges | None = None,
        tie: Iterable[Iterable[str]] = (),
    ) -> None:
        mentioned, pairs = read_edges(edges)
        names = [_lagged(name)[0] for name in mentioned]
        if isinstance(nodes, Mapping) and set(map(label, nodes)).issuperset(names):
            names = list(map(label, nodes))  # so that a saved network opens in the same order
        links: dict[str, dict[tuple[str, int], None]] = {name: {} for name in names}
        for parent, child in pairs:
            if _lagged(child)[1]:
                raise BnfitError(f"The edge {parent} -> {child} must end in the present slice.")
            links[_lagged(child)[0]][_lagged(parent)] = None
        within = [(node, child) for child in links for node, lag in links[child] if lag == 0]
        self._build(list(links), within, nodes)
        self.first = None if first is None else Network(first, self._nodes)
        if self.first is not None:
            if strangers := [node for node in self.first.nodes if node not in self._parents]:
                raise BnfitError(f"first= names {listing(strangers)}, which the slice lacks.")
            try:
                self._build(list(links), [*within, *self.first.edges], nodes)
            except BnfitError as error:
                raise BnfitError(f"first= must not reverse the slice's edges. {error}") from None
        self.lag = max((lag for parents in links.values() for _, lag in parents), default=0)
        self.lag = max(self.lag, int(first is not None))
        """The steps before every node has its repeated table."""
        self._links: dict[str, tuple[tuple[str, int], ...]] = {}
        for node in self._nodes:
            repeated = tuple(links.get(node, ()))
            for step in range(max([lag for _, lag in repeated] + [int(first is not None)])):
                early = tuple((parent, lag) for parent, lag in repeated if lag <= step)
                if self.first is not None and step == 0:
                    early = tuple((parent, 0) for parent in self.first.parents(node))
                self._links[f"{node}[{step}]"] = early
            self._links[node] = repeated
        self._parents = {
            table: tuple(f"{node}[t-{lag}]" if lag else node for node, lag in parents)
            for table, parents in self._links.items()
        }
        self._finish(tie)

    def variable(self, name: str) -> str:
        if name in self._declared:
            return name
        found = _AT_STEP.fullmatch(name) or _LAGGED.fullmatch(name)
        return found[1] if found else name

    def slice_at(self, step: int) -> Sequence[tuple[str, Sequence[tuple[str, int]]]]:
        """For each node at this step: its table, and its parents with their lags."""
        names = (
            f"{node}[{step}]" if f"{node}[{step}]" in self._links else node for node in self._nodes
        )
        return [(table, self._links[table]) for table in names]

    def find_at_step(self, name: object) -> tuple[str, int]:
        found = _AT_STEP.fullmatch(str(name))
        if found is None:
            raise BnfitError(f"Say at which step, counted from 0, as in '{name}[3]'.")
        return self.find(found[1]), int(found[2])

    def with_ancestors(self, nodes: Iterable[str]) -> tuple[str, ...]:
        return self.tables  # over enough steps, any of them may matter


def network_from_text(text: str) -> Network:
    """Dynamic if its edges say so."""
    return DynamicNetwork(text) if has_lags(read_edges(text)[0]) else Network(text)


def has_lags(names: Iterable[str]) -> bool:
    """Whether text is meant for a dynamic network. `x[-1]` alone might be a plain name."""
    return any((found := _LAGGED.fullmatch(name)) and "t" in name[found.end(1) :] for name in names)


def _lagged(name: str) -> tuple[str, int]:
    found = _LAGGED.fullmatch(name)
    if found is None and name.endswith("]"):
        raise BnfitError(f"Cannot read the time in {name!r}. Write x[t-1] for the step before.")
    if found is not None and int(found[2] or 0) > MAX_LAG:
        raise BnfitError(f"The lag in {name!r} is over the limit of {MAX_LAG}.")
    return (name, 0) if found is None else (found[1], int(found[2] or 0))
