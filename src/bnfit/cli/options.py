"""The arguments and options that several commands take."""

import csv
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import bnfit

# Typer parses a path, and `reads_records` hands the command the records there.
if TYPE_CHECKING:
    RecordsPath = Any
else:
    RecordsPath = Path

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file: .json, .bif, .net ...")]
DataFile = Annotated[
    RecordsPath,
    Argument(metavar="DATA", help="Records: a file, a folder, a quoted glob, or - for stdin."),
]
Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv, .xlsx, .parquet ... Default: print CSV.")
]
Unknown = Annotated[str, Option(help="For a value that is no state: error, or missing.")]
Hidden = Annotated[
    list[str] | None, Option("--latent", metavar="NODE", help="A node that has no column.")
]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="A column of frequency weights.")]
SequenceColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="For a dynamic network: what tells sequences apart.")
]
TimeColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="For a dynamic network: what numbers the steps.")
]
States = Annotated[
    list[str] | None, Option(metavar="NODE=A,B", help="Declare a node's states, in order.")
]
Families = Annotated[
    list[str] | None,
    Option(
        metavar="NODE=FAMILY",
        help="gaussian, kde[:BANDWIDTH], binned[:BINS or :EDGE,EDGE,...], categorical, "
        "noisy-or or noisy-max. NODE may be a list.",
    ),
]
Seed = Annotated[int, Option(help="For the random numbers.")]
Restarts = Annotated[
    int | None, Option(help="Starts to try. Default: 20 with latent nodes, else 1.")
]
MaxIter = Annotated[int, Option(help="The most EM steps from one start.")]
Approximate = Annotated[
    bool, Option("--approximate", help="Approximate gaps that are too entangled to be exact.")
]
Separator = Annotated[str | None, Option(help="Between a text file's cells. Default: detected.")]
Encoding = Annotated[str | None, Option(help="Of a text file. Default: detected.")]
OwnRecords = Annotated[
    RecordsPath | None,
    Option(
        "--data",
        metavar="FILE",
        help="The model's records: with gaps, intervals need them.",
    ),
]
Level = Annotated[float, Option(help="Of the intervals.")]
Draws = Annotated[int, Option(help="Posterior draws behind the intervals that need them.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, with full precision.")]

_READING = {
    "separator": Separator,
    "encoding": Encoding,
    "names": Annotated[
        str | None, Option(metavar="A,B,...", help="The columns of a file that has no header.")
    ],
    "sheet": Annotated[
        str | None, Option(help="Of a workbook. Default: the one that names the nodes.")
    ],
    "format": Annotated[
        str | None, Option(help="Of the records: csv, jsonl, xlsx ... Default: by the ending.")
    ],
}


def reads_records(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `bnfit.read`, and hands it that call's result as `data`."""

    @wraps(command)
    def run(data: Path | None, **arguments: Any) -> None:
        reading = {name: arguments.pop(name) for name in _READING}
        if data is None and (idle := [name for name in reading if reading[name] is not None]):
            raise bnfit.BnfitError(f"--{idle[0]} says how to read records, and none were given.")
        if reading["names"] is not None:
            (reading["names"],) = csv.reader(
                [reading["names"].replace("\n", " ")], skipinitialspace=True
            )
        command(data=None if data is None else bnfit.read(data, **reading), **arguments)

    more = {
        name: Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READING.items()
    }
    own = signature(command)
    vars(run)["__signature__"] = own.replace(parameters=[*own.parameters.values(), *more.values()])
    run.__annotations__ = command.__annotations__ | _READING
    return run
