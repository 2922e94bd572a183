"""Carry out a recipe: choose the priors, climb, and make the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bnfit.engine.e_step import EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, ConvergenceWarning, Interrupted, warn
from bnfit.learning.data.dataset import Dataset, InMemoryDataset
from bnfit.learning.data.folds import require_folds
from bnfit.learning.data.missing import Margins
from bnfit.learning.data.statistics import Fold, RecordSelection
from bnfit.learning.data.stored_statistics import Past
from bnfit.learning.em.runner import Climber, Priors, Summit
from bnfit.learning.em.subsample import first_climb
from bnfit.learning.options import Recipe, history_of
from bnfit.learning.prior_selection import at_strength, first_priors, learned_priors, normal_priors
from bnfit.learning.progress import Progress
from bnfit.learning.rare_rows import pooled_rows
from bnfit.model.extra_statistics import Kept, distinct
from bnfit.model.history import History
from bnfit.model.model import Learned, Model
from bnfit.priors.dirichlet import Dirichlet
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Floats, summed

_CV_FOLDS = 5
_CV_STRENGTHS = 2.0 ** np.arange(7, -7, -1)


def learn(
    recipe: Recipe,
    records: Records | Dataset,
    workers: Workers,
    progress: Progress | None = None,
    pasts: Sequence[Past] = (),
) -> Model:
    """From these records, and from the statistics of past fits."""
    dataset = InMemoryDataset(records, workers) if isinstance(records, Records) else records
    settings = recipe.settings
    margins = Margins.total(dataset.each(Margins.of)) if settings.missing == "mode" else None

    def run(
        recipe: Recipe, tie_rows: Mapping[str, Any], unpooled: Mapping[str, Floats] = {}
    ) -> Model:
        selection = RecordSelection(settings.missing, settings.approximate, margins, tie_rows)
        climber = Climber(recipe, dataset, selection, workers, progress or Progress(), pasts)
        try:
            return _model(climber, _summit(climber), pasts, unpooled)
        except KeyboardInterrupt:
            if (summit := climber.so_far()) is None:
                raise
            raise Interrupted(_model(climber, summit, pasts, unpooled)) from None

    model = run(*pooled_rows(recipe, run))
    if not history_of(model).trace.converged:
        warn(recipe.unconverged, ConvergenceWarning)
    return model


def _summit(climber: Climber) -> Summit:
    """A prior is learned under a weak one and then held still, so that EM has one objective."""
    recipe, layout = climber.recipe, climber.layout
    tables = first_priors(recipe, layout)
    lines = normal_priors(recipe, layout, climber.observed.moments, climber.usual)
    auto = [name for name, prior in tables.items() if prior.kind == "auto"]
    validated = [
        at for at, prior in tables.items() if prior.kind == "cv" and prior.strength is None
    ]
    # Where no record shows a whole family, the first scale is a mere share of the column's spread.
    rescaled = [
        name
        for name, prior in lines.items()
        if prior.kind == "auto"
        or (prior.kind == "weak" and not layout.lines.part(climber.observed.moments, name).any())
    ]
    if not (auto or validated or rescaled):
        return first_climb(climber, Priors(tables, lines), rough=False)
    rough = first_climb(climber, Priors(tables, lines), rough=True)
    counts, moments, _ = rough.statistics
    whole = climber.inexact_tables(rough.statistics)
    tables = tables | learned_priors(layout, auto, counts, whole, climber.workers)
    again = normal_priors(recipe, layout, moments, climber.usual)
    lines = lines | {name: again[name] for name in rescaled}
    if validated:
        tables |= _cross_validated(climber, validated, Priors(tables, lines), rough)
    summit = climber.climb(Priors(tables, lines), rough)
    return summit._replace(trace=replace(summit.trace, restarts=rough.trace.restarts))


def _model(
    climber: Climber, summit: Summit, pasts: Sequence[Past], unpooled: Mapping[str, Floats]
) -> Model:
    recipe, totals = climber.recipe, climber.share.totals
    inferred = tuple(dict.fromkeys((*totals.summary.inferred, *recipe.network.undecided)))
    history = History(
        recipe.settings,
        replace(totals.summary, inferred=inferred),
        summit.trace,
        climber.inexact_tables(summit.statistics),
        sum(history_of(past.model).stages for past in pasts) + (len(pasts) < 2),
    )
    counts, moments, point_weights = summit.statistics
    moments = moments + summed(climber.point_rows, point_weights, len(moments))
    kept = Kept({at: distinct(parts) for at, parts in climber.share.patterns.items()}, unpooled)
    learned = Learned(counts, moments, totals.columns, *summit.priors, kept, history)
    return Model(climber.layout, summit.parameters, learned)


def _cross_validated(
    climber: Climber, nodes: Sequence[str], priors: Priors, start: Summit
) -> dict[str, Dirichlet]:
    """One strength for all these nodes: that under which held-out records score best."""
    recipe, layout, workers = climber.recipe, climber.layout, climber.workers
    totals = climber.share.totals
    require_folds(max(totals.units, totals.summary.sequences or totals.summary.rows), _CV_FOLDS)

    def candidate(strength: float) -> dict[str, Dirichlet]:
        return {at: at_strength(strength, layout, at, recipe.settings.estimate) for at in nodes}

    scores = np.zeros(len(_CV_STRENGTHS))
    for number in range(_CV_FOLDS):
        selection = climber.selection._replace(fold=Fold(recipe.seed, _CV_FOLDS, number, False))
        training = Climber(recipe, climber.dataset, selection, workers, climber.progress)
        selection = selection._replace(
            missing="em", fold=Fold(recipe.seed, _CV_FOLDS, number, True)
        )
        _, held, remote = climber.dataset.gather(selection)
        testing = EStep(held.compiled, workers, remote)
        for position, strength in enumerate(_CV_STRENGTHS):
            tables = {**priors.tables, **candidate(strength)}
            parameters = training.climb(priors._replace(tables=tables), start).parameters
            scores[position] += testing.expect(layout.values(parameters)).log_likelihood
    if not np.isfinite(scores).any():
        raise BnfitError(
            "Cross-validation cannot choose a strength: some held-out record is impossible under "
            "the nodes that have no prior. Give those nodes a prior."
        )
    return candidate(float(_CV_STRENGTHS[scores.argmax()]))
