"""What the commands print and write."""

import io
import json
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from bnfit.cli.advice import in_options
from bnfit.display.grids import Grid, heading, node_grid, number_text, printable, probability_text
from bnfit.errors import BnfitError, counted
from bnfit.formats.files import require_savable
from bnfit.model.model import Model
from bnfit.records.overwriting import require_apart
from bnfit.records.writing import require_record_format, write_records, write_text
from bnfit.utils.arrays import Floats
from bnfit.utils.files import require_writable

if TYPE_CHECKING:
    from bnfit.analysis.checks.findings import Findings

_SMALL_NETWORK_ROWS = 60
_NODES_SHOWN = 15

Intervals = Callable[[str], tuple[Floats, Floats] | None]


def print_model(model: Model, intervals: Intervals = lambda _: None) -> None:
    _print_lines(model.summary())
    echoes = {name for group in model.network.ties for name in group[1:]}
    names = [name for name in model if name not in echoes]
    if sum(model[name].unseen.size for name in names) <= _SMALL_NETWORK_ROWS:
        print()
        print_tables(model, names, intervals)
    else:
        print("\nTo see a table: bnfit show MODEL NODE")


def print_tables(model: Model, nodes: Sequence[str], intervals: Intervals) -> None:
    print("\n\n".join(node_grid(model[node], intervals(node)).text() for node in nodes))


def print_answer(
    targets: Sequence[str],
    given: Mapping[str, str],
    answer: Mapping[Any, float],
    estimates: Mapping[Any, Any] | None,
    as_json: bool,
) -> None:
    is_continuous = all(isinstance(key, str) for key in answer)
    if as_json:
        entries = [
            (
                {"statistic": key, "value": value}
                if is_continuous
                else {"states": dict(zip(targets, key, strict=True)), "probability": value}
            )
            | (estimates[key]._asdict() if estimates else {})
            for key, value in answer.items()
        ]
        print(json.dumps(entries, ensure_ascii=False))
        return
    rows = [] if is_continuous else [[*targets, "probability"]]
    for key, value in answer.items():
        labels, spell = ([key], number_text) if is_continuous else (key, probability_text)
        rows.append([*labels, spell(value, *(estimates[key][1:] if estimates else ()))])
    title = heading(targets, [f"{node}={state}" for node, state in given.items()])
    print(Grid(title, rows, len(targets)).text())


def print_comparison(compared: pl.DataFrame, as_json: bool) -> None:
    if as_json:
        print(compared.write_json())
        return
    styles = "", "", "", ".4f", ".4f", ".4f", ",.1f", ",", ",.1f", ",.1f"
    rows = (
        [
            "" if cell is None else format(cell, style)
            for cell, style in zip(row, styles, strict=True)
        ]
        for row in compared.rows()
    )
    print(Grid("The best held-out score first", [compared.columns, *rows], 3).text())
    print("\nA difference under two standard errors is noise. Lower AIC and BIC are better.")


def print_notes(notes: Collection[str]) -> None:
    if notes:
        print("", *map(in_options, notes), sep="\n")


def print_findings(findings: "Findings", everything: bool) -> None:
    """And then the nodes, those that the records support least first."""
    _print_lines(findings.text(None) if everything else findings.text())
    nodes, most = findings.nodes, None if everything else _NODES_SHOWN
    header = ["node", "rows", "smallest", "unseen", "<5", "<20", "<100", "prior", "more records"]
    rows = [
        [
            node,
            f"{each.rows:,}",
            f"{each.smallest_row:,.0f}",
            *(f"{count:,}" for count in (each.unseen_rows, each.rows_under_5)),
            *(f"{count:,}" for count in (each.rows_under_20, each.rows_under_100)),
            f"{each.prior_share:.0%}",
            f"{each.more_records:,}",
        ]
        for node, each in sorted(nodes.items(), key=lambda item: -item[1].typical_error)[:most]
    ]
    part = f" (the weakest {len(rows)} of {len(nodes):,})" if len(rows) < len(nodes) else ""
    print("\n" + Grid(f"Records behind each table's rows{part}", [header, *rows], 1).text())


def _print_lines(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))))


def require_destination(output: Path | None, *inputs: Any) -> None:
    """For records."""
    if output == Path("-"):
        raise BnfitError("-o takes the name of a file. Without it, the result is printed.")
    if output is not None:
        require_apart(output, *inputs)
        require_record_format(output)
        require_writable(output)


def require_model_destination(output: Path | None, *inputs: Any) -> None:
    if output is not None:
        require_apart(output, *inputs)
        require_savable(output)


def deliver(frame: pl.DataFrame, output: Path | None) -> None:
    if output is None:
        text = io.BytesIO()
        write_text(frame, text)
        sys.stdout.buffer.write(text.getvalue())
    else:
        write_records(frame, output)
        print(f"Wrote {counted(frame.height, 'row')} to {output}.", file=sys.stderr)
