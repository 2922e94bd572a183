"""Choose the priors. A learned one starts weak and is then held still, so EM has one objective."""

from collections.abc import Mapping

import numpy as np

from bnfit.engine.e_step import EStep
from bnfit.errors import BnfitError
from bnfit.families.protocol.cpd import Prior
from bnfit.learning.data.folds import require_folds
from bnfit.learning.data.statistics import Fold
from bnfit.learning.em.runner import EMResult, EMRunner
from bnfit.learning.em.subsample import first_run
from bnfit.priors.choices import LEARNED

_FOLDS = 5
_STRENGTHS = (2.0 ** np.arange(7, -7, -1)).tolist()


def run_under_priors(runner: EMRunner) -> EMResult:
    estimators = runner.records.estimators
    firsts = [estimator.first_priors() for estimator in estimators]
    priors = {name: prior for own in firsts for name, prior in own.items()}
    learned = [
        [at for at in own if each.is_learned(at, own[at])]
        for each, own in zip(estimators, firsts, strict=True)
    ]
    is_validated = bool(_at_strength(runner, priors, 1.0))
    if not (any(learned) or is_validated):
        return first_run(runner, priors, rough=False)
    rough = first_run(runner, priors, rough=True)
    if not rough.trace.converged and all(prior.kind not in LEARNED for prior in priors.values()):
        return rough  # its steps are spent, and a weak prior's scale is not worth as many again
    complete = runner.records.partly_observed(rough.statistics)
    for estimator, names, statistics in zip(estimators, learned, rough.statistics, strict=True):
        priors = priors | estimator.learned_priors(names, statistics, complete)
    if is_validated:
        priors = priors | _at_strength(runner, priors, _best_strength(runner, priors, rough))
    return runner.run(priors, rough).with_restarts_of(rough)


def _at_strength(
    runner: EMRunner, priors: Mapping[str, Prior], strength: float
) -> dict[str, Prior]:
    parts = (estimator.at_strength(priors, strength) for estimator in runner.records.estimators)
    return {name: prior for own in parts for name, prior in own.items()}


def _best_strength(runner: EMRunner, priors: dict[str, Prior], start: EMResult) -> float:
    """One for all the nodes that ask: that under which held-out records score best."""
    records, totals = runner.records, runner.records.totals
    require_folds(max(totals.units, totals.summary.sequences or totals.summary.rows), _FOLDS)
    scores = np.zeros(len(_STRENGTHS))
    for number in range(_FOLDS):
        fold = Fold(records.options.seed, _FOLDS, number, is_held_out=False)
        kept = records.with_selection(records.selection._replace(fold=fold))
        training = EMRunner(kept, runner.progress)
        held_out = records.selection._replace(missing="em", fold=fold._replace(is_held_out=True))
        _, partial, remote = records.dataset.gather(held_out)
        testing = EStep(partial.compiled, records.workers, remote)
        for position, strength in enumerate(_STRENGTHS):
            found = training.run(priors | _at_strength(runner, priors, strength), start)
            scores[position] += testing.run(records.layout.values(found.parameters)).log_likelihood
    if not np.isfinite(scores).any():
        raise BnfitError(
            "Cross-validation cannot choose a strength: some held-out record is impossible under "
            "the nodes that have no prior. Give those nodes a prior."
        )
    return _STRENGTHS[scores.argmax()]
