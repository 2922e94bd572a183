"""Declarations and priors as plain data: the same in model files, TOML files and options."""

import re
from collections.abc import Callable, Collection
from typing import Any

from bnfit.errors import BnfitError, listing, require_choice, suggestion
from bnfit.families.tables.binned import Binned, Gaussian, Kde
from bnfit.families.tables.declarations import Categorical, Latent, NoisyMax, NoisyOr
from bnfit.network.static import Family
from bnfit.priors.choices import BDeu, Expert, checked_name
from bnfit.utils.labels import number_in

_FAMILIES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "categorical": (Categorical, ("states", "latent", "tie_rows")),
    "noisy-or": (NoisyOr, ("states", "absent")),
    "noisy-max": (NoisyMax, ("states", "absent")),
    "gaussian": (Gaussian, ()),
    "kde": (Kde, ("bandwidth", "bounds")),
    "binned": (Binned, ("bins", "method", "edges", "typical", "states")),
}


def declaration_to_data(declaration: Family) -> dict[str, Any]:
    is_latent = isinstance(declaration, Latent)
    kind = Categorical if isinstance(declaration, Categorical) else type(declaration)
    family, keys = next((name, keys) for name, (each, keys) in _FAMILIES.items() if each is kind)
    fields = {key: value for key in keys if (value := getattr(declaration, key, None)) is not None}
    return {"family": family} | ({"latent": True} if is_latent else {}) | fields


def declaration_from_data(node: str, data: Any) -> Family:
    """A list of states, a family's name, or a table with `family` and that family's fields."""
    try:
        if isinstance(data, str):
            data = {"family": data}
        if not isinstance(data, dict):
            return Categorical(data)
        fields = dict(data)
        require_choice(
            "family", name := str(fields.pop("family", "categorical")).lower(), _FAMILIES
        )
        family, keys = _FAMILIES[name]
        require_keys(fields, ("family", *keys), "It")
        if family is Binned:
            edges, typical = fields.pop("edges", None), fields.pop("typical", None)
            binned: Any = Binned(fields.get("bins", 4), fields.get("method", "quantile"))
            if edges is not None and "bins" not in fields:
                binned = binned.changed(bins=None)
            binned = binned if edges is None else binned.with_edges(edges, typical)
            return binned.named(fields["states"]) if "states" in fields else binned
        if "states" not in keys:
            return family(**fields)
        latent, states = fields.pop("latent", False), fields.pop("states", None)
        if latent is False:
            return family(states, **fields)
        if (latent is True) == (states is None):
            raise BnfitError("Write { latent = 3 }, or { latent = true, states = [...] }.")
        return Latent(states if latent is True else latent, **fields)
    except BnfitError as error:
        raise BnfitError(f"Node {node!r}: {error}") from None


def require_keys(table: dict[str, Any], allowed: Collection[str], subject: str) -> None:
    for key in table:
        if key not in allowed:
            raise BnfitError(
                f"{subject} has the unknown key {key!r}; it takes {listing(allowed)}."
                f"{suggestion(key, allowed)}"
            )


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
