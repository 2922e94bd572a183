"""Scrambled integers, for hashes and for random numbers that need no state."""

import math

from bnfit.engine.runtime.jit import at, inlined

GOLDEN = at(0x9E3779B97F4A7C15)
"""2 ** 64 over the golden ratio: multiplying by it spreads low bits into the high ones."""


@inlined
def scrambled(counter: int) -> int:
    """The output of the SplitMix64 generator (Steele, Lea and Flood, 2014) at this position."""
    bits = at(counter) * GOLDEN
    bits = (bits ^ bits >> at(30)) * at(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> at(27)) * at(0x94D049BB133111EB)
    return bits ^ bits >> at(31)


@inlined
def uniform(counter: int) -> float:
    """A number in [0, 1)."""
    return (scrambled(counter) >> at(11)) * 2.0**-53


@inlined
def normal(counter: int) -> float:
    """A standard normal number, by Box and Muller's rule."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(at(2) * counter)))
    return radius * math.cos(math.tau * uniform(at(2) * counter + at(1)))
