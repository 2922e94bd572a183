"""All that may stand for a network in a call."""

import os
from typing import Protocol, TypeAlias, runtime_checkable

from bnfit.errors import BnfitError
from bnfit.network.dynamic import network_from_text
from bnfit.network.static import Edges, Network
from bnfit.priors.choices import DEFAULT


@runtime_checkable
class HasNetwork(Protocol):
    @property
    def network(self) -> Network: ...


NetworkLike: TypeAlias = Network | HasNetwork | Edges


def as_network(network: NetworkLike) -> Network:
    if isinstance(network, Network):
        return network
    if isinstance(network, HasNetwork):
        return network.network.with_prior(DEFAULT)
    if isinstance(network, os.PathLike) or (isinstance(network, str) and names_a_file(network)):
        raise BnfitError(f"To use the network in a file, pass bnfit.load({os.fspath(network)!r}).")
    return network_from_text(network) if isinstance(network, str) else Network(network)


def names_a_file(text: str) -> bool:
    return "." in text and os.path.isfile(text)  # noqa: PTH113 (Path.is_file raises on long text)
