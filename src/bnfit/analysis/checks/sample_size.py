"""Checks that need the model alone: thin rows, and how EM ended."""

import math
from collections.abc import Iterator

import numpy as np

from bnfit.analysis.checks.findings import Support
from bnfit.errors import counted
from bnfit.families.protocol.cpd import Cpd
from bnfit.families.protocol.findings import Finding, graded
from bnfit.model.history import SAME_OPTIMUM, History

Z = 1.959964  # a 95% interval reaches this many standard errors
_FEW_COMPLETE, _LEAST_COMPLETE_SHARE = 50, 0.1  # records a row; and of all its records


def support_of(table: Cpd, records: float, precision: float) -> Support:
    rows, strength, variance = table.precision()
    errors = np.sqrt(variance / (rows + 1))
    # As in Good and Turing's rule, rows seen once show how often an unseen row will come up.
    new = np.minimum(rows[rows < 1.5], 1).sum() / rows.sum() if rows.any() else 1.0
    new *= (rows < 0.5).any()
    known = np.average(errors, weights=rows) if rows.any() else 0.0
    reached = rows >= 0.5
    growth = (Z**2 * variance[reached] / precision**2 / rows[reached]).max(initial=1.0)
    least = len(rows) * Z**2 / 4 / precision**2
    return Support(
        rows=len(rows),
        smallest_row=float(rows.min()),
        unseen_rows=int(np.count_nonzero(rows == 0)),
        rows_under_5=int(np.count_nonzero(rows < 5)),
        rows_under_20=int(np.count_nonzero(rows < 20)),
        rows_under_100=int(np.count_nonzero(rows < 100)),
        prior_share=float((strength / np.maximum(strength + rows, 1e-300)).mean()),
        typical_error=float((1 - new) * known + new * errors.max()),
        records_for_5_a_row=5 * len(rows),
        records_for_100_a_row=100 * len(rows),
        more_records=math.ceil(records * (growth - 1) if reached.any() else least),
    )


def thin_rows(
    table: Cpd, support: Support, precision: float, history: History
) -> Iterator[Finding]:
    """Expected counts carry less than observed ones, so with those its figures are bounds."""
    is_bound = table.name in history.inexact
    best, about = ("no better than", "At least") if is_bound else ("about", "About")
    intervals = "its posterior, which may be far wider" if is_bound else "intervals"
    what, unit, scale, plain, _ = table.wording
    units = "sequences" if history.settings.time and table.name.endswith("]") else "records"
    name, rows = table.name, counted(support.rows, "row")
    fewer = ", give it fewer parents or states" * bool(table.parents)
    severity = graded(Z * support.typical_error, 2 * precision, 4 * precision)
    if support.unseen_rows:
        example = table.axes.row_name(np.argwhere(table.unseen)[0])
        fate = plain if table.prior is None else "hold the prior only"
        yield Finding(
            "medium" if severity == "low" and table.prior is None else severity,
            "unseen-rows",
            name,
            f"{name}: {support.unseen_rows:,} of its {rows} are unseen, and {fate}."
            + f" One is {example}." * bool(example),
            "If those cases can occur, collect them or give an Expert prior.",
            support.typical_error,
        )
    if support.more_records and support.unseen_rows < support.rows:
        yield Finding(
            severity,
            "thin-rows",
            name,
            f"{name}: in a typical row, {what} is known to {best} "
            f"±{scale * Z * support.typical_error:.2f}{unit}. "
            f"Of its {rows}, {support.rows_under_5:,} had under 5 records, "
            f"{support.rows_under_20:,} under 20 and {support.rows_under_100:,} under 100; the "
            f"smallest had {round(support.smallest_row, 2):,g}. "
            f"The prior's share is {support.prior_share:.0%}.",
            f"{about} {float(f'{support.more_records:.2g}'):,.0f} more {units} would give "
            f"even the worst row seen ±{scale * precision:.2g}. Or report "
            f"{intervals}{fewer}, or use an Expert prior.",
            support.typical_error,
        )


def rarely_complete(table: Cpd, history: History) -> Iterator[Finding]:
    """Missing values can leave a table undetermined however many records there are."""
    complete = history.inexact.get(table.name, math.inf)
    total, rows = float(np.sum(np.asarray(table.counts))), table.unseen.size
    if complete < min(_FEW_COMPLETE * rows, _LEAST_COMPLETE_SHARE * total):
        yield Finding(
            "high" if complete < rows else "medium",
            "seldom-whole",
            table.name,
            f"{table.name} is observed together with all its parents in only {complete:,.3g} of "
            f"its {total:,.0f} records, so its parameters rest mostly on inference, and may be far "
            "less certain than its counts suggest.",
            "Read them with the intervals of posterior(model, data), or collect complete records.",
            0.5 * (1 - complete / (_FEW_COMPLETE * rows)),
        )


def how_em_ended(history: History) -> Iterator[Finding]:
    trace = history.trace
    if not trace.converged:
        yield Finding(
            "high",
            "not-converged",
            None,
            f"EM stopped after {counted(trace.iterations, 'step')} without converging.",
            "Raise max_iter, or go on from this model with start=.",
        )
    if trace.approximated:
        yield Finding(
            "medium",
            "approximate",
            None,
            f"{counted(trace.approximated, 'record')} took loopy belief propagation, whose error "
            "is not known for these records.",
            "Fit a part of the network both exactly and with approximate=1, and compare.",
        )
    ends = sorted(restart.objective[-1] for restart in trace.restarts if restart.converged)
    worse = [end for end in ends if end < ends[-1] - SAME_OPTIMUM]
    if trace.restarts and (worse or trace.agreeing == 1):
        yield Finding(
            "medium" if trace.agreeing == 1 else "low",
            "restarts-disagree",
            None,
            f"The restarts disagree: {trace.agreeing} of {len(trace.restarts)} reached the best "
            "optimum"
            + (f", and another lies {ends[-1] - worse[-1]:.3g} below it." if worse else "."),
            f"Try restarts={5 * len(trace.restarts)} to see whether a better one exists.",
        )
