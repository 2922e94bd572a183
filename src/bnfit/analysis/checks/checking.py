"""`check`: what the records can and cannot support."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bnfit.analysis.checks.findings import Finding, Findings, graded
from bnfit.analysis.checks.identifiability import unidentified
from bnfit.analysis.checks.missingness import dependent_gaps
from bnfit.analysis.checks.residuals import line_moves, not_normal, odd_rows
from bnfit.analysis.checks.sample_size import (
    how_em_ended,
    seldom_whole,
    support_of,
    thin_rows,
    twin_causes,
)
from bnfit.analysis.validation.cross_validation import are_its_records, held_out_scores, mean_score
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import require_number, require_whole
from bnfit.families.gaussian.cpd import GaussianNode
from bnfit.learning.data.folds import deal_folds
from bnfit.learning.driver import learn
from bnfit.learning.options import history_of, recipe_of
from bnfit.learning.progress import Progress
from bnfit.model.model import Model, blocks_of, continuous_of, learned_of, parts_of
from bnfit.priors.choices import BDeu
from bnfit.records.encoded import Records

_FOLDS = 5
_SPLITS = 3
_MANY_PARENTS = 9  # with so many, records seldom show them all, and need not
_OTHER_PRIORS = "laplace", "jeffreys", BDeu(1)
_FEWEST_RECORDS = 10  # for the checks that refit to parts of them


def check(model: Model, data: Any = None, *, precision: float = 0.05, seed: int = 0) -> Findings:
    """Findings on how far a fitted model can be trusted, the weightiest first, each with a remedy.

    `precision` is the wanted half-width of a 95% interval on an entry. Given the model's own
    records, it also refits to parts of them. Other records are scored as a held-out set.
    """
    history = history_of(model)
    precision, seed = (
        require_number("precision", precision, 1e-6, 1),
        require_whole("seed", seed, 0),
    )
    frozen = history.settings.frozen
    tables = [
        each for each in (*blocks_of(model), *continuous_of(model)) if each.name not in frozen
    ]
    layout, patterns = parts_of(model)[0], learned_of(model).kept.patterns
    near_latent, nodes = layout.sharing(model.network.with_children(model.latent)), {}
    findings = [*how_em_ended(history)]
    for table in tables:
        name = table.name
        # A first step's table gains a record with each sequence, not with each row.
        is_first_step = name not in model.network.nodes
        units = float(np.asarray(table.counts).sum()) if is_first_step else history.trace.records
        nodes[name] = support_of(table, units, precision)
        findings += thin_rows(table, nodes[name], precision, layout.multiplicity_of(name), history)
        findings += () if table.states else odd_rows(table)
        if name in patterns:
            findings += twin_causes(name, model[name].parents, patterns[name])
        elif name not in near_latent and len(model[name].parents) in range(1, _MANY_PARENTS):
            findings += seldom_whole(table, history)
    measures: dict[str, Any] = {}
    with Workers() as workers, Progress() as progress:
        progress.update("Checking", 0.0)
        findings += unidentified(model, frozen, workers)
        if data is not None:
            records = recipe_of(model).read(data, workers)
            findings += dependent_gaps(records, history.settings.missing)
            for node in (each for each in tables if isinstance(each, GaussianNode)):
                findings += not_normal(node, records)
            trial = _Trials(model, records, seed, workers, measures)
            if not are_its_records(model, records, workers):
                findings += trial.on_other_records()
            else:
                findings += trial.splitting(precision, progress)
                progress.update("Trying other priors", 0.8)
                findings += trial.sensitivity(precision)
    return Findings(findings, nodes, measures)


class _Trials:
    """The checks that fit or score again. Each leaves its figures in `measures`."""

    def __init__(
        self, model: Model, records: Records, seed: int, workers: Workers, measures: dict[str, Any]
    ) -> None:
        self._model, self._records, self._seed = model, records, seed
        self._workers, self._measures = workers, measures
        self._recipe = recipe_of(model, seed=seed)

    def on_other_records(self) -> Iterator[Finding]:
        trace = history_of(self._model).trace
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
        yield from self.held_out()
        progress.update("Splitting the records", 0.5)
        yield from self.stability(precision)

    def held_out(self) -> Iterator[Finding]:
        found, weights = held_out_scores(self._recipe, self._records, _FOLDS, self._workers)
        training = mean_score(self._model, self._records, self._workers)
        held_out = float((found * weights).sum() / self._records.weights.sum())
        yield self._gap(training, held_out, f"In {_FOLDS}-fold cross-validation")

    def _gap(self, training: float, held_out: float, how: str) -> Finding:
        scores = {"training": training, "held_out": held_out, "gap": training - held_out}
        self._measures["log_likelihood"] = {
            name: value if math.isfinite(value) else None for name, value in scores.items()
        }
        if not math.isfinite(scores["gap"]):
            message = f"{how}, and some were impossible: held-out log-likelihood is minus infinity."
            return Finding("high", "held-out", None, message, "Fit with a prior.")
        # A density's logarithm depends on the units, so there a column counts as one nat.
        columns = len(self._records.columns)
        share = scores["gap"] / (
            columns if self._model.network.continuous else max(-training, 1e-9)
        )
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
            moves.append(
                self._distances(*(learn(self._recipe, half, self._workers) for half in halves))
            )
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
        recipes = (recipe_of(self._model, prior=prior, estimate="mean") for prior in _OTHER_PRIORS)
        others = (learn(recipe, self._records, self._workers) for recipe in recipes)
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
        for block in (*blocks_of(self._model), *continuous_of(self._model)):
            if (node := block.name) in self._recipe.settings.frozen:
                continue
            if block.states:
                weights = np.asarray(self._model[node].shown.counts).sum(axis=-1) + 1e-300
                by_row = np.abs(first[node].shown.probs - second[node].shown.probs).max(axis=-1)
            else:
                weights, by_row = (
                    np.asarray(block.counts) + 1e-300,
                    line_moves(block, first[node], second[node]),
                )
            distances[node] = float((by_row * weights).sum() / weights.sum())
        return distances
