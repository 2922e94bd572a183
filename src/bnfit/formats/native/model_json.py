"""bnfit's own model file. docs/files.md describes it."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from bnfit.errors import BnfitError, require_choice
from bnfit.families.tables.cpd import Table
from bnfit.families.tables.noisy import Noisy
from bnfit.formats.native.continuous_json import node_to_data, read_continuous
from bnfit.formats.native.declarations import declaration_from_data, declaration_to_data
from bnfit.model.extra_statistics import Kept, Patterns
from bnfit.model.history_document import read_history
from bnfit.model.model import Learned, Model, blocks_of, continuous_of, learned_of
from bnfit.network.annotations import Annotation
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.parameters.importing import checked_rows
from bnfit.parameters.layout import Layout, Parameters
from bnfit.priors.choices import NAMED
from bnfit.priors.dirichlet import Dirichlet
from bnfit.utils.arrays import Floats
from bnfit.utils.fields import typed

FORMAT, VERSION = "bnfit-model", 1
_PRIOR_KINDS = *NAMED, "weak", "bdeu", "number", "counts", "expert"


def render(model: Model) -> str:
    """One line for each node and table. Python writes the shortest text that gives a float back."""
    network = model.network
    nodes = [
        {"name": node, "parents": network.parents(node)}
        | declaration_to_data(network.declaration(node))
        for node in network.nodes
    ]
    parts = {"format": _dumps(FORMAT), "version": _dumps(VERSION), "nodes": _lines(nodes)}
    parts["tie"] = _dumps(network.ties)
    if network.notes:
        parts["notes"] = _dumps({name: note.to_data() for name, note in network.notes.items()})
    if isinstance(network, DynamicNetwork):
        parts["dynamic"] = _dumps({"first": network.first and network.first.edges})
    parts["tables"] = _lines(
        [_table(table) | _kept(model, table.name) for table in blocks_of(model)]
    )
    if network.continuous:
        parts["continuous"] = _lines([node_to_data(node) for node in continuous_of(model)])
    if model.history is not None:
        if network.continuous:
            columns = (learned_of(model).columns ** [1, 1, 2]).tolist()
            parts["columns"] = _dumps(dict(zip(network.continuous, columns, strict=True)))
        parts |= {name: _dumps(part) for name, part in asdict(model.history).items()}
    return "{\n" + ",\n".join(f' "{name}": {text}' for name, text in parts.items()) + "\n}\n"


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _lines(items: list[dict[str, Any]]) -> str:
    return "[\n  " + ",\n  ".join(map(_dumps, items)) + "\n ]"


def _table(table: Table) -> dict[str, Any]:
    data: dict[str, Any] = {"name": table.name, "probs": table.probs.ravel().tolist()}
    if table.counts is not None:
        data["counts"] = table.counts.ravel().tolist()
    if table.prior is not None:
        data["prior"] = {
            name: value for name, value in vars(table.prior).items() if value is not None
        }
        if np.ndim(table.prior.pseudo_counts):
            data["prior"]["pseudo_counts"] = np.asarray(table.pseudo_counts).ravel().tolist()
    return data


def _kept(model: Model, name: str) -> dict[str, Any]:
    """Patterns list only the parents that are not in their commonest state."""
    kept = learned_of(model).kept if model.history else Kept({}, {})
    if name in kept.unpooled:
        return {"unpooled": kept.unpooled[name].ravel().tolist()}
    if name not in kept.patterns:
        return {}
    codes, weights = kept.patterns[name]
    usual = np.array([np.bincount(column, minlength=1).argmax() for column in codes])
    member, pattern = np.nonzero(codes != usual[:, None])
    parts = {
        "weights": weights,
        "usual": usual,
        "pattern": pattern,
        "member": member,
        "state": codes[member, pattern],
    }
    return {"patterns": {key: part.tolist() for key, part in parts.items()}}


def _read_kept(tables: dict[str, dict[str, Any]], layout: Layout) -> Kept:
    patterns, unpooled = {}, {}
    for name in layout.blocks:
        shape, data = layout.axes[name].shape, tables[name]
        if "unpooled" in data:
            unpooled[name] = _array(data["unpooled"], shape, f"counts of {name!r}")
        if isinstance(layout.schemes.get(name), Noisy):
            parts = data["patterns"]
            weights = _array(parts["weights"], (len(parts["weights"]),), f"weights of {name!r}")
            codes = (
                np.array(parts["usual"], np.int16).reshape(len(shape), 1).repeat(len(weights), 1)
            )
            member, pattern, state = (
                np.array(typed(tuple[int, ...], parts[key], key), np.int64)
                for key in ("member", "pattern", "state")
            )
            codes[member, pattern] = state
            if ((codes < 0) | (shape <= codes.T).T).any():
                raise ValueError(f"the patterns of {name!r} are out of range")
            patterns[name] = Patterns(codes, weights)
    return Kept(patterns, unpooled)


def parse(text: str, _: object = None) -> Model:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BnfitError(f"This is not whole, valid JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BnfitError("This JSON is not a bnfit model.")
    if document.get("version") != VERSION:
        raise BnfitError(
            f"The model's format is version {document.get('version')!r}, and this bnfit reads "
            f"version {VERSION}. Upgrade bnfit."
        )
    try:
        return _model(document)
    except BnfitError as error:
        raise BnfitError(f"The model is damaged. {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, IndexError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BnfitError(f"The model is damaged: {fault}.") from None


def _model(document: dict[str, Any]) -> Model:
    notes = {name: Annotation.from_data(note) for name, note in document.get("notes", {}).items()}
    layout = Layout(_network(document).with_notes(notes))
    tables = _by_name(document["tables"])

    def arrays(field: str) -> dict[str, Floats]:
        return {
            name: _array(tables[name][field], axes.shape, f"{field} of {name!r}")
            for name, axes in layout.blocks.items()
        }

    probs = layout.join(
        {name: checked_rows(layout.blocks[name], rows) for name, rows in arrays("probs").items()}
    )
    nodes = _by_name(document.get("continuous", []))
    lines, densities, moments, normal_priors = read_continuous(
        layout.lines, nodes, "trace" in document
    )
    parameters = Parameters(probs, lines, densities)
    if "trace" not in document:
        return Model(layout, parameters)
    priors = {
        name: _prior(tables[name]["prior"], axes.shape, f"pseudo-counts of {name!r}")
        for name, axes in layout.blocks.items()
        if "prior" in tables[name]
    }
    history = read_history(document, layout.network)
    columns = np.array([_column(document["columns"][node]) for node in layout.network.continuous])
    counts, columns = layout.join(arrays("counts")), columns.reshape(len(columns), 3)
    columns[:, 2] = np.sqrt(columns[:, 2])
    return Model(
        layout,
        parameters,
        Learned(
            counts, moments, columns, priors, normal_priors, _read_kept(tables, layout), history
        ),
    )


def _column(numbers: Any) -> Floats:
    weight, mean, scatter = map(float, numbers)
    _array([weight, abs(mean), scatter], (3,), "weight and scatter of a column")
    return np.array([weight, mean, scatter])


def _by_name(items: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    named = {item.pop("name"): item for item in items}
    if len(named) < len(items):
        raise ValueError("a name is listed twice")
    return named


def _network(document: dict[str, Any]) -> Network:
    nodes = _by_name(document["nodes"])
    parents = {name: node.pop("parents") for name, node in nodes.items()}
    declared = {name: declaration_from_data(name, node) for name, node in nodes.items()}
    if "dynamic" not in document:
        return Network.from_parents(parents, declared, document["tie"])
    edges = [(parent, node) for node in parents for parent in parents[node]]
    return DynamicNetwork(edges, declared, first=document["dynamic"]["first"], tie=document["tie"])


def _prior(prior: dict[str, Any], shape: tuple[int, ...], what: str) -> Dirichlet:
    counts = prior["pseudo_counts"]
    require_choice("kind", kind := prior["kind"], _PRIOR_KINDS)
    strength = prior["strength"] if kind in ("bdeu", "number") else prior.get("strength")
    return Dirichlet(
        kind,
        _array(counts, shape, what) if np.ndim(counts) else float(_array(counts, (), what)),
        float(typed(float, strength, "strength")) if "strength" in prior else None,
        typed(str | None, prior.get("mean"), "mean"),
    )


def _array(numbers: Any, shape: tuple[int, ...], what: str) -> Floats:
    array = np.array(numbers, np.float64)
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"the {what} are not all finite and 0 or more")
    if array.size != np.prod(shape):
        raise ValueError(f"the {what} are {array.size} numbers, not {np.prod(shape)}")
    return array.reshape(shape)
