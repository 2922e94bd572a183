"""To and from the objects of pgmpy, pyAgrum and NetworkX. None of them is needed until used."""

import re
import warnings
from importlib import import_module
from typing import Any, cast

import numpy as np

from bnfit.errors import BnfitError
from bnfit.families.protocol.cpd_set import MAX_TABLE_CELLS
from bnfit.formats.interchange.description import Node, set_levels
from bnfit.formats.interchange.from_model import Capabilities, describe
from bnfit.formats.interchange.to_model import build
from bnfit.model.model import Model
from bnfit.network.annotations import Annotation
from bnfit.network.static import Network
from bnfit.utils.extras import needing
from bnfit.utils.labels import label
from bnfit.utils.parsing import require_within

_ANY = r"[\s\S]*"
_PGMPY = Capabilities("pgmpy", _ANY, _ANY, ("gaussian",), longest=2**31)
_AGRUM = Capabilities("pyAgrum", _ANY, _ANY, ("title",), longest=2**31)
_OLDEST_PGMPY = 1, 1, 2  # 1.0 keeps a variance in `cpd.std`


def from_networkx(graph: Any) -> Network:
    """Convert a NetworkX graph. `Network` and `fit` also take one directly.

    Args:
        graph: An acyclic `networkx.DiGraph`.

    Returns:
        A `Network` with its nodes and edges.

    Examples:
        >>> import bnfit, networkx
        >>> bnfit.from_networkx(networkx.DiGraph([("storm", "jam")])).parents("jam")
        ('storm',)
    """
    if not hasattr(graph, "is_directed"):
        raise BnfitError(f"from_networkx takes a networkx.DiGraph, not a {type(graph).__name__}.")
    return Network(graph)


def from_pgmpy(network: Any) -> Model | Network:
    """Convert a pgmpy network.

    Args:
        network: A `DiscreteBayesianNetwork` or a `LinearGaussianBayesianNetwork`.

    Returns:
        A `Model` with its parameters, or a `Network` if it has no CPDs.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("a -> b", {"a": [*"xxxy"], "b": [*"uvvv"]}, prior=None)
        >>> bnfit.from_pgmpy(bnfit.to_pgmpy(model))["a"].probs.tolist()
        [0.75, 0.25]
    """
    if not hasattr(network, "is_directed") or type(network).__name__.startswith("Dynamic"):
        raise BnfitError(
            "from_pgmpy takes a DiscreteBayesianNetwork or a LinearGaussianBayesianNetwork, not a "
            f"{type(network).__name__}."
        )
    if not (cpds := {cpd.variable: cpd for cpd in getattr(network, "cpds", ())}):
        return Network(network)
    _require_recent_pgmpy()
    return build(_from_cpd(network, name, cpds) for name in network)


def _from_cpd(network: Any, name: Any, cpds: dict[Any, Any]) -> Node:
    cpd, parents = cpds.get(name), list(network.predecessors(name))
    node = Node(label(name), None, [*map(label, parents)], is_latent=name in network.latents)
    if cpd is None:
        return node
    if not hasattr(cpd, "beta") and not hasattr(cpd, "state_names"):
        raise BnfitError(f"{name!r} has a {type(cpd).__name__}, which is no table or regression.")
    if set(given := cpd.variables[1:]) != set(parents):
        raise BnfitError(f"The table of {name!r} is not over the parents that the graph gives it.")
    node.parents = [*map(label, given)]
    if hasattr(cpd, "beta"):
        numbers = {"intercept": cpd.beta[0], "coefficients": cpd.beta[1:], "variance": cpd.std**2}
        node.is_gaussian, node.numbers = True, lambda: numbers
    else:
        node.states = [*map(label, cpd.state_names[name])]
        node.numbers = lambda: _by_name(cpd, cpds)
    return node


def _by_name(cpd: Any, cpds: dict[Any, Any]) -> Any:
    """pgmpy lets a table list its parents' states in an order of its own, or only number them."""
    table = np.moveaxis(np.asarray(cpd.values, np.float64), 0, -1)
    for axis, parent in enumerate(cpd.variables[1:]):
        listed, own = cpd.state_names[parent], cpds[parent].state_names[parent]
        if set(listed) == set(own):
            table = table.take([*map(listed.index, own)], axis)
        elif list(listed) != list(range(len(own))):
            raise BnfitError(f"It gives {parent!r} other states than that node's own table does.")
    return table


def to_pgmpy(model: Model) -> Any:
    """Convert a model to a pgmpy network. This needs the `pgmpy` extra.

    Args:
        model: A static model whose nodes are all discrete or all Gaussian.

    Returns:
        A `DiscreteBayesianNetwork`, or for Gaussian nodes a `LinearGaussianBayesianNetwork`.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("a -> b", {"a": [*"xxxy"], "b": [*"uvvv"]}, prior=None)
        >>> bnfit.to_pgmpy(model).get_cpds("a").values.tolist()
        [0.75, 0.25]
    """
    _require_recent_pgmpy()
    models, nodes = _library("pgmpy.models"), describe(_checked(model), _PGMPY)
    if len(kinds := {node.is_gaussian for node in nodes}) > 1:
        raise BnfitError("pgmpy cannot mix discrete and Gaussian nodes. Save it as .net or .json.")
    is_gaussian, states = kinds.pop(), {node.name: node.states or [] for node in nodes}
    network = (
        models.LinearGaussianBayesianNetwork if is_gaussian else models.DiscreteBayesianNetwork
    )()
    network.add_nodes_from(states)
    network.add_edges_from(model.network.edges)
    network.latents = set(model.latent)
    for node in nodes:
        if is_gaussian:
            intercept, slopes, variance = node.numbers.values()
            cpd = _library("pgmpy.factors.continuous").LinearGaussianCPD(
                node.name, [float(intercept), *slopes], float(np.sqrt(variance)), node.parents
            )
        else:
            *sizes, size = node.numbers.shape
            cpd = _library("pgmpy.factors.discrete").TabularCPD(
                node.name,
                size,
                node.numbers.reshape(-1, size).T,
                node.parents,
                sizes,
                {name: states[name] for name in (node.name, *node.parents)},
            )
        network.add_cpds(cpd)
    return network


def from_pyagrum(network: Any) -> Model:
    """Convert a pyAgrum network.

    Args:
        network: A `pyagrum.BayesNet`. Noisy and aggregator nodes become full tables.

    Returns:
        A `Model` with its states and tables.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("a -> b", {"a": [*"xxxy"], "b": [*"uvvv"]}, prior=None)
        >>> bnfit.from_pyagrum(bnfit.to_pyagrum(model))["a"].probs.tolist()
        [0.75, 0.25]
    """
    if type(network).__name__ != "BayesNet":
        raise BnfitError(f"from_pyagrum takes a pyagrum.BayesNet, not a {type(network).__name__}.")
    nodes = []
    for number in sorted(network.nodes()):
        variable, table = network.variable(number), network.cpt(number)
        values = _parents_reversed(_entries(table))
        node = Node(variable.name(), list(variable.labels()), list(table.names[1:]), values.copy)
        node.note = Annotation(title=variable.description())
        if variable.varType() == _library("pyagrum").VarType_DISCRETIZED:
            set_levels(node, [""] * variable.domainSize(), list(variable.ticks()), " to ")
        nodes.append(node)
    return cast(Model, build(nodes))


def _entries(table: Any) -> Any:
    """A noisy or an aggregator node computes them, and its own `toarray` is unfilled memory."""
    require_within(table.domainSize(), MAX_TABLE_CELLS, "cells in a table")
    stored = _library("pyagrum").Tensor()
    for variable in table.variablesSequence():
        stored.add(variable)
    return stored.fillWith(table).toarray()


def to_pyagrum(model: Model) -> Any:
    """Convert a model to a pyAgrum network. This needs the `pyagrum` extra.

    Args:
        model: A static model whose nodes are all discrete.

    Returns:
        A `pyagrum.BayesNet`.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("a -> b", {"a": [*"xxxy"], "b": [*"uvvv"]}, prior=None)
        >>> network = bnfit.to_pyagrum(model)
        >>> network.cpt("a").tolist()
        [0.75, 0.25]
    """
    agrum, nodes = _library("pyagrum"), describe(_checked(model), _AGRUM)
    network = agrum.BayesNet()
    for node in nodes:
        network.add(agrum.LabelizedVariable(node.name, node.note.title or node.name, node.states))
        for parent in node.parents:
            network.addArc(parent, node.name)
        network.cpt(node.name).fillWith(_parents_reversed(node.numbers).ravel().tolist())
    return network


def _parents_reversed(table: Any) -> Any:
    """In pyAgrum the first parent changes fastest."""
    return np.moveaxis(table.T, 0, -1)


def _checked(model: Model) -> Model:
    if not isinstance(model, Model):
        raise BnfitError(f"This takes a Model with parameters, not a {type(model).__name__}.")
    return model


def _require_recent_pgmpy() -> None:
    version = _library("pgmpy").__version__
    if tuple(map(int, re.findall("[0-9]+", version))) < _OLDEST_PGMPY:
        raise BnfitError(
            f"This needs pgmpy {'.'.join(map(str, _OLDEST_PGMPY))} or later, and {version} is "
            "installed. Run: pip install --upgrade pgmpy"
        )


def _library(module: str) -> Any:
    with needing(module.partition(".")[0]), warnings.catch_warnings():
        # Where warnings are errors, this one from pyAgrum's bindings crashes the interpreter.
        warnings.filterwarnings("ignore", "builtin type .* has no __module__", DeprecationWarning)
        return import_module(module)
