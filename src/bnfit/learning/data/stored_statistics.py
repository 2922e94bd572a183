"""A fitted model's statistics, as evidence beside new records."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from bnfit.engine.continuous.moments import LEAST_WEIGHT, scaled
from bnfit.engine.e_step import Batch, CompiledRecords, EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Points
from bnfit.errors import BnfitError
from bnfit.families.kde.cpd import KdeNode
from bnfit.families.tables.cpd import Axes
from bnfit.families.tables.noisy import Noisy
from bnfit.learning.data.statistics import PartialStatistics
from bnfit.model.extra_statistics import Patterns
from bnfit.model.model import Model, learned_of, parts_of
from bnfit.parameters.layout import Layout
from bnfit.records.totals import DataTotals
from bnfit.utils.arrays import Cells, Floats
from bnfit.utils.labels import Matcher

_FORGOTTEN = 1e-8  # of the heaviest point or pattern


class Past(NamedTuple):
    model: Model
    fading: float = 1.0

    def share(self, layout: Layout, workers: Workers) -> PartialStatistics:
        """In a layout that may have more states, or its parents and states in another order."""
        learned, factor = learned_of(self.model), self.fading
        (own, parameters), history = parts_of(self.model), learned.history
        prepared, patterns = _stored(self.model, layout, factor, workers)
        # What the statistics leave out of the log-likelihood is the entropy of what was hidden.
        shown = EStep(_stored(self.model, own, 1.0, workers)[0], workers)
        entropy = history.trace.log_likelihood - shown.expect(own.values(parameters)).log_likelihood
        prepared.constant += factor * entropy
        prepared.approximated = factor * history.trace.approximated
        census, continuous = history.census.faded(self.fading), layout.network.continuous
        if any(own.network.states(at) != layout.network.states(at) for at in own.network.nodes):
            census = replace(census, fingerprint="")
        columns = scaled(
            learned.columns[[*map(own.network.continuous.index, continuous)]], self.fading
        )
        used, no_examples = self.fading * history.trace.records, np.empty((len(continuous), 0))
        return PartialStatistics(
            prepared, DataTotals(census, used, 0.0, {}, frozenset(), columns, no_examples), patterns
        )

    def whole_weight(self, name: str) -> float:
        """Of the records that showed this table's family in full."""
        table, inexact = self.model[name], learned_of(self.model).history.inexact
        total = np.sum((table.compact if table.states else table).counts)
        return self.fading * float(inexact.get(name, total))


def _stored(
    model: Model, layout: Layout, factor: float, workers: Workers
) -> tuple[CompiledRecords, dict[str, list[Patterns]]]:
    prepared, kept = CompiledRecords(layout.value_size, layout.lines.groups), learned_of(model).kept
    patterns = {}
    for name in layout.blocks:
        counts, scheme = _counts(model, layout, name), layout.schemes.get(name)
        if isinstance(scheme, Noisy):
            seen = _recoded(kept.patterns[parts_of(model)[0].owner[name]], model[name], scheme.axes)
            patterns[name] = [seen._replace(weights=_faded(seen.weights, factor))]
            prepared.add(_batch(layout, name, patterns[name][0]), workers)
        layout.part(prepared.counts, name)[...] = factor * counts * (counts > LEAST_WEIGHT)
    # A new state may add to the cells that share an entry.
    prepared.constant += layout.log_of_shares(prepared.counts[: layout.size])
    for name, form in layout.lines.blocks.items():
        if not isinstance(node := model[name], KdeNode):
            moments = node.moments_for(node.moments, form)
            layout.lines.part(prepared.moments, name)[...] = scaled(moments, factor)
        elif factor and name not in learned_of(model).history.settings.frozen:
            numbers = np.where(
                node.unseen, -1.0, np.arange(node.unseen.size).reshape(node.unseen.shape)
            )
            rows = node.rows.embedded(numbers[..., None], form.rows, -1).ravel().astype(int)
            for address, row in zip(layout.lines.addresses(name), rows, strict=True):
                if row >= 0 and factor * np.ravel(model[name].counts)[row] > LEAST_WEIGHT:
                    weights = _faded(node.densities[row].weights, factor)
                    values = node.densities[row].points[weights > 0]
                    points = Points(np.full(len(values), address), values)
                    prepared.points.append((points, weights[weights > 0]))
    return prepared, patterns


def _faded(weights: Floats, factor: float) -> Floats:
    """What has all but faded is let go, so that a model's size follows its memory."""
    return factor * weights * (weights >= _FORGOTTEN * weights.max(initial=0.0) * (factor < 1))


def _counts(model: Model, layout: Layout, name: str) -> Floats:
    """For a noisy node, only those that its patterns do not stand for."""
    table, scheme, kept = model[name], layout.schemes.get(name), learned_of(model).kept
    if name in kept.unpooled:
        full = table.embedded(kept.unpooled[name], layout.axes[name])
        return (
            full
            if scheme is None
            else scheme.statistics(full.ravel(), layout.part(np.ones(layout.size), name), None)
        )
    if scheme is None:
        return table.embedded(table.counts, layout.axes[name])
    counts = table.compact.counts
    if isinstance(scheme, Noisy):
        if len(table.states) < len(scheme.axes.states):
            raise BnfitError(
                f"The states of the noisy {name!r} are levels, and nothing says where a new one "
                "ranks. Declare them all before the first fit."
            )
        counts = _beyond_patterns(model, name)
    return scheme.carried(table.scheme, counts)


def _beyond_patterns(model: Model, name: str) -> Floats:
    (layout, parameters), counts = parts_of(model), model[name].compact.counts
    patterns, workers = learned_of(model).kept.patterns[layout.owner[name]], Workers(1)
    if patterns.weights.sum() >= (1 - 1e-9) * counts[0].sum():  # the leak counts every record
        return np.zeros(counts.shape)
    prepared = CompiledRecords(layout.value_size, layout.lines.groups)
    prepared.add(_batch(layout, name, patterns), workers)
    flow = EStep(prepared, workers).expect(layout.values(parameters)).counts
    return np.maximum(counts - layout.part(layout.statistics(flow, parameters.probs), name), 0.0)


def _batch(layout: Layout, name: str, patterns: Patterns) -> Batch:
    scheme = cast(Noisy, layout.schemes[name])
    codes, weights = patterns.codes.compress(patterns.weights > 0, axis=1), patterns.weights
    cells = Cells(codes, np.empty((0, codes.shape[1])))
    graph = scheme.alone(layout.offsets[name], layout.value_size)
    return Batch(graph, cells, weights[weights > 0], np.zeros(len(codes), np.int64))


def _recoded(patterns: Patterns, old: Axes, new: Axes) -> Patterns:
    order = [*map(old.parents.index, new.parents), len(old.parents)]
    theirs, ours = (*old.parent_states, old.states), (*new.parent_states, new.states)
    columns = [
        np.array([*map(Matcher(states).find, theirs[source])], np.int16)[patterns.codes[source]]
        for source, states in zip(order, ours, strict=True)
    ]
    return patterns._replace(codes=np.array(columns))
