"""The report's charts, and a few more, as Altair objects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from bnfit.analysis.own_records import own_records
from bnfit.errors import BnfitError, require_number
from bnfit.families.protocol.cpd import Cpd
from bnfit.model.model import Model, fitted
from bnfit.records.forks import require_polars_threads
from bnfit.reporting import charts, explorers, series
from bnfit.reporting.intervals import Intervals
from bnfit.utils.extras import needing

with needing("plot"):
    import altair as alt

__all__ = [
    "bandwidth",
    "comparison",
    "density",
    "gaps",
    "learning_curve",
    "prior_and_posterior",
    "table",
    "trace",
]

_MOST_ENTRIES = 240


def table(
    model: Model,
    node: str,
    data: Any = None,
    *,
    level: float = 0.95,
    draws: int = 1_000,
    seed: int = 0,
) -> alt.LayerChart:
    """A table's entries with their intervals. Where there were gaps, those need the model's `data`.

    A table of over 240 entries shows the rows with the most records.
    """
    found, intervals = _table(model, node), Intervals(model, data, level, draws, seed)
    rows = series.table_rows(found, intervals.of_table(found.name), _MOST_ENTRIES)
    numbers = found.numbers()
    for row in rows:
        given = ", ".join(row.pop("given")) or found.name
        row |= {"row": given + " (unseen)" * (row["records"] == 0), "state": numbers.columns}
        row |= {end: row.get(end, []) for end in ("low", "high")}
    notes = [note.replace("In brackets", "Lines") for note in intervals.notes]
    if len(rows) < len(numbers.values):
        notes.append(f"{len(rows):,} of {len(numbers.values):,} rows, those most seen.")
    return _chart(charts.table(), rows, numbers.title, " ".join(notes))


def prior_and_posterior(
    model: Model | None = None,
    node: str = "",
    state: Any = None,
    given: Any = None,
    *,
    counts: tuple[float, float] = (3, 7),
    pseudo_counts: tuple[float, float] = (1, 1),
) -> alt.LayerChart:
    """One probability's Beta prior and posterior, with sliders for what goes into them.

    They start at a model's entry for `state` in the row `given`, or without a model at `counts` and
    `pseudo_counts`: each of one state, and of the others together.
    """
    title = "Prior (dashed) and posterior"
    if model is not None:
        fitted(model)
        numbers = _table(model, node).numbers()
        axes, observed, imagined = (
            numbers.axes,
            np.asarray(numbers.counts),
            series.prior_counts(numbers),
        )
        row, position = axes.find_row({} if given is None else given), axes.find_state(state)
        rows = (each.reshape(axes.shape)[row] for each in (observed, imagined))
        counts, pseudo_counts = ((each[position], each.sum() - each[position]) for each in rows)
        title += f" of {axes.name}={axes.states[position]}" + f" given {axes.row_name(row)}" * bool(
            row
        )
    pairs = _pair("counts", counts), _pair("pseudo_counts", pseudo_counts)
    return _chart(explorers.prior_and_posterior(*pairs), None, title)


def bandwidth(source: Any, given: Mapping[str, Any] | None = None) -> alt.LayerChart:
    """A kernel density with a slider for its bandwidth, and the Gaussian fit dashed behind it.

    `source` is from `bnfit.kde`, or is a `Kde` node with its parents `given`.
    """
    if not hasattr(source, "bandwidth"):
        raise BnfitError("This takes a kernel density: model[node] of a Kde node, or bnfit.kde(x).")
    title, bins = (
        "Kernel density" + (f" of {source.name}" if isinstance(source, Cpd) else ""),
        source.histogram(given),
    )
    return _chart(
        explorers.bandwidth(explorers.bandwidth_params(bins)), explorers.bandwidth_data(bins), title
    )


def density(model: Model, node: str) -> alt.LayerChart:
    """A continuous node's density in each parent row, or in the eight with the most records."""
    found = model[node]
    curves = series.density_curves(found, is_public=False)
    return _chart(charts.density(), curves, found.numbers().title, series.curves_caption(found))


def trace(model: Model) -> alt.LayerChart:
    """EM's climb from each start."""
    rows = series.objectives(fitted(model).history.trace)
    return _chart(charts.climb(rows), rows, "EM's climb")


def gaps(model: Model, data: Any) -> alt.LayerChart:
    """The share of each column that is missing in a model's own records."""
    return _chart(charts.gaps(), series.gap_shares(own_records(model, data)), "Gaps")


def learning_curve(curve: pl.DataFrame) -> alt.LayerChart:
    """Maximum likelihood against the estimate under a prior, from `bnfit.learning_curve`."""
    _require_frame(curve, "frequency", "learning_curve")
    rows = curve.filter(pl.col("records") > 0).to_dicts()
    return _chart(charts.learning_curve(), rows, "An estimate and its interval as records arrive")


def comparison(compared: pl.DataFrame) -> alt.LayerChart:
    """Treatments of gaps, priors or networks by their held-out scores, from `bnfit.compare`."""
    _require_frame(compared, "standard_error", "compare")
    varied = [at for at in ("network", "prior", "missing") if compared[at].n_unique() > 1]
    rows = compared.select(
        "standard_error",
        choice=pl.concat_str(varied or ["missing"], separator=", "),
        difference=pl.when(pl.col("difference").is_finite()).then("difference"),
    )
    return _chart(charts.comparison(), rows.to_dicts(), "How well each choice predicts")


def _table(model: Model, node: str) -> Cpd:
    if not model[node].states:
        raise BnfitError(f"{node!r} is continuous, and has no probabilities. Use plot.density.")
    return model[node]


def _pair(option: str, pair: Any) -> list[float]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise BnfitError(f"{option} must be two numbers, for one state and for the others.")
    return series.rounded((require_number(option, each) for each in pair), 7)


def _require_frame(frame: Any, column: str, source: str) -> None:
    require_polars_threads("chart a frame")
    if not isinstance(frame, pl.DataFrame) or column not in frame.columns:
        raise BnfitError(f"This takes the frame that bnfit.{source} returns.")


def _chart(spec: charts.Spec, rows: Any, title: str, subtitle: str = "") -> alt.LayerChart:
    # Altair copies a chart's strings into a script element as they are. So names go in as JSON
    # text, which Vega reads later.
    if rows is not None:
        spec["data"] = {"values": series.inert_json(rows), "format": {"type": "json"}}
    spec["title"] = {"text": {"expr": series.inert_json(title)}, "subtitle": subtitle, "offset": 10}
    return alt.LayerChart.from_dict(spec)
