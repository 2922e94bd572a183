"""The part of a model file that says how the model was learned."""

import re
from dataclasses import replace
from typing import Any

from bnfit.engine.discrete.elimination_order import MAX_CELLS
from bnfit.errors import require_choice, require_number
from bnfit.model.history import TREATMENTS, History
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.utils.fields import typed


def read_history(document: dict[str, Any], network: Network) -> History:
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
    return replace(
        history,
        settings=replace(
            settings,
            latent=network.find_all(settings.latent),
            frozen=network.find_tables(settings.frozen),
        ),
        census=replace(
            census,
            inferred=network.find_all(census.inferred),
            ignored=network.find_all(census.ignored),
            shown_latent=network.find_all(census.shown_latent),
        ),
        inexact={network.find_table(name): weight for name, weight in history.inexact.items()},
    )
