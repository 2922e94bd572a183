"""A query, planned once and answered under any number of parameter sets."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import scipy

from bnfit.engine.continuous.marginalising import MixtureTerms
from bnfit.engine.factor_graph import wanting, with_joint_query
from bnfit.engine.queries import RepeatedPosterior
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Values
from bnfit.errors import BnfitError, listing, suggestion
from bnfit.families.protocol.cpd_set import MAX_TABLE_CELLS
from bnfit.model.inference import Inference
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.parameters.layout import Layout
from bnfit.records.schema.states import is_null, marker_of
from bnfit.utils.arrays import MAX_MEASUREMENT, MISSING, Floats
from bnfit.utils.labels import label, number_in
from bnfit.utils.quantiles import inverted, stepped

_SUBJECT = "The evidence"
_QUANTILES = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
_REACH = 7.0  # deviations; by Chebyshev's rule, any distribution has those quantiles within it
_SUMMARY = ("mean", "std", *(f"{100 * share:g}%" for share in _QUANTILES))


class Query:
    def __init__(
        self, layout: Layout, target: str | Sequence[str], given: Mapping[str, Any] | None
    ) -> None:
        given = {} if given is None else given
        if not hasattr(given, "items"):
            raise BnfitError("given must map nodes to states, such as {'late': 'yes'}.")
        is_joint = isinstance(target, list | tuple)
        targets = [_place(layout.network, name) for name in (target if is_joint else [target])]
        if len(set(targets)) < max(len(targets), 1):
            raise BnfitError("The target must be one node, or a list of different nodes.")
        evidence = {_place(layout.network, name): value for name, value in given.items()}
        self.nodes = [node for node, _ in (*targets, *evidence)]
        self._layout = layout
        last_step = max(at for _, at in (*targets, *evidence))
        self._factor_graph = factor_graph = layout.factor_graph(last_step + 1)
        self._cells = codes, values = factor_graph.blank(1)
        for (node, step), value in evidence.items():
            number = step * factor_graph.width + factor_graph.number[node]
            codes[number], measured = _observed(node, layout.network, value)
            if (column := factor_graph.graph.column[number]) >= 0:
                values[column] = measured
        numbers = [step * factor_graph.width + factor_graph.number[node] for node, step in targets]
        hidden = [number for number in numbers if codes[number, 0] == MISSING]
        states, observed = list(map(factor_graph.states, numbers)), codes.copy()
        self._column = int(factor_graph.graph.column[numbers].max())
        if self._column >= 0:
            if len(numbers) > 1:
                raise BnfitError("A continuous target has no joint table. Ask for it on its own.")
            self.keys: list[Any] = list(_SUMMARY)
            graph = wanting(factor_graph.graph, hidden)
            factor_graph.require_exact(observed, lambda _: _SUBJECT)
            observed[numbers] = 0  # its quantiles need what its own evidence would
        else:
            if math.prod(max(len(each), 2) for each in states) > MAX_TABLE_CELLS:
                raise BnfitError(
                    f"The joint distribution of {listing(map(factor_graph.name, numbers))} has too "
                    f"many entries; the limit is {MAX_TABLE_CELLS:,}. Ask for fewer targets."
                )
            self.keys = list(product(*states) if is_joint else states[0])
            graph = with_joint_query(factor_graph.graph, hidden) if hidden else factor_graph.graph
        self._shape, self._known = [len(each) for each in states], codes[numbers, 0].tolist()
        factor_graph.require_exact(observed, lambda _: _SUBJECT)
        with factor_graph.naming_wide_components(lambda _: _SUBJECT):
            self._posterior = RepeatedPosterior(graph, self._cells)

    def answer(self, values: Values) -> Floats:
        """A number for each key."""
        log_likelihood, found, terms = self._posterior.under(values)
        if log_likelihood == -np.inf:
            inference = Inference(self._layout, values, Workers(1))
            inference.refuse(self._factor_graph, self._cells, _SUBJECT)
        if self._column >= 0:
            known = self._cells.numbers[self._column, 0]
            return _mixture_summary(terms, self._column, values, known)
        cells = [slice(None) if at == MISSING else slice(at, at + 1) for at in self._known]
        joint = np.zeros(self._shape)
        joint[*cells] = found.reshape(joint[*cells].shape)
        return joint.ravel()


def _place(network: Network, name: object) -> tuple[str, int]:
    if isinstance(network, DynamicNetwork):
        return network.find_at_step(name)
    return network.find(name), 0


def _observed(node: str, network: Network, value: Any) -> tuple[int, float]:
    """Its code, and its number if it is a measurement."""
    declared, states = network.declaration(node), network.states(node) or ()
    if not is_null(value) and (state := network.matcher(node).find(value)) is not None:
        return state, math.nan
    if marker_of(value) is not None:
        return MISSING, math.nan
    if not declared.reads_numbers:
        raise BnfitError(
            f"{value!r} is not a state of {node!r}, whose states are "
            f"{listing(states, 20)}.{suggestion(value, states)}"
        )
    spelled = number_in(label(value))
    if spelled is None or abs(spelled) >= MAX_MEASUREMENT:
        bins = f" or one of its bins, {listing(states, 20)}" * bool(states)
        raise BnfitError(f"{node!r} takes a finite number{bins}, not {value!r}.")
    number = float(spelled)
    if (found := declared.impossible(np.array([number]))) and found[0].any():
        raise BnfitError(f"{node!r} cannot be {number:.15g}: {found[1]}.")
    return int(declared.binning.states_of(number)) if declared.binning else 0, number


def _mixture_summary(terms: MixtureTerms, place: int, values: Values, known: float) -> Floats:
    """The numbers that `_SUMMARY` names, for the unknown in this place unless it is `known`."""
    if not math.isnan(known):
        return np.array([known, 0.0, *[known] * len(_QUANTILES)])
    _, rows, weights, means, variances = (each[terms.place == place] for each in terms)
    mean = means[0] + (weights * (means - means[0])).sum()
    deviation = math.sqrt((weights * (variances + (means - mean) ** 2)).sum())
    likelihood = next((each for each in values.likelihoods if int(rows[0]) in each.addresses), None)

    def cdf(x: Floats) -> Floats:
        if likelihood is None:
            scores = (x[:, None] - means) / np.sqrt(variances)
            return (scipy.special.ndtr(scores) * weights).sum(axis=1)
        by_row = (
            (likelihood.addresses.index(at), weights[rows == at].sum()) for at in {*rows.tolist()}
        )
        return np.sum([weight * likelihood.cdf(row, x) for row, weight in by_row], axis=0)

    low, high = mean - _REACH * deviation, mean + _REACH * deviation
    invert = stepped if likelihood and likelihood.is_discrete else inverted
    return np.array([mean, deviation, *invert(cdf, _QUANTILES, low, high)])
