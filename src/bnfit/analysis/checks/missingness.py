"""Whether a column's gaps depend on the values of other columns."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bnfit.families.protocol.findings import Finding
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Codes, Floats, starts_of

_FALSE_ALARMS = 0.01  # the chance of any finding at all, when gaps depend on nothing
_LEAST_EXPECTED = 5.0
_MAX_WORK = 2 * 10**10  # multiplications; past that, a random part of the rows is tested
_CELLS_AT_ONCE = 2**23
_QUARTERS = "lowest", "lowish", "highish", "highest"


def dependent_gaps(records: Records, missing: str) -> Iterator[Finding]:
    """Pearson's test of each column's gaps against each other column, Bonferroni-corrected."""
    holed = [node for node, column in records.columns.items() if column.gaps]
    if not holed:
        return
    shown = list(records.columns)
    named = {node: records.network.states(node) or _QUARTERS for node in shown}
    starts = starts_of([*map(len, named.values())])
    gaps, totals = _gaps_by_state(records, holed, shown, starts)
    tests = len(holed) * max(len(shown) - 1, 1)
    for node, by_state in zip(holed, gaps, strict=True):
        chance, rates = _pearson(by_state, totals, starts)
        chance[shown.index(node)] = 1.0
        other = int(chance.argmin())
        if chance[other] * tests >= _FALSE_ALARMS:
            continue
        rate, states = (
            rates[starts[other] : starts[other + 1]],
            named[shown[other]],
        )
        most, least = int(np.nanargmax(rate)), int(np.nanargmin(rate))
        yield Finding(
            "low" if missing == "em" else "high",
            "gaps-depend",
            node,
            f"Gaps in {node} depend on {shown[other]}: {rate[most]:.0%} are missing where it is "
            f"{states[most]}, and {rate[least]:.0%} where it is {states[least]}. Dropping "
            "incomplete records is then biased.",
            "Keep missing='em', which allows for this." if missing == "em" else "Use missing='em'.",
            float(rate[most] - rate[least]),
        )
    yield Finding(
        "low",
        "gaps-untestable",
        None,
        "Whether a gap depends on the hidden value itself cannot be tested from the records. Every "
        "treatment of gaps here assumes that it does not.",
        "Think about why cells are missing. If the value is the reason, make 'missing' a state.",
        0.0,
    )


def _gaps_by_state(
    records: Records, holed: list[str], shown: list[str], starts: np.ndarray
) -> tuple[Floats, Floats]:
    """The weight with a gap in each holed column, by state of each shown one; and all weight."""
    number = {node: position for position, node in enumerate(records.network.nodes)}
    width, rows = int(starts[-1]), np.flatnonzero(records.weights)
    if len(rows) > (most := _MAX_WORK // (width * (len(holed) + 32))):
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    every = _in_quarters(records)
    found = np.zeros((len(holed) + 1, width + 1))
    for part in np.array_split(rows, len(rows) * width // _CELLS_AT_ONCE + 1):
        codes = every.take(part, axis=1)
        states = codes[[number[node] for node in shown]]
        one_hot = np.zeros((len(part), width + 1))
        one_hot[np.arange(len(part)), np.where(states < 0, width, states + starts[:-1, None])] = 1
        is_gap = np.vstack([codes[[number[node] for node in holed]] < 0, np.ones(len(part))])
        found += (is_gap * records.weights[part]) @ one_hot
    return found[:-1, :-1], found[-1, :-1]


def _in_quarters(records: Records) -> Codes:
    """The codes, with each measurement's quarter of its column as its state."""
    codes, numbers = records.cells
    codes = codes.copy() if len(numbers) else codes
    for node, column in zip(records.network.continuous, numbers, strict=True):
        if (is_shown := ~np.isnan(column)).any():
            cuts = np.quantile(column[is_shown], [0.25, 0.5, 0.75])
            codes[records.network.nodes.index(node), is_shown] = cuts.searchsorted(column[is_shown])
    return codes


def _pearson(gaps: Floats, totals: Floats, starts: np.ndarray) -> tuple[Floats, Floats]:
    """Each column's p-value, and the rate of gaps by state. States too rare to test are NaN."""

    def overall(used: np.ndarray) -> Floats:
        missing, every = (np.add.reduceat(each * used, starts[:-1]) for each in (gaps, totals))
        return np.repeat(missing / np.maximum(every, 1e-300), np.diff(starts))

    rate = overall(totals > 0)
    used = totals * np.minimum(rate, 1 - rate) >= _LEAST_EXPECTED
    rate = overall(used)
    terms = used * (gaps - totals * rate) ** 2 / np.maximum(totals * rate * (1 - rate), 1e-9)
    freedom = np.add.reduceat(used.astype(int), starts[:-1]) - 1
    chance = special.chdtrc(np.maximum(freedom, 1), np.add.reduceat(terms, starts[:-1]))
    return np.where(freedom > 0, chance, 1.0), np.where(
        used, gaps / np.maximum(totals, 1e-300), np.nan
    )
