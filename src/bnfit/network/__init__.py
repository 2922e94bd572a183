"""The graph, with what is declared of each node."""
