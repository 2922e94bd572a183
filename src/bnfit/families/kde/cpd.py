"""A kernel density node's numbers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

import numpy as np

from bnfit.display.grids import Numbers
from bnfit.display.histograms import FEWEST, Histogram
from bnfit.families.continuous import ContinuousCpd, read_only
from bnfit.families.kde.density import Density
from bnfit.families.protocol.cpd import Cpd, Curve, Wording
from bnfit.utils.arrays import Array, Floats, Ints

if TYPE_CHECKING:
    import polars as pl


class KdeNode(ContinuousCpd):
    """`given` has a state for each parent. A row that no record reached has the pooled density."""

    title = "kernel density"
    wording = Wording(
        "the chance of lying below a given value", "", 1.0, "follow the whole column", ""
    )
    is_parametric = False
    has_posterior = True
    free_parameters = 0

    @property
    def densities(self) -> tuple[Density, ...]:
        """By row, with the first parent changing slowest."""
        return tuple(self.block.flat)

    @property
    def bandwidth(self) -> Any:
        """By row."""
        return read_only(self._each("bandwidth"))

    def density(self, given: Mapping[str, Any] | None = None) -> Density:
        return self.block[self.axes.find_row(given or {})][0]

    def pdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        return self.density(given).pdf(x)

    def logpdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        return self.density(given).logpdf(x)

    def cdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        return self.density(given).cdf(x)

    def sample(self, n: int, given: Mapping[str, Any] | None = None, seed: int = 0) -> Floats:
        return self.density(given).sample(n, seed)

    def table(self) -> "pl.DataFrame":
        """One line for each row of the parents."""
        return self._frame({name: self._each(name) for name in ("mean", "variance", "bandwidth")})

    def numbers(self) -> Numbers:
        values = [[each.mean, each.variance**0.5, each.bandwidth] for each in self.densities]
        return self._numbers("Kde", ("mean", "std", "bandwidth"), values)

    def to_dict(self) -> dict[str, Any]:
        first: dict[int, int] = {}  # unseen rows share the pooled density, which is written once
        densities = [
            {
                "bandwidth": at.bandwidth,
                "points": at.points.tolist(),
                "weights": at.weights.tolist(),
            }
            if first.setdefault(id(at), row) == row
            else {"same_as": first[id(at)]}
            for row, at in enumerate(self.densities)
        ]
        counts = {} if self.counts is None else {"counts": self.counts.ravel().tolist()}
        return {"densities": densities} | counts

    def experience(self) -> None:
        return None

    def agrees_with(self, other: Cpd) -> bool:
        pairs = zip(self.densities, cast(KdeNode, other).block_for(self).flat, strict=True)
        return all(np.array_equal(ours.grid(), theirs.grid()) for ours, theirs in pairs)

    def posterior_draws(self, rng: np.random.Generator, count: int) -> "_Bootstrap":
        return _Bootstrap(self.block, int(rng.integers(2**63)))

    def reported(self, *_: object, **__: object) -> NoReturn:
        self.refuse(
            "has no parameters to put intervals on",
            "A posterior's query gives them for its mean and its quantiles.",
        )

    marginals = standard_errors = confidence_interval = reported

    def precision(self) -> tuple[Floats, Floats, Floats]:
        records = np.ravel(np.asarray(self.counts))
        return records, np.zeros(len(records)), np.full(len(records), 0.25)

    def distance(self, one: Cpd, other: Cpd) -> Floats:
        places = (each.quantile(np.linspace(0.1, 0.9, 5)) for each in self.densities)
        rows = zip(places, one.block.flat, other.block.flat, strict=True)
        return np.array([np.abs(first.cdf(x) - second.cdf(x)).max() for x, first, second in rows])

    def curve(self, row: tuple[int, ...], is_public: bool) -> Curve | None:
        """A public one is drawn from a histogram."""
        density = self.block[row][0]
        if is_public:
            if (bins := density.histogram()).records < FEWEST:
                return None
            density = Density(bins.centres, bins.shares, bins.kernel, bins.bounds)
        places, heights = density.grid(400)
        return Curve(places[0], places[-1], heights)

    def histogram(self, given: Any = None) -> Histogram:
        return self.density(given).histogram()

    def _each(self, field: str) -> Floats:
        return np.reshape([getattr(each, field) for each in self.densities], self.block.shape[:-1])

    def __repr__(self) -> str:
        return self._repr("Kde")


class _Bootstrap(NamedTuple):
    """The Bayesian bootstrap. A draw is as large as the records, and so is made when asked for."""

    block: Array
    seed: int

    def __getitem__(self, chosen: Ints) -> Array:  # type: ignore[override]
        rngs = (np.random.default_rng([self.seed, draw]) for draw in chosen)
        drawn = [[each.bootstrapped(rng) for each in self.block.flat] for rng in rngs]
        return np.array(drawn, object).reshape(-1, *self.block.shape)
