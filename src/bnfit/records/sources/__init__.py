"""Files and frames, each reduced to the same columns."""
