"""bnfit's own files: the model file and the TOML network file."""
