"""From a choice of prior to one node's pseudo-counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnfit.errors import BnfitError, listing, require_number
from bnfit.families.tables.cpd import Axes
from bnfit.priors.choices import OTHERS, BDeu, Expert, checked_name
from bnfit.utils.arrays import Floats
from bnfit.utils.labels import Matcher

LEARNED = ("auto", "cv")


@dataclass(frozen=True, eq=False)
class Dirichlet:
    """The prior that one node was given."""

    kind: str
    """A prior's name, or "bdeu", "number", "counts" or "expert". "weak" is the 1/states a cell
    that "auto" leaves where rows cannot borrow, as round a latent node."""
    pseudo_counts: Floats | float
    strength: float | None = None
    """The number or BDeu size that was given, or the records a row that "auto" or "cv" chose."""
    mean: str | None = None
    """What "auto" found best: "uniform", "pooled", "effects", "neighbours" or "sparse"."""

    def __post_init__(self) -> None:
        if isinstance(self.pseudo_counts, np.ndarray):
            self.pseudo_counts.flags.writeable = False

    @property
    def name(self) -> str:
        if self.kind == "bdeu":
            return f"BDeu({self.strength:g})"
        if self.kind == "number":
            return f"{self.strength:g} a cell"
        return {"counts": "given pseudo-counts", "expert": "an expert's"}.get(self.kind, self.kind)


def dirichlet_for(prior: Any, axes: Axes, multiplicity: Floats | float) -> Dirichlet | None:
    """For a block. None stands for maximum likelihood. "auto" and "cv" begin as the weak prior.

    An entry that stands for several cells of its row takes the pseudo-counts of them all.
    """
    if isinstance(prior, str):
        prior = checked_name(prior)
    match prior:
        case None | Dirichlet():
            return prior
        case str():
            by_name = {"laplace": 1.0, "jeffreys": 0.5}
            return Dirichlet(
                prior, by_name.get(prior, 1 / _row_cells(axes, multiplicity)) * multiplicity
            )
        case BDeu(ess):
            cells = math.prod(axes.shape[:-1]) * _row_cells(axes, multiplicity)
            return Dirichlet("bdeu", ess / cells * multiplicity, ess) if ess else None
        case Mapping():
            return Dirichlet("counts", _by_state(prior, axes) * multiplicity)
        case list() | tuple() | np.ndarray():
            counts = _array(
                prior, (axes.shape, axes.shape[-1:]), f"The pseudo-counts of {axes.name!r}"
            )
            return Dirichlet("counts", counts * multiplicity)
    number = require_number("A prior that is not a name, a BDeu, an Expert or a dict", prior)
    return Dirichlet("number", number * multiplicity, number) if number else None


def _row_cells(axes: Axes, multiplicity: Floats | float) -> float:
    if isinstance(multiplicity, float):
        return len(axes.states)
    return float(multiplicity.reshape(-1, len(axes.states))[0].sum())


def expert_strengths(expert: Expert) -> dict[str, Any]:
    """By node, for the nodes that the expert speaks of."""
    if not isinstance(expert.strength, Mapping):
        return dict.fromkeys(expert.model, expert.strength)
    named = dict(expert.strength)
    others = dict.fromkeys(expert.model, named.pop(OTHERS)) if OTHERS in named else {}
    return others | {expert.model.network.find_table(node): given for node, given in named.items()}


def row_strengths(strength: Any, axes: Axes) -> Floats:
    """An expert's strength for one table: one number, or an array over the rows of `axes`."""
    what = f"The expert's strength for {axes.name!r}"
    if isinstance(strength, Mapping):
        strength = _by_row(strength, axes, what)
    strengths = _array(strength, [(), axes.shape[:-1]], what)
    if not strengths.all():
        raise BnfitError(f"{what} must be above 0. For no prior on it, pass a dict by node.")
    return strengths


def _by_state(counts: Mapping[Any, Any], axes: Axes) -> Floats:
    found = list(map(Matcher(axes.states).find, counts))
    if len(found) != len(axes.states) or set(found) != set(range(len(found))):
        raise BnfitError(
            f"The pseudo-counts of {axes.name!r} name {listing(counts)}. They must name each of "
            f"its states once: {listing(axes.states, 20)}."
        )
    values = [require_number(f"A pseudo-count of {axes.name!r}", each) for each in counts.values()]
    return np.array(values)[np.argsort(np.array(found))]


def _by_row(numbers: Mapping[Any, Any], axes: Axes, what: str) -> Floats:
    by_row = np.full(axes.shape[:-1], np.nan)
    for row in sorted(numbers, key=lambda row: row != OTHERS):
        by_row[... if row == OTHERS else axes.find_row(row)] = require_number(what, numbers[row])
    if np.isnan(by_row).any():
        row_name = axes.row_name(np.argwhere(np.isnan(by_row))[0])
        raise BnfitError(f"{what} lacks the row {row_name}. Add it, or '*' for all other rows.")
    return by_row


def _array(numbers: Any, shapes: Any, what: str) -> Floats:
    try:
        array = np.array(numbers, np.float64)
    except (TypeError, ValueError):
        raise BnfitError(f"{what} must be numbers, not {numbers!r}.") from None
    if array.shape not in shapes:
        wanted = " or ".join(str(shape) if shape else "a number" for shape in shapes)
        raise BnfitError(f"{what}: the shape is {array.shape}, but must be {wanted}.")
    if not ((array >= 0) & (array < 1e300)).all():
        raise BnfitError(f"{what} must be finite and 0 or more.")
    return array
