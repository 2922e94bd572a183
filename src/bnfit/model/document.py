"""A model as plain data, which its JSON file and its pickle hold. docs/files.md describes it."""

import re
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bnfit.engine.discrete.elimination_order import MAX_CELLS
from bnfit.errors import BnfitError, require_choice, require_number
from bnfit.families.registry import family_from_data
from bnfit.model.history import TREATMENTS, History
from bnfit.model.state import FitState, ModelState
from bnfit.network.annotations import Annotation
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.parameters.layout import Layout
from bnfit.utils.arrays import Floats
from bnfit.utils.fields import amounts, typed

FORMAT, VERSION = "bnfit-model", 1


def to_document(state: ModelState) -> dict[str, Any]:
    network, blocks = state.layout.network, state.blocks()
    nodes = [
        {"name": node, "parents": network.parents(node)} | network.declaration(node).to_dict()
        for node in network.nodes
    ]
    document = {"format": FORMAT, "version": VERSION, "nodes": nodes, "tie": network.ties}
    if network.notes:
        document["notes"] = {name: note.to_data() for name, note in network.notes.items()}
    if isinstance(network, DynamicNetwork):
        document["dynamic"] = {"first": network.first and network.first.edges}
    document["tables"] = [{"name": cpd.name} | cpd.to_dict() for cpd in blocks if cpd.states]
    if network.continuous:
        document["continuous"] = [
            {"name": at.name} | at.to_dict() for at in blocks if not at.states
        ]
    if state.fit is not None:
        if network.continuous:
            columns = (state.fit.columns ** [1, 1, 2]).tolist()
            document["columns"] = dict(zip(network.continuous, columns, strict=True))
        document |= asdict(state.fit.history)
    return document


def from_document(document: Any) -> ModelState:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BnfitError("This JSON is not a bnfit model.")
    if document.get("version") != VERSION:
        raise BnfitError(
            f"The model's format is version {document.get('version')!r}, and this bnfit reads "
            f"version {VERSION}. Upgrade bnfit."
        )
    try:
        return _state(document)
    except BnfitError as error:
        raise BnfitError(f"The model is damaged. {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, IndexError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BnfitError(f"The model is damaged: {fault}.") from None


def _state(document: dict[str, Any]) -> ModelState:
    layout, is_fitted = Layout(_network(document)), "trace" in document
    listed = _by_name([*document["tables"], *document.get("continuous", ())])
    read = {at: layout.family(at).from_dict(at, listed[at], is_fitted) for at in layout.owners()}
    families = [*zip(layout.families, layout.by_family(read), strict=True)]
    parameters = tuple(
        cpds.parameters.join({at: cpd.block for at, cpd in own.items()}, cpds.blank())
        for cpds, own in families
    )
    if not is_fitted:
        return ModelState(layout, parameters)
    columns = [_column(*document["columns"][node]) for node in layout.network.continuous]
    fit = FitState(
        tuple(
            cpds.statistics.join({at: own[at].statistics for at in own}) for cpds, own in families
        ),
        {name: cpd.prior for name, cpd in read.items() if cpd.prior is not None},
        {name: cpd.extra for name, cpd in read.items() if cpd.extra is not None},
        np.reshape(columns, (len(columns), 3)),
        _history(document, layout.network),
    )
    return ModelState(layout, parameters, fit)


def _column(weight: float, mean: float, scatter: float) -> Floats:
    amounts([weight, abs(mean), scatter], (3,), "weight and scatter of a column")
    return np.array([weight, mean, np.sqrt(float(scatter))], float)


def _by_name(items: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    named = {item["name"]: {key: item[key] for key in item if key != "name"} for item in items}
    if len(named) < len(items):
        raise ValueError("a name is listed twice")
    return named


def _network(document: dict[str, Any]) -> Network:
    nodes = _by_name(document["nodes"])
    parents = {name: node.pop("parents") for name, node in nodes.items()}
    declared = {name: family_from_data(name, node) for name, node in nodes.items()}
    if "dynamic" in document:
        edges = [(at, node) for node in parents for at in parents[node]]
        first = document["dynamic"]["first"]
        network: Network = DynamicNetwork(edges, declared, first=first, tie=document["tie"])
    else:
        network = Network.from_parents(parents, declared, document["tie"])
    notes = document.get("notes", {})
    return network.with_notes({name: Annotation.from_data(note) for name, note in notes.items()})


def _history(document: dict[str, Any], network: Network) -> History:
    history: History = typed(History, document, "the model")
    settings, census, trace = history.settings, history.census, history.trace
    require_choice("estimate", settings.estimate, ("mean", "mode"))
    require_choice("missing", settings.missing, ("em",) if settings.latent else TREATMENTS)
    if not isinstance(settings.approximate, bool):
        require_number("approximate", settings.approximate, 1, MAX_CELLS)
    require_choice("unknown", settings.unknown, ("error", "missing"))
    is_dynamic = isinstance(network, DynamicNetwork)
    if (settings.time is not None) != is_dynamic or (settings.sequence and not is_dynamic):
        raise ValueError("a dynamic network has a 'time', and no other has that or a 'sequence'")
    if not re.fullmatch("([0-9a-f]{16})?", census.fingerprint):
        raise ValueError(f"'fingerprint' cannot be {census.fingerprint!r:.40}")
    if not all(start.objective for start in trace.restarts):
        raise ValueError("a start has no 'objective'")
    if set(settings.latent) >= set(network.nodes):
        raise ValueError("every node is latent")
    latent, frozen = network.find_all(settings.latent), network.find_tables(settings.frozen)
    lists = "inferred", "ignored", "shown_latent"
    nodes: dict[str, Any] = {key: network.find_all(getattr(census, key)) for key in lists}
    return replace(
        history,
        settings=replace(settings, latent=latent, frozen=frozen),
        census=replace(census, **nodes),
        inexact={network.find_table(name): weight for name, weight in history.inexact.items()},
    )
