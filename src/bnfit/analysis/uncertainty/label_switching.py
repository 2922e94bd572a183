"""Keep a latent node's classes in the fitted model's order while a chain wanders."""

import numpy as np

from bnfit.learning.em.label_symmetry import Rows, symmetries
from bnfit.model.model import Model, fitted
from bnfit.parameters.layout import Parameters
from bnfit.utils.arrays import Floats


class Relabeller:
    """Renumbers classes only where that leaves the posterior as it is."""

    def __init__(self, model: Model) -> None:
        layout, self._statistics = model.state.layout, fitted(model).statistics
        self._families = layout.families
        anchors = {cpd.name: cpd.anchor() for cpd in model.state.blocks() if cpd.is_parametric}
        parts = zip(layout.families, layout.by_family(anchors), strict=True)
        self._anchors = [cpds.parameters.join(own) for cpds, own in parts]
        found = ((symmetry, symmetry.by_state()) for symmetry in symmetries(layout, model.latent))
        self._latent = [(symmetry, rows, self._barred(rows)) for symmetry, rows in found if rows]

    def _barred(self, rows: list[Rows]) -> Floats:
        """Minus infinity for each pair of classes that the prior or a frozen table tells apart."""
        parts = [self._anchors[family][at].reshape(len(at), -1) for family, at, _ in rows]
        kinds = np.unique(np.hstack(parts), axis=0, return_inverse=True)[1].ravel()
        return np.where(kinds[:, None] == kinds, 0.0, -np.inf)

    def align(self, draw: Parameters) -> None:
        """In place: number each class as the fitted class whose statistics it explains best."""
        for symmetry, rows, barred in self._latent:
            fit = barred.copy()
            for family, parameters, statistics in rows:
                seen, drawn = self._statistics[family][statistics], draw[family][parameters]
                fit += self._families[family].expected_logs(seen[:, None], drawn).sum(axis=-1)
            if (fit.argmax(axis=1) == np.arange(len(fit))).all():
                continue
            from scipy.optimize import linear_sum_assignment

            moves = [*symmetry.renumbering(linear_sum_assignment(fit, maximize=True)[1])]
            if all(
                (self._anchors[at][new] == self._anchors[at][old]).all() for at, new, old in moves
            ):
                for family, targets, sources in moves:
                    draw[family][targets] = draw[family][sources]
