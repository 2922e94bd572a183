"""The fields of a model file, checked: by a dataclass's annotations, or as arrays."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from bnfit.utils.arrays import Floats

_SIGNED = "objective", "log_likelihood"
_hints = cache(get_type_hints)


def typed(kind: Any, value: Any, key: str) -> Any:
    """Raises a `ValueError` that names the key. Numbers are finite, and most are 0 or more."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        for part in parts[1:]:
            with suppress(ValueError):
                return typed(part, value, key)
        return typed(parts[0], value, key)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        given = (
            field.name
            for field in fields(kind)
            if field.name in value or field.default is field.default_factory is MISSING
        )
        return kind(**{name: typed(_hints(kind)[name], value[name], name) for name in given})
    if origin is Mapping and isinstance(value, dict):
        return {name: typed(parts[1], each, key) for name, each in value.items()}
    if origin is tuple and isinstance(value, list) and (... in parts or len(value) == len(parts)):
        return tuple(typed(parts[0], each, key) for each in value)
    if kind in (int, float):
        is_number = type(value) in (int, kind) and abs(value) < 1e308
        if is_number and (value >= 0 or key in _SIGNED):
            return value
    elif type(value) is kind:
        return value
    raise ValueError(f"{key!r} cannot be {value!r:.40}")


def amounts(numbers: Any, shape: tuple[int, ...], what: str) -> Floats:
    array = np.array(numbers, np.float64)
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"the {what} are not all finite and 0 or more")
    if array.size != np.prod(shape):
        raise ValueError(f"the {what} are {array.size} numbers, not {np.prod(shape)}")
    return array.reshape(shape)
