"""The declaration of a measurement that is cut into bins."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bnfit.errors import BnfitError, require_choice, require_whole
from bnfit.families.protocol.family import Family
from bnfit.families.tables.declarations import Discrete
from bnfit.utils.arrays import MAX_STATES, Flags, Floats, Ints
from bnfit.utils.labels import number_in
from bnfit.utils.ranges import open_ended, rising

_EDGE_DIGITS = 10


@dataclass(frozen=True, init=False)
class Binned(Discrete):
    """A measurement cut into bins, which are then the states of an ordinary table.

    A bin holds its lower edge. The first and the last bin also take all that lies beyond them.

    Args:
        bins: A list of edges, the outer two included, or how many bins to learn.
        method: Learned bins are of equal weight ("quantile") or of equal "width". With "closed",
            as for a network file's intervals, a value beyond the outer edges is in no bin.

    Examples:
        >>> import bnfit
        >>> bnfit.Binned([0, 18, 65, None]).states
        ('<18', '18 to 65', '>=65')
    """

    bins: Any
    method: str
    edges: tuple[float | None, ...] | None
    typical: tuple[float, ...] | None
    """Each bin's median in the first fit. It is what fills a missing value."""

    name, keys = "binned", ("bins", "method", "edges", "typical", "states")
    about = "A measurement, cut into bins."

    def __init__(self, bins: int | Iterable[float | None] = 4, method: str = "quantile") -> None:
        require_choice("method", method, ("quantile", "width", "closed"))
        super().__init__(None, bins=None, method=method, edges=None, typical=None)
        if isinstance(bins, Iterable):
            vars(self).update(vars(self.with_edges(bins)))
            if len(self.edges or ()) == 2:
                raise BnfitError("Two edges make one bin. List the outer edges too, or None.")
        elif require_whole("The number of bins", bins, 1) > MAX_STATES:
            raise BnfitError(f"A node takes at most {MAX_STATES:,} bins.")
        else:
            vars(self).update(bins=int(bins))

    @property
    def binning(self) -> "Binned":
        return self

    @property
    def signature(self) -> object:
        return self.name, self.edges

    def completed_by(self, other: Family) -> Family:
        return other if isinstance(other, Binned) and not self.states else self

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> Family:
        binned: Any = cls(options.get("bins", 4), options.get("method", "quantile"))
        if (edges := options.get("edges")) is not None:
            binned = binned if "bins" in options else binned.changed(bins=None)
            binned = binned.with_edges(edges, options.get("typical"))
        return binned.named(options["states"]) if "states" in options else binned

    def with_edges(self, edges: Iterable[Any], typical: Iterable[float] | None = None) -> Any:
        ends = rising(edges, "The edges of the bins")
        changed: Any = self.changed(
            states=self.states if open_ended(ends) == self.edges else _bin_names(ends[1:-1]),
            edges=open_ended(ends),
            typical=None if typical is None else tuple(map(float, typical)),
        )
        if not np.array_equal(changed.states_of(changed.stand_ins), range(len(ends) - 1)):
            raise BnfitError("Each bin needs one typical value, which lies in it.")
        return changed

    def named(self, states: Iterable[object]) -> Any:
        """With other names for its bins."""
        changed = self.changed(states=states)
        if len(changed.states or ()) != len(self.edges or ()) - 1:
            raise BnfitError("To name its bins, give their edges, and one state for each.")
        return changed

    def learned(self, values: Floats, weights: Floats) -> Any:
        """With edges and typical values from these measurements, where it has none yet."""
        order = np.argsort(values)
        values, below = values[order], np.cumsum(weights[order])
        edges = self.edges or self._edges(values, below)
        if len(values) == 0:
            return self.with_edges(edges)
        cut = self.with_edges(edges)
        stops = np.searchsorted(cut.states_of(values), np.arange(len(edges)))
        held = np.append(0.0, below)[stops]
        middle = np.searchsorted(below, (held[:-1] + held[1:]) / 2).clip(stops[:-1], stops[1:] - 1)
        return self.with_edges(edges, np.where(np.diff(stops), values[middle], cut.stand_ins))

    def impossible(self, numbers: Floats) -> tuple[Flags, str] | None:
        if self.method != "closed":
            return None
        ends = rising(self.edges, "edges")
        return self.are_outside(numbers), f"its bins reach from {ends[0]:.15g} to {ends[-1]:.15g}"

    def are_outside(self, values: Any) -> Flags:
        ends = rising(self.edges or (None, None), "edges")
        return np.asarray((values < ends[0]) | (values > ends[-1]))

    def states_of(self, values: Any) -> Ints:
        return np.searchsorted(np.array((self.edges or ())[1:-1], float), values, "right")

    @property
    def stand_ins(self) -> Floats:
        """A number in each bin."""
        if self.typical is not None:
            return np.array(self.typical)
        ends = np.array(rising(self.edges or (), "edges"))
        inner = ends[np.isfinite(ends)].tolist() or [0.0]
        reach = max(inner[-1] - inner[0], abs(inner[0]), 1.0) / len(ends)
        ends = ends.clip(inner[0] - reach, inner[-1] + reach)
        return np.minimum((ends[:-1] + ends[1:]) / 2, np.nextafter(ends[1:], -math.inf))

    def _edges(self, values: Floats, below: Floats) -> Any:
        if self.method == "width":
            cuts = np.linspace(values[0], values[-1], self.bins + 1)[1:-1]
            # 0.6 and not 0.6000000000000001, so that a rounded value falls on its edge
            digits = _EDGE_DIGITS - math.floor(math.log10(values[-1] - values[0] or 1.0))
            cuts = np.array([round(cut, digits) for cut in cuts.tolist()])
        else:
            shares = below[-1] * np.arange(1, self.bins) / self.bins * (1 + 1e-12)
            cuts = values[np.searchsorted(below, shares, "right").clip(max=len(values) - 1)]
            # Where the least value fills a bin or more, it gets one of its own.
            cuts = np.maximum(cuts, values[min((values == values[0]).sum(), len(values) - 1)])
        cuts = np.unique(cuts[cuts > values[0]])
        is_full = values[-1] > np.max(cuts, initial=values[0])
        return [values[0], *cuts, values[-1] if is_full else None]


def are_bins(states: Sequence[str], levels: Sequence[float]) -> bool:
    """Whether a file's intervals take measurements. They do not if they fall, nor if they are
    merely numbered, by numbers that no measurement in them could be."""
    strays = misplaced_numbers(states, levels)
    is_numbered = bool(strays) and not any(levels[0] <= each <= levels[-1] for each in strays)
    return all(low < high for low, high in pairwise(levels)) and not is_numbered


def misplaced_numbers(states: Sequence[str], edges: Sequence[float]) -> list[float]:
    """The names of bins that are numbers, and lie outside their own bins."""
    return [
        float(state)
        for state, (low, high) in zip(states, pairwise(edges), strict=False)
        if number_in(state) is not None and not low <= float(state) < high
    ]


def _bin_names(cuts: Sequence[float]) -> list[str]:
    spellings = ([f"{cut:.{digits}g}" for cut in cuts] for digits in range(6, 18))
    slack = 0.01 * min(np.diff(cuts), default=math.inf)
    texts = next(at for at in spellings if (np.abs(np.array(at, float) - cuts) <= slack).all())
    if not texts:
        return ["any"]
    return [
        f"<{texts[0]}",
        *(f"{low} to {high}" for low, high in pairwise(texts)),
        f">={texts[-1]}",
    ]
