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
    """Plot a conditional probability table's entries with their intervals.

    A table of over 240 entries shows the rows with the most records.

    Args:
        model: The model.
        node: A discrete node.
        data: The records that the model was fitted to. Intervals need them if values were missing.
        level: The intervals' probability.
        draws: Posterior draws for the intervals that need sampling.
        seed: For those draws.

    Returns:
        A chart with a point and a line for each entry.

    Examples:
        >>> import bnfit, json
        >>> model = bnfit.fit("a -> b", {"a": [*"xxxy"], "b": [*"uvvv"]}, prior=None)
        >>> chart = bnfit.plot.table(model, "a")
        >>> json.loads(chart.data.values.to_dict())[0]["value"]
        [0.75, 0.25]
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
        notes.append(f"{len(rows):,} of {len(numbers.values):,} rows, those with the most records.")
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
    """Plot one probability's Beta prior and posterior, with sliders for the counts behind them.

    Args:
        model: A fitted model, at one of whose entries the sliders start.
        node: That entry's node, which must be discrete.
        state: Its state.
        given: The states of the node's parents, as a dict.
        counts: Without a model, the observations of one state, and of the others together.
        pseudo_counts: Without a model, the prior's pseudo-counts, in the same order.

    Returns:
        A chart whose sliders work without Python running.

    Examples:
        >>> import bnfit
        >>> chart = bnfit.plot.prior_and_posterior(counts=(3, 7), pseudo_counts=(2, 2))
        >>> [slider.value for slider in chart.params[:4]]
        [2.0, 2.0, 3.0, 7.0]
    """
    title = "Prior (dashed) and posterior"
    if model is not None:
        fitted(model)
        numbers = _table(model, node).numbers()
        axes = numbers.axes
        row, position = axes.find_row({} if given is None else given), axes.find_state(state)
        tables = numbers.counts, series.prior_counts(numbers)
        rows = (np.asarray(each).reshape(axes.shape)[row] for each in tables)
        counts, pseudo_counts = ((each[position], each.sum() - each[position]) for each in rows)
        title += f" of {axes.name}={axes.states[position]}"
        title += f" given {axes.row_name(row)}" if row else ""
    pairs = _pair("counts", counts), _pair("pseudo_counts", pseudo_counts)
    return _chart(explorers.prior_and_posterior(*pairs), None, title)


def bandwidth(source: Any, given: Mapping[str, Any] | None = None) -> alt.LayerChart:
    """Plot a kernel density with a slider for its bandwidth, and the Gaussian fit dashed behind it.

    Args:
        source: The result of `bnfit.kde`, or `model[node]` for a `Kde` node.
        given: The states of that node's parents.

    Returns:
        A chart whose slider works without Python running.

    Examples:
        >>> import bnfit
        >>> density = bnfit.kde([4.1, 4.4, 4.6, 5.0, 7.9, 8.3, 8.4], bandwidth=0.8)
        >>> bnfit.plot.bandwidth(density).params[0].value
        0.8
    """
    if not hasattr(source, "bandwidth"):
        raise BnfitError("This takes a kernel density: model[node] of a Kde node, or bnfit.kde(x).")
    title = "Kernel density" + (f" of {source.name}" if isinstance(source, Cpd) else "")
    explorer = explorers.bandwidth_inputs(source.histogram(given))
    return _chart(explorers.bandwidth(explorer["params"]), explorer["bins"], title)


def density(model: Model, node: str) -> alt.LayerChart:
    """Plot a continuous node's density for each configuration of its discrete parents.

    Args:
        model: The model.
        node: A Gaussian, `Kde` or Poisson node.

    Returns:
        A chart with a curve for each parent row, or for the eight with the most records.

    Examples:
        >>> import bnfit, json
        >>> model = bnfit.fit("jam -> minutes", "examples/trips.csv")
        >>> chart = bnfit.plot.density(model, "minutes")
        >>> [curve["row"] for curve in json.loads(chart.data.values.to_dict())]
        ['jam=no', 'jam=yes']
    """
    found = model[node]
    curves = series.density_curves(found, is_public=False)
    return _chart(charts.density(), curves, found.numbers().title, series.curves_caption(found))


def trace(model: Model) -> alt.LayerChart:
    """Plot EM convergence: the objective at each iteration, minus the best that was reached.

    Args:
        model: A fitted model.

    Returns:
        A chart with a line for each start.

    Examples:
        >>> import bnfit, json
        >>> model = bnfit.fit("jam -> late", "examples/mornings.csv")
        >>> chart = bnfit.plot.trace(model)
        >>> [start["fate"] for start in json.loads(chart.data.values.to_dict())]
        ['reached the best']
    """
    rows = series.objectives(fitted(model).history.trace)
    return _chart(charts.convergence(rows), rows, "EM convergence")


def gaps(model: Model, data: Any) -> alt.LayerChart:
    """Plot the share of each column that is missing.

    Args:
        model: A fitted model.
        data: The records that it was fitted to.

    Returns:
        A chart with a bar for each node that has missing values.

    Examples:
        >>> import bnfit, json
        >>> records = {"a": [*"xxyy"], "b": ["u", "v", "v", None]}
        >>> chart = bnfit.plot.gaps(bnfit.fit("a -> b", records), records)
        >>> json.loads(chart.data.values.to_dict())
        [{'node': 'b', 'share': 0.25}]
    """
    return _chart(charts.gaps(), series.gap_shares(own_records(model, data)), "Gaps")


def learning_curve(curve: pl.DataFrame) -> alt.LayerChart:
    """Plot one probability's estimate and interval against the number of records.

    Args:
        curve: The frame that `bnfit.learning_curve` returns.

    Returns:
        A chart of the estimate under the prior, and of the maximum-likelihood estimate.

    Examples:
        >>> import bnfit, json
        >>> curve = bnfit.learning_curve("coin", {"coin": [*"HHHT"] * 5}, "coin", "H", points=3)
        >>> chart = bnfit.plot.learning_curve(curve)
        >>> json.loads(chart.data.values.to_dict())[-1]["frequency"]
        0.75
    """
    _require_frame(curve, "frequency", "learning_curve")
    rows = curve.filter(pl.col("records") > 0).to_dicts()
    return _chart(charts.learning_curve(), rows, "An estimate and its interval as records arrive")


def comparison(compared: pl.DataFrame) -> alt.LayerChart:
    """Plot networks, priors or treatments of missing values by their held-out log-likelihood.

    Args:
        compared: The frame that `bnfit.compare` returns.

    Returns:
        A chart of each choice's difference from the best, with two standard errors either side.

    Examples:
        >>> import bnfit, json
        >>> networks = {"linked": "jam -> late", "apart": "jam; late"}
        >>> chart = bnfit.plot.comparison(bnfit.compare(networks, "examples/mornings.csv"))
        >>> [row["choice"] for row in json.loads(chart.data.values.to_dict())]
        ['linked', 'apart']
    """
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
