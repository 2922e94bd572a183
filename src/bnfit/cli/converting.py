"""`bnfit convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bnfit
from bnfit.cli.options import ModelFile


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
    from bnfit.cli.inputs import load_model
    from bnfit.formats.files import require_savable
    from bnfit.records.overwriting import require_apart

    if (path := output or named) is None or (output and named):
        raise bnfit.BnfitError("Name one file to write, as in 'bnfit convert old.net new.xdsl'.")
    require_apart(path, model)
    require_savable(path)
    bnfit.save(load_model(model), path, plain=plain)
    print(f"Saved to {path}.")
