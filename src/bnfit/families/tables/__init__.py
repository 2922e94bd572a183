"""Discrete nodes: plain tables, tied ones, noisy-OR and noisy-MAX, and bins."""
