"""Find the header among a file's first lines, and the column that a name means."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bnfit.errors import BnfitError, listing, suggestion
from bnfit.utils.labels import folded

TITLE_LINES = 50  # how far down the header may be
MOST_COLUMNS = 100_000


class ColumnFinder:
    """Headers match names as values match states, but a name's exact column is its own."""

    def __init__(
        self,
        headers: Sequence[str],
        names: Sequence[str],
        partition: str = "",
        takes_names: bool = False,
    ) -> None:
        """`partition` names the file or batch, if it is one of several."""
        self._headers, self._partition, taken = headers, partition, set(names)
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for position, header in enumerate(headers):
            key = header if header in taken else header.strip()
            self._exact.setdefault(key, []).append(position)
            if header.strip() not in taken:
                self._loose.setdefault(folded(header), []).append(position)
        self._spare = [header for header in headers if header not in taken]
        self._is_unnamed = (
            set(map(folded, headers)).isdisjoint(map(folded, taken)) and len(taken) > 2
        )
        self._takes_names = takes_names
        self._rivals = Counter(folded(name) for name in taken if name not in self._exact)

    def find(self, name: str) -> list[int] | None:
        if name in self._exact:
            return self._exact[name]
        return self._loose.get(folded(name)) if self._rivals[folded(name)] == 1 else None

    def require(self, name: str, role: str) -> int:
        found = self.find(name)
        if found is None:
            hint = suggestion(name, self._spare) or f" The columns are {listing(self._headers)}."
            latent = f" If it is never observed, declare it latent with latent=[{name!r}]."
            advice = latent if role == "node" else ""
            if self._is_unnamed:
                advice = " None of them matches a node, so rename them." + self._takes_names * (
                    " If the file has no header, give its names with names=."
                )
            where = f" in {self._partition}" * bool(self._partition)
            raise BnfitError(
                f"The records{where} have no column for the {role} {name!r}.{hint}{advice}"
            )
        if len(found) > 1:
            raise _repeated(name, found)
        return found[0]


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> tuple[int, int]:
    """The first row that names the most expected columns: how many it names, and its number.
    That is -1 if all rows are blank."""
    sought, best = set(map(folded, expected)), (-1, -1)
    for number, row in enumerate(rows):
        named = len(sought.intersection(map(folded, row))) if any(map(str.strip, row)) else -1
        if named > best[0] and not _is_a_record(rows, number):
            best = named, number
        if best[0] == len(sought):
            break
    return best


def _is_a_record(rows: Sequence[Sequence[str]], number: int) -> bool:
    """States may be spelled like nodes. Then a row as full is above, and the cells recur."""
    names = rows[number]
    if not any(sum(map(bool, row)) >= sum(map(bool, names)) for row in rows[:number]):
        return False
    others = [*rows[:number], *rows[number + 1 :]]
    return any(
        cell and cell == name for row in others for cell, name in zip(row, names, strict=False)
    )


def are_sought(header: Iterable[str], expected: Iterable[str]) -> list[bool]:
    sought = set(map(folded, expected))
    return [folded(name) in sought for name in header]


def are_same_names(cells: Iterable[str], names: Iterable[str]) -> bool:
    return list(map(folded, cells)) == list(map(folded, names))


def check_header(names: Sequence[str], expected: Sequence[str], place: str) -> None:
    """Columns that nothing asks for may share a name, as a spreadsheet's unnamed ones do."""
    require_few_columns(len(names), place)
    finder = ColumnFinder(names, expected)
    for name in expected:
        if len(found := finder.find(name) or []) > 1:
            raise _repeated(name, found, f" in {place}")


def require_few_columns(columns: int, place: str) -> None:
    if columns > MOST_COLUMNS:
        raise BnfitError(f"There are over {MOST_COLUMNS:,} columns, the limit, in {place}.")


def _repeated(name: str, found: Sequence[int], where: str = "") -> BnfitError:
    return BnfitError(
        f"Columns {found[0] + 1} and {found[1] + 1} are both named {name!r}{where}. "
        "Rename or remove one."
    )


def refuse_respelled_keys(records: Sequence[Mapping[Any, Any]], keys: Iterable[Any]) -> None:
    """Records that spell a key in two ways would each seem to have a missing value."""
    first: dict[str, Any] = {}
    for key in keys:
        other = first.setdefault(folded(str(key)), key)
        if other != key and not any(key in record and other in record for record in records):
            raise BnfitError(f"Some records have the key {other!r}, and others {key!r}. Use one.")


def distinct(names: Iterable[str]) -> list[str]:
    """Names that a frame can have."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names, start=1):
        while name in taken:
            name += f"_{position}"
        taken[name] = None
    return list(taken)
