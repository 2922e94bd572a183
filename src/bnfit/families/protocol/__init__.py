"""What every family implements.

- `Family`: the declaration that `nodes=` takes.
- `Cpd`: one node's conditional distribution, as `model[node]` gives it.
- `CpdSet`: all of a network's nodes of that family, in flat arrays for the engine.
- `Estimator`: their priors, starts and M-step in one fit.
"""
