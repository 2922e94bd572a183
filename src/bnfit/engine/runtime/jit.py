"""How kernels are compiled.

Kernels never allocate: callers hand them every buffer. That lets numba drop reference counting,
whose atomic updates would otherwise make threads that share an array wait for each other.
"""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parents[2]
_WITH_PARTS = sorted([*_PACKAGE.glob("engine/**/*.py"), *_PACKAGE.glob("priors/**/*.py")])
_EDITION = zlib.crc32(b"".join(map(Path.read_bytes, _WITH_PARTS)))

u64 = cast(Callable[[Any], int], np.uint64)
"""Marks an index as not negative, which spares a hot loop the test for counting from the end."""

i64 = cast(Callable[[Any], int], np.int64)
"""Gives a small integer the common type, so that the parts it is passed to compile only once."""


class _FirstRunNotice(event.Listener):  # type: ignore[misc]
    """Compiling takes some seconds, once. Without a word, that looks like a hang."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("bnfit."):
            self.said = True
            print("bnfit: compiling for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


def announce_compiling() -> None:
    event.register("numba:compile", _FirstRunNotice())


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's own lets a damaged file, or a folder that is full, stop every run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes may raise anything
            self._forget()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # the index is written first, and may now point to older code
            self._forget()

    def _forget(self) -> None:
        """Unlike writing an empty index, this works on a full disk."""
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


def kernel(function: Function) -> Function:
    """An entry point from Python. It releases the GIL and is cached on disk."""
    # numba's cache notices a change to a kernel's own file, but not to the parts that it calls.
    function.__qualname__ += f"_{_EDITION:08x}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # there is no folder that it can write to
        dispatcher._cache = _ForgivingCache(function)  # what cache=True does with numba's own
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A part of a kernel, callable from kernels only."""
    return _part(function, forceinline=True)


def inline_reassoc(function: Function) -> Function:
    """An inlined part that may add its terms in any fixed order, and so vectorises."""
    return _part(function, forceinline=True, fastmath={"reassoc"})


def noinline(function: Function) -> Function:
    """A large part of a kernel that is better called than copied into each caller."""
    return _part(function, forceinline=False)


def _part(function: Function, **options: object) -> Function:
    return cast(Function, numba.njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function))
