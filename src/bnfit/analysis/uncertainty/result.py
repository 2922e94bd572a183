"""How sure a model's numbers are."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from bnfit.analysis.uncertainty.convergence import mixing, standardised
from bnfit.analysis.uncertainty.dirichlet import (
    beta_quantile,
    counts_of,
    credence_of,
    log_evidence,
    prior_of,
)
from bnfit.analysis.uncertainty.gibbs import Sample
from bnfit.analysis.uncertainty.normal_inverse_gamma import Normals
from bnfit.engine.continuous.moments import Parts
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import logarithms
from bnfit.errors import BnfitError, listing, require_level, require_whole
from bnfit.families.gaussian.cpd import parameters_of
from bnfit.families.kde.cpd import RowDensities
from bnfit.families.tables.scheme import in_shape, is_linear
from bnfit.families.tables.simplex import Rows
from bnfit.learning.options import history_of
from bnfit.model.inference import Inference
from bnfit.model.model import Model, Reading, blocks_of, parts_of, records_for
from bnfit.model.query import Query
from bnfit.parameters.layout import Parameters
from bnfit.priors.dirichlet import LEARNED
from bnfit.utils.arrays import Floats, Ints, starts_of

_COPIED = 2**20  # entries
_MAX_KEPT = 2**29  # numbers held at once: 4 GiB


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


class Posterior:
    """Arrays are shaped like `model[node].probs`, or with `compact=True` like its `compact` rows.

    For a Gaussian node they are shaped like its `parameters`. Intervals leave an equal chance on
    each side. A node whose counts were all observed has a closed form.
    The others are described by draws.
    """

    def __init__(
        self,
        model: Model,
        draws: int,
        seed: int,
        sample: Sample | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        self.model, self._draws, self._seed, self._sample = model, draws, seed, sample
        self._layout, _ = parts_of(model)
        self._frozen = set(history_of(model).settings.frozen)
        self._spans = sampled_spans(model, only)

    def is_exact(self, node: str) -> bool:
        return self._owner(node) not in self._spans

    def dirichlet(self, node: str) -> Floats:
        """The parameters of each compact row's Dirichlet, which for two states is a Beta."""
        if self._is_gaussian(node):
            raise BnfitError(f"{node!r} is Gaussian, and has no Dirichlet. Use interval or draws.")
        if self._owner(node) in self._frozen or not self.is_exact(node):
            why = "it is frozen" if self.is_exact(node) else "what is hidden makes it a mixture"
            raise BnfitError(f"The posterior of {node!r} is no Dirichlet: {why}. Use draws.")
        table = self.model[node].compact
        return (counts_of(table) + prior_of(table)) * credence_of(table)

    def mean(self, node: str, *, compact: bool = False) -> Floats:
        if normals := self._normals(node):
            return normals.mean()
        if not self._has_betas(node, compact):
            return np.asarray(self.draws(node, compact=compact).mean(axis=0))
        own, rest = self._betas(node)
        return in_shape(self.model[node], own / (own + rest), compact)

    def std(self, node: str, *, compact: bool = False) -> Floats:
        if normals := self._normals(node):
            return normals.std()
        if not self._has_betas(node, compact):
            draws = self.draws(node, compact=compact)
            return np.asarray((draws - draws[0]).std(axis=0))
        own, rest = self._betas(node)
        variance = own / (own + rest) * rest / (own + rest) / (own + rest + 1.0)
        return in_shape(self.model[node], np.sqrt(variance), compact)

    def interval(
        self, node: str, level: float = 0.95, *, compact: bool = False
    ) -> tuple[Floats, Floats]:
        tails = require_level(level)
        if normals := self._normals(node):
            return normals.quantile(tails[0]), normals.quantile(tails[1])
        if not self._has_betas(node, compact):
            low, high = np.quantile(self.draws(node, compact=compact), tails, axis=0)
            return low, high
        own, rest = self._betas(node)
        low, high = (
            in_shape(self.model[node], beta_quantile(own, rest, tail), compact) for tail in tails
        )
        return low, high

    def draws(self, node: str, *, compact: bool = False) -> Floats:
        """(draws, *shape). The draws of different nodes at one position belong together."""
        table = self.model[node]
        if self._is_gaussian(node):
            return parameters_of(self._drawn_lines(self._owner(node)))
        require_room(self._draws, 0 if compact else table.probs.size)
        return in_shape(table, self._draws_and_logs(self._owner(node))[0], compact)

    def rhat(self, node: str) -> Floats:
        """By compact entry: near 1 where the chains agree. Above 1.05, ask for more draws."""
        return self._diagnostic(node, 0, 1.0)

    def ess(self, node: str) -> Floats:
        """By compact entry: how many independent draws these are worth."""
        return self._diagnostic(node, 1, self._draws)

    def query(
        self,
        target: str | Sequence[str],
        given: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> dict[Any, Estimate]:
        """As `Model.query`, with the mean and interval of each probability over the draws."""
        tails = require_level(level)
        question = Query(self._layout, target, given)
        answers = question.answer(
            self._parameters(
                self.model.network.with_ancestors(question.nodes), np.arange(self._draws)
            )
        )
        columns = answers.mean(axis=0), *np.quantile(answers, tails, axis=0)
        return dict(zip(question.keys, map(Estimate, *np.array(columns).tolist()), strict=True))

    def impute(self, data: Any, draws: int = 20, **reading: Unpack[Reading]) -> list[Any]:
        """Copies of `data` for multiple imputation, each filled under its own draw of the numbers.

        Unlike those of `Model.impute`, they also differ by all that the records leave unknown.
        """
        if require_whole("draws", draws, 1) > self._draws:
            raise BnfitError(f"{draws:,} copies need a posterior of as many draws.")
        chosen = np.linspace(0, self._draws - 1, draws).round().astype(int)
        rng = np.random.default_rng(self._seed)
        with Workers() as workers:
            records = records_for(self.model, data, workers, reading)
            return [
                records.filled(Inference(self._layout, parameters, workers).drawn(records, rng))
                for parameters, _ in self._parameters(self.model.network.tables, chosen)
            ]

    def log_marginal_likelihood(self) -> float:
        """The log-probability of the records, in their order, with the tables integrated out."""
        history = history_of(self.model)
        tables = blocks_of(self.model)
        if self.model.network.continuous:
            raise BnfitError(
                "The marginal likelihood needs a prior that was fixed beforehand, and a continuous "
                "node's takes its scale from the records. Use bnfit.compare."
            )
        if history.inexact or (history.settings.missing == "available" and history.census.gaps):
            raise BnfitError("The marginal likelihood needs complete records. Use bnfit.compare.")
        if any(table.prior and table.prior.kind in LEARNED for table in tables):
            raise BnfitError(
                "The marginal likelihood needs a prior that was fixed beforehand, and this one "
                "was learned from the records. Fit with prior=BDeu(ess), or use bnfit.compare."
            )
        counts = self._layout.join({table.name: counts_of(table) for table in tables})
        return sum(map(log_evidence, tables)) + self._layout.log_of_shares(counts)

    def _parameters(
        self, tables: Sequence[str], chosen: Ints
    ) -> Iterator[tuple[Parameters, Floats]]:
        """These draws of these tables. A kernel density is redrawn by the Bayesian bootstrap."""
        layout, (probs, lines, densities) = parts_of(self.model)
        probs, lines, logs = probs.copy(), lines.copy(), logarithms(probs)
        forms = [layout.lines.forms[name] for name in layout.lines.owners(tables)]
        entries = np.flatnonzero(layout.mask(tables))
        require_room(2 * self._draws, len(entries) + int(layout.lines.mask(tables).sum()))
        drawn = self._entries(layout.owners(tables), chosen, len(entries))
        drawn_lines = {at.name: self._drawn_lines(at.name) for at in forms if not at.is_density}
        free = (each.name for each in forms if each.is_density and each.name not in self._frozen)
        addresses = [address for name in free for address in layout.lines.addresses(name)]
        rng = np.random.default_rng([self._seed, layout.size + layout.lines.size])
        for draw in chosen:
            probs[entries], logs[entries] = next(drawn)
            for name, block in drawn_lines.items():
                lines[layout.lines.span(name)] = block[draw].ravel()
            redrawn = {address: densities[address].bootstrapped(rng) for address in addresses}
            layout.lines.put_densities(redrawn, lines)
            yield Parameters(probs, lines, RowDensities(densities | redrawn)), logs

    def _entries(self, owners: Sequence[str], chosen: Ints, size: int) -> Iterator[Floats]:
        """Each draw's probabilities over their logarithms. Few draws are copied at a time."""
        blocks = [(*self._draws_and_logs(at), self.model[at].compact.probs > 0) for at in owners]
        for some in np.array_split(chosen, min(len(chosen), len(chosen) * size // _COPIED + 1)):
            both, first = np.empty((len(some), 2, size)), 0
            for draws, logs, is_possible in blocks:
                part = both[..., first : (first := first + is_possible.size)]
                part[:, 0] = draws[some].reshape(len(some), -1)
                if logs is None:  # a draw that underflowed to 0 must not rule evidence out
                    floor = np.where(is_possible.ravel(), np.finfo(float).smallest_subnormal, 0.0)
                    part[:, 1] = logarithms(np.maximum(part[:, 0], floor))
                else:
                    part[:, 1] = logs[some].reshape(len(some), -1)
            yield from both

    def _owner(self, node: str) -> str:
        return self._layout.owner[self.model.network.find_table(node)]

    def _has_betas(self, node: str, compact: bool) -> bool:
        is_dirichlet = self._is_conjugate(node) and not self._is_gaussian(node)
        return is_dirichlet and (compact or is_linear(self.model[node]))

    def _is_conjugate(self, node: str) -> bool:
        return self.is_exact(node) and self._owner(node) not in self._frozen

    def _is_gaussian(self, node: str) -> bool:
        form = self._layout.lines.forms.get(self._owner(node))
        if form is not None and form.is_density:
            raise no_parameters(node)
        return form is not None

    def _normals(self, node: str) -> Normals | None:
        if not (self._is_gaussian(node) and self._is_conjugate(node)):
            return None
        return Normals(self.model[node].moments, self.model[node].prior)

    def _rng(self, owner: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, self._layout.place(owner)[0].start])

    def _drawn_lines(self, owner: str) -> Floats:
        lines = self.model[owner].lines
        require_room(self._draws, lines.size)
        if normals := self._normals(owner):
            return normals.draw(self._rng(owner), (self._draws,))
        if owner in self._frozen:
            return np.broadcast_to(lines, (self._draws, *lines.shape))
        return self._sampled(owner).reshape(-1, *lines.shape)[: self._draws]

    def _betas(self, node: str) -> tuple[Floats, Floats]:
        own = self.dirichlet(node)
        return own, np.maximum(own.sum(axis=-1, keepdims=True) - own, 0.0)

    def _draws_and_logs(self, owner: str) -> tuple[Floats, Floats | None]:
        probs = self.model[owner].compact.probs
        shape = (self._draws, *probs.shape)
        require_room(self._draws, probs.size)
        if owner in self._frozen:
            return np.broadcast_to(probs, shape), None
        if owner in self._spans:
            return self._sampled(owner).reshape(-1, *probs.shape)[: self._draws], None
        rows = Rows(np.full(probs.size // probs.shape[-1], probs.shape[-1]))
        flat = np.broadcast_to(self.dirichlet(owner).ravel(), (self._draws, probs.size))
        draws, logs = rows.drawn(flat, self._rng(owner))
        return draws.reshape(shape), logs.reshape(shape)

    def _diagnostic(self, node: str, which: int, if_exact: float) -> Floats:
        found = np.full(self._layout.place(self._owner(node))[1], float(if_exact))
        if not self.is_exact(node):
            drawn = self._sampled(node)
            if self._is_gaussian(node):
                drawn = standardised(drawn, self.model[node].lines)
            found.flat[:] = mixing(drawn)[which]
        if self._is_gaussian(node):
            line = Parts.of(found)
            return np.concatenate([line.centre[..., -1:], line.slopes, found[..., :1]], axis=-1)
        return found

    def _sampled(self, node: str) -> Floats:
        """(draws of a chain, chains, entries)."""
        if self._sample is None:
            raise needs_records([node])
        return self._sample.draws[..., self._spans[self._owner(node)]]

    def __repr__(self) -> str:
        if self._sample is None:
            return "<Posterior in closed form>"
        rhat, ess = self._sample.rhat.max(initial=1.0), self._sample.ess.min(initial=self._draws)
        return f"<Posterior of {self._draws:,} draws: R-hat up to {rhat:.3f}, ESS from {ess:.0f}>"


def sampled_nodes(model: Model) -> list[str]:
    history = history_of(model)
    forms = parts_of(model)[0].lines.forms
    held = {*history.settings.frozen, *(name for name, form in forms.items() if form.is_density)}
    return [node for node in history.inexact if node not in held]


def sampled_spans(model: Model, only: Collection[str] | None = None) -> dict[str, slice]:
    """Where each sampled block lies in a draw."""
    layout = parts_of(model)[0]
    nodes = [node for node in sampled_nodes(model) if only is None or node in only]
    owners = [*layout.owners(nodes), *layout.lines.owners(nodes)]
    starts = starts_of([math.prod(layout.place(name)[1]) for name in owners]).tolist()
    return dict(zip(owners, map(slice, starts, starts[1:]), strict=True))


def no_parameters(node: str) -> BnfitError:
    return BnfitError(
        f"{node!r} is a kernel density, and has no parameters to put intervals on. A posterior's "
        "query gives them for its mean and its quantiles."
    )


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
