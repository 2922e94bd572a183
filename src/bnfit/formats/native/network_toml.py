"""The TOML network file: a graph, its declarations and perhaps priors. See docs/files.md."""

import tomllib
from collections.abc import Callable
from typing import Any

from bnfit.errors import BnfitError, require_keys
from bnfit.families.registry import family_from_data
from bnfit.formats.native.priors import prior_from_data
from bnfit.network.dynamic import DynamicNetwork, has_lags
from bnfit.network.foreign_graphs import parsed_graph
from bnfit.network.static import Network, read_edges

_KEYS = "edges", "first", "tie", "nodes", "prior"


def parse(text: str, load_nearby: Callable[[str], Any]) -> Network:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BnfitError(f"This is not valid TOML: {error}.") from None
    require_keys(document, _KEYS, "The file")
    mentioned, edges = _edges(document.get("edges", []))
    nodes, tie = document.get("nodes", {}), document.get("tie", ())
    if not isinstance(nodes, dict):
        raise BnfitError('[nodes] must be a table of lines such as storm = ["no", "yes"].')
    if misplaced := [key for key in _KEYS if key in nodes and key not in mentioned]:
        raise BnfitError(
            f"Move the line '{misplaced[0]} = ...' above [nodes], where it is no node."
        )
    linked = {name for edge in edges for name in edge}
    declared: dict[str, Any] = {name: None for name in mentioned if name not in linked}
    declared |= {name: family_from_data(name, given) for name, given in nodes.items()}
    network: Network
    if "first" in document or has_lags(mentioned):
        first = _edges(document["first"])[1] if "first" in document else None
        network = DynamicNetwork(edges, declared, first=first, tie=tie)
    else:
        network = Network(edges, declared, tie=tie)
    network = _as_drawn(network, document.get("edges", []))
    if "prior" in document:
        network = network.with_prior(prior_from_data(document["prior"], load_nearby))
    return network


def _as_drawn(network: Network, given: Any) -> Network:
    """With the latent marks and the notes of any DAGitty or DOT text among its edges."""
    for parsed in filter(None, map(parsed_graph, given if isinstance(given, list) else [given])):
        latent = {name: network.declaration(name).as_latent() for name in parsed.latent}
        network = network.redeclared(latent).with_notes({**network.notes, **parsed.notes})
    return network


def _edges(given: Any) -> tuple[list[str], list[tuple[str, str]]]:
    items = given if isinstance(given, list) else [given]
    read = [read_edges(item if isinstance(item, str) else [item]) for item in items]
    names = [name for mentioned, _ in read for name in mentioned]
    return names, [edge for _, edges in read for edge in edges]
