"""The commands that present a model: `show`, `query`, `check`, `report` and `convert`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bnfit
from bnfit.cli.advice import in_options
from bnfit.cli.options import AsJson, ModelFile, RecordsPath, Seed

OwnRecords = Annotated[
    RecordsPath | None,
    Option("--data", metavar="FILE", help="The model's records: with gaps, intervals need them."),
]
Level = Annotated[float, Option(help="Of the intervals.")]
Draws = Annotated[int, Option(help="Posterior draws behind the intervals that need them.")]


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
    """Say which of a model's parameters not to trust, and what to do."""
    from bnfit.cli import inputs, outputs

    findings = bnfit.check(inputs.load_model(model), data, precision=precision, seed=seed)
    advised = [replace(each, remedy=in_options(each.remedy)) for each in findings]
    findings = replace(findings, findings=advised)
    if as_json:
        print(findings.to_json())
    else:
        outputs.print_findings(findings, everything)


def report(
    model: ModelFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="An .html file. Default: beside the model.")
    ] = None,
    data: OwnRecords = None,
    title: Annotated[str | None, Option(help="Default: the file's name.")] = None,
    draws: Draws = 1_000,
    seed: Seed = 0,
) -> None:
    """Write one HTML file that shows a model and how far to trust it."""
    from bnfit.cli import inputs
    from bnfit.records.overwriting import require_apart

    output = output or model.with_name(model.name.removesuffix(".gz")).with_suffix(".html")
    require_apart(output, model)
    bnfit.report(inputs.load_model(model), output, data, title=title, draws=draws, seed=seed)
    print(f"Wrote {output}.", file=sys.stderr)


def convert(
    model: ModelFile,
    output: Annotated[
        Path | None,
        Argument(metavar="OUTPUT", help="A .json, .bif, .xml, .xdsl, .net or .dne file."),
    ] = None,
    named: Annotated[Path | None, Option("--output", "-o", help="The same as OUTPUT.")] = None,
    plain: Annotated[
        bool, Option("--plain", help="For .net: keep to what pgmpy and pyAgrum read.")
    ] = False,
) -> None:
    """Save a model in another format."""
    from bnfit.cli import inputs, outputs

    if (path := output or named) is None or (output and named):
        raise bnfit.BnfitError("Name one file to write, as in 'bnfit convert old.net new.xdsl'.")
    outputs.require_model_destination(path, model)
    bnfit.save(inputs.load_model(model), path, plain=plain)
    print(f"Saved to {path}.")
