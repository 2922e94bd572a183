"""The command that writes a report."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import bnfit
from bnfit.cli.options import Draws, ModelFile, OwnRecords, Seed, reads_records


@reads_records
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
