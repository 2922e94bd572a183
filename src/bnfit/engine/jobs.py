"""The part of an E-step that needs inference, in jobs that may run in any thread or process."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnfit.engine.continuous.marginalising import NO_DRAWS
from bnfit.engine.discrete.circuits import Circuit
from bnfit.engine.discrete.compiling import Loosening
from bnfit.engine.discrete.loopy import Loose
from bnfit.engine.discrete.passes import Runner
from bnfit.engine.factor_graph import Graph
from bnfit.engine.hybrid import Planned, Section, sections
from bnfit.engine.runtime.threads import Workers
from bnfit.engine.values import Points, Values, weighted_sum
from bnfit.utils.arrays import Cells, Floats

_SWEEPS = 50  # what a loose piece's cell costs, in those of a circuit
_LOOSE_A_JOB = 16


class Job(NamedTuple):
    section: Section
    source_weights: Floats
    circuits: list[tuple[Circuit, Floats]]  # with the weight of each root
    loose: list[tuple[Loose, float]]
    cells: int

    @property
    def bytes(self) -> int:
        parts = (
            part for whole, weights in (*self.circuits, *self.loose) for part in (*whole, weights)
        )
        return self.section.bytes + sum(getattr(part, "nbytes", 0) for part in parts)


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
    records: range,
    widest: float | None,
    workers: Workers,
) -> list[Job]:
    """Pieces over `widest` cells are left loose. Without it, one that is too wide is refused."""
    jobs: list[Job] = []
    found: list[Loose] = []
    for section, plans in sections(
        graph, cells, records, None if widest is None else Loosening(widest, found)
    ):
        section.forget_places()
        circuits = [_weighted(plan, weights) for plan in workers.while_open(plans)]
        loose = [(piece, float(weights[piece.record])) for piece in found]
        found.clear()
        shares = [(circuits, loose)]
        if not len(graph.continuous):  # with no sources to share, they can go their own ways
            shares = [([each], []) for each in circuits]
            shares += [
                ([], loose[at : at + _LOOSE_A_JOB]) for at in range(0, len(loose), _LOOSE_A_JOB)
            ]
        for exact, rough in shares:
            work = sum(each.cells for each, _ in exact) + _SWEEPS * sum(
                each.cells for each, _ in rough
            )
            jobs.append(
                Job(section, weights[section.source_record], exact, rough, section.work + work)
            )
    return [job for job in jobs if job.cells]


def run_jobs(
    jobs: Iterable[Job], values: Values, runner: Runner, rng: np.random.Generator | None = None
) -> Inferred:
    size, total, weighed = len(values.probs), 0.0, []
    counts, sums = np.zeros(size), np.zeros(len(values.regressions))
    for section, source_weights, circuits, loose, _ in jobs:
        total += weighted_sum(source_weights, section.load(runner, values))
        for piece, weight in loose:
            total += weight * runner.propagate(piece, weight)
        for circuit, weights in circuits:
            total += weighted_sum(weights, runner.forward(circuit))
            runner.backward(circuit, weights, rng)
        counts += runner.flow[:size]
        key = int(rng.integers(2**62)) if rng and section.work else NO_DRAWS
        weighed.append(section.add_sums(runner.flow, source_weights, values, sums, key))
    return Inferred(total, counts, sums, weighed)


def hidden_points(jobs: Sequence[Job]) -> list[tuple[Points, Floats]]:
    """In the order in which `run_jobs` weighs them, each with an even share of its record."""
    return [(job.section.points, job.section.even_weights(job.source_weights)) for job in jobs]


def _weighted(plan: Planned, weights: Floats) -> tuple[Circuit, Floats]:
    steps, circuit, address = plan
    record, root = steps.pieces.T
    by_step = np.bincount(root, weights[record], len(address))
    by_root = np.empty(circuit.memory - circuit.first_root)
    is_root = address >= circuit.first_root
    by_root[address[is_root] - circuit.first_root] = by_step[is_root]
    return circuit, by_root
