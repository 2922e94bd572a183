"""One node's conditional probability distribution (CPD), of any family."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Protocol

import numpy as np

from bnfit.display.grids import Numbers
from bnfit.display.notebook import ShownNode
from bnfit.errors import BnfitError
from bnfit.families.protocol.axes import Axes
from bnfit.families.protocol.findings import Finding
from bnfit.utils.arrays import Array, Flags, Floats, Ints

if TYPE_CHECKING:
    import polars as pl

    from bnfit.display.histograms import Histogram

CHECKING_BNFIT = False  # mypy takes it as true here, so that only families use their own attributes


class Prior(Protocol):
    """The prior that one node was given."""

    @property
    def kind(self) -> str:
        """It is "expert" for an expert's, and "auto" or "cv" for one that is learned."""

    @property
    def name(self) -> str:
        """For the summary."""

    @property
    def learned(self) -> tuple[float, str | None] | None:
        """What was learned, if the summary is to say so: a row's worth in records, and its mean."""


class Marginals(Protocol):
    """The posterior of each number on its own, in closed form."""

    def mean(self) -> Floats: ...

    def std(self) -> Floats: ...

    def quantile(self, chance: float) -> Floats: ...


class Draws(Protocol):
    def __getitem__(self, chosen: Ints, /) -> Array: ...


class Wording(NamedTuple):
    """How findings and notes speak of a family's numbers."""

    estimate: str  # what a row's error is the error of
    unit: str = ""  # of that error
    scale: float = 1.0  # from an error in probability to that unit
    unseen: str = "follow the whole column"  # what rows without records and without a prior do
    intervals: str = ""  # the method of `confidence`


class CompleteRecords(NamedTuple):
    """Those in which a continuous node and all its parents are observed."""

    states: Ints  # (discrete parents, records)
    values: Floats  # (continuous parents and then the node, records)
    weights: Floats


class Curve(NamedTuple):
    """A density at even places."""

    low: float
    high: float
    heights: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Cpd(ShownNode, ABC):
    """One node's numbers, as `model[node]` gives them. Each family adds attributes of its own.

    Arrays are read-only, and begin with one axis for each discrete parent, in order.
    """

    axes: Axes
    parents: tuple[str, ...]
    """The names of its parents, in order."""
    block: Array
    statistics: Floats | None = None
    prior: Any = None
    """Its prior, or None for maximum likelihood and for given numbers."""
    extra: Any = None  # statistics that grow with the records
    is_frozen: bool = False

    title: ClassVar[str]
    wording: ClassVar[Wording]
    is_parametric: ClassVar[bool] = True
    """If not, it has no prior and no intervals, and holds the records' own values."""
    identifies_mixtures: ClassVar[bool] = False
    """Whether one such child tells a latent parent's classes apart."""
    has_hidden_parts: ClassVar[bool] = False
    """Whether its statistics are expected ones even for complete records."""

    def __post_init__(self) -> None:
        for array in self.block, self.statistics:
            if array is not None:
                array.flags.writeable = False

    @property
    def name(self) -> str:
        """The name of its table, which is the node's but for a sequence's first steps."""
        return self.axes.name

    @property
    def states(self) -> tuple[str, ...] | None:
        """The node's states, in order, or None if it is continuous."""
        return self.axes.states or None

    @property
    def parent_states(self) -> tuple[tuple[str, ...], ...]:
        """The states of each discrete parent."""
        return self.axes.parent_states

    @property
    def compact(self) -> "Cpd":
        """The rows that are free to differ. Unless rows are tied or noisy, that is all of them."""
        return self

    @property
    @abstractmethod
    def counts(self) -> Floats | None:
        """The weighted records behind it, expected where values were missing; None if given."""

    @property
    @abstractmethod
    def unseen(self) -> Flags:
        """By row of the discrete parents: whether no record reached it."""

    @property
    @abstractmethod
    def free_parameters(self) -> int:
        """How many of its numbers are free to be learned."""

    @abstractmethod
    def table(self) -> "pl.DataFrame":
        """Its numbers as a Polars frame, with the parents' states and the counts."""

    @abstractmethod
    def numbers(self) -> Numbers:
        """In the rows and columns in which people read them best."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """For the model file. `CpdSet.from_dict` reads it."""

    # As a prior, or in another fit

    @abstractmethod
    def experience(self) -> Floats | None:
        """By row: how many records it is worth, its prior's among them."""

    @abstractmethod
    def prior_choice(self, keeps_strength: bool) -> Any:
        """What gives another fit the same prior: a choice of `prior=`, or else this very CPD."""

    @abstractmethod
    def agrees_with(self, other: "Cpd") -> bool:
        """Whether two of one family have the same frozen numbers, or else the same given prior."""

    # Uncertainty. A draw is a block in the coordinates of `CpdSet.to_draw`.

    @property
    def has_posterior(self) -> bool:
        return self.prior is not None

    @abstractmethod
    def posterior_draws(self, rng: np.random.Generator, count: int) -> Draws:
        """As if its statistics were observed."""

    def marginals(self, compact: bool) -> Marginals | None:
        """Of the `reported` numbers under that posterior, unless only draws can give them."""
        return None

    def reported(self, blocks: Array, compact: bool) -> Floats:
        """The numbers that users see, for blocks with any further axes first."""
        return blocks

    def standardised(self, blocks: Array) -> Floats:
        """For (draws, chains, *block): the numbers by which chains are judged to have mixed."""
        return z_scores(self.reported(blocks, True))

    def anchor(self) -> Floats:
        """Shaped like the block. Latent classes can swap only where it is the same for both."""
        return self.block * self.is_frozen

    def standard_errors(self, compact: bool) -> Floats:
        """Of maximum likelihood, where its statistics were observed."""
        self.refuse("has no standard errors", "Use posterior.")

    def confidence_interval(
        self, tails: tuple[float, float], method: str, compact: bool
    ) -> tuple[Floats, Floats]:
        self.refuse("has no confidence intervals", "Use posterior.")

    def dirichlet(self) -> Floats:
        self.refuse("has no Dirichlet", "Use interval or draws.")

    def log_evidence(self) -> float:
        self.refuse(
            "its prior takes its scale from the records",
            "The marginal likelihood needs one that was fixed beforehand. Use bnfit.compare.",
        )

    def frequency(self, state: Any, given: Any) -> tuple[tuple[int, ...], float, float | None]:
        """Of one entry: its position, its probability, and its share of its row's records."""
        self.refuse("a curve follows a probability")

    # Diagnostics

    @abstractmethod
    def precision(self) -> tuple[Floats, Floats, Floats]:
        """By compact row, flat: its records, its prior's, and a record's variance in a chance."""

    @abstractmethod
    def distance(self, one: "Cpd", other: "Cpd") -> Floats:
        """By row of `numbers`: about how far two other fits differ in a probability."""

    def findings(self, error: float) -> Iterator[Finding]:
        """Beyond its want of records, which leaves this typical `error`."""
        return iter(())

    def misfits(self, records: CompleteRecords) -> Iterator[Finding]:
        return iter(())

    def curve(self, row: tuple[int, ...], is_public: bool) -> Curve | None:
        """None if a public one would reveal records."""
        self.refuse("has states, not a density", "Use plot.table.")

    def histogram(self, given: Any = None) -> "Histogram":
        self.refuse("has no bandwidth", "This takes a Kde node, or bnfit.kde(x).")

    def refuse(self, what: str, advice: str = "") -> NoReturn:
        raise BnfitError(f"{self.name!r} is a {self.title}, and {what}. {advice}".rstrip())

    if not CHECKING_BNFIT:

        def __getattr__(self, attribute: str) -> Any:
            raise AttributeError(f"A {self.title} has no attribute {attribute!r}.")


def z_scores(draws: Floats) -> Floats:
    """For (draws, chains, ...)."""
    apart = draws - draws[0, 0]
    return apart / np.maximum(apart.std(axis=(0, 1)), 1e-300)


def different_family(given: Cpd) -> BnfitError:
    return BnfitError(
        f"{given.name!r} has another family or other parents in the model given, {given!r}, "
        "than in the network. They must be the same."
    )
