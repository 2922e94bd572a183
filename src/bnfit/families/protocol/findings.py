"""One thing that `check` found."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["high", "medium", "low"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    kind: str
    node: str | None
    message: str
    remedy: str
    impact: float = 1.0
    """Orders findings of one severity. Where it can be, it is an error in probability."""


def graded(value: float, medium: float, high: float) -> Severity:
    return "high" if value >= high else "medium" if value >= medium else "low"
