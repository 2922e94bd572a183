"""Posteriors and confidence intervals."""
