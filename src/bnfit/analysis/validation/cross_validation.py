"""Scores of records, and of those held out of a fit."""

import numpy as np

from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import weighted_sum
from bnfit.learning.data.folds import deal_folds, require_folds
from bnfit.learning.driver import learn
from bnfit.learning.options import FitOptions
from bnfit.model.model import Model
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Floats


def scores(model: Model, records: Records, workers: Workers) -> tuple[Floats, Floats]:
    """The log-likelihood of each row or sequence that has any weight, and that weight."""
    units = np.flatnonzero(records.unit_weights)
    found = model.state.inference(workers).log_likelihoods(records, units)
    return found, records.unit_weights[units]


def mean_score(model: Model, records: Records, workers: Workers) -> float:
    return weighted_sum(*scores(model, records, workers)) / float(records.weights.sum())


def held_out_scores(
    options: FitOptions, records: Records, folds: int, workers: Workers
) -> tuple[Floats, Floats]:
    """Each held-out row's or sequence's log-likelihood, and its weight.

    The folds depend on the weights and the seed alone, so two fits' results pair up.
    """
    weights, by_fold = records.unit_weights, []
    require_folds(float(np.ceil(weights).sum()), folds)
    for held_out in deal_folds(weights, folds, np.random.default_rng(options.seed)):
        model = learn(options, records.reweighted(weights - held_out), workers)
        by_fold.append(scores(model, records.reweighted(held_out), workers))
    found, weights = map(np.concatenate, zip(*by_fold, strict=True))
    return found, weights
