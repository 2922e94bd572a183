"""The Gaussian nodes' part in a fit."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from bnfit.engine.continuous.moments import (
    LEAST_WEIGHT,
    Groups,
    Moments,
    Regression,
    merged,
    squared_residuals,
)
from bnfit.engine.values import Values
from bnfit.errors import BnfitError
from bnfit.families.continuous import ContinuousEstimator
from bnfit.families.gaussian.least_squares import is_exact_fit, least_squares, recentred
from bnfit.families.gaussian.prior import expert_prior, weak_prior
from bnfit.families.protocol.cpd import Prior
from bnfit.families.protocol.cpd_set import CpdSet
from bnfit.families.protocol.estimator import CollapsedError, Seeds
from bnfit.priors.choices import Expert
from bnfit.utils.arrays import Array, Floats

_WIDEST_LOG = 200.0  # how far an extrapolation may take a variance from its column's
_NARROWEST = np.finfo(float).eps ** 2  # of that; a class that narrows onto 0 never meets rounding


class GaussianEstimator(ContinuousEstimator):
    """Adds `-(freedom * log(variance) + the imagined records' squared residuals / variance) / 2`
    to the objective, for each row with a prior."""

    _imagined: Floats
    _freedom: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        blocks = self._blocks = self.cpds.parameters
        self._groups, given = Groups(self.cpds.runs), self.given
        self._marginal = self._marginal_moments()
        self._origin, self._unit = np.zeros((2, blocks.size))
        self._is_variance = np.zeros(blocks.size, np.bool_)
        flats = self._marginal, self._origin, self._unit, self._is_variance
        for marginal, *rows in self._groups.rows(*flats):
            _, means, root = Moments.of(marginal)
            origin, unit, is_variance = map(Regression.of, rows)
            deviations = np.diagonal(root, 0, -1, -2)
            origin.centre[...], unit.centre[...] = means, deviations
            unit.slopes[...] = deviations[:, -1:] / deviations[:, :-1]
            unit.variance[...], is_variance.variance[...] = deviations[:, -1] ** 2, True
        self._plain = self._origin + self._unit * self._is_variance
        """Each row at its column's mean and variance."""
        self._is_frozen = blocks.mask(self.frozen)
        self._frozen_values = blocks.join(given, self._plain)
        # Sums are taken about a regression's own point, which must therefore lie near the records.
        self.given = {
            name: recentred(block, Regression.of(blocks.part(self._plain, name)).centre)
            for name, block in given.items()
        }

    @classmethod
    def pinned(cls, cpds: CpdSet, latent: Collection[str], choices: Mapping[str, Any]) -> list[str]:
        """A latent root has no units, so it is held at 0 ± 1, or where `start` has it."""
        roots = (name for name, at in cpds.scopes.items() if at.node in latent and not at.parents)
        return [name for name in roots if not isinstance(choices[name], Expert)]

    def prior(
        self, name: str, kind: str, seen: Floats, believed: tuple[Array, Floats] | None
    ) -> Prior:
        marginal = self._blocks.part(self._marginal, name)
        if believed:
            return expert_prior(*believed, seen, marginal)
        return weak_prior(kind, seen, marginal)

    def is_learned(self, name: str, prior: Prior) -> bool:
        """Without a complete record, the first scale is a mere share of the column's."""
        is_hidden = prior.kind == "weak" and not self._blocks.part(self.observed, name).any()
        return is_hidden or super().is_learned(name, prior)

    def under(self, priors: Mapping[str, Prior]) -> Self:
        new, join = super().under(priors), self._blocks.join
        new._imagined = join({name: each.moments for name, each in new.priors.items()})
        new._freedom = join({name: each.freedom[..., None] for name, each in new.priors.items()})
        return new

    def maximise(self, statistics: Floats) -> Floats:
        fitted = self._plain.copy()
        flats = statistics, self._imagined, self._freedom, self._is_frozen, np.arange(len(fitted))
        for row, seen, imagined, freedom, is_frozen, address in self._groups.rows(fitted, *flats):
            both, records = merged(seen, imagined), seen[:, 0] + freedom[:, 0]
            found, is_free = least_squares(both), (records > LEAST_WEIGHT) & ~is_frozen[:, 0]
            if (is_lost := is_free & (freedom[:, 0] == 0)).any():
                is_narrow = found[:, 0] <= _NARROWEST * records * row[:, 0]
                is_lost &= is_narrow | is_exact_fit(both, found)
                if is_lost.any():
                    raise self._collapse(int(address[is_lost, 0][0]), float(seen[is_lost, 0][0]))
            found[is_free, 0] /= records[is_free]
            row[is_free] = found[is_free]
        return self.resumed(fitted)

    def log_prior(self, parameters: Array, values: Values) -> float:
        total = 0.0
        for row, imagined, freedom in self._groups.rows(parameters, self._imagined, self._freedom):
            misfit = squared_residuals(imagined, row) / row[:, 0]
            total -= 0.5 * float((freedom[:, 0] * np.log(row[:, 0]) + misfit).sum())
        return total

    def unconstrained(self, parameters: Array) -> Floats:
        coordinates = (parameters - self._origin) / np.where(self._unit > 0, self._unit, np.inf)
        coordinates[self._is_variance] = 0.5 * np.log(coordinates[self._is_variance])
        return coordinates

    def constrained(self, coordinates: Floats) -> Floats:
        scaled, logs = coordinates.copy(), 2.0 * coordinates[self._is_variance]
        scaled[self._is_variance] = np.exp(logs.clip(-_WIDEST_LOG, _WIDEST_LOG))
        return self.resumed(self._origin + self._unit * scaled)

    def guess(self) -> Floats:
        return self._guess

    @cached_property
    def _guess(self) -> Floats:
        lacking = self._blocks.shapes.keys() - {*self.priors, *self.frozen}
        part = self._blocks.part
        weak = {name: self.prior(name, "weak", part(self.observed, name), None) for name in lacking}
        return self.under({**self.priors, **weak}).maximise(self.observed)

    def random(self, seeds: Seeds) -> Floats:
        """Each latent class starts at one record, and each latent number with a random effect."""
        context = self.context
        if not context.latent:
            return self.perturbed(self._guess, 1.0, seeds.rng)
        scaled = self.unconstrained(self._guess)
        scaled[self._blocks.mask(context.near_latent)] = 0.0
        for name in self.cpds.owners(context.near_latent):
            scope = self.cpds.scopes[name]
            _, centre, slopes = Regression.of(self._blocks.part(scaled, name))
            centre[..., -1] = self.class_centres(name, seeds)
            for position, parent in enumerate(scope.continuous_parents):
                if scope.parent_nodes[parent] in context.latent:
                    slopes[..., position] = seeds.rng.uniform(-1, 1, slopes.shape[:-1])
        return self.constrained(scaled)

    def perturbed(self, parameters: Array, size: float, rng: np.random.Generator) -> Floats:
        moved = parameters.copy()
        for (rows,) in self._groups.rows(moved):
            variance, centre, _ = Regression.of(rows)
            centre[:, -1] += size * rng.standard_normal(len(rows)) * np.sqrt(variance)
        return self.resumed(moved)

    def resumed(self, parameters: Array, statistics: Floats | None = None) -> Floats:
        return np.where(self._is_frozen, self._frozen_values, parameters)

    def _collapse(self, address: int, records: float) -> CollapsedError:
        blocks = self._blocks
        name = next(name for name in blocks.shapes if address < blocks.span(name).stop)
        position = np.unravel_index(address - blocks.span(name).start, blocks.shapes[name])
        scope = self.cpds.scopes[name]
        row = scope.axes.row_name(position[:-1])
        place = "line" if scope.continuous_parents else "value"
        return CollapsedError(
            f"The variance of {name!r}{f' given {row}' * bool(row)} falls to 0: its "
            f"{records:.3g} records there lie exactly on one {place}, so the likelihood has no "
            "maximum. Fit with a prior, as the default does."
        )

    def _marginal_moments(self) -> Floats:
        """For each row, one record with its members' column means and deviations."""
        choices = self.choices.items()
        experts = {name: each.model[name] for name, each in choices if isinstance(each, Expert)}
        known = self.cpds.imported(experts) | dict(self.given)
        columns = {node: self._spread_column(node, known) for node in self.context.columns}
        members: dict[str, list[Floats]] = {name: [] for name in self._blocks.shapes}
        for scope in self.cpds.scopes.values():
            nodes = *map(scope.parent_nodes.__getitem__, scope.continuous_parents), scope.node
            members[scope.tied_to].append(np.array([*map(columns.__getitem__, nodes)]))
        rows = {}
        for name, tied in members.items():
            weight, mean, root = merged(*tied).T
            rows[name] = np.concatenate([[1.0], mean, np.diag(root / np.sqrt(weight)).ravel()])
        return self._blocks.join(rows)

    def _spread_column(self, node: str, known: Mapping[str, Floats]) -> Any:
        """A column without spread takes that of the `known` blocks, and a latent one 0 ± 1."""
        weight, mean, root = column = self.context.columns[node]
        if root > 0:
            return column
        if (block := known.get(self.cpds.owner.get(node, ""))) is not None:
            variance, centre, _ = Regression.of(block)
            return 1.0, mean if weight else centre[..., -1].mean(), np.sqrt(variance.mean())
        if node in self.context.latent:
            return 1.0, 0.0, 1.0
        if self.context.records <= 1 or node not in self.cpds.scopes:  # it may yet be updated
            return 1.0, mean, abs(mean) or 1.0
        if not self.column(node)[2]:
            what = f"the one value {mean:g}" if weight else "no value"
            raise BnfitError(
                f"The records have {what} of {node!r}, so its variance cannot be estimated. Leave "
                f"the node out, or declare nodes={{{node!r}: Categorical()}}."
            )
        return column
