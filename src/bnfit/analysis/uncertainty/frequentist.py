"""`confidence`: standard errors and intervals of maximum-likelihood estimates."""

from bnfit.errors import BnfitError, require_choice, require_level
from bnfit.families.protocol.cpd import Cpd
from bnfit.model.model import Model, fitted
from bnfit.utils.arrays import Floats


class Confidence:
    """Each entry is taken as a binomial proportion within its parent row. No prior enters.

    Arrays are shaped like `model[node].probs`, or with `compact=True` like its `compact` rows.
    A Gaussian node has the errors and intervals of least squares, shaped like its `parameters`.
    """

    def __init__(self, model: Model) -> None:
        self.model, self._partly_observed = model, fitted(model).history.inexact

    def std(self, node: str, *, compact: bool = False) -> Floats:
        """Standard errors, `sqrt(p (1 - p) / n)`. They are infinite in a row with no records."""
        return self._observed(node).standard_errors(compact)

    def interval(
        self,
        node: str,
        level: float = 0.95,
        method: str = "clopper-pearson",
        *,
        compact: bool = False,
    ) -> tuple[Floats, Floats]:
        """Clopper-Pearson never covers less than `level`. "wald" is poor near 0 and 1."""
        require_choice("method", method, ("clopper-pearson", "wald"))
        tails = require_level(level)
        return self._observed(node).confidence_interval(tails, method, compact)

    def _observed(self, node: str) -> Cpd:
        if (cpd := self.model[node]).is_parametric and cpd.name in self._partly_observed:
            raise BnfitError(
                f"The counts of {cpd.name!r} are not all observed, and would give intervals that "
                "are too narrow. Fit with a prior and use posterior(model, data)."
            )
        return cpd


def confidence(model: Model) -> Confidence:
    """Standard errors and confidence intervals for the tables whose counts were all observed."""
    return Confidence(model)
