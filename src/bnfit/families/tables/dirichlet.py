"""From a choice of prior to one node's pseudo-counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnfit.errors import BnfitError, listing, require_number
from bnfit.families.protocol.axes import NUMERIC_PRIOR, Axes, amounts_of
from bnfit.priors.choices import LEARNED, BDeu, checked_name
from bnfit.utils.arrays import Floats
from bnfit.utils.labels import Matcher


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
    def learned(self) -> tuple[float, str | None] | None:
        return (self.strength or 0.0, self.mean) if self.kind in LEARNED else None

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
        case None:
            return None
        case str():
            each = {"laplace": 1.0, "jeffreys": 0.5}.get(prior, 1 / _row_cells(axes, multiplicity))
            return Dirichlet(prior, each * multiplicity)
        case BDeu(ess):
            cells = math.prod(axes.shape[:-1]) * _row_cells(axes, multiplicity)
            return Dirichlet("bdeu", ess / cells * multiplicity, ess) if ess else None
        case Mapping():
            return Dirichlet("counts", _by_state(prior, axes) * multiplicity)
        case list() | tuple() | np.ndarray():
            shapes = axes.shape, axes.shape[-1:]
            counts = amounts_of(prior, shapes, f"The pseudo-counts of {axes.name!r}")
            return Dirichlet("counts", counts * multiplicity)
    number = require_number(NUMERIC_PRIOR, prior)
    return Dirichlet("number", number * multiplicity, number) if number else None


def _row_cells(axes: Axes, multiplicity: Floats | float) -> float:
    if isinstance(multiplicity, float):
        return len(axes.states)
    return float(multiplicity.reshape(-1, len(axes.states))[0].sum())


def _by_state(counts: Mapping[Any, Any], axes: Axes) -> Floats:
    found = list(map(Matcher(axes.states).find, counts))
    if len(found) != len(axes.states) or set(found) != set(range(len(found))):
        raise BnfitError(
            f"The pseudo-counts of {axes.name!r} name {listing(counts)}. They must name each of "
            f"its states once: {listing(axes.states, 20)}."
        )
    values = [require_number(f"A pseudo-count of {axes.name!r}", each) for each in counts.values()]
    return np.array(values)[np.argsort(np.array(found))]
