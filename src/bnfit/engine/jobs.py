"""The part of an E-step that needs inference, in jobs that may run in any thread or process."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.marginalising import NO_DRAWS
from bnfit.engine.discrete.circuits import Circuit
from bnfit.engine.discrete.compiling import Approximation
from bnfit.engine.discrete.loopy import LoopyGraph
from bnfit.engine.discrete.passes import Runner
from bnfit.engine.factor_graph import Graph
from bnfit.engine.hybrid import HybridChunk, Planned, hybrid_chunks
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Points, Values, weighted_sum
from bnfit.utils.arrays import Cells, Floats

_SWEEPS = 50  # what an approximated component's cell costs, in those of a circuit
_LOOPY_A_JOB = 16


class Job(NamedTuple):
    chunk: HybridChunk
    likelihood_weights: Floats
    circuits: list[tuple[Circuit, Floats]]  # with the weight of each root
    approximated: list[tuple[LoopyGraph, float]]
    cells: int

    @property
    def bytes(self) -> int:
        pairs = (*self.circuits, *self.approximated)
        parts = (part for whole, weights in pairs for part in (*whole, weights))
        return self.chunk.bytes + sum(getattr(part, "nbytes", 0) for part in parts)


class Inferred(NamedTuple):
    """What some jobs add to an E-step."""

    log_likelihood: float
    counts: Floats
    sums: Floats
    point_weights: list[Floats]


def plan_jobs(
    graph: Graph,
    cells: Cells,
    weights: Floats,
    widest: float | None,
    workers: Workers,
    records: range,
) -> list[Job]:
    """Components over `widest` cells are approximated. Without it, too wide a one is refused."""
    jobs: list[Job] = []
    found: list[LoopyGraph] = []
    approximation = None if widest is None else Approximation(widest, found)
    for chunk, plans in hybrid_chunks(graph, cells, records, approximation):
        chunk.forget_places()
        circuits = [_weighted(plan, weights) for plan in workers.while_open(plans)]
        loopy = [(component, float(weights[component.record])) for component in found]
        found.clear()
        parts = [(circuits, loopy)]
        if not len(graph.continuous):  # with no virtual evidence to share, they can run apart
            starts = range(0, len(loopy), _LOOPY_A_JOB)
            parts = [([each], []) for each in circuits]
            parts += [([], loopy[start : start + _LOOPY_A_JOB]) for start in starts]
        for exact, approximated in parts:
            work = chunk.work + sum(each.cells for each, _ in exact)
            work += _SWEEPS * sum(each.cells for each, _ in approximated)
            jobs.append(Job(chunk, weights[chunk.likelihood_record], exact, approximated, work))
    return [job for job in jobs if job.cells]


def run_jobs(
    jobs: Iterable[Job], values: Values, runner: Runner, rng: np.random.Generator | None = None
) -> Inferred:
    size, total, weighed = len(values.probs), 0.0, []
    counts, sums = np.zeros(size), np.zeros(len(values.regressions))
    for chunk, likelihood_weights, circuits, loopy, _ in jobs:
        total += weighted_sum(likelihood_weights, chunk.load(runner, values))
        for component, weight in loopy:
            total += weight * runner.propagate(component, weight)
        for circuit, weights in circuits:
            total += weighted_sum(weights, runner.forward(circuit))
            runner.backward(circuit, weights, rng)
        counts += runner.adjoints[:size]
        key = int(rng.integers(2**62)) if rng and chunk.work else NO_DRAWS
        weighed.append(chunk.add_sums(runner, likelihood_weights, values, sums, key))
    return Inferred(total, counts, sums, weighed)


def hidden_points(jobs: Sequence[Job]) -> list[tuple[Points, Floats]]:
    """In the order in which `run_jobs` weighs them, each with an even share of its record."""
    return [(job.chunk.points, job.chunk.even_weights(job.likelihood_weights)) for job in jobs]


def _weighted(plan: Planned, weights: Floats) -> tuple[Circuit, Floats]:
    steps, circuit, address = plan
    by_step = np.bincount(steps.roots["step"], weights[steps.roots["record"]], len(address))
    by_root = np.empty(circuit.memory - circuit.first_root)
    is_root = address >= circuit.first_root
    by_root[address[is_root] - circuit.first_root] = by_step[is_root]
    return circuit, by_root
