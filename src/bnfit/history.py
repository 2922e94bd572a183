"""What a model remembers of how it was learned."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

SAME_OPTIMUM = 0.01


@dataclass(frozen=True)
class Restart:
    """One start's climb."""

    objective: tuple[float, ...] = field(repr=False)
    converged: bool


@dataclass(frozen=True)
class Trace:
    objective: tuple[float, ...] = field(repr=False)
    """After each M-step: the log-likelihood plus the prior's term. It never falls, unless
    kernel densities are reweighted or pieces approximated."""
    log_likelihood: float
    """Of the records used, under the returned parameters."""
    iterations: int
    converged: bool
    records: float
    """The total weight of the records used."""
    restarts: tuple[Restart, ...] = field(default=(), repr=False)
    """Every start, if there were several."""
    approximated: float = 0
    """The weight of the records in which some piece took loopy belief propagation."""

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
class Census:
    """The records as they were given. It holds totals only."""

    rows: int
    weight: float
    incomplete_rows: int
    gaps: Mapping[str, int]
    """Missing cells by marker, latent nodes aside."""
    inferred: tuple[str, ...]
    """Nodes whose states came from the records."""
    ignored: tuple[str, ...]
    """Latent nodes whose columns were left unread."""
    fingerprint: str
    """Empty where no table holds these records any more, as after fading."""
    sequences: int | None
    skipped_steps: int
    skipped_lines: Mapping[str, int] = field(default_factory=dict)
    """A file's lines that were no record, by kind."""
    encodings: tuple[str, ...] = ()
    """Those of the text files that were not UTF-8."""
    outside_bins: Mapping[str, int] = field(default_factory=dict)
    """By node, the values beyond the outer edges, which the end bins took."""
    shown_latent: tuple[str, ...] = ()
    """Latent nodes for which the records of an update had a column."""

    def merged(self, other: "Census") -> "Census":
        prints = [int(each.fingerprint, 16) for each in (self, other) if each.fingerprint]
        return Census(
            self.rows + other.rows,
            self.weight + other.weight,
            self.incomplete_rows + other.incomplete_rows,
            dict((Counter(self.gaps) + Counter(other.gaps)).most_common()),
            tuple(dict.fromkeys((*self.inferred, *other.inferred))),
            tuple(dict.fromkeys((*self.ignored, *other.ignored))),
            f"{sum(prints) % 2**64:016x}" if len(prints) == 2 else "",
            None if self.sequences is None else self.sequences + (other.sequences or 0),
            self.skipped_steps + other.skipped_steps,
            dict(Counter(self.skipped_lines) + Counter(other.skipped_lines)),
            tuple(sorted({*self.encodings, *other.encodings})),
            dict(Counter(self.outside_bins) + Counter(other.outside_bins)),
            tuple(dict.fromkeys((*self.shown_latent, *other.shown_latent))),
        )

    def faded(self, factor: float) -> "Census":
        return self if factor == 1 else replace(self, weight=factor * self.weight, fingerprint="")


@dataclass(frozen=True)
class History:
    settings: Settings
    census: Census
    trace: Trace
    inexact: Mapping[str, float]
    """The tables whose counts are not all observed, and the records that showed each in full."""
    stages: int = 1
    """How many fits went into it: more than one after an update, a merge or online EM."""
