"""The default prior: each node's strength and mean are learned from its own counts.

A *candidate* is one of the guesses in `row_means` with one of a few strengths, or `sparse`.
Candidates are weighed by the marginal likelihood of the node's rows, allowing that a row may be an
exception that follows a candidate of its own. A row's pseudo-counts are those that give the
weighted average of the candidates' posterior means, which is steadier than picking the best.
"""

import math
from collections.abc import Sequence

import numpy as np

from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.engine.runtime.threads import Workers, split
from bnfit.priors.row_means import MEANS, row_total, write_means
from bnfit.priors.sparse import EVENNESS, fit_sparse, log_rising
from bnfit.utils.arrays import Floats, Ints, starts_of

# Records a row, for two states; times sqrt(states / 2) in general. The largest is the bound that
# makes the prior fade, and keeps intervals honest where rows look alike.
_STRENGTHS = 3.0 ** np.arange(-4, 4)
_LEVELS = len(_STRENGTHS)
_SPARSE = len(MEANS) * _LEVELS
_CANDIDATES = _SPARSE + 1
_LOG_ODDS = np.tile(-0.5 * ((np.log(_STRENGTHS) - 0.3) / 2.0) ** 2, len(MEANS))
_LOG_ODDS[:_LEVELS] += 1.5  # the uniform mean, until the rows say otherwise
_LOG_ODDS = np.append(_LOG_ODDS, np.log(np.exp(_LOG_ODDS).sum()) - 1.0)
_ODDS = np.exp(_LOG_ODDS)
_EXCEPTIONS = 0.05
_NEGLIGIBLE = 0.01  # expected counts below this are not worth their logarithms
_CELLS_A_TASK = 2**12


def learn_priors(tables: Sequence[Floats], workers: Workers) -> list[tuple[Floats, float, str]]:
    """For each table of counts: pseudo-counts, their typical strength, and the leading mean."""
    starts = starts_of([table.size for table in tables])
    counts = np.concatenate([table.ravel() for table in tables])
    shapes = np.array([size for table in tables for size in table.shape])
    shape_starts = starts_of([table.ndim for table in tables])
    pseudo_counts = np.empty(len(counts))
    weights = np.empty((len(tables), _CANDIDATES))

    def run(nodes: range) -> None:
        mine = tables[nodes.start : nodes.stop]
        scratch = np.empty((len(MEANS) + 2, max(table.size for table in mine)))
        rows = max(min(table.size // table.shape[-1], np.count_nonzero(table)) for table in mine)
        fits = np.empty((rows + 1, _CANDIDATES + 2))
        for node in workers.while_open(nodes):
            cells = slice(starts[node], starts[node + 1])
            shape = shapes[shape_starts[node] : shape_starts[node + 1]]
            _learn(counts[cells], shape, scratch, fits, weights[node], pseudo_counts[cells])

    list(workers.map(run, split(len(tables), min(len(counts) // _CELLS_A_TASK, 16))))
    strengths = np.append(np.tile(_STRENGTHS, len(MEANS)), EVENNESS)
    typical = np.exp((weights * np.log(strengths)).sum(axis=1)).tolist()
    leading = np.add.reduceat(weights, range(0, _CANDIDATES, _LEVELS), axis=1).argmax(axis=1)
    return [
        (
            pseudo_counts[start : start + table.size].reshape(table.shape),
            strength * math.sqrt(table.shape[-1] / 2),
            (*MEANS, "sparse")[mean],
        )
        for table, start, strength, mean in zip(
            tables, starts.tolist(), typical, leading, strict=False
        )
    ]


@kernel
def _learn(
    counts: Floats, shape: Ints, scratch: Floats, fits: Floats, weights: Floats, prior: Floats
) -> None:
    """Write the candidates' `weights` and the pseudo-counts. `fits` has a line a reached row."""
    states = i64(shape[len(shape) - 1])
    scale = math.sqrt(states / 2.0)
    # A lone row has no others to learn from, and with two states a weak Dirichlet is sparse enough.
    candidates = _LEVELS if len(counts) == states else _CANDIDATES if states > 2 else _SPARSE
    write_means(counts, shape, scratch, scratch[len(MEANS)], scratch[len(MEANS) + 1])
    odds = row_total(_ODDS, 0, candidates)
    for candidate in range(_CANDIDATES):
        weights[candidate] = _LOG_ODDS[candidate] if candidate < candidates else -math.inf
    line = 0
    for first in range(0, len(counts), states):
        if row_total(counts, first, states) > _NEGLIGIBLE:
            fit = fits[line]
            line += 1
            _fit_row(counts, first, states, scratch, scale, candidates, odds, fit)
            for candidate in range(candidates):
                weights[candidate] += math.log(_EXCEPTIONS + (1.0 - _EXCEPTIONS) * fit[candidate])
    _exponentiate(weights, _CANDIDATES)
    total = row_total(weights, 0, _CANDIDATES)
    for candidate in range(_CANDIDATES):
        weights[candidate] /= total

    unreached = fits[line]
    for candidate in range(candidates):
        unreached[candidate] = 1.0
    unreached[_CANDIDATES], unreached[_CANDIDATES + 1] = 1.0 / (1.0 + EVENNESS), EVENNESS / states
    line = 0
    for first in range(0, len(counts), states):
        records = row_total(counts, first, states)
        fit = fits[line] if records > _NEGLIGIBLE else unreached
        line += records > _NEGLIGIBLE
        _average(counts, scratch, first, states, scale, candidates, odds, fit, weights, prior)


@inline
def _fit_row(
    counts: Floats,
    first: int,
    states: int,
    means: Floats,
    scale: float,
    candidates: int,
    odds: float,
    fit: Floats,
) -> None:
    """The row's marginal likelihood under each candidate, relative to that of an exception.

    The two places after those hold the sparse candidate's posterior mean.
    """
    records, dirichlets = 0.0, min(candidates, _SPARSE)
    for candidate in range(dirichlets):
        fit[candidate] = 0.0
    for cell in range(u64(first), u64(first + states)):
        if counts[cell] > _NEGLIGIBLE:
            records += counts[cell]
            for candidate in range(dirichlets):
                pseudo = scale * _STRENGTHS[candidate % _LEVELS] * means[candidate // _LEVELS, cell]
                fit[candidate] += log_rising(pseudo, counts[cell])
    for level in range(_LEVELS):
        normaliser = log_rising(scale * _STRENGTHS[level], records)
        for candidate in range(level, dirichlets, _LEVELS):
            fit[candidate] -= normaliser
    if candidates > _SPARSE:
        sparse = fit_sparse(counts, first, states, _NEGLIGIBLE)
        fit[_SPARSE], fit[_CANDIDATES], fit[_CANDIDATES + 1] = sparse
    _exponentiate(fit, candidates)
    exception = 0.0
    for candidate in range(candidates):
        exception += _ODDS[candidate] / odds * fit[candidate]
    for candidate in range(candidates):
        fit[candidate] /= exception


@inline
def _average(
    counts: Floats,
    means: Floats,
    first: int,
    states: int,
    scale: float,
    candidates: int,
    odds: float,
    fit: Floats,
    weights: Floats,
    prior: Floats,
) -> None:
    exceptional = 0.0
    for candidate in range(candidates):
        either = _EXCEPTIONS + (1.0 - _EXCEPTIONS) * fit[candidate]
        exceptional += weights[candidate] * _EXCEPTIONS / either
    for cell in range(u64(first), u64(first + states)):
        prior[cell] = 0.0
    records, total, pending = max(row_total(counts, first, states), 1.0), 0.0, 0.0
    for candidate in range(candidates):
        either = _EXCEPTIONS + (1.0 - _EXCEPTIONS) * fit[candidate]
        chance = fit[candidate] * (
            weights[candidate] * (1.0 - _EXCEPTIONS) / either
            + exceptional * _ODDS[candidate] / odds
        )
        if candidate == _SPARSE:
            share, if_unseen = chance * fit[_CANDIDATES], fit[_CANDIDATES + 1]
            for cell in range(u64(first), u64(first + states)):
                prior[cell] += share * (EVENNESS if counts[cell] > _NEGLIGIBLE else if_unseen)
        else:
            strength = scale * _STRENGTHS[candidate % _LEVELS]
            share = chance / (strength + records)
            pending += share * strength
            if candidate % _LEVELS == _LEVELS - 1:  # the last strength of this mean
                for cell in range(u64(first), u64(first + states)):
                    prior[cell] += pending * means[candidate // _LEVELS, cell]
                pending = 0.0
        total += share
    for cell in range(u64(first), u64(first + states)):
        prior[cell] /= total


@inline
def _exponentiate(logs: Floats, count: int) -> None:
    """In place, scaled so that the largest is 1."""
    largest = -math.inf
    for position in range(count):
        largest = max(largest, logs[position])
    for position in range(count):
        logs[position] = math.exp(logs[position] - largest)
