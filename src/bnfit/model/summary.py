"""The few lines that say what a model is and how it came about."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from bnfit.errors import counted
from bnfit.families.protocol.cpd import Cpd, Prior
from bnfit.model.history import History, Trace
from bnfit.model.state import ModelState
from bnfit.records.totals import DataSummary

_MOST = 6  # items of a kind that are spelled out

_TREATMENTS = {
    "drop": "complete records only",
    "available": "each node where it and its parents are observed",
    "mode": "missing values imputed by the mode",
}


def summary_of(state: ModelState) -> dict[str, list[str]]:
    """The lines of each topic that has any."""
    network, history = state.layout.network, state.fit and state.fit.history
    free = state.free()
    free_parameters = counted(sum(cpd.free_parameters for cpd in free), "free parameter")
    nodes, edges = counted(len(network.nodes), "node"), counted(len(network.edges), "edge")
    topics = {"Network": [f"{nodes}, {edges}, {free_parameters}"]}
    topics["Tied"] = [_some(group) for group in network.ties]
    if history is not None:
        census, settings, trace = history.census, history.settings, history.trace
        has_prior = any(cpd.prior is not None for cpd in free)
        topics |= {
            "Records": [_records(census, trace)],
            "Skipped": _skipped(census),
            "Encoding": [", ".join(census.encodings)] if census.encodings else [],
            "Missing": [_gaps(census)],
            "Outside": [
                f"{node}: {counted(values, 'value')} beyond its outer edges, put in the end bins"
                for node, values in census.outside_bins.items()
            ],
            "Latent": [
                node
                + " (its column was ignored)" * (node in census.ignored)
                + " (but observed in an update)" * (node in census.shown_latent)
                for node in settings.latent
            ],
            "Inferred": [
                f"{node}: {_some(network.states(node) or ['Gaussian'])}" for node in census.inferred
            ],
            "Frozen": [_some(settings.frozen)] if settings.frozen else [],
            "Estimate": [f"posterior {settings.estimate}" if has_prior else "maximum likelihood"],
            "Prior": _priors([each for each in free if each.is_parametric]),
            "Fit": _fit(history),
            "Unseen": _unseen([cpd.compact for cpd in free]),
        }
    return {
        topic: texts
        if len(texts) <= _MOST
        else [*texts[: _MOST - 1], f"and {len(texts) - _MOST + 1:,} more"]
        for topic, texts in topics.items()
        if texts
    }


def as_text(topics: Mapping[str, Sequence[str]]) -> str:
    lines = (
        f"{'' if at else topic:<10}{text}"
        for topic in topics
        for at, text in enumerate(topics[topic])
    )
    return "\n".join(lines)


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:_MOST]) + (f", ... ({len(items):,})" if len(items) > _MOST else "")


def _records(census: DataSummary, trace: Trace) -> str:
    text = f"{census.weight:,.10g}"
    if census.weight != census.rows:
        text += f" by weight, in {counted(census.rows, 'row')}"
    if census.sequences is not None:
        text += f", in {counted(census.sequences, 'sequence')}"
    if trace.records != census.weight:
        text += f"; {trace.records:,.10g} used and the rest dropped, as asked"
    return text


def _skipped(census: DataSummary) -> list[str]:
    kinds = ", ".join(f"{kind}: {lines:,}" for kind, lines in sorted(census.skipped_lines.items()))
    return [f"{counted(sum(census.skipped_lines.values()), 'line')} ({kinds})"] if kinds else []


def _gaps(census: DataSummary) -> str:
    skipped = counted(census.skipped_steps, "skipped step") if census.skipped_steps else ""
    if not census.gaps:
        return skipped or "none"
    markers = ", ".join(f"{cells:,} {marker!r}" for marker, cells in census.gaps.items())
    cells = counted(sum(census.gaps.values()), "cell")
    rows = counted(census.incomplete_rows, "row")
    return f"{cells} in {rows} ({markers})" + (skipped and f"; {skipped}")


def _priors(tables: Sequence[Cpd]) -> list[str]:
    groups: dict[str, list[Cpd]] = {}
    for table in tables:
        groups.setdefault("none" if table.prior is None else table.prior.name, []).append(table)
    lines = []
    for name, members in groups.items() if set(groups) != {"none"} else ():
        nodes = f" for {_some([table.name for table in members])}" if len(groups) > 1 else ""
        lines.append(name + nodes + _chosen([table.prior for table in members]))
    return lines


def _chosen(priors: Sequence[Prior | None]) -> str:
    if not (learned := [prior.learned for prior in priors if prior and prior.learned]):
        return ""
    strengths = [strength for strength, _ in learned]
    span = " to ".join(dict.fromkeys(f"{each:.2g}" for each in (min(strengths), max(strengths))))
    means = Counter(mean for _, mean in learned if mean)
    towards = ", ".join(f"{mean} ({count})" for mean, count in means.most_common())
    return f": worth {span} records a row" + (f"; mean {towards}" if towards else "")


def _fit(history: History) -> list[str]:
    settings, trace = history.settings, history.trace
    steps = counted(trace.iterations, "step")
    if not trace.converged:
        method = f"EM did NOT converge in {steps}"
    elif settings.missing != "em":
        method = f"counted, {_TREATMENTS[settings.missing]}"
    elif trace.iterations == 1 and not history.inexact:
        method = "counted"
    else:
        method = f"EM converged in {steps}"
    is_rough = trace.approximated or (history.stages > 1 and history.inexact)
    lines = [f"{method}; log-likelihood {'about ' * bool(is_rough)}{trace.log_likelihood:,.3f}"]
    if history.stages > 1:
        lines.append(f"on the statistics of {history.stages:,} batches")
    if trace.approximated:
        lines.append(
            f"APPROXIMATE: loopy belief propagation in {counted(trace.approximated, 'record')}"
        )
    if trace.restarts:
        starts = len(trace.restarts)
        lines.append(f"best of {starts} starts, of which {trace.agreeing} reached this optimum")
    return lines


def _unseen(tables: Sequence[Cpd]) -> list[str]:
    lines = []
    for table in tables:
        rows = np.argwhere(table.unseen)
        if len(rows):
            fate = "prior only" if table.prior else "uniform" if table.states else "pooled"
            named = "; ".join(table.axes.row_name(row) or "its only row" for row in rows[:2])
            more = f"; and {counted(len(rows) - 2, 'more row')}" if len(rows) > 2 else ""
            lines.append(f"{table.name} ({fate}): {named}{more}")
    return lines
