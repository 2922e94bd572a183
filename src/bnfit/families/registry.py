"""Families by name, and those that a node gets where its user names none."""

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import Any

import bnfit.families
from bnfit.errors import BnfitError, require_choice, require_keys
from bnfit.families.gaussian.family import Gaussian
from bnfit.families.protocol.family import FAMILIES, Family
from bnfit.families.tables.declarations import Categorical, Latent, Undeclared

UNDECLARED: Family = Undeclared()
MEASURED: Family = Gaussian()
"""For an undeclared column of measurements."""
categorical: Callable[[Iterable[object]], Family] = Categorical
latent: Callable[[int | Iterable[object]], Family] = Latent


@cache
def every_family() -> dict[str, type[Family]]:
    for module in pkgutil.walk_packages(bnfit.families.__path__, "bnfit.families."):
        import_module(module.name)
    return dict(sorted(FAMILIES.items()))


def family_named(name: str) -> type[Family]:
    if name not in FAMILIES:
        require_choice("family", name, every_family())
    return FAMILIES[name]


def family_from_data(node: str, data: Any) -> Family:
    """A list of states, a family's name, or a dict with `family` and that family's options."""
    try:
        if not isinstance(data, str | dict):
            return Categorical(data)
        options = {"family": data} if isinstance(data, str) else dict(data)
        family = family_named(str(options.pop("family", Categorical.name)).lower())
        require_keys(options, ("family", *family.keys), "It")
        return family.from_dict(options)
    except BnfitError as error:
        raise BnfitError(f"Node {node!r}: {error}") from None


def family_of_numbers(node: str, numbers: Any) -> Family:
    """For an undeclared node in `Model.from_tables`."""
    found = (each.suggested_by(numbers) for each in every_family().values())
    return next(filter(None, found), None) or Categorical.for_table(node, numbers)
