"""The data of the charts, as plain lists and dicts."""

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from bnfit.display.grids import Numbers, figures
from bnfit.display.histograms import FEWEST
from bnfit.families.protocol.cpd import Cpd
from bnfit.model.history import SAME_OPTIMUM, Restart, Trace
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Floats, Ints

Rows: TypeAlias = list[dict[str, Any]]

_MOST_CURVES = 8
_MOST_STEPS = 120
_MOST_PATTERNS = 8


def inert_json(value: Any) -> str:
    """JSON that cannot end the script element it stands in."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", r"\u003c")


def rounded(numbers: Iterable[float], digits: int = 5) -> list[float]:
    return [float(f"{each:.{digits}g}") for each in numbers]


def _fullest(numbers: Numbers, most: int) -> tuple[Ints, list[tuple[Any, ...]]]:
    """The rows with the most records, in their own order: their numbers and their positions."""
    records = np.zeros(len(numbers.values)) if numbers.records is None else numbers.records
    rows = np.sort(np.argsort(-records, kind="stable")[:most])
    return rows, [np.unravel_index(row, numbers.axes.shape[:-1]) for row in rows]


def table_rows(node: Cpd, interval: tuple[Floats, Floats] | None, most_cells: int) -> Rows:
    """Each row's parent states, records and lists by column. Measurements come as text."""
    numbers = node.numbers()
    arrays = dict(zip(("value", "low", "high"), (numbers.values, *(interval or ())), strict=False))
    if numbers.counts is not None:
        arrays |= {"count": numbers.counts, "prior": prior_counts(numbers)}
    chosen, positions = _fullest(numbers, max(most_cells // len(numbers.columns), 1))
    lists = {at: each.reshape(numbers.values.shape)[chosen].tolist() for at, each in arrays.items()}
    rows = []
    for row, position, *parts in zip(chosen, positions, *lists.values(), strict=True):
        given = zip(numbers.axes.parent_states, position, strict=True)
        spelled = zip(*map(figures, *parts), strict=True) if not node.states else ()
        rows.append(
            {"given": [states[at] for states, at in given]}
            | {"records": None if numbers.records is None else float(numbers.records[row])}
            | dict(zip(lists, spelled or (rounded(each, 7) for each in parts), strict=True))
        )
    return rows


def prior_counts(numbers: Numbers) -> Floats:
    return np.zeros_like(numbers.values) if numbers.pseudo_counts is None else numbers.pseudo_counts


def density_curves(node: Cpd, is_public: bool) -> Rows:
    """Of the fullest rows."""
    curves = []
    for row in _fullest(node.numbers(), _MOST_CURVES)[1]:
        if (curve := node.curve(row, is_public)) is not None:
            name, (low, high, heights) = node.axes.row_name(row) or node.name, curve
            curves.append({"row": name, "low": low, "high": high, "density": rounded(heights, 3)})
    return curves


def curves_caption(node: Cpd) -> str:
    caption = "At central values of its continuous parents. " * (node.parents != node.axes.parents)
    if node.unseen.size > _MOST_CURVES:
        caption += f"{_MOST_CURVES} of {node.unseen.size:,} rows, those with the most records. "
    return caption


def objectives(trace: Trace) -> Rows:
    """The best starts come last, to be drawn on top."""
    starts = trace.restarts or (Restart(trace.objective, trace.converged),)
    best, rows = max(start.objective[-1] for start in starts), []
    for number, start in sorted(enumerate(starts, 1), key=lambda each: each[1].objective[-1]):
        below = np.array(start.objective) - best
        steps = np.unique(np.geomspace(1, len(below), _MOST_STEPS).round().astype(int))
        steps = steps[np.isfinite(below[steps - 1])]
        fate = "other optimum" if start.converged else "stopped early"
        fate = "reached the best" if start.converged and below[-1] > -SAME_OPTIMUM else fate
        series = {"step": steps.tolist(), "below": rounded(below[steps - 1])}
        rows.append({"start": number, "fate": fate} | series)
    return rows


def gap_shares(records: Records) -> Rows:
    """The nodes that have gaps, those with the most first."""
    names, is_gap = _gaps(records)
    shares = [float(records.weights[each].sum() / records.weights.sum()) for each in is_gap]
    ranked = sorted(zip(names, shares, strict=True), key=lambda each: -each[1])
    return [{"node": node, "share": share} for node, share in ranked]


def gap_patterns(records: Records) -> Rows:
    """The commonest sets of `nodes` that are missing together, each with its `share` of records."""
    names, is_gap = _gaps(records)
    if not names:
        return []
    packed = np.ascontiguousarray(np.packbits(is_gap, axis=0).T)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(pattern, records.weights)
    return [
        {
            "nodes": [names[node] for node in np.flatnonzero(is_gap[:, first[at]])],
            "share": weights[at] / weights.sum(),
        }
        for at in np.argsort(-weights, kind="stable")[:_MOST_PATTERNS]
        if weights[at] >= FEWEST
    ]


def _gaps(records: Records) -> tuple[list[str], Any]:
    names = [node for node, column in records.columns.items() if column.gaps]
    return names, records.cells.codes[[*map(records.network.nodes.index, names)]] < 0
