"""`confidence`: standard errors and intervals of maximum-likelihood tables."""

import numpy as np
from scipy import special

from bnfit.analysis.uncertainty.dirichlet import beta_quantile, counts_of
from bnfit.analysis.uncertainty.normal_inverse_gamma import Normals
from bnfit.analysis.uncertainty.result import no_parameters
from bnfit.errors import BnfitError, require_choice, require_level
from bnfit.families.tables.scheme import in_shape, is_linear
from bnfit.learning.options import history_of
from bnfit.model.model import Model
from bnfit.utils.arrays import Floats


class Confidence:
    """Each entry is taken as a binomial proportion within its parent row. No prior enters.

    Arrays are shaped like `model[node].probs`, or with `compact=True` like its `compact` rows.
    A Gaussian node has the errors and intervals of least squares, shaped like its `parameters`.
    """

    def __init__(self, model: Model) -> None:
        self.model, self._inexact = model, set(history_of(model).inexact)

    def std(self, node: str, *, compact: bool = False) -> Floats:
        """Standard errors, `sqrt(p (1 - p) / n)`. They are infinite in a row with no records."""
        if normals := self._normals(node):
            return normals.std(is_estimate=True)
        return in_shape(self.model[node], _standard_errors(*self._counts(node, compact)), compact)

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
        lower, upper = require_level(level)
        if normals := self._normals(node):
            return normals.quantile(lower), normals.quantile(upper)
        counts, rows = self._counts(node, compact)
        if method == "wald":
            centre = counts / np.where(rows > 0, rows, 1)
            reach = special.ndtri(upper) * _standard_errors(counts, rows)
            low, high = np.maximum(centre - reach, 0.0), np.minimum(centre + reach, 1.0)
        else:
            rest = rows - counts
            low, high = (
                beta_quantile(counts, rest + 1, lower),
                beta_quantile(counts + 1, rest, upper),
            )
        return in_shape(self.model[node], low, compact), in_shape(self.model[node], high, compact)

    def _normals(self, node: str) -> Normals | None:
        table = self.model[node]
        if not table.states and table.is_density:
            raise no_parameters(node)
        if table.name in self._inexact:
            raise BnfitError(
                f"The counts of {table.name!r} are not all observed, and would give intervals that "
                "are too narrow. Fit with a prior and use posterior(model, data)."
            )
        return None if table.states else Normals(table.moments, None)

    def _counts(self, node: str, compact: bool) -> tuple[Floats, Floats]:
        table = self.model[node]
        if not (compact or is_linear(table)):
            raise BnfitError(
                f"Only the compact rows of {node!r} are proportions. Use compact=True."
            )
        counts = counts_of(table.compact)
        return counts, counts.sum(axis=-1, keepdims=True)


def confidence(model: Model) -> Confidence:
    """Standard errors and confidence intervals for the tables whose counts were all observed."""
    return Confidence(model)


def _standard_errors(counts: Floats, rows: Floats) -> Floats:
    variance: Floats = np.full(counts.shape, np.inf)
    np.divide(counts * (rows - counts), rows**3, out=variance, where=rows > 0)
    return np.sqrt(variance)
