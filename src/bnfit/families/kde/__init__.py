"""Kernel density nodes: a density for each row of their discrete parents."""
