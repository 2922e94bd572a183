"""What a network file says of a node that does not bear on its probabilities."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Annotation:
    """Its fields are plain data, so that a model file holds them as they are."""

    title: str | None = None
    position: tuple[float, float] | None = None
    """Of the node's centre in a drawing, with y growing downwards."""
    comment: str | None = None
    state_titles: Mapping[str, str] | None = None
    state_values: Mapping[str, float] | None = None
    """The number that each state stands for."""
    experience: tuple[float, ...] | None = None
    """How many records each parent row is worth, with the last parent changing fastest."""
    equation: str | None = None
    """The text from which another tool made the table. It is never evaluated."""
    marks: tuple[str, ...] | None = None
    """Such as "deterministic", "static", or DAGitty's "exposure" and "outcome"."""
    hugin: Mapping[str, Mapping[str, str]] | None = None
    """The other fields of its "node" and "potential" blocks in a NET file, as they were written.
    The first node also has those of the "net" block."""

    def to_data(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> "Annotation":
        return Annotation(**{name: _READERS[name](value) for name, value in data.items() if value})


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(f"{value} is not a finite number")
    return number


def _point(value: Any) -> tuple[float, float]:
    x, y = map(_finite, value)
    return x, y


_READERS: dict[str, Callable[[Any], Any]] = {
    "title": str,
    "position": _point,
    "comment": str,
    "state_titles": lambda titles: {state: str(title) for state, title in titles.items()},
    "state_values": lambda values: {state: _finite(value) for state, value in values.items()},
    "experience": lambda rows: tuple(map(_finite, rows)),
    "equation": str,
    "marks": lambda marks: tuple(map(str, marks)),
    "hugin": lambda blocks: {
        at: {key: str(text) for key, text in each.items()} for at, each in blocks.items()
    },
}
