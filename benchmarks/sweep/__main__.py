"""Print a Markdown table of seconds by shape, operation and number of records.

The last columns are for the largest size that ran: its time over that of Polars reading the same
records from CSV, and its time for each record over that at the size before.
"""

import argparse
import signal
import subprocess
import tempfile
import warnings
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import best_time
from benchmarks.sweep.operations import OPERATIONS, Case
from benchmarks.sweep.shapes import SHAPES, Shape
from bnfit import BnfitError

# An operation that does not apply to a shape is refused, or lacks what it needs.
_INAPPLICABLE = BnfitError, subprocess.CalledProcessError, LookupError, AttributeError
_MOST_CELLS = 10**8  # some operations keep several copies of the records, as text


class OutOfTime(BaseException):
    pass


def _stop(*_: object) -> None:
    raise OutOfTime


def _seconds(case: Case, operation: str, limit: int) -> float | str:
    try:
        signal.alarm(limit)
        work = OPERATIONS[operation](case)
        signal.alarm(limit)
        first = best_time(work, 1)
        return (
            min(first, best_time(work, 1)) if first < 0.1 and "poster" not in operation else first
        )
    except OutOfTime:
        return f"over {limit}"
    except _INAPPLICABLE:
        return ""
    finally:
        signal.alarm(0)


def _sweep(name: str, shape: Shape, operations: list[str], sizes: list[int], limit: int) -> None:
    found: dict[str, dict[int, float | str]] = {operation: {} for operation in operations}
    reading = {}
    for before, size in zip([0, *sizes], sizes, strict=False):
        if size * len(shape.network.nodes) > _MOST_CELLS:
            break
        with tempfile.TemporaryDirectory() as folder:
            case = Case(shape, size, Path(folder))
            reading[size] = best_time(partial(pl.read_csv, case.records(), infer_schema=False), 2)
            for operation, by_size in found.items():
                last = by_size.get(before, 0.0)
                is_hopeless = isinstance(last, str) or (operation != "fit" and last > limit / 2)
                by_size[size] = "" if is_hopeless else _seconds(case, operation, limit)
    for operation, by_size in found.items():
        timed = [(size, each) for size, each in by_size.items() if isinstance(each, float)]
        if any(by_size.values()):
            shown = (by_size.get(size, "") for size in sizes)
            cells = [each if isinstance(each, str) else f"{each:.2g}" for each in shown]
            reads = [f"{seconds / reading[size]:.3g}" for size, seconds in timed[-1:]] or [""]
            rates = [seconds / size for size, seconds in timed[-2:]]
            growth = f"{rates[1] / rates[0]:.2f}" if len(rates) > 1 else ""
            print("|", " | ".join([name, operation, *cells, *reads, growth]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--operations", nargs="+", default=["*"], help="patterns; $ for commands")
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 10**4, 10**5, 10**6])
    parser.add_argument("--limit", type=int, default=60, help="seconds for one operation")
    options = parser.parse_args()
    patterns = ["fit", *options.operations]
    operations = [at for at in OPERATIONS if any(fnmatch(at, each) for each in patterns)]
    signal.signal(signal.SIGALRM, _stop)
    warnings.simplefilter("ignore")
    header = ["shape", "operation", *(f"{size:,}" for size in options.sizes), "reads", "growth"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name in options.shapes:
        _sweep(name, SHAPES[name](), operations, options.sizes, options.limit)


main()
