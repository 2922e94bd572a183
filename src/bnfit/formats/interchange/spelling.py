"""Names that a format allows, in place of those that it does not."""

import re
import unicodedata
from collections.abc import Sequence

WORD = r"[A-Za-z][A-Za-z0-9_]*"

_SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "+": "plus", "-": "minus"}


def spelled(names: Sequence[str], allowed: str, longest: int = 200) -> dict[str, str]:
    """Each name, or a like one that matches `allowed`. No two differ in letter case alone unless
    both were allowed and `allowed` heeds case."""
    pattern = re.compile(allowed)
    fold = str.lower if pattern.flags & re.IGNORECASE else str
    taken: dict[str, str] = {}
    for name in names:
        if len(name) <= longest and pattern.fullmatch(name):
            taken.setdefault(fold(name), name)
    spellings: dict[str, str] = {}
    tries: dict[str, int] = {}
    for name in names:
        spelling = name
        if taken.get(fold(name)) != name:
            stem = _plain(name)
            stem = (stem if pattern.fullmatch(stem) else f"x{stem}")[: longest - 7]
            spelling = stem if pattern.fullmatch(stem) else f"{stem}_"
            while fold(spelling) in taken:
                tries[stem] = tries.get(stem, 1) + 1
                spelling = f"{stem}_{tries[stem]}"
            taken[fold(spelling)] = name
        spellings[name] = spelling
    return spellings


def _plain(name: str) -> str:
    name = re.sub(r"[<>]=?|\+|^-(?=[0-9.])", lambda sign: f" {_SIGNS[sign[0]]} ", name)
    name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Za-z0-9]+", name)) or "x"
