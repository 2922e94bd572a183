"""What a query says of a continuous target, whose distribution is a mixture."""

import math

import numpy as np
import scipy

from bnfit.engine.continuous.marginalising import MixtureTerms
from bnfit.engine.values import Values
from bnfit.utils.arrays import Floats
from bnfit.utils.quantiles import inverted, stepped

_SHARES = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
_REACH = 7.0  # deviations; by Chebyshev's rule, any distribution has those quantiles within it

SUMMARY = ("mean", "std", *(f"{100 * share:g}%" for share in _SHARES))


def summary_of(parts: MixtureTerms, place: int, values: Values, known: float) -> Floats:
    """The numbers that `SUMMARY` names, for the unknown in this place unless it is `known`."""
    if not math.isnan(known):
        return np.array([known, 0.0, *[known] * len(_SHARES)])
    _, rows, weights, means, variances = (each[parts.place == place] for each in parts)
    mean = means[0] + (weights * (means - means[0])).sum()
    deviation = math.sqrt((weights * (variances + (means - mean) ** 2)).sum())
    likelihood = next((each for each in values.likelihoods if int(rows[0]) in each.addresses), None)

    def cdf(x: Floats) -> Floats:
        if likelihood is None:
            return (scipy.special.ndtr((x[:, None] - means) / np.sqrt(variances)) * weights).sum(
                axis=1
            )
        by_row = (
            (likelihood.addresses.index(at), weights[rows == at].sum()) for at in {*rows.tolist()}
        )
        return np.sum([weight * likelihood.cdf(row, x) for row, weight in by_row], axis=0)

    low, high = mean - _REACH * deviation, mean + _REACH * deviation
    invert = stepped if likelihood and likelihood.is_discrete else inverted
    return np.array([mean, deviation, *invert(cdf, _SHARES, low, high)])
