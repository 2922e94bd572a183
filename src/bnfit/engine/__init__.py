"""Exact inference over plain arrays. Nothing here knows a name, a frame or a family.

Given a record's observed cells, its gaps fall apart into small connected components.

- `discrete` counts the factors whose cells are all observed, and compiles the components into
  arithmetic circuits by variable elimination.
- `continuous` does the like for Gaussian factors and kernel densities, and `hybrid` joins the two.
- `e_step` (many passes, for learning) and `queries` (one pass, by record) are the way in.
"""
