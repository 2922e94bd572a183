"""What a model remembers of how it was learned."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bnfit.records.totals import DataSummary

SAME_OPTIMUM = 0.01
TREATMENTS = ("em", "drop", "available", "mode")


@dataclass(frozen=True)
class Restart:
    """One EM run, from one start."""

    objective: tuple[float, ...] = field(repr=False)
    converged: bool


@dataclass(frozen=True)
class Trace:
    """How a fit went, as `model.trace`.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> model = bnfit.fit("late", records, prior="none")
        >>> model.trace.converged, round(model.trace.log_likelihood, 3)
        (True, -2.249)
    """

    objective: tuple[float, ...] = field(repr=False)
    """After each M-step: the log-likelihood plus the prior's term. It never falls, unless
    kernel densities are reweighted or components approximated."""
    log_likelihood: float
    """Of the records used, under the returned parameters."""
    iterations: int
    """The number of M-steps."""
    converged: bool
    """False if EM stopped before it met its tolerance."""
    records: float
    """The total weight of the records used."""
    restarts: tuple[Restart, ...] = field(default=(), repr=False)
    """Every start, if there were several."""
    approximated: float = 0
    """The weight of the records in which some component took loopy belief propagation."""

    @property
    def agreeing(self) -> int:
        """How many of the starts ended at the best objective."""
        ends = [restart.objective[-1] for restart in self.restarts]
        return sum(end > max(ends) - SAME_OPTIMUM for end in ends)


@dataclass(frozen=True)
class Settings:
    estimate: str
    missing: str
    unknown: str
    weights: str | None
    latent: tuple[str, ...]
    frozen: tuple[str, ...]
    sequence: str | None
    time: str | None
    approximate: bool | float = False


@dataclass(frozen=True)
class History:
    """How a model was learned, as `model.history`.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> model = bnfit.fit("late", records, prior="none")
        >>> model.history.census.rows, model.history.settings.missing
        (4, 'em')
    """

    settings: Settings
    """The options of the fit that `update` reuses, such as `estimate` and `missing`."""
    census: DataSummary
    """Totals of the records, such as `rows`, `weight` and `incomplete_rows`."""
    trace: Trace
    """The same as `model.trace`."""
    inexact: Mapping[str, float]
    """The tables whose counts are not all observed, and the weight of complete records for each."""
    stages: int = 1
    """How many fits went into it: more than one after an update, a merge or online EM."""
