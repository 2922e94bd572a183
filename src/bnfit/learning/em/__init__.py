"""Expectation maximisation: its steps, its acceleration and its starts."""
