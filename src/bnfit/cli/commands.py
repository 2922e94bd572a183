"""The Typer application, with all the commands."""

from typing import Annotated

import typer
from typer import Option

import bnfit
from bnfit.cli.applying import impute, predict, sample, score
from bnfit.cli.fitting import compare, fit, merge, update
from bnfit.cli.inspecting import check, convert, query, report, show
from bnfit.cli.options import flattened

app = typer.Typer(
    help="Learn a Bayesian network's parameters from messy records.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_LEARNING, _LOOKING = (fit, update, merge, compare), (show, query, check, report)
for command in *_LEARNING, *_LOOKING, score, predict, impute, sample, convert:
    app.command()(flattened(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bnfit {bnfit.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass
