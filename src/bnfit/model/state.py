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
    """What a fitted model holds beyond its parameters."""

    statistics: Statistics
    priors: Mapping[str, Prior]  # by the owner of each block
    extras: Mapping[str, Any]  # alike: each `Cpd.extra`
    columns: Floats  # (continuous nodes, 3): the moments of each one's observed cells
    history: History


class ModelState(NamedTuple):
    layout: Layout
    parameters: Parameters
    fit: FitState | None = None  # None for supplied parameters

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

    def free(self) -> list[Cpd]:
        """The blocks that are not frozen."""
        return [cpd for cpd in self.blocks() if not cpd.is_frozen]

    def as_draw(self) -> Parameters:
        """The parameters, in the form that posterior draws take."""
        pairs = zip(self.layout.families, self.parameters, strict=True)
        return tuple(cpds.to_draw(own) for cpds, own in pairs)

    def inference(self, workers: Workers) -> Inference:
        return Inference(self.layout, self.layout.values(self.parameters), workers)
