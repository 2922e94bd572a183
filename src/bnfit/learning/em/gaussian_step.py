"""The Gaussian nodes' part of EM."""

from collections.abc import Collection, Mapping
from functools import reduce

import numpy as np

from bnfit.engine.continuous.moments import LEAST_WEIGHT, Parts, merged, squared_residuals
from bnfit.errors import BnfitError
from bnfit.families.gaussian.cpd import NormalInverseGamma, is_exact_fit, least_squares
from bnfit.parameters.continuous_layout import Lines
from bnfit.parameters.layout import Layout
from bnfit.utils.arrays import Flags, Floats

_WIDEST_LOG = 200.0  # how far a leap may take a variance from its column's
_NARROWEST = np.finfo(float).eps ** 2  # of a column's variance


class CollapsedError(BnfitError):
    """The likelihood has no maximum, since some variance can fall to 0."""


class LineFit:
    """Adds `-(freedom * log(variance) + the imagined records' squared residuals / variance) / 2`
    to the objective, for each row with a prior. The `held` blocks keep the lines given."""

    def __init__(
        self,
        lines: Lines,
        usual: Floats,
        priors: Mapping[str, NormalInverseGamma],
        held: Mapping[str, Floats],
    ) -> None:
        self._lines, self._groups, self.usual = lines, lines.groups, usual
        self._prior = lines.join({name: prior.moments for name, prior in priors.items()})
        self._freedom = lines.join({name: at.freedom[..., None] for name, at in priors.items()})
        self._is_held, self._held = lines.mask(held), lines.join(held)
        self._origin, self._unit = np.zeros((2, lines.size))
        self._is_variance = np.zeros(lines.size, np.bool_)
        for rows in self._groups.rows(usual, self._origin, self._unit, self._is_variance):
            columns, origin, unit, is_variance = map(Parts.of, rows)
            deviations = np.diagonal(columns.square, 0, -1, -2)
            origin.centre[...], unit.centre[...] = columns.centre, deviations
            unit.slopes[...] = deviations[:, -1:] / deviations[:, :-1]
            unit.first[...], is_variance.first[...] = deviations[:, -1] ** 2, True
        self.plain = self._origin + self._unit * self._is_variance
        """Each row at its column's mean and variance."""

    def maximise(self, moments: Floats) -> Floats:
        lines = self.plain.copy()
        flats = moments, self._prior, self._freedom, self._is_held, lines, np.arange(len(lines))
        for seen, prior, freedom, is_held, line, address in self._groups.rows(*flats):
            both, records = merged(seen, prior), seen[:, 0] + freedom[:, 0]
            found, is_free = least_squares(both), (records > LEAST_WEIGHT) & ~is_held[:, 0]
            is_lost = is_free & (freedom[:, 0] == 0)
            if is_lost.any() and (is_lost := is_lost & _is_flat(both, found, line)).any():
                raise self._collapse(int(address[is_lost, 0][0]), float(seen[is_lost, 0][0]))
            found[is_free, 0] /= records[is_free]
            line[is_free] = found[is_free]
        return self.holding(lines)

    def log_prior(self, lines: Floats) -> float:
        total = 0.0
        for line, prior, freedom in self._groups.rows(lines, self._prior, self._freedom):
            misfit = squared_residuals(prior, line) / line[:, 0]
            total -= 0.5 * float((freedom[:, 0] * np.log(line[:, 0]) + misfit).sum())
        return total

    def unconstrained(self, lines: Floats) -> Floats:
        """In units of the columns, so that no step depends on those."""
        coordinates = (lines - self._origin) / np.where(self._unit > 0, self._unit, np.inf)
        coordinates[self._is_variance] = 0.5 * np.log(coordinates[self._is_variance])
        return coordinates

    def constrained(self, coordinates: Floats) -> Floats:
        scaled = coordinates.copy()
        scaled[self._is_variance] = np.exp(
            (2.0 * scaled[self._is_variance]).clip(-_WIDEST_LOG, _WIDEST_LOG)
        )
        return self.holding(self._origin + self._unit * scaled)

    def holding(self, lines: Floats) -> Floats:
        return np.where(self._is_held, self._held, lines)

    def _collapse(self, address: int, records: float) -> CollapsedError:
        form, row = self._lines.locate(address)
        place = "line" if form.members > 1 else "value"
        return CollapsedError(
            f"The variance of {form.name!r}{f' given {row}' * bool(row)} falls to 0: its "
            f"{records:.3g} records there lie exactly on one {place}, so the likelihood has no "
            "maximum. Fit with a prior, as the default does."
        )


def _is_flat(moments: Floats, fitted: Floats, plain: Floats) -> Flags:
    """A class that narrows onto the value 0 never meets rounding, and is stopped short of it."""
    return is_exact_fit(moments, fitted) | (
        fitted[:, 0] <= _NARROWEST * moments[:, 0] * plain[:, 0]
    )


def usual_moments(
    layout: Layout,
    columns: Floats,
    records: float,
    hidden: Collection[str],
    given: Mapping[str, Floats],
) -> Floats:
    """For each row, one record with its members' column means and deviations.

    A column that shows no spread takes that of the lines `given`, and a hidden one 0 ± 1.
    """
    network, lines = layout.network, layout.lines
    columns = columns.copy()
    by_node = dict(zip(network.continuous, columns, strict=True))
    for node, column in by_node.items():
        if column[2] > 0:
            continue
        line, bandwidth = (
            given.get(lines.owner[node]),
            getattr(network.declaration(node), "bandwidth", ""),
        )
        if line is not None:
            height = Parts.of(line).centre[..., -1].mean()
            column[:] = 1.0, column[1] if column[0] else height, np.sqrt(line[..., 0].mean())
        elif node in hidden:
            column[:] = 1.0, 0.0, 1.0
        elif column[0] and not isinstance(bandwidth, str):
            column[:] = 1.0, column[1], bandwidth
        elif records <= 1:  # a model that is yet to be updated with its records
            column[:] = 1.0, column[1], abs(column[1]) or 1.0
        elif not any(by_node[network.variable(at)][2] for at in layout.sharing([node])):
            shows = f"only the value {column[1]:g}" if column[0] else "no value"
            raise BnfitError(
                f"The records show {shows} of {node!r}, and so nothing of its spread. Leave the "
                f"node out, or declare nodes={{{node!r}: Categorical()}}."
            )
    members: dict[str, list[Floats]] = {name: [] for name in lines.blocks}
    for name, form in lines.forms.items():
        own = [by_node[network.variable(each)] for each in (*form.continuous_parents, name)]
        members[lines.owner[name]].append(np.array(own))
    usual = {}
    for name, tied in members.items():
        weight, mean, root = reduce(merged, tied).T
        usual[name] = np.concatenate([[1.0], mean, np.diag(root / np.sqrt(weight)).ravel()])
    return lines.join(usual)
