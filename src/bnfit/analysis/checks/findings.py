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
    """How well the records cover one node's table, as `findings.nodes[node]`.

    With missing values the counts are expected ones, so the figures are optimistic.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> model = bnfit.fit("late", records, prior="none")
        >>> support = bnfit.check(model).nodes["late"]
        >>> support.rows, support.smallest_row, support.rows_under_5
        (1, 4.0, 1)
    """

    rows: int
    """The number of parent configurations."""
    smallest_row: float
    """The fewest records in a row."""
    unseen_rows: int
    """How many rows have no records."""
    rows_under_5: int
    """How many rows have under 5 records."""
    rows_under_20: int
    """How many have under 20."""
    rows_under_100: int
    """How many have under 100."""
    prior_share: float
    """The prior's part in a row's estimate, averaged over rows."""
    typical_error: float
    """The standard error of an entry, in the row that a new record is likely to fall in."""
    records_for_5_a_row: int
    """The fewest records that could give every row 5."""
    records_for_100_a_row: int
    """The fewest records that could give every row 100."""
    more_records: int
    """About how many more would give every row reached so far the precision asked for."""


@dataclass(frozen=True, repr=False)
class Findings(ShownFindings):
    """What `check` returns: a sequence of `Finding`, the most serious first.

    Examples:
        >>> import bnfit
        >>> records = {"late": ["no", "no", "no", "yes"]}
        >>> model = bnfit.fit("late", records, prior="none")
        >>> [finding.kind for finding in bnfit.check(model)]
        ['thin-rows']
    """

    findings: Sequence[Finding]
    """The findings, in order."""
    nodes: Mapping[str, Support]
    """The `Support` of each table that is not frozen. Tied tables appear once."""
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
        """Write the findings as JSON.

        Returns:
            The text of an object with the keys `findings`, `nodes` and `measures`.
        """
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
