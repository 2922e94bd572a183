"""Cross-validation and learning curves."""
