"""The errors a user can cause, and help with wording them."""

import difflib
import math
import numbers
import sys
import warnings
from collections.abc import Collection, Iterable
from typing import Any


class BnfitError(Exception):
    """Bad input. The message names the cause and the way out.

    Examples:
        >>> import bnfit
        >>> try:
        ...     bnfit.Network("a -> b -> a")
        ... except bnfit.BnfitError as error:
        ...     print(error)
        The network has a cycle: a -> b -> a. Remove or reverse one of its edges.
    """


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during EM.

    Attributes:
        model: The `Model` with the best parameters so far. Pass it as `start=` to resume.

    Examples:
        >>> import bnfit
        >>> try:
        ...     model = bnfit.fit("jam -> late", "examples/mornings.csv")
        ... except bnfit.Interrupted as stopped:
        ...     model = stopped.model
        >>> model["late"].parents
        ('jam',)
    """

    def __init__(self, model: Any) -> None:
        super().__init__("The parameters so far are in this exception's .model.")
        self.model = model


class ConvergenceWarning(UserWarning):
    """An iterative method stopped at its limit, before it had converged.

    Examples:
        >>> import warnings
        >>> import bnfit
        >>> with warnings.catch_warnings(action="ignore", category=bnfit.ConvergenceWarning):
        ...     model = bnfit.fit("storm -> jam -> late", "examples/mornings.csv", max_iter=1)
        >>> model.trace.converged
        False
    """


class ConversionWarning(UserWarning):
    """A network had to change its form to pass from one tool to another.

    Examples:
        To refuse any such change, make the warning an error:

        >>> import warnings
        >>> import bnfit
        >>> model = bnfit.fit("jam -> late", "examples/mornings.csv")
        >>> with warnings.catch_warnings(action="error", category=bnfit.ConversionWarning):
        ...     bnfit.save(model, "late.bif")
        >>> bnfit.load("late.bif").network.edges
        (('jam', 'late'),)
    """


def warn(message: str, category: type[Warning]) -> None:
    """At the line of the user's call, however deep in bnfit the cause lies."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("bnfit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quoted items, cut short if they are many."""
    shown = [repr(item) for item in items]
    if len(shown) > most:
        shown[most - 1 :] = [f"... ({len(shown):,} in all)"]
    return ", ".join(shown)


def suggestion(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        hint = suggestion(value, choices)
        raise BnfitError(f"{option} must be one of {listing(choices)}, not {value!r}.{hint}")


def require_whole(option: str, value: Any, least: int) -> int:
    if not _is_number(value) or value != int(value) or value < least:
        raise BnfitError(f"{option} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_number(option: str, value: Any, least: float = 0.0, most: float = math.inf) -> float:
    if not _is_number(value) or not least <= value <= most:
        bounds = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise BnfitError(f"{option} must be a finite number {bounds}, not {value!r}.")
    return float(value)


def require_level(level: Any) -> tuple[float, float]:
    """The two quantiles that bound a central interval of this level."""
    if not _is_number(level) or not 0 < level < 1:
        raise BnfitError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return (1 - level) / 2, (1 + level) / 2


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_real and bool(abs(value) < 1e300)


def require_keys(table: Collection[str], allowed: Collection[str], subject: str) -> None:
    for key in (key for key in table if key not in allowed):
        raise BnfitError(
            f"{subject} has the unknown key {key!r}; it takes {listing(allowed)}."
            f"{suggestion(key, allowed)}"
        )


def in_bytes(cells: float) -> str:
    return f" ({8 * cells / 1e9:,.3g} GB)" if cells < 1e20 else ""


def never_shown(node: str) -> BnfitError:
    return BnfitError(
        f"{node!r} is never observed. If it is a latent node, declare it with "
        f"nodes={{{node!r}: Latent(k)}}, or with latent=[{node!r}] if its states are declared."
    )
