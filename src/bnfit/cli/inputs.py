"""From words on the command line to the library's arguments."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, cast

from bnfit.cli.options import ApplyingOptions
from bnfit.engine.runtime.jit import announce_compiling
from bnfit.errors import BnfitError
from bnfit.families.protocol.family import Family
from bnfit.families.registry import UNDECLARED, family_from_data, family_named
from bnfit.formats.files import load, load_listing_files
from bnfit.formats.native.priors import prior_from_data
from bnfit.model.model import Model, Reading
from bnfit.network.coercion import as_network, names_a_file
from bnfit.network.dynamic import network_from_text
from bnfit.network.static import Network
from bnfit.priors.choices import OTHERS, Expert, expert_strengths
from bnfit.records.schema.states import marker_of
from bnfit.utils.labels import number_in

announce_compiling()  # every command that computes imports this module


def load_model(path: Path) -> Model:
    loaded = load(path)
    if not isinstance(loaded, Model):
        raise BnfitError(f"{path} holds a graph without parameters. Learn them with 'bnfit fit'.")
    return loaded


def network_or_model(source: str, opened: list[Path]) -> Network | Model:
    """The files that it reads are added to `opened`."""
    is_text = re.search(r"->|<-|→|←|[;\n]", source)
    is_file = names_a_file(source) or (not is_text and re.search(r"\.[A-Za-z]+$", source))
    return load_listing_files(source, opened) if is_file else network_from_text(source)


def each_number_of_classes(latent: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Each combination of the `--latent` options, with `kind=1-3` standing for three."""

    def spelled_out(option: str) -> list[str]:
        if not (found := re.fullmatch(r"(.*=)([0-9]{1,2})-([0-9]{1,2})", option)):
            return [option]
        low, high = sorted(map(int, found.groups()[1:]))
        return [f"{found[1]}{classes}" for classes in range(low, high + 1)]

    return product(*map(spelled_out, latent))


def declared_network(
    source: Network | Model, families: Sequence[str], states: Sequence[str], latent: Sequence[str]
) -> tuple[Network, list[str]]:
    """The network with the options' declarations, and the nodes that are hidden in this fit."""
    network = as_network(source)
    stated = {
        node: _split(text)
        for node, text in (_assignment(network, at, "--states storm=no,yes") for at in states)
    }
    hidden: list[str] = []
    for option in families:
        nodes, _, text = option.rpartition("=")
        if not nodes:
            raise BnfitError(f"{option!r} needs a value, as in --family age=gaussian.")
        for node in map(network.find, node_list(network, [nodes])):
            if node in network.latent:
                hidden.append(node)
            own = None if network.declaration(node).binning else network.states(node)
            network = network.redeclared({node: _family(node, text, stated.get(node, own))})
    declared: dict[str, Family] = {}
    for node, listed_states in stated.items():
        if network.declaration(node).reads_numbers:
            raise BnfitError(f"{node!r} holds numeric values, and so takes no --states.")
        declared[node] = network.declaration(node).changed(states=listed_states)
    for option in latent:
        if "=" not in option or option in network.nodes:
            hidden += node_list(network, [option])
        else:
            node, classes = _assignment(network, option, "--latent class=3")
            if node in declared:
                raise BnfitError(f"{node!r} has --states, so write --latent {node} without '='.")
            if not classes.strip().isdecimal() and len(_split(classes)) < 2:
                raise BnfitError(
                    f"--latent takes a number of classes, or their names with commas, not "
                    f"{classes!r}. Only 'bnfit compare' takes a range, up to 99."
                )
            named = _split(classes) if "," in classes else int(classes)
            family = network.declaration(node).as_latent(named)
            declared[node] = family if family.is_latent else UNDECLARED.as_latent(named)
    return network.redeclared(declared), hidden


def _family(node: str, text: str, states: Sequence[str] | None) -> Family:
    """What follows a colon is the family's first option, unless that is its states."""
    name, _, option = text.strip().lower().partition(":")
    data: dict[str, Any] = {"family": name}
    first = next(iter(family_named(name).keys), None)
    if states and first == "states":
        data["states"] = states
    if option and first in (None, "states"):
        raise BnfitError(f"The family {name} takes nothing after a colon, unlike in {text!r}.")
    if option:
        values = [
            _numbers(part) if number_in(part) is not None or "," in option else part
            for part in _split(option)
        ]
        data[str(first)] = values if len(values) > 1 else values[0]
    return family_from_data(node, data)


def chosen_prior(
    network: Network, priors: Sequence[str], expert: Path | None, strengths: Sequence[str]
) -> Any:
    """Options for single nodes refine the prior for all, which replaces that of a TOML file."""
    by_node = _by_node(network, priors, "--prior storm=laplace")
    chosen = {
        node: prior_from_data(_counts_by_state(text) if node != OTHERS else text, load)
        for node, text in by_node.items()
    }
    if strengths and not expert:
        raise BnfitError("--strength needs --expert, the model whose rows it weights.")
    if expert is not None:
        given = _by_node(network, strengths, "--strength jam=20")
        believed = Expert(
            load_model(expert), {node: _numbers(each) for node, each in given.items()} or None
        )
        covered = [node for node in expert_strengths(believed) if node in network.tables]
        if not covered:
            raise BnfitError(f"{expert} has none of the network's nodes.")
        chosen = dict.fromkeys(covered, believed) | chosen
    if OTHERS in chosen:
        return chosen
    declared = network.prior if isinstance(network.prior, dict) else {OTHERS: network.prior}
    return declared | chosen


def _by_node(network: Network, options: Sequence[str], example: str) -> dict[str, str]:
    return dict(
        _assignment(network, option, example) if "=" in option else (OTHERS, option)
        for option in options
    )


def _counts_by_state(text: str) -> Any:
    """`no:9,yes:1` as a dict. Any other text stays as it is."""
    pairs = [part.rpartition(":") for part in _split(text)]
    if len(pairs) < 2:
        return text
    return {state: _numbers(count) for state, _, count in pairs}


def _numbers(text: str) -> Any:
    try:
        return float(text) if number_in(text) is not None else json.loads(text)
    except (ValueError, RecursionError):
        raise BnfitError(f"{text!r} is not a number, or a list of them in brackets.") from None


def node_list(network: Network, options: Sequence[str] | None) -> list[str]:
    """Options may repeat, or list several nodes with commas."""
    names = (
        name
        for option in options or ()
        for name in ([option] if option in network.nodes else _split(option))
    )
    return [_name(network, name) for name in names]


def _name(network: Network, text: str) -> str:
    """A step's name, such as `x[7]`, is left for the query to read."""
    is_step = network.variable(text.strip()) != text.strip()
    return text.strip() if is_step else network.find_table(text)


def question(
    network: Network, words: Sequence[str], given: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """Targets and evidence. `NODE=STATE` is evidence wherever it stands."""
    stray = [word for word in words if "=" in word and word not in network.nodes]
    evidence: dict[str, str] = {}
    for option in (*given, *stray):
        parts = _split(option)
        is_list = all("=" in part for part in parts)
        for part in parts if is_list and parts else [option]:
            node, state = _assignment(network, part, "--given late=yes")
            if evidence.setdefault(node, state) != state:
                raise BnfitError(f"{node!r} is given as both {evidence[node]!r} and {state!r}.")
    known = {
        node: state
        for node, state in evidence.items()
        if not marker_of(state) or network.matcher(network.variable(node)).find(state) is not None
    }
    return node_list(network, [word for word in words if word not in stray]), known


def reading(network: Network, options: ApplyingOptions) -> Reading:
    """Without --sequence and --time, a model reads the columns of its fit."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    return cast(Reading, given | {"latent": node_list(network, options.latent)})


def _split(text: str) -> list[str]:
    return [
        part.strip() for part in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))
    ]


def _assignment(network: Network, option: str, example: str) -> tuple[str, str]:
    """Split at the `=` that ends a node's name: names and states may hold one too (`>=7.5`)."""
    cuts = [at for at, character in enumerate(option) if character == "="]
    if not cuts:
        raise BnfitError(f"{option!r} needs a value, as in {example}.")
    cut = next((at for at in cuts if option[:at] in network.nodes), cuts[0])
    return _name(network, option[:cut]), option[cut + 1 :]
