"""The engine's graph for a network, and the names behind its numbers."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from bnfit.engine.discrete.compiling import TooWideError
from bnfit.engine.discrete.elimination_order import MAX_CELLS
from bnfit.engine.factor_graph import DENSITY, build_graph, with_more_slices
from bnfit.errors import BnfitError, in_bytes, listing
from bnfit.families.protocol.cpd_set import CpdSet
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.utils.arrays import Cells, Codes, blank_cells

MAX_UNROLLED_NODES = 2**24


class FactorGraph:
    """A dynamic network is unrolled: its node `i` at step `t` has the number `t * width + i`."""

    def __init__(
        self, network: Network, family: Callable[[str], CpdSet], size: int, steps: int
    ) -> None:
        self.network = network
        self.width = width = len(network.nodes)
        self.number = {node: position for position, node in enumerate(network.nodes)}
        if steps * width > MAX_UNROLLED_NODES:
            raise BnfitError(
                f"A sequence of {steps:,} steps is over this network's limit of "
                f"{MAX_UNROLLED_NODES // width:,}. Cut it into shorter ones."
            )
        if isinstance(network, DynamicNetwork):
            slices = [network.slice_at(step) for step in range(min(steps, network.lag + 1))]
        else:
            slices = [[(at, [(each, 0) for each in network.parents(at)]) for at in network.nodes]]
        states = [len(self.states(node)) or 1 for node in range(width)] * len(slices)
        factors = []
        for step, tables in enumerate(slices):
            for child, (table, parents) in enumerate(tables, start=step * width):
                members = [(step - lag) * width + self.number[node] for node, lag in parents]
                factors.append(family(table).factor(table, [*members, child], states))
        kept = [node for node, factor in enumerate(factors) if factor.is_kept]
        self.graph = build_graph(states, factors, size, kept)
        if steps > len(slices):
            self.graph = with_more_slices(self.graph, width, steps - len(slices))

    def node(self, number: int) -> str:
        return self.network.nodes[number % self.width]

    def name(self, number: int) -> str:
        step = f"[{number // self.width}]" if isinstance(self.network, DynamicNetwork) else ""
        return self.node(number) + step

    def states(self, number: int) -> tuple[str, ...]:
        """A continuous node has none."""
        return self.network.states(self.node(number)) or ()

    def blank(self, records: int) -> Cells:
        return blank_cells(len(self.graph.states), len(self.graph.continuous), records)

    def require_exact(self, codes: Codes, subject: Callable[[int], str]) -> None:
        """A missing density cannot be integrated against a Gaussian that is observed below it."""
        graph = self.graph
        if not (np.diff(graph.touch_start)[graph.kind == DENSITY] > 1).any():
            return
        observed, needed = codes >= 0, codes >= 0
        for node in graph.continuous[::-1].tolist():
            if graph.kind[node] == DENSITY and (is_bad := needed[node] & ~observed[node]).any():
                touched = graph.touch_factor[slice(*graph.touch_start[node : node + 2])]
                title = self.network.declaration(self.node(node)).title
                raise BnfitError(
                    f"{subject(int(is_bad.argmax()))} lacks the {title} {self.name(node)!r}, "
                    f"on which {listing(map(self.name, touched[touched != node]))} depends, and "
                    f"there is no exact method for that. Declare nodes={{{self.node(node)!r}: "
                    f"Gaussian()}} or nodes={{{self.node(node)!r}: Binned(4)}}."
                )
            needed[self.scope(node)] |= needed[node] & ~observed[self.scope(node)]

    def scope(self, number: int) -> list[int]:
        start, stop = self.graph.scope_start[number : number + 2]
        return self.graph.scope_node[start:stop].tolist()

    @contextmanager
    def naming_wide_components(self, subject: Callable[[int], str]) -> Iterator[None]:
        """Put the engine's refusal in terms of nodes."""
        try:
            yield
        except TooWideError as error:
            need = f"{error.cells:.2g}" if math.isfinite(error.cells) else "far too many"
            raise BnfitError(
                f"{subject(error.record)} is too wide for exact inference: the linked unknowns "
                f"{listing(map(self.name, error.nodes))} need {need} table cells"
                f"{in_bytes(error.cells)}, and the limit is {MAX_CELLS:.2g}. Observe more of "
                "these nodes, give them fewer edges or states, or fit with approximate=True."
            ) from None
