"""From options and records to a model. Every way of learning passes through here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import ConvergenceWarning, Interrupted, warn
from bnfit.families.protocol.patterns import distinct
from bnfit.learning.data.dataset import Dataset, InMemoryDataset
from bnfit.learning.data.missing import Margins
from bnfit.learning.data.prepared import PreparedRecords
from bnfit.learning.data.statistics import RecordSelection
from bnfit.learning.data.stored_statistics import StoredStatistics
from bnfit.learning.em.runner import EMResult, EMRunner
from bnfit.learning.options import FitOptions
from bnfit.learning.prior_selection import run_under_priors
from bnfit.learning.progress import Progress
from bnfit.model.history import History
from bnfit.model.model import Model, fitted
from bnfit.model.state import FitState, ModelState
from bnfit.records.encoded import Records


def learn(
    options: FitOptions,
    records: Records | Dataset,
    workers: Workers,
    progress: Progress | None = None,
    earlier: Sequence[StoredStatistics] = (),
) -> Model:
    """From these records, and from the statistics of earlier fits."""
    dataset = InMemoryDataset(records, workers) if isinstance(records, Records) else records
    margins = Margins.total(dataset.each(Margins.of)) if options.missing == "mode" else None

    def fit(options: FitOptions, changes: Mapping[str, Any], extras: Mapping[str, Any]) -> Model:
        selection = RecordSelection(options.missing, options.approximate, margins, changes)
        prepared = PreparedRecords(options, dataset, selection, workers, earlier)
        runner = EMRunner(prepared, progress or Progress())
        try:
            return _model(prepared, run_under_priors(runner), extras)
        except KeyboardInterrupt:
            if (result := runner.so_far()) is None:
                raise
            raise Interrupted(_model(prepared, result, extras)) from None

    changes, extras = options.provisional, dict[str, Any]()
    if changes:  # such as which rows are too rare to stand alone
        priors = options.priors | dict.fromkeys(changes, "laplace")
        first = fit(options.changed(priors=priors), changes, {})
        settled = {node: options.network.declaration(node).settled(first[node]) for node in changes}
        changes, extras = ({at: each[part] for at, each in settled.items()} for part in (0, 1))
        if options.latent:  # classes must keep the numbers that they had
            options = options.changed(start=first, starts=1)
    model = fit(options, changes, extras)
    if not fitted(model).history.trace.converged:
        warn(options.unconverged, ConvergenceWarning)
    return model


def _model(records: PreparedRecords, result: EMResult, extras: Mapping[str, Any]) -> Model:
    options, layout, summary = records.options, records.layout, records.totals.summary
    inferred = tuple(dict.fromkeys((*summary.inferred, *options.network.undecided)))
    history = History(
        replace(options.settings, frozen=records.frozen),
        replace(summary, inferred=inferred),
        result.trace,
        records.partly_observed(result.statistics),
        sum(stored.fit.history.stages for stored in records.earlier) + (len(records.earlier) < 2),
    )
    parts = zip(layout.families, result.statistics, strict=True)
    statistics = tuple(own[: cpds.statistics.size].copy() for cpds, own in parts)
    extras = {**extras, **{name: distinct(each) for name, each in records.patterns.items()}}
    fit = FitState(statistics, result.priors, extras, records.totals.columns, history)
    return Model(ModelState(layout, result.parameters, fit))
