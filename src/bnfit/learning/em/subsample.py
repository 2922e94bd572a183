"""Try the starts on a sample of the records, where they are many."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from bnfit.errors import BnfitError
from bnfit.families.protocol.cpd import Prior
from bnfit.learning.data.prepared import PreparedRecords
from bnfit.learning.em.runner import EMResult, EMRunner
from bnfit.model.history import SAME_OPTIMUM, Trace
from bnfit.parameters.layout import Parameters

ROWS = 20_000
_ROWS_A_PARAMETER = 50
_LEAST_SAVING = 4
_SPARE_NATS = 10


def first_run(runner: EMRunner, priors: Mapping[str, Prior], rough: bool) -> EMResult:
    """From the sample's best start if it won clearly and holds up, and else from every start."""
    if (found := _on_a_sample(runner, priors)) is not None:
        sample, best = found
        result = runner.run(priors, best, rough)
        if _is_typical(sample, best, result.parameters):
            return result.with_restarts_of(best)
    return runner.run(priors, None, rough)


def _on_a_sample(
    runner: EMRunner, priors: Mapping[str, Prior]
) -> tuple[PreparedRecords, EMResult] | None:
    records = runner.records
    options, summary = records.options, records.totals.summary
    rows = max(ROWS, _ROWS_A_PARAMETER * records.layout.size)
    # Given numbers may rule out a stretch of a sequence, or outweigh a sample.
    is_guided = options.start or any(prior.kind == "expert" for prior in priors.values())
    if options.starts < 2 or is_guided or summary.rows < _LEAST_SAVING * rows:
        return None
    with suppress(BnfitError):  # the sample lacks something that the records have
        sample = records.with_selection(records.selection._replace(thinning=summary.weight / rows))
        on_sample = EMRunner(sample, runner.progress)
        try:
            best = on_sample.run(priors)
        except KeyboardInterrupt:  # one step on all the records gives a model to hand over
            if so_far := on_sample.so_far():
                runner.run(priors, so_far, max_iter=1)
            raise
        return (sample, best) if _is_clear(best.trace, records.layout.size) else None
    return None


def _is_clear(trace: Trace, parameters: int) -> bool:
    """Whether several starts agree, and no other optimum is near enough to win on all records."""
    best = trace.objective[-1]
    below = [best - each.objective[-1] for each in trace.restarts if each.converged]
    return trace.agreeing > 1 and not any(SAME_OPTIMUM < each < parameters for each in below)


def _is_typical(sample: PreparedRecords, best: EMResult, final: Parameters) -> bool:
    """Whether the final numbers suit the sample, as they do not if it missed some outliers.

    Chance alone costs half a nat a parameter. A stretch's first steps are not a sequence's.
    """
    layout = sample.layout
    firsts = [name for name in layout.network.tables if name not in layout.network.nodes]
    parts = zip(layout.families, best.parameters, final, strict=True)
    tried = tuple(np.where(cpds.parameters.mask(firsts), own, other) for cpds, own, other in parts)
    loss = best.trace.log_likelihood - sample.e_step.run(layout.values(tried)).log_likelihood
    return loss < layout.size + _SPARE_NATS
