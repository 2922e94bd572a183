"""Poisson nodes: a rate for each row of their discrete parents, under a gamma prior.

A row's one parameter is its rate. Its statistics are its records and the sum of their values.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy

from bnfit.display.grids import Numbers
from bnfit.engine.e_step import CompiledRecords
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Expectation, PointLikelihood, Points, Values
from bnfit.errors import BnfitError, counted, never_shown, require_choice
from bnfit.families.continuous import (
    Continuous,
    ContinuousCpd,
    ContinuousEstimator,
    PointCpdSet,
    numbers_in,
    read_only,
)
from bnfit.families.protocol.cpd import CompleteRecords, Cpd, Curve, Prior, Wording
from bnfit.families.protocol.estimator import Seeds
from bnfit.families.protocol.family import Family, Scope
from bnfit.families.protocol.findings import Finding, graded
from bnfit.utils.arrays import Array, Flags, Floats, Ints, as_floats, ratio, summed

if TYPE_CHECKING:
    import polars as pl

_MAX_COUNT = 10**9  # up to here, rounding leaves a probability five digits
_LEAST_RATE = 1e-100  # stands in for 0 where a logarithm or a variance is needed
_WEAK_EVENTS = 0.5  # as in Jeffreys' prior
_MOST_PLACES = 200


@dataclass(frozen=True, eq=False)
class Gamma:
    """A gamma distribution of each row's rate: as a prior, so many imagined records and events."""

    kind: str
    """It is "weak", "auto" (the same), or "expert"."""
    records: Floats
    events: Floats

    learned = None

    def __post_init__(self) -> None:
        self.records.flags.writeable = self.events.flags.writeable = False

    @property
    def name(self) -> str:
        return "an expert's" if self.kind == "expert" else "weak gamma"

    def mean(self) -> Floats:
        return self.events / self.records

    def std(self) -> Floats:
        return np.sqrt(self.events) / self.records

    def quantile(self, chance: float) -> Floats:
        return _gamma_quantile(self.events, chance) / self.records


class PoissonNode(ContinuousCpd):
    """For each row of its parents, the mean of a count.

    Examples:
        >>> import bnfit
        >>> numbers = {"rain": [0.7, 0.3], "calls": {"rate": [4, 9]}}
        >>> bnfit.Model.from_tables("rain -> calls", numbers)["calls"].rate.tolist()
        [4.0, 9.0]
    """

    title, label = "Poisson node", "Poisson"
    wording = Wording(
        "its rate", " of its deviation", np.sqrt(2 * np.pi), intervals="exact Poisson"
    )
    identifies_mixtures = True
    parameter_names = ("rate",)
    """The names along the last axis of `parameters`."""

    @property
    def rate(self) -> Any:
        """By row: the mean, which is also the variance."""
        return read_only(self.block[..., 0])

    @property
    def parameters(self) -> Floats:
        """The rates, with a last axis of length 1. Intervals have this shape."""
        return self.block

    @property
    def free_parameters(self) -> int:
        return self.block.size

    def pmf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        """The probability mass function.

        Args:
            x: A count, or an array of any shape.
            given: A state for each parent.

        Returns:
            The probability of each of `x`, in its shape.
        """
        (rate,) = self.block[self.axes.find_row(given or {})]
        return scipy.stats.poisson.pmf(as_floats(x, "x"), rate)

    def table(self) -> "pl.DataFrame":
        """Its numbers as a frame.

        Returns:
            A line for each row of the parents: their states, `count` (of records) and `rate`.
        """
        return self._frame({"rate": self.rate})

    def numbers(self) -> Numbers:
        return self._numbers(self.parameter_names, self.block)

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = {"rate": self.block.ravel().tolist()}
        if self.statistics is not None:
            data |= _totals_to_dict(*self._totals())
        if self.prior is not None:
            imagined = _totals_to_dict(self.prior.records, self.prior.events)
            data["prior"] = {"kind": self.prior.kind} | imagined
        return data

    def believed(self, wanted: Scope | ContinuousCpd) -> tuple[Array, Floats]:
        parts = self.prior.mean(), self.prior.records
        rates, strengths = (self.axes.embedded(each, wanted.axes) for each in parts)
        return rates, strengths[..., 0]

    def marginals(self, compact: bool) -> Gamma:
        records, events = self._totals()
        return Gamma(self.prior.kind, records + self.prior.records, events + self.prior.events)

    def posterior_draws(self, rng: np.random.Generator, count: int) -> Floats:
        gamma = self.marginals(True)
        return rng.standard_gamma(gamma.events, (count, *self.block.shape)) / gamma.records

    def anchor(self) -> Floats:
        is_expert = self.prior and self.prior.kind == "expert"
        return self.prior.events + np.pi * self.prior.records if is_expert else super().anchor()

    def standard_errors(self, compact: bool) -> Floats:
        records, events = self._totals()
        return ratio(np.sqrt(events), records, np.inf)

    def confidence_interval(
        self, tails: tuple[float, float], method: str, compact: bool
    ) -> tuple[Floats, Floats]:
        """Garwood's is the counterpart of Clopper and Pearson's."""
        records, events = self._totals()
        low, high = _gamma_quantile(events, tails[0]), _gamma_quantile(events + 1, tails[1])
        if method == "wald":
            reach = scipy.special.ndtri(tails[1]) * np.sqrt(events)
            low, high = np.maximum(events - reach, 0.0), events + reach
        return ratio(low, records, 0.0), ratio(high, records, np.inf)

    def precision(self) -> tuple[Floats, Floats, Floats]:
        """The probability is that of a value above the mean."""
        records = self._totals()[0].ravel()
        strength = self.prior.records.ravel() if self.prior else np.zeros(len(records))
        return records, strength, np.full(len(records), 1 / (2 * np.pi))

    def distance(self, one: Cpd, other: Cpd) -> Floats:
        # The root of a count has the variance 1/4.
        deviations = 2 * np.abs(np.sqrt(one.block) - np.sqrt(other.block))
        return np.minimum(deviations / np.sqrt(2 * np.pi), 1.0)

    def misfits(self, records: CompleteRecords) -> Iterator[Finding]:
        """Pearson's test of dispersion."""
        states, (values,), weights = records
        rates, freedom = self.block[*states, 0], weights.sum() - self.block.size
        squares = (weights * (values - rates) ** 2 / np.maximum(rates, _LEAST_RATE)).sum()
        if squares > 1.5 * freedom > 0 and scipy.special.chdtrc(freedom, squares) < 1e-3:
            yield Finding(
                graded(squares / freedom, 1.5, 3),
                "overdispersed",
                self.name,
                f"{self.name} varies {squares / freedom:.3g} times as much as a Poisson "
                f"count would, over {counted(weights.sum(), 'record')}. Its intervals are "
                "too narrow.",
                "Give it the parents that explain this, or a latent one; or declare it Binned.",
                0.3,
            )

    def curve(self, row: tuple[int, ...], is_public: bool) -> Curve:
        rate = self.block[*row, 0]
        low, high = np.floor(max(rate - 4 * rate**0.5, 0.0)), np.ceil(rate + 4 * rate**0.5 + 2)
        places = np.arange(low, high + 1, np.ceil((high - low) / _MOST_PLACES))
        return Curve(low, places[-1], np.exp(_log_probabilities(rate, places)))

    def _totals(self) -> tuple[Floats, Floats]:
        statistics = np.asarray(self.statistics)
        return statistics[..., :1], statistics[..., 1:]


class _Likelihood(PointLikelihood):
    is_discrete = True

    def moments(self) -> tuple[Floats, Floats]:
        return self.parameters, np.maximum(self.parameters, _LEAST_RATE)

    def logs(self, rows: Ints, values: Floats) -> Floats:
        return _log_probabilities(self.parameters[rows], values)

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        return rng.poisson(self.parameters[rows]).astype(float)

    def cdf(self, row: int, x: Floats) -> Floats:
        return scipy.special.pdtr(np.floor(np.maximum(x, 0)), self.parameters[row]) * (x >= 0)


class _Estimator(ContinuousEstimator):
    """Adds `events * log(rate) - records * rate` to the objective, for the posterior mean."""

    _imagined: Floats  # (rows, 2), like the statistics
    _column_means: Floats

    def prior(
        self, name: str, kind: str, seen: Floats, believed: tuple[Array, Floats] | None
    ) -> Prior:
        """The weak one is half an event at the column's mean rate, and at most half a record."""
        events = np.full(self.cpds.parameters.shapes[self.cpds.owner[name]], _WEAK_EVENTS)
        records = events / max(self.column(name)[1], 1.0)
        if believed:
            rates, strengths = believed[0], believed[1][..., None]
            events = np.where(strengths > 0, strengths * rates, events)
            records = np.where(strengths > 0, strengths, records)
        return Gamma(kind, records, events)

    def is_learned(self, name: str, prior: Prior) -> bool:
        return False

    def under(self, priors: Mapping[str, Prior]) -> Self:
        new, cpds = super().under(priors), self.cpds
        for name in cpds.parameters.shapes.keys() - {*self.given, *new.priors}:
            if self.context.records and not self.column(name)[0]:
                raise never_shown(name)
        blocks = {
            name: np.concatenate([at.records, at.events], -1) for name, at in new.priors.items()
        }
        new._imagined = cpds.statistics.join(blocks).reshape(-1, 2)
        new._column_means = cpds.parameters.join(
            {at: self.column(at)[1] for at in cpds.parameters.shapes}
        )
        return new

    def maximise(self, statistics: Floats) -> Floats:
        records, events = (statistics.reshape(-1, 2) + self._imagined).T
        return self.resumed(ratio(events, records, self._column_means))

    def log_prior(self, parameters: Array, values: Values) -> float:
        return float(Poissons.expected_logs(self._imagined, parameters[:, None]).sum())

    def unconstrained(self, parameters: Array) -> Floats:
        return np.sqrt(parameters)

    def constrained(self, coordinates: Floats) -> Floats:
        return self.resumed(np.square(coordinates))

    def guess(self) -> Floats:
        return self.lifted(self.maximise(self.observed))

    def random(self, seeds: Seeds) -> Floats:
        if not self.context.latent:
            return self.perturbed(self.guess(), 1.0, seeds.rng)
        rates = {}
        for name in self.cpds.owners(self.context.near_latent):
            weight, mean, root = self.column(name)
            near = mean + self.class_centres(name, seeds) * root / np.sqrt(weight or 1.0)
            rates[name] = np.abs(near[..., None]) + 0.01 * mean
        return self.resumed(self.cpds.parameters.join(rates, self.guess()))

    def perturbed(self, parameters: Array, size: float, rng: np.random.Generator) -> Floats:
        return self.constrained(
            np.sqrt(parameters) + size / 2 * rng.standard_normal(len(parameters))
        )

    def resumed(self, parameters: Array, statistics: Floats | None = None) -> Floats:
        return self.cpds.parameters.join(
            {name: self.given[name] for name in self.frozen}, parameters
        )

    def lifted(self, parameters: Array) -> Floats:
        is_ruled_out = (self._imagined[:, 0] > 0) & (self._imagined[:, 1] == 0)  # by an expert
        return self.resumed(
            np.where((parameters > 0) | is_ruled_out, parameters, 0.01 * self._column_means)
        )


class Poissons(PointCpdSet):
    cpd_class, estimator, likelihood = PoissonNode, _Estimator, _Likelihood
    parameter_width = staticmethod(lambda members: 1)
    statistic_width = staticmethod(lambda members: 2)

    def statistics_from(
        self, expected: Expectation, parameters: Array | None, rng: np.random.Generator | None
    ) -> Floats:
        chosen, rows = expected.points.among(self.addresses)
        weights, values = expected.point_weights[chosen], expected.points.values[chosen]
        totals = [summed(rows, each, len(self.addresses)) for each in (weights, weights * values)]
        return np.column_stack(totals).ravel()

    def read_block(self, scope: Scope, given: Any) -> Floats:
        shape = scope.axes.shape[:-1]
        if isinstance(given, Mapping) and given.keys() == {"rate"}:
            rates = as_floats(given["rate"], f"The rate of {scope.name!r}")
            if rates.shape in (shape, ()) and ((rates >= 0) & (rates <= _MAX_COUNT)).all():
                return np.broadcast_to(rates, shape)[..., None]
        raise BnfitError(
            f"The Poisson node {scope.name!r} needs {{'rate': ...}}: a number from 0 to "
            f"{_MAX_COUNT:,}, or an array of them with the shape {shape}."
        )

    def from_dict(self, name: str, data: Mapping[str, Any], is_fitted: bool) -> Cpd:
        shape, statistics, prior = self.parameters.shapes[name], None, None
        if is_fitted:
            statistics = np.concatenate(_totals_from_dict(data, shape, 0.0), axis=-1)
        if "prior" in data:
            require_choice("kind", kind := data["prior"]["kind"], ("auto", "weak", "expert"))
            prior = Gamma(kind, *_totals_from_dict(data["prior"], shape, 1e-300))
        rates = self.read_block(self.scopes[name], {"rate": np.reshape(data["rate"], shape[:-1])})
        return self.cpd(name, rates, statistics=statistics, prior=prior)

    def restore(
        self, name: str, stored: Cpd, fading: float, compiled: CompiledRecords, workers: Workers
    ) -> None:
        """A row's records count as that many at their mean, but for a constant."""
        totals = stored.axes.embedded(np.asarray(stored.statistics), self.scopes[name].axes)
        records, events = totals[seen := fading * totals[..., 0] > 0].T
        addresses = self.addresses.start + self.addresses.step * np.asarray(self.rows(name))[seen]
        compiled.points.append((Points(addresses, events / records), fading * records))

    @staticmethod
    def expected_logs(statistics: Floats, draws: Floats) -> Floats:
        rates = np.maximum(draws[..., 0], _LEAST_RATE)
        return statistics[..., 1] * np.log(rates) - statistics[..., 0] * rates


@dataclass(frozen=True)
class Poisson(Continuous):
    """A count, with a rate for each row of its parents, which must be discrete.

    `model[node]` is a `PoissonNode`.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("day -> calls", {"calls": bnfit.Poisson()})
        >>> records = {"day": ["Mon", "Mon", "Sun", "Sun"], "calls": [7, 9, 0, 3]}
        >>> bnfit.fit(network, records, prior=None)["calls"].rate.tolist()
        [8.0, 1.5]
    """

    name, title, cpd_set, about = "poisson", PoissonNode.title, Poissons, "A Poisson count."
    is_count = True

    def impossible(self, numbers: Floats) -> tuple[Flags, str]:
        is_other = (numbers < 0) | (numbers > _MAX_COUNT) | (numbers > np.floor(numbers))
        return is_other, f"a count is a whole number from 0 to {_MAX_COUNT:,}"

    @classmethod
    def suggested_by(cls, numbers: Any) -> Family | None:
        return cls() if isinstance(numbers, Mapping) and "rate" in numbers else None


def _log_probabilities(rates: Floats, values: Floats) -> Floats:
    return scipy.special.xlogy(values, rates) - rates - scipy.special.gammaln(values + 1)


def _gamma_quantile(shape: Floats, chance: float) -> Floats:
    return scipy.special.gammaincinv(np.where(shape > 0, shape, 1.0), chance) * (shape > 0)


def _totals_to_dict(records: Floats, events: Floats) -> dict[str, Any]:
    return {"counts": records.ravel().tolist(), "events": events.ravel().tolist()}


def _totals_from_dict(
    data: Mapping[str, Any], shape: tuple[int, ...], least: float
) -> list[Floats]:
    return [numbers_in(data, "counts", shape, least), numbers_in(data, "events", shape, 0)]
