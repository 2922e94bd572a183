"""`confidence`: standard errors and intervals of maximum-likelihood estimates."""

from bnfit.errors import BnfitError, require_choice, require_level
from bnfit.families.protocol.cpd import Cpd
from bnfit.model.model import Model, fitted
from bnfit.utils.arrays import Floats


class Confidence:
    """Each entry is taken as a binomial proportion within its parent row. No prior enters.

    Arrays are shaped like `model[node].probs`, or with `compact=True` like its `compact` rows.
    A Gaussian node has the errors and intervals of least squares, shaped like its `parameters`.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> model = bnfit.fit("late", records, prior="none")
        >>> low, high = bnfit.confidence(model).interval("late")
        >>> low.round(2).tolist(), high.round(2).tolist()
        ([0.19, 0.01], [0.99, 0.81])
    """

    def __init__(self, model: Model) -> None:
        self.model, self._partly_observed = model, fitted(model).history.inexact

    def std(self, node: str, *, compact: bool = False) -> Floats:
        """Standard errors, `sqrt(p (1 - p) / n)`.

        Args:
            node: A node's name.
            compact: Describe the node's `compact` rows rather than its full table.

        Returns:
            An array shaped like `model[node].probs`. It is infinite in a row with no records.
        """
        return self._observed(node).standard_errors(compact)

    def interval(
        self,
        node: str,
        level: float = 0.95,
        method: str = "clopper-pearson",
        *,
        compact: bool = False,
    ) -> tuple[Floats, Floats]:
        """A confidence interval for each entry.

        Args:
            node: A node's name.
            level: The coverage, between 0 and 1.
            method: "clopper-pearson" never covers less than `level`. "wald" is poor near 0 and 1.
            compact: Describe the node's `compact` rows rather than its full table.

        Returns:
            The arrays `(low, high)`, each shaped like `model[node].probs`.
        """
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
    """Standard errors and confidence intervals for the tables whose counts were all observed.

    Args:
        model: A fitted model. Its prior, if any, is ignored.

    Returns:
        A `Confidence`.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> model = bnfit.fit("late", records, prior="none")
        >>> bnfit.confidence(model).std("late").round(3).tolist()
        [0.217, 0.217]
    """
    return Confidence(model)
