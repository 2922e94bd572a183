"""All the discrete nodes of a network.

The engine's values begin with the parameters themselves, which is all that plain tables need. What
the schemes make of their blocks follows.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from bnfit.engine.e_step import Batch, CompiledRecords
from bnfit.engine.factor_graph import Factor, table_factor
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Expectation, Values, logarithms
from bnfit.errors import BnfitError, in_bytes
from bnfit.families.protocol.cpd import Cpd
from bnfit.families.protocol.cpd_set import MAX_TABLE_CELLS, Addresses, CpdSet, Score
from bnfit.families.protocol.family import Scope
from bnfit.families.protocol.patterns import Patterns
from bnfit.families.tables import importing
from bnfit.families.tables.cpd import Table, log_of_shares
from bnfit.families.tables.estimator import TableEstimator, ruled_out
from bnfit.families.tables.noisy import Noisy
from bnfit.families.tables.posterior import prior_of, tempering_of
from bnfit.families.tables.simplex import Simplices
from bnfit.families.tables.tying import schemes_of
from bnfit.utils.arrays import Array, Floats
from bnfit.utils.blocks import Blocks


class Tables(CpdSet):
    """Their statistics are counts, shaped like the parameters. Draws are kept as logarithms."""

    cpd_class, estimator = Table, TableEstimator

    def __init__(self, scopes: Sequence[Scope], start: Addresses) -> None:
        super().__init__(scopes, start)
        self.schemes, self.owner = schemes_of(self.scopes)
        self.compact = {
            name: self.schemes[name].compact if name in self.schemes else scope.axes
            for name, scope in self.scopes.items()
            if self.owner[name] == name
        }
        """The axes of each block."""
        shapes = {name: axes.shape for name, axes in self.compact.items()}
        self.parameters = self.statistics = blocks = Blocks(shapes, self.owner)
        self._derived: dict[str, slice] = {}  # where each scheme's values lie
        size = blocks.size
        for name, scheme in self.schemes.items():
            if self.scopes[name].tied_to == name:
                self._derived[name] = slice(size, size := size + scheme.size)
        if size > 2 * MAX_TABLE_CELLS or blocks.size > MAX_TABLE_CELLS:
            largest = max(shapes, key=lambda name: math.prod(shapes[name]))
            raise BnfitError(
                f"The tables have {size:,} cells together{in_bytes(size)}, and the limit is "
                f"{MAX_TABLE_CELLS:,}. The largest is that of {largest!r}."
            )
        self.stop = start._replace(probs=start.probs + size)

    @cached_property
    def rows(self) -> Simplices:
        widths = np.array([shape[-1] for shape in self.parameters.shapes.values()], int)
        return Simplices(np.repeat(widths, np.diff(self.parameters.starts) // widths))

    @cached_property
    def multiplicity(self) -> Floats:
        """See `Scheme.multiplicity`."""
        parts = {name: self.schemes[name].multiplicity for name in self._derived}
        return self.parameters.join(parts, np.ones(self.parameters.size))

    def multiplicity_of(self, name: str) -> Floats | float:
        scheme = self.schemes.get(self.owner[name])
        return 1.0 if scheme is None else scheme.multiplicity

    def sharing(self, name: str) -> list[str]:
        return [other for other in self.scopes if self.owner[other] == self.owner[name]]

    def offset(self, name: str) -> int:
        span = self._derived.get(self.scopes[name].tied_to) or self.parameters.span(name)
        return self.start.probs + span.start

    def cpd(self, name: str, block: Array, **fitted: Any) -> Cpd:
        if (scheme := self.schemes.get(name)) is None:
            return super().cpd(name, block, **fitted)
        return scheme.cpd_class(scheme.axes, scheme.axes.parents, block, **fitted, scheme=scheme)

    def factor(self, name: str, members: Sequence[int], states: Sequence[int]) -> Factor:
        make = self.schemes[name].factor if name in self.schemes else table_factor
        return make(members, states, self.offset(name))

    def values(self, parameters: Array, logs: Floats | None = None) -> Values:
        logs = logarithms(parameters) if logs is None else logs
        if not self._derived:
            return Values(parameters, logs, np.empty(0))
        blocks = ((self.schemes[at], self.parameters.part(parameters, at)) for at in self._derived)
        more = np.concatenate([scheme.values(block) for scheme, block in blocks])
        return Values(np.append(parameters, more), np.append(logs, logarithms(more)), np.empty(0))

    def statistics_from(
        self, expected: Expectation, parameters: Array | None, rng: np.random.Generator | None
    ) -> Floats:
        blocks, by_value = self.parameters, expected.counts[self.start.probs : self.stop.probs]
        counts = by_value[: blocks.size].copy() if self._derived else by_value
        for name, span in self._derived.items():
            own = blocks.part(counts, name)
            block = np.ones(own.shape) if parameters is None else blocks.part(parameters, name)
            own += self.schemes[name].statistics(by_value[span], block, rng)
        return counts

    def weights(self, statistics: Floats) -> dict[str, float]:
        totals = np.add.reduceat(statistics, self.statistics.starts[:-1])
        return dict(zip(self.compact, totals.tolist(), strict=True))

    def patterns(self, batches: Sequence[Batch]) -> dict[str, Patterns]:
        return {
            name: scheme.patterns(batches, self.offset(name))
            for name in self._derived
            if isinstance(scheme := self.schemes[name], Noisy)
        }

    def read(self, given: Mapping[str, Any]) -> Array:
        return self.parameters.join(importing.from_arrays(self, given))

    def imported(self, cpds: Mapping[str, Cpd], exact: Collection[str] = ()) -> dict[str, Array]:
        return importing.from_cpds(self, cpds, exact)

    def from_dict(self, name: str, data: Mapping[str, Any], is_fitted: bool) -> Cpd:
        return importing.from_dict(self, name, data, is_fitted)

    def restore(
        self, name: str, stored: Cpd, fading: float, compiled: CompiledRecords, workers: Workers
    ) -> Patterns | None:
        axes, scheme, patterns = self.scopes[name].axes, self.schemes.get(name), None
        counts = np.asarray(stored.statistics)
        if isinstance(scheme, Noisy):
            counts, patterns = scheme.restore(stored, fading, compiled, self.offset(name), workers)
        elif scheme is None:
            counts = stored.axes.embedded(counts if stored.extra is None else stored.extra, axes)
        elif stored.extra is None:
            counts = scheme.carried(cast(Any, stored).scheme, counts)
        else:
            unpooled = stored.axes.embedded(stored.extra, axes).ravel()
            counts = scheme.statistics(unpooled, np.ones(scheme.compact.shape), None)
        own = self.parameters.part(compiled.counts[self.start.probs :], name)
        own[...] = fading * counts * (counts > 1e-100)
        # A new state may add to the cells that share an entry.
        compiled.constant += log_of_shares(own, self.multiplicity_of(name))
        return patterns

    def to_draw(self, parameters: Array) -> Array:
        return logarithms(parameters)

    def from_draw(self, draw: Array) -> Array:
        return np.exp(draw)

    def evaluate(self, draw: Array) -> tuple[Array, Values]:
        return (probs := np.exp(draw)), self.values(probs, draw)

    def sampler(
        self, fitted: Array, cpds: Sequence[Cpd]
    ) -> Callable[[Floats, np.random.Generator], Array]:
        blocks, ones = self.parameters, np.ones(self.parameters.size)
        prior = blocks.join({cpd.name: prior_of(cpd) for cpd in cpds}, ones)
        tempering = blocks.join({cpd.name: tempering_of(cpd) for cpd in cpds}, ones)
        frozen = np.flatnonzero(~blocks.mask(cpd.name for cpd in cpds))

        def draw(counts: Floats, rng: np.random.Generator) -> Floats:
            logs = self.rows.drawn_logs((counts + prior) * tempering, rng)
            logs[frozen] = fitted[frozen]
            return logs

        return draw

    def can_relabel(self, name: str) -> bool:
        """A scheme names its states."""
        return name not in self.schemes

    def expected_logs(self, statistics: Floats, draws: Floats) -> Floats:
        return statistics[..., 0] * np.maximum(draws[..., 0], -700.0)

    def score(
        self, fitted: Array, free: Sequence[Cpd], frozen: Collection[str], rng: np.random.Generator
    ) -> Score:
        """By the logits of each row."""
        blocks, rows = self.parameters, self.rows
        allowed = ~ruled_out(self, {cpd.name: cpd.prior for cpd in free if cpd.prior})
        is_free = blocks.mask(cpd.name for cpd in free) & allowed
        random = rows.normalised(rng.standard_gamma(2.0, blocks.size) * allowed)
        probs = np.where(blocks.mask(frozen), fitted, random)
        dimension = int(is_free.sum() - np.logical_or.reduceat(is_free, rows.starts[:-1]).sum())

        def gradient(counts: Floats) -> Floats:
            return (counts - probs * rows.spread(rows.totals(counts)))[is_free]

        return Score(probs, dimension, gradient)
