"""Whether any amount of data could determine the tables round a latent node.

They are locally identified if every change to them changes some record's probability: if the
gradients of records' log-probabilities span all the free parameters. That rank is the same at
almost every point, so it is taken at a random one, where no estimate sits on a boundary.
"""

from collections.abc import Iterator

import numpy as np

from bnfit.analysis.checks.findings import Finding
from bnfit.engine.e_step import Batch, CompiledRecords, EStep
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import listing
from bnfit.learning.em.table_step import ruled_out
from bnfit.model.inference import Inference
from bnfit.model.model import Model, parts_of
from bnfit.network.dynamic import DynamicNetwork
from bnfit.parameters.factor_graph import FactorGraph
from bnfit.parameters.layout import Layout, Parameters
from bnfit.utils.arrays import MISSING, Codes, Floats

_MAX_PARAMETERS = 1_500
_STEPS = 8  # of the sequences tried, for a dynamic network
_RECORDS_A_PARAMETER = 20
_RANK_TOLERANCE = 1e-10


def unidentified(model: Model, frozen: tuple[str, ...], workers: Workers) -> Iterator[Finding]:
    layout, fitted = parts_of(model)
    if measured := layout.lines.owners(model.network.with_children(model.latent)):
        yield from _mixtures(model, measured)
        return
    nodes = [
        name
        for name in layout.owners(model.network.with_children(model.latent))
        if name not in frozen
    ]
    allowed = ~ruled_out(layout, {node: model[node].prior for node in nodes if model[node].prior})
    free = layout.mask(nodes) & allowed
    parameters = layout.free_parameters(free)
    names = listing(model.latent)
    if parameters > _MAX_PARAMETERS:
        message = f"Whether {names} can be identified was not checked: it takes too long "
        message += f"for over {_MAX_PARAMETERS:,} parameters."
        yield Finding("low", "identification-unchecked", None, message, "Compare several seeds.")
    if not 0 < parameters <= _MAX_PARAMETERS:
        return
    rng = np.random.default_rng(0)
    probs = layout.rows.normalised(rng.standard_gamma(2.0, layout.size) * allowed)
    random = fitted._replace(probs=np.where(layout.mask(frozen), fitted.probs, probs))
    network = model.network
    factor_graph = layout.factor_graph(
        network.lag + _STEPS if isinstance(network, DynamicNetwork) else 1
    )
    codes = (
        Inference(layout, random, workers)
        .sampled(factor_graph, _RECORDS_A_PARAMETER * parameters + 200, rng)
        .codes
    )
    for node in (*model.latent, *network.continuous):
        codes[factor_graph.number[node] :: factor_graph.width] = MISSING
    records = rng.permutation(np.unique(codes.T, axis=0))

    gradients: list[Floats] = []
    rank, size = 0, parameters + 20
    while rank < parameters and len(gradients) < len(records):
        batch = records[len(gradients) : size]
        gradients += [
            _gradient(layout, factor_graph, random, record, workers)[free] for record in batch
        ]
        strengths = np.linalg.svd(np.array(gradients), compute_uv=False)
        rank = int(np.sum(strengths > _RANK_TOLERANCE * max(strengths[0], 1.0)))
        size *= 3
    if rank < parameters:
        yield Finding(
            "high",
            "not-identified",
            model.latent[0] if len(model.latent) == 1 else None,
            f"The latent {names} is not identified: the tables round it have {parameters} free "
            f"parameters, but any amount of data determines only {rank}. Quite different tables "
            "fit equally well, so do not interpret these.",
            "Use fewer classes, give it more observed children (three, for two classes), or fix "
            "some of its tables with frozen or an Expert prior.",
        )


def _mixtures(model: Model, measured: list[str]) -> Iterator[Finding]:
    """Mixtures of Gaussians are identified. Free-form densities need three views, like tables."""
    network = model.network
    for node in () if isinstance(network, DynamicNetwork) else model.latent:
        children = [model[name] for name in network.with_children([node]) if name != node]
        is_gaussian = [not (each.states or each.is_density) for each in children]
        if len(children) < 3 and (node in measured or (children and not any(is_gaussian))):
            yield Finding(
                "high",
                "not-identified",
                node,
                f"The latent {node!r} is not identified by so few children: quite different "
                "numbers fit equally well, so do not interpret these.",
                "Give it three observed children or more.",
            )


def _gradient(
    layout: Layout,
    factor_graph: FactorGraph,
    parameters: Parameters,
    record: Codes,
    workers: Workers,
) -> Floats:
    """Of one record's log-probability, by the logits of each row."""
    prepared, probs = CompiledRecords(layout.value_size, layout.lines.groups), parameters.probs
    cells = factor_graph.blank(1)._replace(codes=record.reshape(-1, 1).copy())
    with factor_graph.naming_wide_components(lambda _: "A complete record"):
        prepared.add(Batch(factor_graph.graph, cells, np.ones(1), 1 * (record < 0)), workers)
    counts = layout.statistics(
        EStep(prepared, workers).expect(layout.values(parameters)).counts, probs
    )
    return counts - probs * layout.rows.spread(layout.rows.totals(counts))
