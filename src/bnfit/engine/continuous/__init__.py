"""Gaussian factors and kernel densities: summed up where observed, integrated where not."""
