"""A discrete node's numbers: a row of probabilities for each configuration of its parents."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import scipy

from bnfit.display.grids import Numbers, heading
from bnfit.engine.values import weighted_sum
from bnfit.errors import BnfitError, listing
from bnfit.families.protocol.axes import long_frame
from bnfit.families.protocol.cpd import Cpd, Wording
from bnfit.families.protocol.findings import Finding
from bnfit.families.tables.posterior import Betas, beta_quantile, prior_of, tempering_of
from bnfit.families.tables.simplex import Simplices
from bnfit.priors.choices import LEARNED, NAMED, BDeu
from bnfit.utils.arrays import Array, Flags, Floats

if TYPE_CHECKING:
    import polars as pl

    from bnfit.families.tables.scheme import Scheme


class Table(Cpd):
    """A conditional probability table. Arrays have the parents' axes in order, then the node's.

    Examples:
        >>> import bnfit
        >>> records = {"rain": ["no", "no", "yes"], "wet": ["no", "yes", "yes"]}
        >>> bnfit.fit("rain -> wet", records, prior=None)["wet"].probs.tolist()
        [[0.5, 0.5], [0.0, 1.0]]
    """

    title = "discrete node"
    wording = Wording(
        "a probability", unseen="are uniform, for want of a prior", intervals="Clopper-Pearson"
    )
    _multiplicity: Any = 1.0  # see `Scheme`
    _is_linear = True

    @property
    def probs(self) -> Floats:
        """The conditional probability table."""
        return self.block

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `probs`."""
        return self.axes.shape

    @property
    def counts(self) -> Floats | None:
        """Weighted records behind each entry, expected ones where values were missing.

        It leaves out the prior, and records that have neither the node nor any descendant.
        """
        return self._pooled(self.statistics)

    @property
    def pseudo_counts(self) -> Floats | None:
        """The prior's imagined records for each entry, or None."""
        counts = self.prior and np.broadcast_to(self.prior.pseudo_counts, self.block.shape)
        return self._pooled(counts)

    @property
    def compact(self) -> "Table":
        return self

    @property
    def shown(self) -> "Table":
        """The compact or the full table, whichever people read best."""
        return self

    @property
    def unseen(self) -> Flags:
        shown = self.shown
        counts = np.ones(shown.axes.shape) if shown.counts is None else shown.counts
        return np.asarray(counts.sum(axis=-1) == 0)

    @property
    def free_parameters(self) -> int:
        used = np.broadcast_to(self._multiplicity > 0, self.block.shape)
        return int(used.sum() - used.any(axis=-1).sum())

    def _pooled(self, counts: Floats | None) -> Floats | None:
        return counts

    def table(self) -> "pl.DataFrame":
        """Its numbers as a frame.

        Returns:
            A line for each entry: the parents' states, the node's own, `count` and `probability`.
        """
        shown = self.shown
        axes = (*shown.parents, self.name), (*shown.parent_states, shown.axes.states)
        return long_frame(*axes, {"count": shown.counts, "probability": shown.probs})

    def numbers(self) -> Numbers:
        shown = self.shown
        values, counts, imagined = (
            each if each is None else each.reshape(-1, shown.axes.shape[-1])
            for each in (shown.probs, shown.counts, shown.pseudo_counts)
        )
        return Numbers(
            heading([self.name], shown.parents),
            shown.axes,
            shown.axes.states,
            np.asarray(values),
            None if counts is None else counts.sum(axis=-1),
            counts,
            imagined,
            is_compact=shown is self.compact,
        )

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = {"probs": self.block.ravel().tolist()}
        if self.statistics is not None:
            data["counts"] = self.statistics.ravel().tolist()
        if self.prior is not None:
            prior = {key: each for key, each in vars(self.prior).items() if each is not None}
            if np.ndim(self.prior.pseudo_counts):
                prior["pseudo_counts"] = np.asarray(self.compact.pseudo_counts).ravel().tolist()
            data["prior"] = prior
        if isinstance(self.extra, np.ndarray):
            data["unpooled"] = self.extra.ravel().tolist()
        return data

    def experience(self) -> Floats | None:
        if (counts := self.counts) is None:
            return None
        imagined = self.pseudo_counts
        return np.sum(counts if imagined is None else counts + imagined, axis=-1)

    def prior_choice(self, keeps_strength: bool) -> Any:
        """By its name if it has one, since other records may bring new states, or rows to pool."""
        if (prior := self.prior) is None:
            return None
        if prior.kind in ("number", "bdeu"):
            return BDeu(prior.strength or 0.0) if prior.kind == "bdeu" else prior.strength
        if prior.kind == "cv" and keeps_strength:
            return self
        if prior.kind in (*NAMED, "weak"):
            return "auto" if prior.kind == "weak" else prior.kind
        counts = np.asarray(prior.pseudo_counts)
        is_pooled = isinstance(self.extra, np.ndarray)
        return counts.reshape(-1, counts.shape[-1]).mean(axis=0) if is_pooled else self

    def agrees_with(self, other: Cpd) -> bool:
        ours, theirs = self.compact, cast(Table, other).compact
        field = "probs" if self.is_frozen else "pseudo_counts"
        one, two = (np.asarray(getattr(table, field)) for table in (ours, theirs))
        return one.size == two.size and np.allclose(one, theirs.axes.rearranged(two, ours.axes))

    @property
    def has_posterior(self) -> bool:
        return self.prior is not None and bool(
            (prior_of(self) + np.asarray(self.statistics)).any(axis=-1).all()
        )

    def dirichlet(self) -> Floats:
        return (np.asarray(self.statistics) + prior_of(self)) * tempering_of(self)

    def posterior_draws(self, rng: np.random.Generator, count: int) -> Floats:
        size, states = self.block.size, self.block.shape[-1]
        flat = np.broadcast_to(self.dirichlet().ravel(), (count, size))
        logs = Simplices(np.full(size // states, states)).drawn_logs(flat, rng)
        return logs.reshape(count, *self.block.shape)

    def marginals(self, compact: bool) -> Betas | None:
        if not (compact or self._is_linear):
            return None
        return Betas(self.dirichlet(), lambda block: self.reported(block, compact))

    def standardised(self, blocks: Array) -> Floats:
        return blocks

    def anchor(self) -> Floats:
        return 1.0 + self.block if self.is_frozen else prior_of(self)

    def standard_errors(self, compact: bool) -> Floats:
        """`sqrt(p (1 - p) / n)`, which is infinite in a row with no records."""
        return self.reported(_standard_errors(*self._proportions(compact)), compact)

    def confidence_interval(
        self, tails: tuple[float, float], method: str, compact: bool
    ) -> tuple[Floats, Floats]:
        counts, rows = self._proportions(compact)
        if method == "wald":
            centre = counts / np.where(rows > 0, rows, 1)
            reach = scipy.special.ndtri(tails[1]) * _standard_errors(counts, rows)
            low, high = np.maximum(centre - reach, 0.0), np.minimum(centre + reach, 1.0)
        else:
            low = beta_quantile(counts, rows - counts + 1, tails[0])
            high = beta_quantile(counts + 1, rows - counts, tails[1])
        return self.reported(low, compact), self.reported(high, compact)

    def _proportions(self, compact: bool) -> tuple[Floats, Floats]:
        if not (compact or self._is_linear):
            raise BnfitError(
                f"Only the compact rows of {self.name!r} are proportions. Use compact=True."
            )
        counts = np.asarray(self.statistics)
        return counts, counts.sum(axis=-1, keepdims=True)

    def log_evidence(self) -> float:
        counts, gammaln = np.asarray(self.statistics), scipy.special.gammaln
        shares = log_of_shares(counts, self._multiplicity)
        if self.prior is None:  # frozen
            return float(scipy.special.xlogy(counts, self.block).sum()) + shares
        if self.prior.kind in LEARNED:
            raise BnfitError(
                "The marginal likelihood needs a prior that was fixed beforehand, and this one "
                "was learned from the records. Fit with prior=BDeu(ess), or use bnfit.compare."
            )
        prior, seen = prior_of(self), counts > 0
        rows = gammaln(prior.sum(axis=-1)) - gammaln((prior + counts).sum(axis=-1))
        cells = gammaln(prior[seen] + counts[seen]) - gammaln(prior[seen])
        return float(rows.sum() + cells.sum()) + shares

    def frequency(self, state: Any, given: Any) -> tuple[tuple[int, ...], float, float | None]:
        position = self.axes.find_state(state)
        if not self._is_linear:
            raise BnfitError(
                f"An entry of {self.name!r} is made of several of its parameters, and so has no "
                "frequency of its own. Fit to the first rows yourself, and use posterior's query."
            )
        row = self.axes.find_row({} if given is None else given)
        counts = np.asarray(self.counts)[row]
        frequency = counts[position] / counts.sum() if counts.any() else None
        return (*row, position), self.probs[*row, position], frequency

    def precision(self) -> tuple[Floats, Floats, Floats]:
        counts = np.asarray(self.statistics).reshape(-1, self.block.shape[-1])
        imagined = np.asarray(self.compact.pseudo_counts if self.prior else np.zeros_like(counts))
        records = counts.sum(axis=1)
        # Smoothed, so that 3 of 3 does not pass for certainty.
        smoothed = (counts + 1 / counts.shape[1]) / (records[:, None] + 1)
        strength = imagined.reshape(counts.shape).sum(axis=1)
        return records, strength, (smoothed * (1 - smoothed)).max(axis=1)

    def distance(self, one: Cpd, other: Cpd) -> Floats:
        return np.abs(one.numbers().values - other.numbers().values).max(axis=-1)

    def findings(self, error: float) -> Iterator[Finding]:
        if not self.prior and (zeros := np.count_nonzero((self.block == 0) * self._multiplicity)):
            yield Finding(
                "low",
                "zeros",
                self.name,
                f"{self.name}: {zeros:,} of its entries are 0, which makes new records there "
                "impossible.",
                "Unless they truly cannot occur, fit with a prior.",
                error,
            )

    def __repr__(self) -> str:
        return f"<Table {heading([self.name], self.parents)} over {listing(self.axes.states)}>"


@dataclass(frozen=True, eq=False, repr=False)
class SharedTable(Table):
    """A node with fewer parameters than its full table, which is built only when asked for.

    Its `counts` are pooled over the entries that are tied.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("a -> b", {"b": bnfit.Categorical(tie_rows="channel")})
        >>> records = {"a": [0, 0, 1, 1], "b": [0, 1, 1, 1]}
        >>> bnfit.fit(network, records, prior=None)["b"].probs.tolist()
        [[0.75, 0.25], [0.25, 0.75]]
    """

    scheme: "Scheme" = field(kw_only=True)

    @cached_property
    def probs(self) -> Floats:
        probs = self.scheme.expand(self.block)
        probs.flags.writeable = False
        return probs

    @cached_property
    def compact(self) -> Table:
        axes = self.scheme.compact
        fitted = self.statistics, self.prior
        return Table(axes, axes.parents, self.block, *fitted, is_frozen=self.is_frozen)

    @property
    def shown(self) -> Table:
        return self.compact if self.scheme.is_shown_compact else self

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(_multiplicity=self.scheme.multiplicity, _is_linear=self.scheme.is_linear)

    def _pooled(self, counts: Floats | None) -> Floats | None:
        return None if counts is None else self.scheme.pooled(counts)

    def reported(self, blocks: Array, compact: bool) -> Floats:
        return blocks if compact else self.scheme.expand(blocks)

    def __repr__(self) -> str:
        return f"<Table P({self.name} | {', '.join(self.parents)}), {type(self.scheme).__name__}>"


def log_of_shares(counts: Floats, multiplicity: Floats | float) -> float:
    """What these counts add to a log-likelihood because tied cells share their entry."""
    return -weighted_sum(counts, np.log(np.maximum(multiplicity, 1.0)))


def _standard_errors(counts: Floats, rows: Floats) -> Floats:
    variance: Floats = np.full(counts.shape, np.inf)
    np.divide(counts * (rows - counts), rows**3, out=variance, where=rows > 0)
    return np.sqrt(variance)
