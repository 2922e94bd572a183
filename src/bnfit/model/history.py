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
    objective: tuple[float, ...] = field(repr=False)
    """After each M-step: the log-likelihood plus the prior's term. It never falls, unless
    kernel densities are reweighted or components approximated."""
    log_likelihood: float
    """Of the records used, under the returned parameters."""
    iterations: int
    converged: bool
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
    settings: Settings
    census: DataSummary
    trace: Trace
    inexact: Mapping[str, float]
    """The tables whose counts are not all observed, and the weight of complete records for each."""
    stages: int = 1
    """How many fits went into it: more than one after an update, a merge or online EM."""
