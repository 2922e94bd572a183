"""Whether Polars can use its threads here.

They start once in a process's life, and a fork leaves them behind: whatever a child then hands to
them waits for ever. That is any reading or writing, any sort or join, any expression with two
inputs, such as `str.contains` or `fill_null(0)`, and any `select` of several columns.
"""

import os
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from bnfit.errors import BnfitError

_PROCESS = Path("/proc/self")
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_IMPORTING_PROCESS = os.getpid()
_locks: dict[int, threading.Lock] = {}  # by process, since a fork may copy one that is held


def polars_has_threads() -> bool:
    with _locks.setdefault(process := os.getpid(), threading.Lock()):
        return _has_threads(process)


def require_polars_threads(task: str) -> None:
    if not polars_has_threads():
        raise BnfitError(
            f"Polars cannot {task} in a process that was forked after its threads had started. "
            'Start the workers with multiprocessing.get_context("spawn").'
        )


@cache
def _has_threads(process: int) -> bool:
    try:
        flags = int((_PROCESS / "stat").read_bytes().rpartition(b")")[2].split()[6])
    except OSError:  # not Linux, so that a fork may have lost them for all that we can tell
        return process == _IMPORTING_PROCESS
    if not flags & _FORKED_WITHOUT_EXEC:
        return True
    before = _thread_names()
    pl.thread_pool_size()  # starts the threads, unless this process or a parent has
    are_new = bool(_thread_names().keys() - before.keys())
    prefix = re.escape(os.environ.get("POLARS_THREAD_NAME", "polars"))
    return are_new or any(re.fullmatch(rf"{prefix}-\d+", name) for name in before.values())


def _thread_names() -> dict[int, str]:
    """Of the threads that Python did not start."""
    names = {}
    for task in (_PROCESS / "task").iterdir():
        with suppress(OSError):  # it has just ended
            names[int(task.name)] = (task / "comm").read_text(errors="replace").strip()
    ours = {thread.native_id for thread in threading.enumerate()}
    return {number: name for number, name in names.items() if number not in ours}
