"""How sure a model's numbers are."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from bnfit.analysis.uncertainty.convergence import mixing
from bnfit.analysis.uncertainty.gibbs import Sample
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Values
from bnfit.errors import BnfitError, listing, require_level, require_whole
from bnfit.families.protocol.cpd import Cpd, Draws, Marginals
from bnfit.model.inference import Inference
from bnfit.model.model import Model, Reading, fitted, records_for
from bnfit.model.query import Query
from bnfit.utils.arrays import Array, Floats, Ints, starts_of

_COPIED, _MOST_COPIES = 2**20, 64  # entries, and draws, at a time
_MAX_KEPT = 2**29  # numbers held at once: 4 GiB


class Estimate(NamedTuple):
    """A posterior mean and its credible interval, from `Posterior.query`.

    Attributes:
        mean: The mean over the draws.
        low: The interval's lower end.
        high: Its upper end.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> found = bnfit.posterior(bnfit.fit("late", records, prior="laplace"))
        >>> mean, low, high = found.query("late")["yes"]
        >>> low < mean < high, round(mean, 1)
        (True, 0.3)
    """

    mean: float
    low: float
    high: float


class Posterior:
    """The posterior of a model's parameters, from `posterior`.

    Arrays are shaped like `model[node].probs`, or with `compact=True` like its `compact` rows. For
    a continuous node they are shaped like its `parameters`. A node whose counts were all observed
    has a closed form, and the others are described by draws.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> found = bnfit.posterior(bnfit.fit("late", records, prior="laplace"))
        >>> low, high = found.interval("late", level=0.9)
        >>> low.round(2).tolist(), high.round(2).tolist()
        ([0.34, 0.08], [0.92, 0.66])
    """

    def __init__(
        self,
        model: Model,
        draws: int,
        seed: int,
        sample: Sample | None = None,
        spans: Mapping[str, slice] | None = None,
    ) -> None:
        self.model, self._draws, self._seed, self._sample = model, draws, seed, sample
        self._layout, self._spans = model.state.layout, spans or sampled_spans(model)

    def is_exact(self, node: str) -> bool:
        """Whether a node's posterior has a closed form.

        Args:
            node: A node's name.

        Returns:
            False if it is described by Gibbs draws.
        """
        return self._owner(node) not in self._spans

    def dirichlet(self, node: str) -> Floats:
        """The parameters of each row's Dirichlet posterior, which for two states is a Beta.

        Args:
            node: A discrete node that is not frozen, and whose posterior has a closed form.

        Returns:
            An array shaped like the node's compact rows; for a plain table, like `probs`.
        """
        if (cpd := self.model[node]).states and not self._is_conjugate(cpd):
            why = "it is frozen" if self.is_exact(node) else "what is hidden makes it a mixture"
            raise BnfitError(f"The posterior of {node!r} is no Dirichlet: {why}. Use draws.")
        return cpd.dirichlet()

    def mean(self, node: str, *, compact: bool = False) -> Floats:
        """The posterior mean of each entry.

        Args:
            node: A node's name.
            compact: Describe the node's `compact` rows rather than its full table.

        Returns:
            An array shaped like `model[node].probs`.
        """
        exact = self._marginals(node, compact)
        return exact.mean() if exact else np.asarray(self.draws(node, compact=compact).mean(axis=0))

    def std(self, node: str, *, compact: bool = False) -> Floats:
        """The posterior standard deviation of each entry.

        Args:
            node: A node's name.
            compact: Describe the node's `compact` rows rather than its full table.

        Returns:
            An array shaped like `model[node].probs`.
        """
        if exact := self._marginals(node, compact):
            return exact.std()
        draws = self.draws(node, compact=compact)
        return np.asarray((draws - draws[0]).std(axis=0))

    def interval(
        self, node: str, level: float = 0.95, *, compact: bool = False
    ) -> tuple[Floats, Floats]:
        """An equal-tailed credible interval for each entry.

        Args:
            node: A node's name.
            level: The coverage, between 0 and 1.
            compact: Describe the node's `compact` rows rather than its full table.

        Returns:
            The arrays `(low, high)`, each shaped like `model[node].probs`.
        """
        tails = require_level(level)
        if exact := self._marginals(node, compact):
            return exact.quantile(tails[0]), exact.quantile(tails[1])
        low, high = np.quantile(self.draws(node, compact=compact), tails, axis=0)
        return low, high

    def draws(self, node: str, *, compact: bool = False) -> Floats:
        """Draws of a node's parameters. Draw i of all the nodes is one joint sample.

        Args:
            node: A node's name.
            compact: Describe the node's `compact` rows rather than its full table.

        Returns:
            An array of shape `(draws, *model[node].probs.shape)`.
        """
        cpd = self.model[node]
        own = cpd.reported(cpd.block, compact)
        require_room(self._draws, own.size)
        if cpd.is_frozen:
            return np.broadcast_to(own, (self._draws, *own.shape))
        drawn = self._draws_of(self._owner(node))[np.arange(self._draws)]
        return cpd.reported(self._layout.family(cpd.name).from_draw(drawn), compact)

    def rhat(self, node: str) -> Floats:
        """Split R-hat: near 1 where the chains agree. Above 1.05, ask for more draws.

        Args:
            node: A node's name.

        Returns:
            An array shaped like the node's compact rows. It is 1 for a closed form.
        """
        return self._diagnostic(self.model[node], 0, 1.0)

    def ess(self, node: str) -> Floats:
        """The effective sample size: how many independent draws these are worth.

        Args:
            node: A node's name.

        Returns:
            An array shaped like the node's compact rows. It is `draws` for a closed form.
        """
        return self._diagnostic(self.model[node], 1, self._draws)

    def query(
        self,
        target: str | Sequence[str],
        given: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> dict[Any, Estimate]:
        """As `Model.query`, with the mean and credible interval of each answer over the draws.

        Args:
            target: A node, or a list of discrete nodes for their joint distribution.
            given: The evidence, as a dict of values by node.
            level: The coverage, between 0 and 1.

        Returns:
            A dict with the keys of `Model.query`, and an `Estimate` for each.
        """
        tails, query = require_level(level), Query(self._layout, target, given)
        tables = self.model.network.with_ancestors(query.nodes)
        answers = np.array([*map(query.answer, self._values(tables, np.arange(self._draws)))])
        columns = answers.mean(axis=0), *np.quantile(answers, tails, axis=0)
        return dict(zip(query.keys, map(Estimate, *np.array(columns).tolist()), strict=True))

    def impute(self, data: Any, draws: int = 20, **reading: Unpack[Reading]) -> list[Any]:
        """Multiple imputation, with each copy filled under its own draw of the parameters.

        Unlike those of `Model.impute`, the copies also reflect the uncertainty of the parameters.

        Args:
            data: A path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts.
            draws: How many copies to make, at most the posterior's number of draws.
            **reading: `latent`, `unknown`, `sequence` and `time`, as for `Model.log_likelihood`.

        Returns:
            A list of `draws` completed copies of `data`.
        """
        if require_whole("draws", draws, 1) > self._draws:
            raise BnfitError(f"{draws:,} copies need a posterior of as many draws.")
        chosen = np.linspace(0, self._draws - 1, draws).round().astype(int)
        rng = np.random.default_rng(self._seed)
        with Workers() as workers:
            records = records_for(self.model, data, workers, reading)
            return [
                records.filled(Inference(self._layout, values, workers).drawn(records, rng))
                for values in self._values(self.model.network.tables, chosen)
            ]

    def log_marginal_likelihood(self) -> float:
        """The log-probability of the records, in their order, with the tables integrated out.

        It needs complete records, discrete nodes and a prior that was not learned.

        Returns:
            The natural logarithm, as a float.
        """
        history = fitted(self.model).history
        if history.inexact or (history.settings.missing == "available" and history.census.gaps):
            raise BnfitError("The marginal likelihood needs complete records. Use bnfit.compare.")
        return sum(cpd.log_evidence() for cpd in self.model.state.blocks()[::-1])

    def _values(self, tables: Sequence[str], chosen: Ints) -> Iterator[Values]:
        """Under these draws of these tables. Few draws are copied at a time."""
        layout = self._layout
        owners = [name for name in layout.owners(tables) if not self.model[name].is_frozen]
        require_room(2 * self._draws, sum(self.model[name].block.size for name in owners))
        draws = {name: self._draws_of(name) for name in owners}
        fits = self.model.state.as_draw()
        step = min(_COPIED // layout.size + 1, _MOST_COPIES)
        for some in np.split(chosen, range(step, len(chosen), step)):
            flats = [np.tile(own, (len(some), 1)) for own in fits]
            for name, drawn in draws.items():
                span = layout.family(name).parameters.span(name)
                flats[layout.position[name]][:, span] = drawn[some].reshape(len(some), -1)
            yield from (layout.evaluate(draw)[1] for draw in zip(*flats, strict=True))

    def _owner(self, node: str) -> str:
        return self._layout.owner[self.model.network.find_table(node)]

    def _is_conjugate(self, cpd: Cpd) -> bool:
        return self.is_exact(cpd.name) and not cpd.is_frozen

    def _marginals(self, node: str, compact: bool) -> Marginals | None:
        return cpd.marginals(compact) if self._is_conjugate(cpd := self.model[node]) else None

    def _draws_of(self, owner: str) -> Draws:
        cpd, layout = self.model[owner], self._layout
        if owner in self._spans:
            return self._sampled(owner).reshape(-1, *cpd.block.shape)
        before = sum(cpds.parameters.size for cpds in layout.families[: layout.position[owner]])
        start = before + layout.family(owner).parameters.span(owner).start
        return cpd.posterior_draws(np.random.default_rng([self._seed, start]), self._draws)

    def _diagnostic(self, cpd: Cpd, which: int, if_exact: float) -> Floats:
        found = np.full(cpd.reported(cpd.block, True).shape, float(if_exact))
        if not self.is_exact(cpd.name):
            blocks = self._layout.family(cpd.name).from_draw(self._sampled(cpd.name))
            numbers = cpd.standardised(blocks)
            found.flat[:] = mixing(numbers.reshape(*numbers.shape[:2], -1))[which]
        return found

    def _sampled(self, node: str) -> Array:
        """(draws of a chain, chains, *block)."""
        if self._sample is None:
            raise needs_records([node])
        draws = self._sample.draws[..., self._spans[self._owner(node)]]
        return draws.reshape(*draws.shape[:2], *self.model[node].block.shape)

    def __repr__(self) -> str:
        if self._sample is None:
            return "<Posterior in closed form>"
        rhat, ess = self._sample.rhat.max(initial=1.0), self._sample.ess.min(initial=self._draws)
        return f"<Posterior of {self._draws:,} draws: R-hat up to {rhat:.3f}, ESS from {ess:.0f}>"


def sampled_nodes(model: Model) -> list[str]:
    cpds = map(model.state.cpd, fitted(model).history.inexact)
    return [cpd.name for cpd in cpds if cpd.is_parametric and not cpd.is_frozen]


def sampled_spans(model: Model, only: str | None = None) -> dict[str, slice]:
    """Where each sampled block lies in a draw."""
    layout = model.state.layout
    owners = layout.owners(node for node in sampled_nodes(model) if only in (None, node))
    sizes = [math.prod(layout.family(at).parameters.shapes[at]) for at in owners]
    starts = starts_of(sizes).tolist()
    return dict(zip(owners, map(slice, starts, starts[1:]), strict=True))


def require_room(draws: int, entries: int) -> None:
    if draws * entries > _MAX_KEPT:
        raise BnfitError(
            f"Draws of {entries:,} entries would take {8 * draws * entries / 1e9:.3g} GB, and the "
            f"limit is {8 * _MAX_KEPT / 1e9:.1f} GB. Ask for fewer draws."
        )


def needs_records(nodes: Sequence[str]) -> BnfitError:
    return BnfitError(
        f"The counts of {listing(nodes)} are partly expected, not observed, and would give "
        "intervals that are too narrow. Pass the records too: posterior(model, data)."
    )
