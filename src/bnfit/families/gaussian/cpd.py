"""A linear Gaussian node's numbers."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bnfit.display.grids import Numbers
from bnfit.engine.continuous.moments import Moments, Regression, scatter_of
from bnfit.errors import BnfitError, listing
from bnfit.families.continuous import ContinuousCpd, read_only
from bnfit.families.gaussian.findings import not_normal, odd_rows
from bnfit.families.gaussian.least_squares import least_squares, parameters_of, recentred
from bnfit.families.gaussian.posterior import NormalInverseGammaPosterior
from bnfit.families.protocol.cpd import CompleteRecords, Cpd, Curve, Wording, z_scores
from bnfit.families.protocol.family import Scope
from bnfit.families.protocol.findings import Finding
from bnfit.utils.arrays import Array, Floats, as_floats

if TYPE_CHECKING:
    import polars as pl

_ROOT_TAU = math.sqrt(math.tau)  # a shift of one deviation moves a probability by one over this


class GaussianNode(ContinuousCpd):
    """For each row of its discrete parents, a regression on its continuous ones.

    An array "by row" has one axis for each discrete parent; without any, it is a number.

    Examples:
        >>> import bnfit
        >>> numbers = {"x": {"intercept": 0, "variance": 1}}
        >>> numbers["y"] = {"intercept": 1, "coefficients": [2], "variance": 4}
        >>> node = bnfit.Model.from_tables("x -> y", numbers)["y"]
        >>> node.parameter_names, round(float(node.pdf(3, {"x": 1})), 4)
        (('intercept', 'x', 'variance'), 0.1995)
    """

    title, label = "Gaussian node", "Gaussian"
    wording = Wording(
        "its expected value", " of its deviation", _ROOT_TAU, intervals="least-squares"
    )
    identifies_mixtures = True

    @property
    def intercept(self) -> Any:
        """By row."""
        return read_only(self.parameters[..., 0])

    @property
    def coefficients(self) -> Floats:
        """By row, with a last axis over the continuous parents."""
        return Regression.of(self.block).slopes

    @property
    def variance(self) -> Any:
        """By row: that of the residuals."""
        return read_only(self.block[..., 0])

    @property
    def parameters(self) -> Floats:
        """All three along one last axis, as `parameter_names`. Intervals have this shape."""
        return parameters_of(self.block)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The intercept, each continuous parent, and the variance."""
        return "intercept", *self.continuous_parents, "variance"

    @property
    def free_parameters(self) -> int:
        return self.parameters.size

    def pdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        """The density.

        Args:
            x: A number, or an array of any shape.
            given: A value for each parent.

        Returns:
            The density at each of `x`, in its shape.
        """
        return np.exp(self.logpdf(x, given))

    def logpdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        """The logarithm of the density.

        Args:
            x: A number, or an array of any shape.
            given: A value for each parent.

        Returns:
            The log density at each of `x`, in its shape.
        """
        given = dict(given or {})
        if lacking := [parent for parent in self.continuous_parents if parent not in given]:
            raise BnfitError(f"The density of {self.name!r} needs {listing(lacking)} to be given.")
        values = as_floats([*map(given.pop, self.continuous_parents), 0.0], "A continuous parent")
        row = self.block[self.axes.find_row(given)]
        variance, centre, _ = Regression.of(recentred(row, values))
        misfit = (as_floats(x, "x") - centre[-1]) ** 2 / variance
        return -0.5 * (misfit + math.log(math.tau * variance))

    def table(self) -> "pl.DataFrame":
        """Its numbers as a frame.

        Returns:
            A line for each row of the discrete parents: their states, `count`, `intercept`, a
            column for each coefficient, and `variance`.
        """
        names = (f"coefficient of {parent}" for parent in self.continuous_parents)
        columns = np.moveaxis(self.parameters, -1, 0)
        return self._frame(dict(zip(("intercept", *names, "variance"), columns, strict=True)))

    def numbers(self) -> Numbers:
        first = "intercept" if self.continuous_parents else "mean"
        return self._numbers((first, *self.parameter_names[1:]), self.parameters)

    def to_dict(self) -> dict[str, Any]:
        variance, centre, slopes = Regression.of(self.block)
        data = _flat(through=centre, coefficients=slopes, variance=variance)
        data |= {} if self.statistics is None else _moments_to_dict(self.statistics)
        if (prior := self.prior) is not None:
            more = _flat(freedom=prior.freedom) | _moments_to_dict(prior.moments)
            data["prior"] = {"kind": prior.kind} | more
        return data

    def block_for(self, wanted: Scope | ContinuousCpd) -> Array:
        return self.axes.rearranged(self._reordered(self.block, wanted), wanted.axes)

    def moments_for(self, moments: Floats, wanted: Scope | ContinuousCpd) -> Floats:
        """The same for moments over its rows. Those of further states are empty."""
        return self.axes.embedded(self._reordered(moments, wanted), wanted.axes)

    def _reordered(self, rows: Floats, wanted: Scope | ContinuousCpd) -> Floats:
        ours, moved = self.continuous_parents, rows.copy()
        order = [*map(ours.index, wanted.continuous_parents), len(ours)]
        for old, new in zip(Moments.of(rows)[1:], Moments.of(moved)[1:], strict=True):
            new[...] = old[..., order]  # a regression's slopes lie where a root's first row does
        return moved

    def believed(self, wanted: Scope | ContinuousCpd) -> tuple[Array, Floats]:
        moments = self.moments_for(self.prior.moments, wanted)
        believed, strengths = least_squares(moments), moments[..., 0]
        believed[..., 0] /= np.where(strengths > 0, strengths, 1.0)
        return believed, strengths

    def posterior_draws(self, rng: np.random.Generator, count: int) -> Floats:
        return self.marginals(True).draw(rng, count)

    def marginals(self, compact: bool) -> NormalInverseGammaPosterior:
        return NormalInverseGammaPosterior(np.asarray(self.statistics), self.prior)

    def reported(self, blocks: Array, compact: bool) -> Floats:
        return parameters_of(blocks)

    def standardised(self, blocks: Array) -> Floats:
        """The height at the fitted centre, the slopes and the log variance."""
        fitted = Regression.of(self.block)
        variance, centre, slopes = Regression.of(recentred(blocks, fitted.centre))
        return z_scores(np.concatenate([centre[..., -1:], slopes, np.log(variance)[..., None]], -1))

    def anchor(self) -> Floats:
        is_expert = self.prior and self.prior.kind == "expert"
        return self.prior.moments if is_expert else super().anchor()

    def standard_errors(self, compact: bool) -> Floats:
        return NormalInverseGammaPosterior(np.asarray(self.statistics), None).std(is_estimate=True)

    def confidence_interval(
        self, tails: tuple[float, float], method: str, compact: bool
    ) -> tuple[Floats, Floats]:
        classical = NormalInverseGammaPosterior(np.asarray(self.statistics), None)
        return classical.quantile(tails[0]), classical.quantile(tails[1])

    def precision(self) -> tuple[Floats, Floats, Floats]:
        """The probability is that of a value above the mean, whose error each member adds to."""
        records, members = np.ravel(np.asarray(self.counts)), len(self.continuous_parents) + 1
        strength = self.prior.freedom.ravel() if self.prior else np.zeros(len(records))
        return records, strength, np.full(len(records), members / math.tau)

    def distance(self, one: Cpd, other: Cpd) -> Floats:
        own = Regression.of(self.block)
        first, second = (Regression.of(recentred(each.block, own.centre)) for each in (one, other))
        shift = np.abs(first.centre[..., -1] - second.centre[..., -1]) / np.sqrt(own.variance)
        stretch = np.abs(np.log(first.variance / second.variance))
        return np.minimum(shift / _ROOT_TAU + stretch / 8, 1.0)

    def findings(self, error: float) -> Iterator[Finding]:
        return odd_rows(self)

    def misfits(self, records: CompleteRecords) -> Iterator[Finding]:
        return not_normal(self, records)

    def curve(self, row: tuple[int, ...], is_public: bool) -> Curve:
        """With the continuous parents at the row's centre."""
        (variance, centre, _), places = Regression.of(self.block[row]), np.linspace(-4, 4, 65)
        low, high = centre[-1] + places[[0, -1]] * np.sqrt(variance)
        return Curve(low, high, np.exp(-0.5 * places**2) / np.sqrt(math.tau * variance))


def _flat(**arrays: Floats) -> dict[str, Any]:
    return {key: np.ravel(array).tolist() for key, array in arrays.items()}


def _moments_to_dict(moments: Floats) -> dict[str, Any]:
    counts, means, root = Moments.of(moments)
    return _flat(counts=counts, means=means, scatter=scatter_of(moments), root=root)
