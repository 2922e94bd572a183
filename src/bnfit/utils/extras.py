"""Libraries that only some users install."""

from collections.abc import Iterator
from contextlib import contextmanager

from bnfit.errors import BnfitError


class MissingExtraError(BnfitError, ImportError):
    pass


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wraps the imports that an extra provides."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {error.name}. In a clone of bnfit, run: pip install ".[{extra}]"'
        ) from error
