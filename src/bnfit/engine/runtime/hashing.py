"""Scrambled integers, for hashes and for random numbers that need no state."""

import math

from bnfit.engine.runtime.jit import inline, u64

GOLDEN = u64(0x9E3779B97F4A7C15)
"""2 ** 64 over the golden ratio: multiplying by it spreads low bits into the high ones."""


@inline
def scrambled(counter: int) -> int:
    """The output of the SplitMix64 generator (Steele, Lea and Flood, 2014) at this position."""
    bits = u64(counter) * GOLDEN
    bits = (bits ^ bits >> u64(30)) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> u64(27)) * u64(0x94D049BB133111EB)
    return bits ^ bits >> u64(31)


@inline
def uniform(counter: int) -> float:
    """A number in [0, 1)."""
    return (scrambled(counter) >> u64(11)) * 2.0**-53


@inline
def normal(counter: int) -> float:
    """A standard normal number, by Box and Muller's rule."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(u64(2) * counter)))
    return radius * math.cos(math.tau * uniform(u64(2) * counter + u64(1)))
