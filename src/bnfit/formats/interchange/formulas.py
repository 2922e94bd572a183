"""Linear Gaussian formulas, such as `2 + 0.5 * x + Normal(0, 3)`. They are read, never run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bnfit.errors import BnfitError
from bnfit.utils.parsing import parsed, require_within

_MAX_FORMULA = 100_000

_GRAMMAR = r"""
    ?start: sum
    ?sum: product | sum SIGN product -> add
    ?product: factor | product "*" factor -> multiply | product "/" factor -> divide
    ?factor: NUMBER -> number | NAME -> name | SIGN factor -> sign | "(" sum ")"
        | NAME "(" sum "," sum ")" -> normal

    SIGN: "+" | "-"
    NUMBER: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?/
    NAME: /[^\W0-9][\w.]*/
    %ignore /\s+/
"""
_NOT_LINEAR = "It is not a sum of numbers, multiples of its continuous parents and one Normal."


class Linear(NamedTuple):
    intercept: float = 0.0
    slopes: dict[str, float] = {}  # noqa: RUF012 (never changed)
    spread: float | None = None
    """The second argument of its Normal, scaled as a standard deviation would be."""

    def times(self, factor: float) -> "Linear":
        slopes = {name: slope * factor for name, slope in self.slopes.items()}
        return Linear(self.intercept * factor, slopes, self.spread and self.spread * abs(factor))

    def constant(self) -> float:
        if self.slopes or self.spread is not None:
            raise BnfitError(_NOT_LINEAR)
        return self.intercept


class _Terms:
    def number(self, items: list[str]) -> Linear:
        return Linear(float(items[0]))

    def name(self, items: list[str]) -> Linear:
        return Linear(slopes={str(items[0]): 1.0})

    def sign(self, items: list[Any]) -> Linear:
        return items[1].times(-1.0 if items[0] == "-" else 1.0)

    def add(self, items: list[Any]) -> Linear:
        left, right = items[0], self.sign(items[1:])
        if left.spread is not None and right.spread is not None:
            raise BnfitError(_NOT_LINEAR)
        summed = {name: left.slopes.get(name, 0.0) + each for name, each in right.slopes.items()}
        spread = right.spread if left.spread is None else left.spread
        return Linear(left.intercept + right.intercept, left.slopes | summed, spread)

    def multiply(self, items: list[Linear]) -> Linear:
        left, right = items if items[0].slopes or items[0].spread is not None else items[::-1]
        return left.times(right.constant())

    def divide(self, items: list[Linear]) -> Linear:
        if items[1].constant() == 0:
            raise BnfitError("It divides by 0.")
        return items[0].times(1 / items[1].constant())

    def normal(self, items: list[Any]) -> Linear:
        function, mean, spread = items
        if function.lower() != "normal" or mean.spread is not None or spread.constant() < 0:
            raise BnfitError(_NOT_LINEAR)
        return mean._replace(spread=spread.constant())


def regressions(formulas: Sequence[str], parents: Sequence[str], power: int) -> dict[str, Any]:
    """One formula a row. A Normal's second argument, to this power, is the variance."""
    rows = []
    for formula in formulas:
        require_within(len(formula), _MAX_FORMULA, "characters in a formula")
        try:
            row = parsed(formula, _GRAMMAR, _Terms, "a formula")
            if row.spread is None or not row.slopes.keys() <= set(parents):
                raise BnfitError(_NOT_LINEAR)
        except BnfitError:
            raise BnfitError(f"Its formula is {formula.strip()[:60]!r}. {_NOT_LINEAR}") from None
        rows.append(row)
    return {
        "intercept": [row.intercept for row in rows],
        "coefficients": [[row.slopes.get(parent, 0.0) for parent in parents] for row in rows],
        "variance": [row.spread * (row.spread if power == 2 else 1.0) for row in rows],
    }


def mean_text(intercept: Any, slopes: Any, parents: Sequence[str]) -> str:
    terms = zip(map(float, slopes), parents, strict=True)
    return repr(float(intercept)) + "".join(
        f" {'-' if slope < 0 else '+'} {abs(slope)!r} * {parent}" for slope, parent in terms
    )
