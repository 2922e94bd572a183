"""Priors as plain data: the same in TOML files and in the command's options."""

import re
from collections.abc import Callable
from typing import Any

from bnfit.errors import BnfitError
from bnfit.priors.choices import BDeu, Expert, checked_name
from bnfit.utils.labels import number_in


def _names_a_file(value: Any) -> bool:
    """As against the prior of a node that is called "expert"."""
    return isinstance(value, str) and re.search(r"\.[A-Za-z]+\Z", value) is not None


def prior_from_data(data: Any, load: Callable[[str], Any]) -> Any:
    """Takes a name, a number, `bdeu(10)` or `bdeu:10`, an expert, or a table of those by node.

    An expert is `{expert = "file", strength = ...}`, and `load` opens its file.
    """
    if isinstance(data, dict) and _names_a_file(data.get("expert")):
        if data.keys() - {"expert", "strength"}:
            raise BnfitError("An expert takes the keys 'expert' and 'strength', and no others.")
        return Expert(load(data["expert"]), data.get("strength"))
    if isinstance(data, dict):
        return {key: prior_from_data(value, load) for key, value in data.items()}
    if not isinstance(data, str):
        return data
    if number_in(data) is not None:
        return float(data)
    if bdeu := re.fullmatch(r"bdeu(?:\((.*)\)|:(.*))?", data.strip().lower()):
        size: Any = bdeu[1] or bdeu[2] or "1"
        return BDeu(size if number_in(size) is None else float(size))
    return checked_name(data)
