"""What the report's script shows of each node."""

from typing import Any, NamedTuple

import numpy as np

from bnfit.analysis.checks.findings import Support
from bnfit.analysis.checks.sample_size import Z
from bnfit.display.grids import Numbers
from bnfit.display.histograms import FEWEST
from bnfit.errors import listing
from bnfit.families.protocol.cpd import Cpd
from bnfit.model.model import Model
from bnfit.network.annotations import Annotation
from bnfit.reporting.explorers import bandwidth_inputs
from bnfit.reporting.intervals import Intervals
from bnfit.reporting.series import curves_caption, density_curves, table_rows
from bnfit.utils.arrays import Floats

_MOST_CELLS = 30_000
_MOST_MEASURES = 600


class Grade(NamedTuple):
    name: str
    span: str
    fill: str
    most: float = np.nan


# The last two begin where `check` calls a table's want of records medium and high.
GRADES = (
    Grade("good", "within ±0.05", "#dcebf8", 0.05),
    Grade("fair", "±0.1", "#fdf3cf", 0.1),
    Grade("weak", "±0.2", "#f9c784", 0.2),
    Grade("poor", "worse", "#ee8f7c", np.inf),
)
GIVEN = Grade("given", "not learned", "#eceef1")


def sheet(model: Model, name: str, support: Support | None, intervals: Intervals) -> dict[str, Any]:
    """`support` is None for a node whose numbers were given or frozen."""
    node, note = model[name], model.network.notes.get(name, Annotation())
    intervals.notes.clear()
    interval = None if model.history and not support else intervals.of_table(name)
    numbers = node.numbers()
    rows = table_rows(node, interval, _MOST_CELLS if node.states else _MOST_MEASURES)
    notes = [*intervals.notes]
    if len(rows) < len(numbers.values):
        notes.append(
            f"These are {len(rows):,} of its {len(numbers.values):,} rows, those with the most "
            "records. 'bnfit show' prints them all."
        )
    error = _error(node, numbers, support, interval) if support else None
    grade = GIVEN if error is None else next(each for each in GRADES if error <= each.most)
    found = {
        "name": name,
        "title": note.title or name,
        "about": " ".join(filter(None, [note.comment, *_about(model, name, support)])),
        "heading": numbers.title,
        "parents": numbers.axes.parents,
        "columns": [(note.state_titles or {}).get(at, at) for at in numbers.columns],
        "isTable": bool(node.states),
        "rows": rows,
        "size": len(numbers.values),
        "notes": notes,
        "findings": [],
        "error": error,
        "grade": grade.name,
    }
    return found if node.states else found | _densities(node, rows)


def _error(
    node: Cpd, numbers: Numbers, support: Support, interval: tuple[Floats, Floats] | None
) -> float:
    """Half a typical 95% interval. Expected counts flatter a table, so its intervals count too."""
    error = Z * support.typical_error
    if node.states and interval and numbers.records is not None and numbers.records.any():
        widths = (interval[1] - interval[0]).reshape(numbers.values.shape).max(axis=1)
        error = max(error, np.average(widths, weights=numbers.records) / 2)
    return min(float(error), 1.0)


def _about(model: Model, name: str, support: Support | None) -> list[str]:
    network, history = model.network, model.history
    sentences = [network.declaration(name).about]
    if network.variable(name) in model.latent:
        sentences.append("Latent: never observed.")
    if network.variable(name) != name:
        sentences.append("The table of a sequence's early step.")
    for group in (each for each in network.ties if name in each):
        sentences.append(f"Its parameters are tied to {listing(at for at in group if at != name)}.")
    if history and not support:
        sentences.append("Frozen: its parameters were given, not learned.")
    elif history and name in history.inexact:
        sentences.append("Its counts are partly expected, not observed.")
    return sentences


def _densities(node: Cpd, rows: list[dict[str, Any]]) -> dict[str, Any]:
    caption = [curves_caption(node)]
    if not node.is_parametric:
        caption.append("Drawn from a histogram of the records.")
        for row in rows:
            bins = node.histogram(dict(zip(node.parents, row["given"], strict=True)))
            if bins.records < FEWEST:
                row["value"] = ["withheld"] * len(row["value"])
                caption.append(f"Rows of under {FEWEST} records are withheld.")
                continue
            row["explorer"] = bandwidth_inputs(bins)
            if bins.hides_detail:
                caption.append("The model's own density has finer detail than its bins can show.")
    return {"curves": density_curves(node, True), "caption": " ".join(dict.fromkeys(caption))}
