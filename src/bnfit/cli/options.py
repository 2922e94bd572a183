"""The arguments and options that several commands take, each declared once."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import bnfit

# Typer parses a path, and `flattened` hands the command the records there.
if TYPE_CHECKING:
    RecordsPath = Any
else:
    RecordsPath = Path

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file: .json, .bif, .net ...")]
DataFile = Annotated[
    RecordsPath,
    Argument(metavar="DATA", help="Records: a file, a folder, a quoted glob, or - for stdin."),
]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="A column of frequency weights.")]
States = Annotated[
    list[str] | None, Option(metavar="NODE=A,B", help="Declare a node's states, in order.")
]
Families = Annotated[
    list[str] | None,
    Option(
        metavar="NODE=FAMILY",
        help="gaussian, poisson, kde[:BANDWIDTH], binned[:BINS or :EDGE,EDGE,...], "
        "categorical, noisy-or or noisy-max. NODE may be a list.",
    ),
]
Seed = Annotated[int, Option(help="For the random numbers.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, with full precision.")]


@dataclass
class _FileOptions:
    """The keywords of `bnfit.read`."""

    separator: Annotated[
        str | None, Option(help="Between a text file's cells. Default: detected.")
    ] = None
    encoding: Annotated[str | None, Option(help="Of a text file. Default: detected.")] = None
    names: Annotated[
        str | None, Option(metavar="A,B,...", help="The columns of a file that has no header.")
    ] = None
    sheet: Annotated[
        str | None, Option(help="Of a workbook. Default: the one that names the nodes.")
    ] = None
    format: Annotated[
        str | None, Option(help="Of the records: csv, jsonl, xlsx ... Default: by the ending.")
    ] = None


@dataclass
class _RecordOptions:
    unknown: Annotated[str, Option(help="For a value that is no state: error, or missing.")] = (
        "error"
    )
    sequence: Annotated[
        str | None,
        Option(metavar="COLUMN", help="For a dynamic network: what tells sequences apart."),
    ] = None
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="For a dynamic network: what numbers the steps.")
    ] = None


@dataclass
class ApplyingOptions(_RecordOptions):
    """The keywords of a model's methods that take records."""

    latent: Annotated[
        list[str] | None, Option(metavar="NODE", help="A node that has no column.")
    ] = None


@dataclass
class LearningOptions(_RecordOptions):
    """The keywords that `bnfit.fit` and `bnfit.compare` share."""

    weights: Weights = None
    restarts: Annotated[
        int | None, Option(help="Starts to try. Default: 20 with latent nodes, else 1.")
    ] = None
    max_iter: Annotated[int, Option(help="The most EM iterations from one start.")] = 10_000
    seed: Seed = 0
    approximate: Annotated[
        bool, Option("--approximate", help="Use loopy belief propagation at high treewidth.")
    ] = False


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer takes it, with each field of a dataclass parameter as an option.

    One that takes `data` also gains the options of `bnfit.read`, and is given that call's result.
    """
    own = signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    if "data" in own:
        groups["file"] = _FileOptions
    fields = {name: signature(group).parameters for name, group in groups.items()}

    def run(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field: arguments.pop(field) for field in fields[name]})
        if "data" in own:
            arguments["data"] = _records(arguments["data"], vars(arguments.pop("file")))
        command(**arguments)

    parameters = [
        each.replace(kind=Parameter.KEYWORD_ONLY)
        for name in own | groups
        for each in (fields[name].values() if name in groups else [own[name]])
    ]
    vars(run)["__signature__"] = Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return run


def _records(path: Path | None, options: dict[str, Any]) -> Any:
    given = {name: value for name, value in options.items() if value is not None}
    if path is None and given:
        raise bnfit.BnfitError(
            f"--{next(iter(given))} says how to read records, and none were given."
        )
    if "names" in given:
        (given["names"],) = csv.reader([given["names"].replace("\n", " ")], skipinitialspace=True)
    return None if path is None else bnfit.read(path, **given)
