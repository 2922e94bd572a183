"""A network with its numbers, and the questions that it answers."""
