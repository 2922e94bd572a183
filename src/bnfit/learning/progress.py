"""A progress line for long fits, shown only in a terminal or a notebook."""

import math
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self

_PATIENCE = 1.5  # seconds before anything is shown
_CELLS_WORTH_A_WORD = 10**8


class Progress:
    """It is silent unless entered with `with`."""

    def __init__(self) -> None:
        self._text = "Planning"
        self._done = 0.0
        self._bar: Any = None
        self._lock = threading.Lock()
        self._timer = threading.Timer(_PATIENCE, self._show)
        self._timer.daemon = True
        self._is_watched = self._is_over = self._has_told_cost = False

    def __enter__(self) -> Self:
        self._is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        if self._is_watched:
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        with self._lock:
            self._is_over = True
            if self._bar is not None:
                self._bar.stop()

    def planned(self, cells: int) -> None:
        if self._is_watched and cells >= _CELLS_WORTH_A_WORD and not self._has_told_cost:
            self._has_told_cost = True
            self._show()
            self._bar.console.print(f"Each EM step works through {cells:.2g} table cells.")

    def watcher(self, starts: int, least_gain: float) -> Callable[[Sequence[float]], None]:
        """Reports runs of EM: by starts tried, and within one by how far its gain has shrunk."""
        begun, least_gain = 0, max(least_gain, 1e-300)

        def report(objectives: Sequence[float]) -> None:
            nonlocal begun
            begun += len(objectives) == 1
            if len(objectives) < 2 or not self._is_watched:
                return
            first, last = objectives[1] - objectives[0], objectives[-1] - objectives[-2]
            orders = [math.log(max(gain / least_gain, 1.0)) for gain in (first, last)]
            within = max(1.0 - orders[1] / orders[0], 0.0) if orders[0] else 1.0
            which = f"start {min(begun, starts)} of {starts}, " * (starts > 1)
            text = f"EM {which}step {len(objectives)}, gain {last:.2g}"
            self.update(text, (begun - 1 + within) / starts)

        return report

    def update(self, text: str, done: float) -> None:
        """`done` is a share of the whole."""
        with self._lock:
            self._text, self._done = text, done
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], description=text, completed=self._done)

    def _show(self) -> None:
        from rich import progress
        from rich.console import Console

        with self._lock:
            if self._bar is None and not self._is_over:
                self._bar = progress.Progress(
                    progress.SpinnerColumn(),
                    progress.BarColumn(20),
                    progress.TimeElapsedColumn(),
                    progress.TextColumn("{task.description}"),
                    # Plain escape codes work in notebooks too, and need no widget package.
                    console=Console(stderr=True, force_terminal=True, force_jupyter=False),
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._bar.add_task(self._text, total=1.0, completed=self._done)
                self._bar.start()
