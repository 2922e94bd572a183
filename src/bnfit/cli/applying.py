"""The commands that put a model to work: `score`, `predict`, `impute` and `sample`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bnfit
from bnfit.cli.options import ApplyingOptions, DataFile, ModelFile, Seed, Weights

Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv, .xlsx, .parquet ... Default: print CSV.")
]


def score(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Also save each row's, or each sequence's, here."),
    ] = None,
    weights: Weights = None,
    *,
    options: ApplyingOptions,
) -> None:
    """Print the log-likelihood of records."""
    from bnfit.cli import inputs, outputs, rows

    outputs.require_destination(output, model, data)
    loaded = inputs.load_model(model)
    reading = inputs.reading(loaded.network, options)
    rows.report_scores(loaded, data, weights, reading, output)


def predict(
    model: ModelFile,
    data: DataFile,
    target: Annotated[str, Argument(metavar="TARGET", help="The node to predict.")],
    output: Output = None,
    smooth: Annotated[bool, Option("--smooth", help="Use the target's own cells too.")] = False,
    ahead: Annotated[
        int | None, Option(metavar="STEPS", help="Forecast past the end of each sequence.")
    ] = None,
    *,
    options: ApplyingOptions,
) -> None:
    """Give a node's probabilities for each record."""
    from bnfit.cli import inputs, outputs, rows

    outputs.require_destination(output, model, data)
    loaded = inputs.load_model(model)
    reading = inputs.reading(loaded.network, options)
    if ahead is not None and (smooth or not isinstance(loaded.network, bnfit.DynamicNetwork)):
        raise bnfit.BnfitError("--ahead is for a dynamic network, and does not go with --smooth.")
    if ahead is not None:
        found = loaded.forecast(data, target, ahead, **reading)
    else:
        found = rows.predicted(loaded, data, target, reading, smooth)
    outputs.deliver(found, output)


def impute(
    model: ModelFile,
    data: DataFile,
    output: Output = None,
    draws: Annotated[
        int | None, Option(help="Fill this many copies at random, numbered in a column 'draw'.")
    ] = None,
    seed: Seed = 0,
    *,
    options: ApplyingOptions,
) -> None:
    """Fill the gaps in records."""
    from bnfit.cli import inputs, outputs, rows
    from bnfit.records.overwriting import is_in_place, require_rewritable

    # Copies, or values that are taken for gaps, are no mere filling.
    only_fills = draws is None and options.unknown == "error"
    rewritten = output if output and only_fills and is_in_place(output, data.path) else None
    outputs.require_destination(output, model, None if rewritten else data)
    loaded = inputs.load_model(model)
    reading = inputs.reading(loaded.network, options)
    if rewritten:
        network = loaded.network
        require_rewritable(data, rewritten, [*network.nodes, *network.titles.values()])
    if draws is None:
        outputs.deliver(loaded.impute(data, **reading), output)
    else:
        outputs.deliver(rows.drawn_copies(loaded, data, draws, seed, reading), output)


def sample(
    model: ModelFile,
    n: Annotated[int, Argument(metavar="N", help="How many records.")],
    output: Output = None,
    gaps: Annotated[float, Option(help="The chance that a cell is left empty.")] = 0.0,
    length: Annotated[
        int | None, Option(help="For a dynamic network: steps in each of N sequences.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Draw random records from a model."""
    from bnfit.cli import inputs, outputs

    outputs.require_destination(output, model)
    outputs.deliver(inputs.load_model(model).sample(n, seed, gaps=gaps, length=length), output)
