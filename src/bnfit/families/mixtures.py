"""What a query says of a continuous target, whose distribution is a mixture."""

import math

import numpy as np

from bnfit.engine.continuous.marginalising import Components
from bnfit.families.kde.cpd import RowDensities
from bnfit.families.kde.density import inverted
from bnfit.utils.arrays import Floats

_SHARES = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
_REACH = 7.0  # deviations; by Chebyshev's rule, any distribution has those quantiles within it

SUMMARY = ("mean", "std", *(f"{100 * share:g}%" for share in _SHARES))


def summary_of(parts: Components, place: int, densities: RowDensities, known: float) -> Floats:
    """The numbers that `SUMMARY` names, for the unknown in this place unless it is `known`."""
    from scipy.special import ndtr

    if not math.isnan(known):
        return np.array([known, 0.0, *[known] * len(_SHARES)])
    _, rows, weights, means, variances = (each[parts.place == place] for each in parts)
    mean = means[0] + (weights * (means - means[0])).sum()
    deviation = math.sqrt((weights * (variances + (means - mean) ** 2)).sum())
    by_row = {row: weights[rows == row].sum() for row in densities.keys() & set(rows.tolist())}

    def cdf(x: Floats) -> Floats:
        if by_row:
            return np.sum(
                [weight * densities[row].cdf(x) for row, weight in by_row.items()], axis=0
            )
        return (ndtr((x[:, None] - means) / np.sqrt(variances)) * weights).sum(axis=1)

    quantiles = inverted(cdf, _SHARES, mean - _REACH * deviation, mean + _REACH * deviation)
    return np.array([mean, deviation, *quantiles])
