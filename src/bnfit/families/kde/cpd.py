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
    """A kernel density for each row of its parents. A row without records has the pooled one.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("group -> x", {"x": bnfit.Kde(bandwidth=1.0)})
        >>> node = bnfit.fit(network, {"group": ["a", "a", "b"], "x": [0.0, 2.0, 9.0]})["x"]
        >>> round(float(node.cdf(1.0, {"group": "a"})), 3)
        0.5
    """

    title, label = "kernel density", "Kde"
    wording = Wording("the chance of lying below a given value")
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
        """One row's density.

        Args:
            given: A state for each parent.

        Returns:
            The density of that row.
        """
        return self.block[self.axes.find_row(given or {})][0]

    def pdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        """The density.

        Args:
            x: A number, or an array of any shape.
            given: A state for each parent.

        Returns:
            The density at each of `x`, in its shape.
        """
        return self.density(given).pdf(x)

    def logpdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        """The logarithm of the density, which is finite everywhere within the bounds.

        Args:
            x: A number, or an array of any shape.
            given: A state for each parent.

        Returns:
            The log density at each of `x`, in its shape.
        """
        return self.density(given).logpdf(x)

    def cdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        """The distribution function.

        Args:
            x: A number, or an array of any shape.
            given: A state for each parent.

        Returns:
            The probability of at most each of `x`, in its shape.
        """
        return self.density(given).cdf(x)

    def sample(self, n: int, given: Mapping[str, Any] | None = None, seed: int = 0) -> Floats:
        """Draw values from one row.

        Args:
            n: How many.
            given: A state for each parent.
            seed: The same seed gives the same values.

        Returns:
            An array of shape `(n,)`.
        """
        return self.density(given).sample(n, seed)

    def table(self) -> "pl.DataFrame":
        """Its summary numbers as a frame.

        Returns:
            A line for each row of the parents: their states, `count`, `mean`, `variance` and
            `bandwidth`.
        """
        return self._frame({name: self._each(name) for name in ("mean", "variance", "bandwidth")})

    def numbers(self) -> Numbers:
        values = [[each.mean, each.variance**0.5, each.bandwidth] for each in self.densities]
        return self._numbers(("mean", "std", "bandwidth"), values)

    def to_dict(self) -> dict[str, Any]:
        first: dict[int, int] = {}  # unseen rows share the pooled density, which is written once
        densities: list[dict[str, Any]] = []
        for row, each in enumerate(self.densities):
            if (same := first.setdefault(id(each), row)) != row:
                densities.append({"same_as": same})
            else:
                points = {"points": each.points.tolist(), "weights": each.weights.tolist()}
                densities.append({"bandwidth": each.bandwidth} | points)
        counts = {} if self.counts is None else {"counts": self.counts.ravel().tolist()}
        return {"densities": densities} | counts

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


class _Bootstrap(NamedTuple):
    """The Bayesian bootstrap. A draw is as large as the records, and so is made when asked for."""

    block: Array
    seed: int

    def __getitem__(self, chosen: Ints) -> Array:  # type: ignore[override]
        rngs = (np.random.default_rng([self.seed, draw]) for draw in chosen)
        drawn = [[each.bootstrapped(rng) for each in self.block.flat] for rng in rngs]
        return np.array(drawn, object).reshape(-1, *self.block.shape)
