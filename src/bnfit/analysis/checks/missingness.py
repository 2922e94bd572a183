"""Whether a column's missingness depends on the values of other columns."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bnfit.families.protocol.findings import Finding
from bnfit.records.encoded import Records
from bnfit.utils.arrays import Codes, Floats, starts_of

_FALSE_ALARMS = 0.01  # the chance of any finding at all, when gaps depend on nothing
_LEAST_EXPECTED = 5.0
_MAX_WORK = 2 * 10**10  # multiplications; past that, a random sample of the rows is tested
_CELLS_AT_ONCE = 2**23
_QUARTERS = "lowest", "lowish", "highish", "highest"


def dependent_gaps(records: Records, missing: str) -> Iterator[Finding]:
    """Pearson's test of each column's gaps against each other column, Bonferroni-corrected."""
    incomplete = [node for node, column in records.columns.items() if column.gaps]
    if not incomplete:
        return
    observed = list(records.columns)
    named = {node: records.network.states(node) or _QUARTERS for node in observed}
    starts = starts_of([*map(len, named.values())])
    gaps, totals = _gaps_by_state(records, incomplete, observed, starts)
    tests = len(incomplete) * max(len(observed) - 1, 1)
    for node, by_state in zip(incomplete, gaps, strict=True):
        chance, rates = _pearson(by_state, totals, starts)
        chance[observed.index(node)] = 1.0
        other = int(chance.argmin())
        if chance[other] * tests >= _FALSE_ALARMS:
            continue
        rate, states = rates[starts[other] : starts[other + 1]], named[observed[other]]
        most, least = int(np.nanargmax(rate)), int(np.nanargmin(rate))
        yield Finding(
            "low" if missing == "em" else "high",
            "gaps-depend",
            node,
            f"Missingness in {node} depends on {observed[other]}: {rate[most]:.0%} are missing "
            f"where it is {states[most]}, and {rate[least]:.0%} where it is {states[least]}. "
            "Dropping incomplete records is then biased.",
            "Keep missing='em', which allows for this." if missing == "em" else "Use missing='em'.",
            float(rate[most] - rate[least]),
        )
    yield Finding(
        "low",
        "gaps-untestable",
        None,
        "Whether missingness depends on the missing value itself cannot be tested from the "
        "records. Every treatment of missing values here assumes that it does not.",
        "Think about why cells are missing. If the value is the reason, make 'missing' a state.",
        0.0,
    )


def _gaps_by_state(
    records: Records, incomplete: list[str], observed: list[str], starts: np.ndarray
) -> tuple[Floats, Floats]:
    """The weight with a gap in each incomplete column, by state of each column; and all weight."""
    number = {node: position for position, node in enumerate(records.network.nodes)}
    width, rows = int(starts[-1]), np.flatnonzero(records.weights)
    if len(rows) > (most := _MAX_WORK // (width * (len(incomplete) + 32))):
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    every = _in_quarters(records)
    found = np.zeros((len(incomplete) + 1, width + 1))
    for batch in np.array_split(rows, len(rows) * width // _CELLS_AT_ONCE + 1):
        codes = every.take(batch, axis=1)
        states = codes[[number[node] for node in observed]]
        one_hot = np.zeros((len(batch), width + 1))
        one_hot[np.arange(len(batch)), np.where(states < 0, width, states + starts[:-1, None])] = 1
        is_gap = np.vstack([codes[[number[node] for node in incomplete]] < 0, np.ones(len(batch))])
        found += (is_gap * records.weights[batch]) @ one_hot
    return found[:-1, :-1], found[-1, :-1]


def _in_quarters(records: Records) -> Codes:
    """The codes, with each measurement's quarter of its column as its state."""
    codes, numbers = records.cells
    codes = codes.copy() if len(numbers) else codes
    for node, column in zip(records.network.continuous, numbers, strict=True):
        if (is_known := ~np.isnan(column)).any():
            cuts = np.quantile(column[is_known], [0.25, 0.5, 0.75])
            codes[records.network.nodes.index(node), is_known] = cuts.searchsorted(column[is_known])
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
    rates = np.where(used, gaps / np.maximum(totals, 1e-300), np.nan)
    return np.where(freedom > 0, chance, 1.0), rates
