"""Where a network's numbers lie, for the engine."""
