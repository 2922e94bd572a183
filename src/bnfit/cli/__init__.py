"""The `bnfit` command. Commands import what they need when they run, so that help is instant."""

import atexit
import gc
import io
import sys
import warnings

from bnfit.cli.advice import in_options
from bnfit.errors import BnfitError


def main() -> None:
    # Importing numba makes so many objects that collecting them would take a tenth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from bnfit.cli.commands import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a state's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {in_options(str(message))}\n"
    try:
        app(prog_name="bnfit")
    except (BnfitError, OSError) as error:
        print(f"Error: {in_options(str(error))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: out of memory. Use fewer records, threads or states.", file=sys.stderr)
        sys.exit(2)
