"""Counting, and variable elimination over the gaps of discrete nodes."""
