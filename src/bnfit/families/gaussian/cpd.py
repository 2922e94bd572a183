"""Linear Gaussian nodes: least squares on moments, with a conjugate prior as more moments."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnfit.engine.continuous.moments import Parts, spreads_of, squared_residuals
from bnfit.errors import BnfitError, listing
from bnfit.families.continuous import ContinuousNode, Form, read_only
from bnfit.families.kde.density import as_floats
from bnfit.utils.arrays import Flags, Floats

if TYPE_CHECKING:
    import polars as pl

_OF_A_VALUE = 1e-15  # what rounding may have done to it
_OF_A_SPREAD = 1e-12  # and what it may add up to over millions of records


@dataclass(frozen=True, eq=False)
class NormalInverseGamma:
    """The prior that a Gaussian node was given, as imagined records in each row."""

    kind: str
    """It is "weak", "expert", or "auto": weak, with a scale that the fit's statistics gave."""
    moments: Floats
    freedom: Floats
    """How many records its variance is worth."""

    def __post_init__(self) -> None:
        self.moments.flags.writeable = self.freedom.flags.writeable = False

    @property
    def name(self) -> str:
        return "an expert's" if self.kind == "expert" else "weak normal-inverse-gamma"


def least_squares(moments: Floats) -> Floats:
    """Lines through the means, with the sum of squared residuals in place of the variance.

    Collinear parents share their effect, and a constant one has none.
    """
    lines = np.zeros_like(moments)
    seen, line = Parts.of(moments), Parts.of(lines)
    line.centre[...] = seen.centre
    if line.slopes.size:
        scales, left, strengths, directions = parents_spread(moments)
        along = np.einsum("...jk,...j->...k", left, seen.square[..., -1])
        along = np.divide(along, strengths, np.zeros_like(along), where=strengths > 0)
        line.slopes[...] = scales * np.einsum("...jk,...k->...j", directions, along)
    line.first[...] = squared_residuals(moments, lines)
    return lines


class Spread(NamedTuple):
    """The singular value decomposition of the parents' root, with each parent scaled to 1."""

    scales: Floats  # 0 for a parent that is constant
    left: Floats
    strengths: Floats  # 0 where the arithmetic cannot tell them from it
    directions: Floats


def parents_spread(moments: Floats) -> Spread:
    own, noise = spreads_of(moments)[..., :-1], _resolution(moments)[..., :-1]
    scales = np.divide(1.0, own, np.zeros_like(own), where=own > noise + 1e-145)
    root = Parts.of(moments).square[..., :-1] * scales[..., None, :]
    left, strengths, right = np.linalg.svd(root, full_matrices=False)
    least = (np.abs(right) * (noise * scales)[..., None, :]).sum(axis=-1) + _OF_A_SPREAD
    return Spread(scales, left, strengths * (strengths > least), right.swapaxes(-1, -2))


def _resolution(moments: Floats) -> Floats:
    """By member: how far rounding may have moved the root of a sum of squares."""
    weight, centre, _ = Parts.of(moments)
    size = np.sqrt(weight)[..., None] * np.abs(centre)
    return _OF_A_VALUE * size + _OF_A_SPREAD * spreads_of(moments)


def rounding_of(moments: Floats, lines: Floats) -> Floats:
    """By row: the sum of squared residuals about these lines that rounding alone may leave."""
    noise = _resolution(moments)
    return (noise[..., -1] + (noise[..., :-1] * np.abs(Parts.of(lines).slopes)).sum(axis=-1)) ** 2


def is_exact_fit(moments: Floats, fitted: Floats) -> Flags:
    """By row: whether the residuals of these `least_squares` are mere rounding."""
    return fitted[..., 0] <= rounding_of(moments, fitted)


def parameters_of(lines: Floats) -> Floats:
    """Along the last axis: the intercept, each coefficient, and the variance."""
    line = Parts.of(lines)
    intercept = line.centre[..., -1] - (line.slopes * line.centre[..., :-1]).sum(axis=-1)
    return np.concatenate([intercept[..., None], line.slopes, line.first[..., None]], axis=-1)


def recentred(lines: Floats, centre: Floats) -> Floats:
    """The same lines, each held by its point above these values of its parents."""
    moved = lines.copy()
    line = Parts.of(moved)
    line.centre[..., -1] += (line.slopes * (centre[..., :-1] - line.centre[..., :-1])).sum(axis=-1)
    line.centre[..., :-1] = centre[..., :-1]
    return moved


def lines_from(form: Form, given: Any) -> Floats:
    """From a user's `{"intercept": ..., "coefficients": ..., "variance": ...}`."""
    needed = {"intercept", "variance"} | ({"coefficients"} if form.members > 1 else set())
    if not (isinstance(given, Mapping) and needed <= given.keys() <= needed | {"coefficients"}):
        raise BnfitError(f"The Gaussian {form.name!r} needs a dict of {listing(sorted(needed))}.")
    lines = np.zeros(form.block_shape)
    line = Parts.of(lines)
    parts = {"intercept": line.centre[..., -1], "coefficients": line.slopes, "variance": line.first}
    for name in needed:
        numbers, part = as_floats(given[name], f"The {name} of {form.name!r}"), parts[name]
        if numbers.shape not in (part.shape, part.shape[len(form.rows.parents) :], ()):
            axes = (*form.discrete_parents, *["its continuous parents"] * (name == "coefficients"))
            raise BnfitError(
                f"The {name} of {form.name!r} has the shape {numbers.shape}, but needs "
                f"{part.shape}: one axis for each of [{listing(axes)}]."
            )
        part[...] = numbers
    return checked_lines(form, lines)


def checked_lines(form: Form, lines: Floats) -> Floats:
    if not (np.isfinite(lines).all() and (lines[..., 0] > 0).all()):
        raise BnfitError(f"The numbers of {form.name!r} must be finite, with a variance above 0.")
    return lines


@dataclass(frozen=True, eq=False, repr=False)
class GaussianNode(ContinuousNode):
    """Arrays have the discrete parents' axes in order."""

    lines: Floats
    moments: Floats | None
    prior: NormalInverseGamma | None

    @property
    def intercept(self) -> Any:
        return read_only(self.parameters[..., 0])

    @property
    def coefficients(self) -> Floats:
        """The last axis runs over the continuous parents."""
        return read_only(Parts.of(self.lines).slopes)

    @property
    def variance(self) -> Any:
        return read_only(self.lines[..., 0])

    @property
    def parameters(self) -> Floats:
        """All three along one last axis, as `parameter_names`. Intervals have this shape."""
        return parameters_of(self.lines)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return "intercept", *self.continuous_parents, "variance"

    def pdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        """`given` has a value for each parent."""
        return np.exp(self.logpdf(x, given))

    def logpdf(self, x: Any, given: Mapping[str, Any] | None = None) -> Any:
        given = dict(given or {})
        if lacking := [parent for parent in self.continuous_parents if parent not in given]:
            raise BnfitError(f"The density of {self.name!r} needs {listing(lacking)} to be given.")
        values = as_floats([*map(given.pop, self.continuous_parents), 0.0], "A continuous parent")
        line = Parts.of(recentred(self.lines[self.rows.find_row(given)], values))
        misfit = (as_floats(x, "x") - line.centre[-1]) ** 2 / line.first
        return -0.5 * (misfit + math.log(math.tau * line.first))

    def table(self) -> "pl.DataFrame":
        """One line for each row of the discrete parents, with a column for each coefficient."""
        names = (f"coefficient of {parent}" for parent in self.continuous_parents)
        columns = np.moveaxis(self.parameters, -1, 0)
        return self._table(dict(zip(("intercept", *names, "variance"), columns, strict=True)))

    def lines_for(self, wanted: Form) -> Floats:
        """With parents and states matched by name to `wanted`."""
        return self.rows.rearranged(self._reordered(self.lines, wanted), wanted.rows)

    def moments_for(self, moments: Floats, wanted: Form) -> Floats:
        """The same for moments over its rows. Those of further states are empty."""
        return self.rows.embedded(self._reordered(moments, wanted), wanted.rows)

    def _reordered(self, rows: Floats, wanted: Form) -> Floats:
        ours, theirs = self.continuous_parents, wanted.continuous_parents
        if wanted.is_density or set(ours) != set(theirs):
            raise different_family(self, wanted)
        order = [*map(ours.index, theirs), len(ours)]
        moved = rows.copy()
        old, new = Parts.of(rows), Parts.of(moved)
        new.centre[...] = old.centre[..., order]
        new.square[...] = old.square[..., order]
        return moved

    def __repr__(self) -> str:
        given = f" | {', '.join(self.parents)}" if self.parents else ""
        return f"<Gaussian p({self.name}{given})>"


def different_family(given: Any, wanted: Any) -> BnfitError:
    return BnfitError(
        f"{wanted.name!r} has another family or other parents in the model given, "
        f"{given!r}, than in the network. They must be the same."
    )
