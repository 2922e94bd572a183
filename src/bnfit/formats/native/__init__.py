"""bnfit's own TOML network file, and priors as plain data."""
