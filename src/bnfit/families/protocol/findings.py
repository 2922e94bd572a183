"""One thing that `check` found."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["high", "medium", "low"]


@dataclass(frozen=True)
class Finding:
    """One thing that `check` found.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("a -> b", {"a": [0, 0, 1], "b": [0, 1, 1]}, prior=None)
        >>> [each.node for each in bnfit.check(model).findings if each.kind == "zeros"]
        ['b']
    """

    severity: Severity
    """It is "high", "medium" or "low"."""
    kind: str
    """A short name for programs, such as "zeros"."""
    node: str | None
    """None if it concerns the whole model."""
    message: str
    """What was found."""
    remedy: str
    """What to do about it."""
    impact: float = 1.0
    """Orders findings of one severity. Where it can be, it is an error in probability."""


def graded(value: float, medium: float, high: float) -> Severity:
    return "high" if value >= high else "medium" if value >= medium else "low"
