"""Keep a latent node's classes in the fitted model's order while a chain wanders."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.moments import squared_residuals
from bnfit.learning.em.label_symmetry import Labelling, labellings
from bnfit.parameters.layout import Layout
from bnfit.utils.arrays import Floats, Ints


class _Classes(NamedTuple):
    labelling: Labelling
    cells: Ints
    rows: list[Ints]
    barred: Floats


class Relabeller:
    """Renumbers classes only where that leaves the posterior as it is.

    `fixed` are flat arrays, such as the prior and the frozen tables, that could tell classes apart.
    Like the states of a chain, they hold the probabilities and then the lines.
    """

    def __init__(
        self,
        layout: Layout,
        latent: Sequence[str],
        counts: Floats,
        moments: Floats,
        fixed: Sequence[Floats],
    ) -> None:
        self._counts, self._moments, self._fixed = counts, moments, fixed
        self._classes: list[_Classes] = []
        for labelling in labellings(layout, latent):
            if (cells := labelling.cells()) is not None:
                rows = labelling.rows()
                every = np.hstack(
                    [cells, *(layout.size + each.reshape(len(each), -1) for each in rows)]
                )
                alike = np.hstack([array[every] for array in fixed])
                kinds = np.unique(alike, axis=0, return_inverse=True)[1].ravel()
                barred = np.where(kinds[:, None] == kinds, 0.0, -np.inf)
                self._classes.append(_Classes(labelling, cells, rows, barred))

    def align(self, state: Floats, logs: Floats) -> None:
        """In place: number each class as the fitted class whose statistics it explains best."""
        for labelling, cells, rows, barred in self._classes:
            fit = np.einsum("ac,bc->ab", self._counts[cells], np.maximum(logs[cells], -700.0))
            for block in rows:
                seen, lines = self._moments[block][:, None], state[len(logs) + block]
                misfit = squared_residuals(seen, lines) / lines[..., 0]
                fit -= 0.5 * (seen[..., 0] * np.log(lines[..., 0]) + misfit).sum(axis=-1)
            if ((fit + barred).argmax(axis=1) == np.arange(len(fit))).all():
                continue
            from scipy.optimize import linear_sum_assignment

            _, order = linear_sum_assignment(fit + barred, maximize=True)
            targets, sources = labelling.renumbering(order)
            if all(np.array_equal(array[targets], array[sources]) for array in self._fixed):
                state[targets] = state[sources]
                is_probability = targets < len(logs)
                logs[targets[is_probability]] = logs[sources[is_probability]]
