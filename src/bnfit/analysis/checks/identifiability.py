"""Whether any amount of data could determine the tables around a latent node.

They are locally identified if every change to them changes some record's probability: if the
gradients of records' log-probabilities span all the free parameters. That rank is the same at
almost every point, so it is taken at a random one, where no estimate sits on a boundary.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from bnfit.engine.e_step import Batch, EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import listing
from bnfit.families.protocol.cpd_set import Score
from bnfit.families.protocol.findings import Finding
from bnfit.model.inference import Inference
from bnfit.model.model import Model, fitted
from bnfit.network.dynamic import DynamicNetwork
from bnfit.utils.arrays import MISSING, Codes, Floats

_MAX_PARAMETERS = 1_500
_STEPS = 8  # of the sequences tried, for a dynamic network
_RECORDS_A_PARAMETER = 20
_RANK_TOLERANCE = 1e-10


def unidentified(model: Model, workers: Workers) -> Iterator[Finding]:
    (layout, parameters, _), rng = model.state, np.random.default_rng(0)
    near = {name: model[name] for name in layout.owners(model.network.with_children(model.latent))}
    frozen, scores = fitted(model).history.settings.frozen, {}
    for at, own in enumerate(layout.by_family(near)):
        if own:
            free = [cpd for cpd in own.values() if not cpd.is_frozen]
            if (score := layout.families[at].score(parameters[at], free, frozen, rng)) is None:
                yield from _by_children(model)
                return
            scores[at] = score
    dimension, names = sum(score.dimension for score in scores.values()), listing(model.latent)
    if dimension > _MAX_PARAMETERS:
        message = f"Whether {names} can be identified was not checked: it takes too long "
        message += f"for over {_MAX_PARAMETERS:,} parameters."
        yield Finding("low", "identification-unchecked", None, message, "Compare several seeds.")
    elif dimension and (rank := _rank(model, scores, rng, workers)) < dimension:
        yield Finding(
            "high",
            "not-identified",
            model.latent[0] if len(model.latent) == 1 else None,
            f"The latent {names} is not identified: the tables around it have {dimension} free "
            f"parameters, but any amount of data determines only {rank}. Quite different tables "
            "fit equally well, so do not interpret these.",
            "Use fewer classes, give it more observed children (three, for two classes), or fix "
            "some of its tables with frozen or an Expert prior.",
        )


def _by_children(model: Model) -> Iterator[Finding]:
    """Where a family has no gradient: classes need three children, unless one tells them apart."""
    network = model.network
    for node in () if isinstance(network, DynamicNetwork) else model.latent:
        children = [model[name] for name in network.with_children([node]) if name != node]
        is_mixture = any(child.identifies_mixtures for child in children)
        if len(children) < 3 and (node in network.continuous or (children and not is_mixture)):
            yield Finding(
                "high",
                "not-identified",
                node,
                f"The latent {node!r} is not identified by so few children: quite different "
                "parameters fit equally well, so do not interpret these.",
                "Give it three observed children or more.",
            )


def _rank(
    model: Model, scores: Mapping[int, Score], rng: np.random.Generator, workers: Workers
) -> int:
    (layout, parameters, _), network = model.state, model.network
    parameters = tuple(
        scores[at].parameters if at in scores else own for at, own in enumerate(parameters)
    )
    values, dimension = layout.values(parameters), sum(at.dimension for at in scores.values())
    graph = layout.factor_graph(network.lag + _STEPS if isinstance(network, DynamicNetwork) else 1)
    count = _RECORDS_A_PARAMETER * dimension + 200
    codes = Inference(layout, values, workers).sampled(graph, count, rng).codes
    for node in (*model.latent, *network.continuous):
        codes[graph.number[node] :: graph.width] = MISSING

    def gradient(record: Codes) -> Floats:
        compiled = layout.no_records()
        cells = graph.blank(1)._replace(codes=record.reshape(-1, 1).copy())
        with graph.naming_wide_components(lambda _: "A complete record"):
            compiled.add(Batch(graph.graph, cells, np.ones(1), 1 * (record < 0)), workers)
        statistics = layout.statistics(EStep(compiled, workers).run(values), parameters)
        return np.concatenate([score.gradient(statistics[at]) for at, score in scores.items()])

    records = rng.permutation(np.unique(codes.T, axis=0))
    gradients: list[Floats] = []
    rank, size = 0, dimension + 20
    while rank < dimension and len(gradients) < len(records):
        gradients += map(gradient, records[len(gradients) : size])
        strengths = np.linalg.svd(np.array(gradients), compute_uv=False)
        rank = int(np.sum(strengths > _RANK_TOLERANCE * max(strengths[0], 1.0)))
        size *= 3
    return rank
