"""The commands that look at a model: `show`, `query` and `check`."""

import sys
from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

import bnfit
from bnfit.cli.advice import in_options
from bnfit.cli.options import (
    AsJson,
    Draws,
    Level,
    ModelFile,
    OwnRecords,
    RecordsPath,
    Seed,
    reads_records,
)


@reads_records
def show(
    model: ModelFile,
    nodes: Annotated[
        list[str] | None, Argument(metavar="[NODE]...", help="Show these tables in full.")
    ] = None,
    data: OwnRecords = None,
    level: Level = 0.95,
    draws: Draws = 1_000,
    seed: Seed = 0,
) -> None:
    """Print a model's summary, and its tables with their intervals."""
    from bnfit.cli import inputs, outputs
    from bnfit.reporting.intervals import Intervals

    loaded = inputs.load_model(model)
    names = inputs.node_list(loaded.network, nodes)
    intervals = Intervals(loaded, data, level, draws, seed)
    if names:
        outputs.print_tables(loaded, names, intervals.of_table)
    else:
        outputs.print_model(loaded, intervals.of_table)
    outputs.print_notes(intervals.notes)


@reads_records
def query(
    model: ModelFile,
    targets: Annotated[
        list[str], Argument(metavar="TARGET...", help="One node, or several for their joint.")
    ],
    given: Annotated[
        list[str] | None, Option("--given", "-g", metavar="NODE=STATE", help="What is known.")
    ] = None,
    data: OwnRecords = None,
    level: Level = 0.95,
    draws: Draws = 1_000,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Print the distribution of some nodes, given others, with intervals."""
    from bnfit.cli import inputs, outputs
    from bnfit.reporting.intervals import Intervals

    loaded = inputs.load_model(model)
    names, evidence = inputs.question(loaded.network, targets, given or [])
    answer = loaded.query(names, evidence)
    intervals = Intervals(loaded, data, level, draws, seed)
    estimates = intervals.of_query(names, evidence)
    outputs.print_answer(names, evidence, answer, estimates, as_json)
    if not as_json:
        outputs.print_notes(intervals.notes)
    elif estimates is None:
        print(*map(in_options, intervals.notes), sep="\n", file=sys.stderr)


@reads_records
def check(
    model: ModelFile,
    data: Annotated[
        RecordsPath | None,
        Argument(metavar="[DATA]", help="Its records, or held-out ones, for more checks."),
    ] = None,
    precision: Annotated[float, Option(help="The wanted half-width of a 95% interval.")] = 0.05,
    everything: Annotated[bool, Option("--all", help="Print every finding and node.")] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Say which of a model's numbers not to trust, and what to do."""
    from bnfit.cli import inputs, outputs

    findings = bnfit.check(inputs.load_model(model), data, precision=precision, seed=seed)
    advised = [replace(each, remedy=in_options(each.remedy)) for each in findings]
    findings = replace(findings, findings=advised)
    if as_json:
        print(findings.to_json())
    else:
        outputs.print_findings(findings, everything)
