"""Counting, and variable elimination over the gaps of discrete nodes.

`compiling` takes each record through `components`, `signatures`, `elimination_order` and
`elimination_plan`. `circuits` lays the resulting steps out, and `passes` runs them.
"""
