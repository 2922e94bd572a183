"""All of a network's nodes of one family. Working on them at once keeps an EM step cheap."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bnfit.engine.e_step import Batch, CompiledRecords
from bnfit.engine.factor_graph import Factor
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Expectation, Values
from bnfit.families.protocol.cpd import Cpd
from bnfit.families.protocol.family import Scope
from bnfit.families.protocol.patterns import Patterns
from bnfit.utils.arrays import Array, Floats
from bnfit.utils.blocks import Blocks

if TYPE_CHECKING:
    from bnfit.families.protocol.estimator import Estimator

MAX_TABLE_CELLS = 2**26
"""All tables together. Learning holds about a dozen copies of them, at 8 bytes a cell."""


class Addresses(NamedTuple):
    """A place in each of the two flat arrays of `engine.values.Values`."""

    probs: int = 0
    regressions: int = 0


class Score(NamedTuple):
    """The gradient of a log-likelihood, at random parameters."""

    parameters: Array
    dimension: int
    gradient: Callable[[Floats], Floats]  # from the expected statistics


class CpdSet(ABC):
    """Parameters and statistics are flat arrays, with a block for each table or group of tied ones.

    A block's leading axes are those of its rows, and the first statistic of a row is its weight.
    """

    cpd_class: ClassVar[type[Cpd]]
    estimator: ClassVar[type["Estimator"]]
    dtype: ClassVar[type] = float  # of the parameters

    owner: dict[str, str]
    """For each table, the one whose block it shares, or itself."""
    parameters: Blocks
    statistics: Blocks
    stop: Addresses
    runs: Sequence[tuple[int, int]] = ()
    """Its rows among the engine's regressions, as (members, rows)."""

    def __init__(self, scopes: Sequence[Scope], start: Addresses) -> None:
        """Refuses the parents and the ties that the family cannot take."""
        self.scopes, self.start = {scope.name: scope for scope in scopes}, start
        self.owner = {scope.name: scope.tied_to for scope in scopes}

    def owners(self, tables: Iterable[str]) -> list[str]:
        """Of those of these tables that are its own."""
        chosen = set(map(self.owner.get, tables))
        return [table for table in self.scopes if table in chosen] if chosen else []

    def blank(self) -> Array:
        return np.zeros(self.parameters.size, self.dtype)

    def cpd(self, name: str, block: Array, **fitted: Any) -> Cpd:
        """`fitted` has the other fields of a `Cpd`."""
        return self.cpd_class(self.scopes[name].axes, self.scopes[name].parents, block, **fitted)

    # For the engine

    @abstractmethod
    def factor(self, name: str, members: Sequence[int], states: Sequence[int]) -> Factor:
        """`members` numbers the parents and then the node, and `states` counts every node's."""

    @abstractmethod
    def values(self, parameters: Array) -> Values:
        """Its own part of them."""

    @abstractmethod
    def statistics_from(
        self, expected: Expectation, parameters: Array | None, rng: np.random.Generator | None
    ) -> Floats:
        """Without `parameters`, of records that needed no inference. With `rng`, drawn ones."""

    def weights(self, statistics: Floats) -> dict[str, float]:
        """Of the records behind each block."""
        blocks = self.statistics
        return {name: float(blocks.part(statistics, name)[..., 0].sum()) for name in blocks.shapes}

    def patterns(self, batches: Sequence[Batch]) -> dict[str, Patterns]:
        """For the tables whose statistics depend on their parameters even in complete records."""
        return {}

    # Numbers from outside a fit

    @abstractmethod
    def read(self, given: Mapping[str, Any]) -> Array:
        """Its parameters, from a user's numbers by table."""

    @abstractmethod
    def imported(self, cpds: Mapping[str, Cpd], exact: Collection[str] = ()) -> dict[str, Array]:
        """Blocks from another model, matched by name. Unless `exact`, the nearest will do."""

    @abstractmethod
    def from_dict(self, name: str, data: Mapping[str, Any], is_fitted: bool) -> Cpd:
        """A damaged field raises any of Python's errors of lookup, type or value."""

    @abstractmethod
    def restore(
        self, name: str, stored: Cpd, fading: float, compiled: CompiledRecords, workers: Workers
    ) -> Patterns | None:
        """Add an earlier fit's statistics, which may be over fewer states, to compiled records."""

    # Posterior draws

    def to_draw(self, parameters: Array) -> Array:
        """Entry by entry, the coordinates in which draws are kept."""
        return parameters

    def from_draw(self, draw: Array) -> Array:
        return draw

    def evaluate(self, draw: Array) -> tuple[Array, Values]:
        return draw, self.values(draw)

    def sampler(
        self, fitted: Array, cpds: Sequence[Cpd]
    ) -> Callable[[Floats, np.random.Generator], Array]:
        """A Gibbs step: from the statistics of filled records, a draw of the blocks of `cpds`."""

        def draw(statistics: Floats, rng: np.random.Generator) -> Array:
            filled = (
                replace(cpd, statistics=self.statistics.part(statistics, cpd.name)) for cpd in cpds
            )
            drawn = {cpd.name: cpd.posterior_draws(rng, 1)[np.arange(1)][0] for cpd in filled}
            return self.parameters.join(drawn, fitted)

        return draw

    # Latent classes

    def can_relabel(self, name: str) -> bool:
        """Whether its block has an axis for each discrete member, whose states it treats alike."""
        return False

    def expected_logs(self, statistics: Floats, draws: Floats) -> Floats:
        """A log-likelihood, up to a constant. A last axis holds all that follows those axes."""
        raise NotImplementedError

    def score(
        self, fitted: Array, free: Sequence[Cpd], frozen: Collection[str], rng: np.random.Generator
    ) -> Score | None:
        """For the test of identification, by the parameters of `free`; None if it has none."""
        return None
