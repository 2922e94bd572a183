"""Intervals to show people: where they can be had, and else how to get them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from bnfit.analysis.own_records import own_records
from bnfit.analysis.uncertainty.frequentist import confidence
from bnfit.analysis.uncertainty.result import Posterior, sampled_nodes
from bnfit.analysis.uncertainty.sampling import posterior, require_posterior
from bnfit.errors import BnfitError, require_level, require_whole
from bnfit.model.model import Model
from bnfit.utils.arrays import Floats

_NEEDS_DATA = (
    "Where there were gaps, intervals need the model's records: add --data FILE (or data=)."
)


class Intervals:
    def __init__(self, model: Model, data: Any, level: float, draws: int, seed: int) -> None:
        require_level(level)
        self._model, self._level = model, level
        data = None if data is None else own_records(model, data)
        self.notes: dict[str, None] = {}
        self._posterior: Posterior | None = None
        self._lacking: set[str] = set()
        self._otherwise = "For intervals, fit with a prior and --missing em."
        self._credible = f"In brackets: {100 * level:g}% credible intervals."
        if model.history is None:
            self._otherwise = (
                "This file has no counts, and so no intervals. Use a .json model from bnfit fit."
            )
            return
        try:
            require_posterior(model)
        except BnfitError:
            return
        if data is not None:
            self._posterior = posterior(model, data, draws, seed)
        else:
            draws, seed = require_whole("draws", draws, 1), require_whole("seed", seed, 0)
            self._posterior = Posterior(model, draws, seed)
            self._lacking, self._otherwise = set(sampled_nodes(model)), _NEEDS_DATA

    def of_table(self, node: str) -> tuple[Floats, Floats] | None:
        history, cpd = self._model.history, self._model[node]
        if not cpd.is_parametric:
            return None
        compact = cpd.numbers().is_compact
        if self._posterior is not None and node not in self._lacking:
            self.notes[self._credible] = None
            return self._posterior.interval(node, self._level, compact=compact)
        if history and not cpd.is_frozen:
            with suppress(BnfitError):  # its counts are not all observed, or are no proportions
                found = confidence(self._model).interval(node, self._level, compact=compact)
                kind = cpd.wording.intervals
                self.notes[f"In brackets: {100 * self._level:g}% {kind} intervals."] = None
                return found
        self.notes[self._otherwise] = None
        return None

    def of_query(self, targets: Sequence[str], given: Mapping[str, str]) -> dict[Any, Any] | None:
        needed = self._model.network.with_ancestors([*targets, *given])
        if self._posterior is None or not self._lacking.isdisjoint(needed):
            self.notes[self._otherwise] = None
            return None
        self.notes[self._credible] = None
        return self._posterior.query(targets, given, self._level)
