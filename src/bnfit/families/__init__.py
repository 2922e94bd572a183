"""How a node depends on its parents. Code outside sees only `protocol` and `registry`."""
