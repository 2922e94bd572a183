"""All that a model holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bnfit.engine.runtime.threads import Workers
from bnfit.families.protocol.cpd import Cpd, Prior
from bnfit.model.history import History
from bnfit.model.inference import Inference
from bnfit.parameters.layout import Layout, Parameters, Statistics
from bnfit.utils.arrays import Floats


class FitState(NamedTuple):
    """What a fitted model holds beyond its numbers."""

    statistics: Statistics
    priors: Mapping[str, Prior]  # by the owner of each block
    extras: Mapping[str, Any]  # alike: each `Cpd.extra`
    columns: Floats  # (continuous nodes, 3): the moments of each one's observed cells
    history: History


class ModelState(NamedTuple):
    layout: Layout
    parameters: Parameters
    fit: FitState | None = None  # None for given numbers

    def cpd(self, table: str) -> Cpd:
        position, fit = self.layout.position[table], self.fit
        cpds, owner = self.layout.families[position], self.layout.owner[table]
        block = cpds.parameters.part(self.parameters[position], table)
        if fit is None:
            return cpds.cpd(table, block)
        return cpds.cpd(
            table,
            block,
            statistics=cpds.statistics.part(fit.statistics[position], table),
            prior=fit.priors.get(owner),
            extra=fit.extras.get(owner),
            is_frozen=table in fit.history.settings.frozen,
        )

    def blocks(self) -> list[Cpd]:
        """Each block of parameters once, as the CPD of its owner."""
        return [*map(self.cpd, self.layout.owners())]

    def inference(self, workers: Workers) -> Inference:
        return Inference(self.layout, self.layout.values(self.parameters), workers)
