"""Dirichlet priors: the pseudo-counts of each table entry."""
