"""Race the starts on a sample of the records, where they are many."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bnfit.errors import BnfitError
from bnfit.learning.em.runner import Climber, Priors, Summit
from bnfit.model.history import SAME_OPTIMUM, Trace
from bnfit.parameters.layout import Parameters

ROWS = 20_000
_ROWS_A_PARAMETER = 50
_LEAST_SAVING = 4
_SPARE_NATS = 10


def first_climb(climber: Climber, priors: Priors, rough: bool) -> Summit:
    """From the sample's winner if it won clearly and holds up, and else from every start."""
    if (found := _pilot(climber, priors)) is not None:
        pilot, winner = found
        summit = climber.climb(priors, winner, rough)
        if _is_typical(pilot, winner, summit.parameters):
            return summit._replace(trace=replace(summit.trace, restarts=winner.trace.restarts))
    return climber.climb(priors, None, rough)


def _pilot(climber: Climber, priors: Priors) -> tuple[Climber, Summit] | None:
    recipe, totals, layout = climber.recipe, climber.share.totals, climber.layout
    parameters = layout.size + layout.lines.size
    rows = max(ROWS, _ROWS_A_PARAMETER * parameters)
    # Given numbers may rule out a stretch of a sequence, or outweigh a sample.
    is_guided = recipe.start or any(at.kind == "expert" for each in priors for at in each.values())
    if recipe.restarts < 2 or is_guided or totals.summary.rows < _LEAST_SAVING * rows:
        return None
    with suppress(BnfitError):  # the sample lacks something that the records have
        selection = climber.selection._replace(thinning=totals.summary.weight / rows)
        pilot = Climber(recipe, climber.dataset, selection, climber.workers, climber.progress)
        try:
            summit = pilot.climb(priors, None)
        except KeyboardInterrupt:  # one step on all the records gives a model to hand over
            if leader := pilot.so_far():
                climber.climb(priors, leader, max_iter=1)
            raise
        return (pilot, summit) if _is_clear(summit.trace, parameters) else None
    return None


def _is_clear(trace: Trace, parameters: int) -> bool:
    """Whether several starts agree, and no other optimum is near enough to win on all records."""
    best = trace.objective[-1]
    below = [best - each.objective[-1] for each in trace.restarts if each.converged]
    return trace.agreeing > 1 and not any(SAME_OPTIMUM < each < parameters for each in below)


def _is_typical(pilot: Climber, winner: Summit, final: Parameters) -> bool:
    """Whether the final numbers suit the sample, as they do not if it missed some outliers.

    Chance alone costs half a nat a parameter. A stretch's first steps are not a sequence's.
    """
    layout, own = pilot.layout, winner.parameters
    firsts = [name for name in layout.network.tables if name not in layout.network.nodes]
    tried = final._replace(
        probs=np.where(layout.mask(firsts), own.probs, final.probs),
        lines=np.where(layout.lines.mask(firsts), own.lines, final.lines),
    )
    loss = winner.trace.log_likelihood - pilot.evidence.expect(layout.values(tried)).log_likelihood
    return loss < layout.size + layout.lines.size + _SPARE_NATS
