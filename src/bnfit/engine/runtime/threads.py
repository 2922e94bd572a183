"""Threads for kernels. Work is split by its size alone and gathered in order, so the number of
threads never changes a result."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from itertools import pairwise
from typing import Self, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_HELD = 4
_limit: ContextVar[int | None] = ContextVar("threads", default=None)


class Workers:
    """A pool that lives for one call, so that callers may fork or bring threads of their own.

    While it is open, its size is the default of any other pool. Within its tasks, that is 1.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or allowed_threads()
        self._pool: ThreadPoolExecutor | None = None
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._outer_limit = _limit.set(self.threads)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        _limit.reset(self._outer_limit)
        self._closed.set()
        if self._pool is not None:
            self._pool.shutdown(wait=error is None, cancel_futures=True)

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        if self.threads == 1 or len(tasks) <= 1:
            return map(work, tasks)
        return _in_order(deque(self._submit(work, task) for task in tasks))

    def stream(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """As `map`, but it takes tasks only as fast as they are done, and so holds few at once."""
        if self.threads == 1:
            yield from map(work, tasks)
            return
        running: deque[Future[Result]] = deque()
        for task in tasks:
            running.append(self._submit(work, task))
            del task
            if len(running) >= min(self.threads, _MOST_HELD):
                yield next(_in_order(running))
        yield from _in_order(running)

    def alone(self) -> "Workers":
        """For work inside a task: no threads of its own, and closed with this pool."""
        inner = Workers(1)
        inner._closed = self._closed
        return inner

    def while_open(self, items: Iterable[Task]) -> Iterator[Task]:
        """Lets a long task end between two items, after Ctrl-C or another task's error."""
        for item in items:
            if self._closed.is_set():
                raise CancelledError
            yield item

    def _submit(self, work: Callable[[Task], Result], task: Task) -> Future[Result]:
        self._pool = self._pool or ThreadPoolExecutor(self.threads, "bnfit", _limit.set, (1,))
        return self._pool.submit(work, task)


def allowed_threads() -> int:
    """As many as the call in progress was given, and by default one for each core."""
    return _limit.get() or _usable_cores()


def _in_order(futures: deque[Future[Result]]) -> Iterator[Result]:
    while futures:
        # Once Polars is imported, Ctrl-C no longer ends a wait that has no time limit.
        if futures[0].done() or wait([futures[0]], timeout=0.1).done:
            yield futures.popleft().result()


def split(count: int, parts: int) -> list[range]:
    """Even, consecutive runs that cover `range(count)`: a power of two of them, up to `parts`."""
    parts = 1 << max(min(parts, count), 1).bit_length() - 1
    return [range(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
