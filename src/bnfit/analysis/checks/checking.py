"""`check`: what the records can and cannot support."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bnfit.analysis.checks.findings import Findings
from bnfit.analysis.checks.identifiability import unidentified
from bnfit.analysis.checks.missingness import dependent_gaps
from bnfit.analysis.checks.sample_size import how_em_ended, rarely_complete, support_of, thin_rows
from bnfit.analysis.own_records import are_its_records
from bnfit.analysis.validation.cross_validation import held_out_scores, mean_score
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import require_number, require_whole
from bnfit.families.protocol.cpd import CompleteRecords, Cpd
from bnfit.families.protocol.findings import Finding, graded
from bnfit.learning.data.folds import deal_folds
from bnfit.learning.driver import learn
from bnfit.learning.options import FitOptions
from bnfit.learning.progress import Progress
from bnfit.model.model import Model, fitted
from bnfit.priors.choices import BDeu
from bnfit.records.encoded import Records

_FOLDS = 5
_SPLITS = 3
_MANY_PARENTS = 9  # with so many, they are seldom all observed, and need not be
_OTHER_PRIORS = "laplace", "jeffreys", BDeu(1)
_FEWEST_RECORDS = 10  # for the checks that refit to subsets of them


def check(model: Model, data: Any = None, *, precision: float = 0.05, seed: int = 0) -> Findings:
    """Diagnose how far a fitted model can be trusted.

    Args:
        model: A fitted model.
        data: The model's own records, for the checks that refit to subsets of them. Other records
            are scored as a held-out set.
        precision: The wanted half-width of a 95% interval on an entry.
        seed: For the random splits.

    Returns:
        `Findings`, the most serious first, each with a remedy.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> model = bnfit.fit("late", records, prior="none")
        >>> finding = bnfit.check(model)[0]
        >>> finding.severity, finding.kind, finding.node
        ('high', 'thin-rows', 'late')
    """
    history = fitted(model).history
    precision = require_number("precision", precision, 1e-6, 1)
    seed, free = require_whole("seed", seed, 0), model.state.free()
    near_latent, nodes = model.state.layout.sharing(model.network.with_children(model.latent)), {}
    findings = [*how_em_ended(history)]
    for cpd in free:
        name, rows = cpd.name, cpd.compact
        # A first step's table gains a record with each sequence, not with each row.
        is_first_step = name not in model.network.nodes
        units = float(np.asarray(rows.counts).sum()) if is_first_step else history.trace.records
        nodes[name] = support_of(rows, units, precision)
        findings += thin_rows(rows, nodes[name], precision, history)
        findings += cpd.findings(nodes[name].typical_error)
        if name not in near_latent and len(cpd.parents) in range(1, _MANY_PARENTS):
            findings += () if cpd.has_hidden_parts else rarely_complete(rows, history)
    measures: dict[str, Any] = {}
    with Workers() as workers, Progress() as progress:
        progress.update("Checking", 0.0)
        findings += unidentified(model, workers)
        if data is not None:
            records = FitOptions.of(model).read(data, workers)
            findings += dependent_gaps(records, history.settings.missing)
            for cpd in (cpd for cpd in free if not cpd.states):
                if all(name in model.network.nodes for name in (*cpd.parents, cpd.name)):
                    findings += cpd.misfits(_complete(cpd, records))
            trial = _Trials(model, records, seed, workers, measures)
            if not are_its_records(model, records, workers):
                findings += trial.on_other_records()
            else:
                findings += trial.splitting(precision, progress)
                progress.update("Trying other priors", 0.8)
                findings += trial.sensitivity(precision)
    return Findings(findings, nodes, measures)


def _complete(cpd: Cpd, records: Records) -> CompleteRecords:
    network, (codes, numbers) = records.network, records.cells
    measured = (name for name in (*cpd.parents, cpd.name) if name not in cpd.axes.parents)
    states = codes[[*map(network.nodes.index, cpd.axes.parents)]]
    values = numbers[[*map(network.continuous.index, measured)]]
    is_complete = (states >= 0).all(axis=0) & ~np.isnan(values).any(axis=0)
    return CompleteRecords(
        states[:, is_complete], values[:, is_complete], records.weights[is_complete]
    )


class _Trials:
    """The checks that fit or score again. Each leaves its figures in `measures`."""

    def __init__(
        self, model: Model, records: Records, seed: int, workers: Workers, measures: dict[str, Any]
    ) -> None:
        self._model, self._records, self._seed = model, records, seed
        self._workers, self._measures = workers, measures
        self._options = FitOptions.of(model, seed=seed)

    def on_other_records(self) -> Iterator[Finding]:
        trace = fitted(self._model).history.trace
        if trace.records and self._records.weights.any():
            held_out = mean_score(self._model, self._records, self._workers)
            how = "These are not the model's own records, so they were scored as a held-out set"
            yield self._gap(trace.log_likelihood / trace.records, held_out, how)

    def splitting(self, precision: float, progress: Progress) -> Iterator[Finding]:
        if self._records.unit_weights.sum() < _FEWEST_RECORDS:
            units = "records" if self._records.sequences is None else "sequences"
            message = f"Held-out scores and stability take {_FEWEST_RECORDS} {units} to check."
            yield Finding("low", "splits-unchecked", None, message, f"Score other {units}.", 0.0)
            return
        progress.update("Cross-validating", 0.1)
        found, weights = held_out_scores(self._options, self._records, _FOLDS, self._workers)
        training = mean_score(self._model, self._records, self._workers)
        held_out = float((found * weights).sum() / self._records.weights.sum())
        yield self._gap(training, held_out, f"In {_FOLDS}-fold cross-validation")
        progress.update("Splitting the records", 0.5)
        yield from self.stability(precision)

    def _gap(self, training: float, held_out: float, how: str) -> Finding:
        scores = {"training": training, "held_out": held_out, "gap": training - held_out}
        self._measures["log_likelihood"] = {
            name: value if math.isfinite(value) else None for name, value in scores.items()
        }
        if not math.isfinite(scores["gap"]):
            message = f"{how}, and some were impossible: held-out log-likelihood is minus infinity."
            return Finding("high", "held-out", None, message, "Fit with a prior.")
        # A density's logarithm depends on the units, so there a column counts as one nat.
        scale = len(self._records.columns) if self._model.network.continuous else -training
        share = scores["gap"] / max(scale, 1e-9)
        severity = graded(share, 0.05, 0.15)
        return Finding(
            severity,
            "held-out",
            None,
            f"{how}: a held-out record's log-likelihood is {held_out:.4g}, against {training:.4g} "
            f"in training, a gap of {scores['gap']:.2g}.",
            "None needed; quote the held-out figure."
            if severity == "low"
            else "It fits noise. Use fewer edges or states, or a stronger prior; see compare.",
            max(share, 0.0),
        )

    def stability(self, precision: float) -> Iterator[Finding]:
        rng, moves = np.random.default_rng(self._seed), []
        for _ in range(_SPLITS):
            halves = map(self._records.reweighted, deal_folds(self._records.unit_weights, 2, rng))
            fits = (learn(self._options, half, self._workers) for half in halves)
            moves.append(self._distances(*fits))
        found = {node: float(np.mean([each[node] for each in moves])) for node in moves[0]}
        self._measures["split_difference"] = found
        for node, distance in found.items():
            if distance >= 2 * precision:
                yield Finding(
                    graded(distance, 2 * precision, 4 * precision),
                    "unstable",
                    node,
                    f"{node} is unstable: fitted to two random halves of the records, a typical "
                    f"row differs by {distance:.2f} in probability.",
                    "Collect more records, or give it fewer parents or states.",
                    distance / 2,
                )

    def sensitivity(self, precision: float) -> Iterator[Finding]:
        fits = (FitOptions.of(self._model, prior=prior, estimate="mean") for prior in _OTHER_PRIORS)
        others = (learn(each, self._records, self._workers) for each in fits)
        moves = [self._distances(self._model, other) for other in others]
        found = {node: max(each[node] for each in moves) for node in moves[0]}
        self._measures["prior_sensitivity"] = found
        for node, distance in found.items():
            if distance >= precision:
                yield Finding(
                    graded(distance, 2 * precision, 4 * precision),
                    "prior-sensitive",
                    node,
                    f"{node} is sensitive to the prior: under Laplace, Jeffreys or BDeu(1), a "
                    f"typical row moves by up to {distance:.2f}.",
                    "Choose the prior with compare, and say which you used.",
                    distance,
                )

    def _distances(self, first: Model, second: Model) -> dict[str, float]:
        """The largest difference in a row, averaged by the records that fall in each row."""
        distances = {}
        for cpd in self._model.state.free():
            node, weights = cpd.name, np.asarray(cpd.numbers().records) + 1e-300
            by_row = cpd.distance(first[node], second[node]).ravel()
            distances[node] = float((by_row * weights).sum() / weights.sum())
        return distances
