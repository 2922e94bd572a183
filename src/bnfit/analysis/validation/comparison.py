"""`compare`: which prior, network or treatment of missing values predicts new records best."""

import math
from collections.abc import Mapping
from itertools import combinations, product
from typing import Any

import numpy as np
import polars as pl

from bnfit.analysis.validation.cross_validation import held_out_scores
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, require_whole
from bnfit.families.protocol.estimator import CollapsedError
from bnfit.learning.driver import learn
from bnfit.learning.options import FitOptions
from bnfit.learning.progress import Progress
from bnfit.model.model import Model, fitted
from bnfit.network.static import Network
from bnfit.priors.choices import DEFAULT, BDeu, Expert
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Floats

_CRITERIA = "log_likelihood", "parameters", "aic", "bic"


def compare(
    network: Any,
    data: Any,
    *,
    prior: Any = DEFAULT,
    missing: Any = "em",
    folds: int = 5,
    **options: Any,
) -> pl.DataFrame:
    """Cross-validate every combination of networks, priors and treatments of missing values.

    Args:
        network: One network, a list of them, or a dict by name. Each is fitted afresh.
        data: The records, which are all held in memory.
        prior: A prior as for `fit`, or a list of them.
        missing: A treatment of missing values as for `fit`, or a list of them.
        folds: The number of folds, at least 2.
        **options: Other arguments of `fit`, except `memory`, `online` and `scheduler`.

    Returns:
        A Polars frame with a row for each combination, best first. `network`, `prior` and `missing`
        name it. `held_out` is the mean log-likelihood of a record that was left out of the fit,
        `difference` is that less the best, and `standard_error` is that of the paired difference.
        `log_likelihood`, `parameters`, `aic` and `bic` are of the network's maximum-likelihood fit
        to all the records; lower AIC and BIC are better. Those four are null where there is no such
        fit: with a kernel density, or a variance that falls to 0.

    Examples:
        >>> import bnfit
        >>> networks = {"apart": "jam; late", "linked": "jam -> late"}
        >>> found = bnfit.compare(networks, "examples/mornings.csv", prior="laplace")
        >>> found["network"].to_list(), found["parameters"].to_list()
        (['linked', 'apart'], [3, 2])
    """
    folds = require_whole("folds", folds, 2)
    if isinstance(network, list | tuple) and all(
        isinstance(at, Network | Model | str) for at in network
    ):
        network = dict(enumerate(network, start=1))
    networks = dict(network) if isinstance(network, Mapping) else {"network": network}
    priors, treatments = (
        each if isinstance(each, list | tuple) else [each] for each in (prior, missing)
    )
    fits = {
        name: [
            FitOptions.in_memory(graph, prior=choice, missing=treatment, **options)
            for choice, treatment in product(priors, treatments)
        ]
        for name, graph in networks.items()
    }
    if not (networks and priors and treatments):
        raise BnfitError("There is nothing to compare: a list of choices is empty.")
    firsts = {name: each[0] for name, each in fits.items()}
    rows: list[dict[str, Any]] = []
    scores = []
    with Workers(next(iter(firsts.values())).threads) as workers, Progress() as progress:
        read = {name: fit.read(data, workers) for name, fit in firsts.items()}
        _require_same_cells(read)
        _refuse_models_of_one_graph(networks, read)
        for name, candidates in fits.items():
            records = read[name]
            criteria = _criteria(firsts[name], records, workers)
            for fit, (choice, _) in zip(candidates, product(priors, treatments), strict=True):
                progress.update("Cross-validating", len(rows) / len(fits) / len(candidates))
                found, weights = held_out_scores(fit, records, folds, workers)
                scores.append(found)
                per_row = weights.sum() / records.weights.sum()  # below 1 for sequences
                held_out = per_row * np.average(found, weights=weights)
                row = {"network": str(name), "prior": _describe(choice, networks[name])}
                rows.append(row | {"missing": fit.missing, "held_out": held_out} | criteria)
    best = scores[int(np.argmax([row["held_out"] for row in rows]))]
    paired = [_paired(found * per_row, best * per_row, weights) for found in scores]
    frame = pl.DataFrame(rows)
    extra = pl.DataFrame(paired, ["difference", "standard_error"], orient="row")
    ordered = pl.DataFrame([*frame[:, :4], *extra, *frame[:, 4:]])
    ranks = np.argsort(-ordered["held_out"].to_numpy(), kind="stable")  # Polars' hangs in a fork
    return pl.DataFrame([column[ranks] for column in ordered])


def _require_same_cells(read: Mapping[Any, Records]) -> None:
    """Likelihoods compare only where every network scores the same observations."""
    (first, ours), *others = read.items()
    for name, theirs in others:
        for node in sorted({*ours.columns, *theirs.columns}):
            if _outcomes(ours, node) != _outcomes(theirs, node):
                raise BnfitError(
                    f"Likelihoods compare only over the same columns, read in the same way, and "
                    f"the networks {first!r} and {name!r} differ in {node!r}. Give both that node, "
                    "if need be as a lone one, with the same states or bins."
                )


def _refuse_models_of_one_graph(networks: Mapping[Any, Any], read: Mapping[Any, Records]) -> None:
    for one, other in combinations(networks, 2):
        has_numbers = isinstance(networks[one], Model) or isinstance(networks[other], Model)
        if has_numbers and _outline(read[one].network) == _outline(read[other].network):
            raise BnfitError(
                f"{one!r} and {other!r} have one graph. compare fits each network afresh, and so "
                "would ignore their parameters and call them equal. To score models as they are, "
                "take each one's log_likelihood of records that neither was fitted to, or run "
                "bnfit score."
            )


def _outline(network: Network) -> object:
    """All that a fit depends on, without the order of parents and states."""
    tables = {}
    for name in network.tables:
        declared = network.declaration(name)
        tables[name] = set(network.parents(name)), set(declared.states or ()), declared.signature
    return tables, set(map(frozenset, network.ties))


def _outcomes(records: Records, node: str) -> object:
    if node not in records.columns:
        return None
    declared = records.network.declaration(node)
    edges = declared.binning and declared.binning.edges
    return bool(declared.states), edges, records.columns[node].gaps


def _criteria(options: FitOptions, records: Records, workers: Workers) -> dict[str, float | None]:
    none = dict.fromkeys(_CRITERIA)
    families = map(records.network.declaration, records.network.nodes)
    if not all(family.cpd_set.cpd_class.is_parametric for family in families):
        return none
    plain = options.changed(priors=dict.fromkeys(options.priors), missing="em", estimate="mean")
    try:
        model = learn(plain, records, workers)
    except CollapsedError:
        return none
    trace, parameters = fitted(model).history.trace, model.free_parameters
    return {
        "log_likelihood": trace.log_likelihood,
        "parameters": parameters,
        "aic": 2 * parameters - 2 * trace.log_likelihood,
        "bic": math.log(max(trace.records, 1)) * parameters - 2 * trace.log_likelihood,
    }


def _paired(found: Floats, best: Floats, weights: Floats) -> tuple[float, float | None]:
    if not np.isfinite(found).all():
        return -math.inf, None
    mean = float(np.average(found - best, weights=weights))
    variance = np.average((found - best - mean) ** 2, weights=weights)
    return mean, math.sqrt(variance / max(weights.sum() - 1, 1))


def _describe(prior: Any, network: Any = None) -> str:
    if prior is DEFAULT and isinstance(network, Network):
        prior = network.prior
    if isinstance(prior, BDeu):
        return f"BDeu({prior.ess:g})"
    if isinstance(prior, Expert):
        return f"Expert({prior.strength})"
    if isinstance(prior, Mapping):
        return ", ".join(f"{node}: {_describe(each)}" for node, each in prior.items())
    return "none" if prior is None else str(getattr(prior, "value", prior))
