"""What `check` returns."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from bnfit.display.notebook import ShownFindings
from bnfit.families.protocol.findings import Finding

_SEVERITIES = ("high", "medium", "low")
_MOST_IN_TEXT = 12


@dataclass(frozen=True)
class Support:
    """How well the records cover one node's table. With gaps, the counts are expected ones."""

    rows: int
    smallest_row: float
    unseen_rows: int
    rows_under_5: int
    rows_under_20: int
    rows_under_100: int
    prior_share: float
    """The prior's part in a row's estimate, averaged over rows."""
    typical_error: float
    """The standard error of an entry, in the row that a new record is likely to fall in."""
    records_for_5_a_row: int
    records_for_100_a_row: int
    """The least that these take, with the records spread evenly."""
    more_records: int
    """About how many more would give every row reached so far the precision asked for."""


@dataclass(frozen=True, repr=False)
class Findings(ShownFindings):
    """A sequence of `Finding`, the weightiest first."""

    findings: Sequence[Finding]
    nodes: Mapping[str, Support]
    measures: Mapping[str, Any] = field(default_factory=dict)
    """The figures behind the checks that used records, whether or not they gave a finding."""

    def __post_init__(self) -> None:
        ranked = sorted(
            self.findings, key=lambda each: (_SEVERITIES.index(each.severity), -each.impact)
        )
        object.__setattr__(self, "findings", tuple(ranked))

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, position: int) -> Finding:
        return self.findings[position]

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False, allow_nan=False, indent=1)

    def text(self, most: int | None = _MOST_IN_TEXT) -> str:
        pad = 8 * " "
        blocks = [
            textwrap.fill(f"{each.severity.upper():<8}{each.message}", 100, subsequent_indent=pad)
            + "\n"
            + textwrap.indent(textwrap.fill(f"Remedy: {each.remedy}", 92), pad)
            for each in self.findings[:most]
        ]
        if len(blocks) < len(self):
            blocks.append(f"... and {len(self) - len(blocks):,} that matter less.")
        return "\n\n".join(blocks) or "No findings."

    def __repr__(self) -> str:
        return self.text()
