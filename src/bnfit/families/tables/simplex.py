"""Arithmetic on many probability rows at once, laid end to end in one flat array.

Working on the whole network in a few array operations keeps an M-step cheap at any node count.
"""

import numpy as np

from bnfit.engine.runtime.jit import kernel, u64
from bnfit.utils.arrays import Floats, Ints, starts_of


class Simplices:
    def __init__(self, lengths: Ints) -> None:
        self.lengths = lengths
        self.starts = starts_of(lengths)

    def normalised(self, weights: Floats) -> Floats:
        """Each row scaled to sum to 1. A row of zeros becomes uniform."""
        probs = np.empty(len(weights))
        _normalise(self.starts, weights, probs)
        return probs

    def totals(self, weights: Floats) -> Floats:
        return np.add.reduceat(weights, self.starts[:-1], axis=-1)

    def spread(self, by_row: Floats) -> Floats:
        """A number for each row, repeated for each of its entries."""
        return np.repeat(by_row, self.lengths, axis=-1)

    def drawn_logs(self, concentrations: Floats, rng: np.random.Generator) -> Floats:
        """The logarithms of a Dirichlet draw of each row, for any leading axes.

        Under pseudo-counts such as 0.001, a whole row's gamma draws can underflow to 0.
        """
        with np.errstate(divide="ignore", over="ignore"):
            shrink = (rng.standard_exponential(concentrations.shape) + 1e-300) / concentrations
            logs = np.log(rng.standard_gamma(concentrations + 1.0)) - shrink
        logs -= self.spread(np.maximum.reduceat(logs, self.starts[:-1], axis=-1))
        return logs - self.spread(np.log(self.totals(np.exp(logs))))


@kernel
def _normalise(starts: Ints, weights: Floats, probs: Floats) -> None:
    for row in range(len(starts) - 1):
        first, stop = u64(starts[row]), u64(starts[row + 1])
        total = 0.0
        for entry in range(first, stop):
            total += weights[entry]
        for entry in range(first, stop):
            probs[entry] = weights[entry] / total if total > 0.0 else 1.0 / (stop - first)
