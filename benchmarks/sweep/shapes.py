"""Networks and records that no kernel was tuned for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import bnfit
from bnfit import Categorical, Gaussian, Kde, Latent, Model, Network, NoisyOr


@dataclass
class Shape:
    truth: Model
    gaps: float = 0.1
    declared: Network | None = None  # in place of the truth's own network
    options: dict[str, Any] = field(default_factory=dict)
    damage: Callable[[pl.DataFrame], Any] = lambda frame: frame
    length: int | None = None

    @property
    def network(self) -> Network:
        return self.declared or self.truth.network

    def sample(self, rows: int, model: Model | None = None) -> pl.DataFrame:
        units = rows // (self.length or 1)
        return (model or self.truth).sample(units, 1, gaps=self.gaps, length=self.length)

    def records(self, rows: int) -> Any:
        return self.damage(self.sample(rows).drop(self.network.latent))


def _with_random_tables(network: Network) -> Model:
    rng, tables = np.random.default_rng(0), {}
    for name in network.tables:
        parents = map(network.variable, network.parents(name))
        rows = [len(states) for states in map(network.states, parents) if states]
        if states := network.states(name):
            tables[name] = rng.dirichlet([0.7] * len(states), rows)
        else:
            slopes = rng.uniform(-1, 1, (*rows, len(network.parents(name)) - len(rows)))
            line = {"intercept": rng.normal(0, 2, rows), "coefficients": slopes}
            tables[name] = line | {"variance": 1.0}
    return Model.from_tables(network, tables)


def _model(edges: Any, states: int = 3, kind: Any = Network, **nodes: Any) -> Model:
    usual = dict.fromkeys(kind(edges).nodes, tuple(f"level {at}" for at in range(states)))
    return _with_random_tables(kind(edges, usual | nodes))


def _ladder(nodes: int) -> Model:
    """Each node has two parents among the six before it."""
    rng = np.random.default_rng(0)
    pairs = ((at - back, at) for at in range(nodes) for back in rng.choice(6, 2, replace=False) + 1)
    return _model([(f"x{parent}", f"x{child}") for parent, child in pairs if parent >= 0])


def _star(parents: int) -> list[tuple[str, str]]:
    return [*((f"x{at}", "y") for at in range(parents)), ("y", "z")]


def _without_blocks(frame: pl.DataFrame) -> pl.DataFrame:
    """Each record lacks a whole third of the columns, as in a survey with three forms."""
    form, third = pl.int_range(pl.len()) % 3, frame.width // 3
    columns = enumerate(frame.columns)
    return frame.select(pl.when(form != at // third).then(name).alias(name) for at, name in columns)


def _as_pandas_text(frame: pl.DataFrame) -> Any:
    return frame.cast(pl.String).to_pandas().astype(object)


def _weighted(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(w=np.random.default_rng(0).lognormal(0, 0.5, frame.height))


def _latents() -> Shape:
    edges = "p -> q -> r; " + "; ".join(f"{at} -> {at}0, {at}1, {at}2, {at}3" for at in "pqr")
    return Shape(_model(edges, p=Latent(2), q=Latent(3), r=Latent(2)))


def _mixed(family: Any) -> Shape:
    edges = "a -> b -> c; a -> u; b -> v; c -> w; " + "u -> v -> w" * (family == Gaussian())
    truth = _model(edges, **dict.fromkeys("uvw", Gaussian()))
    return Shape(truth, declared=truth.network.redeclared(dict.fromkeys("uvw", family)))


def _counts() -> Shape:
    tables = {"a": [0.2, 0.3, 0.5]} | dict.fromkeys("bc", np.eye(3) * 0.7 + 0.1)
    rates = {node: {"rate": [0.5, 3, 20]} for node in "uvw"}
    return Shape(Model.from_tables("a -> b -> c; a -> u; b -> v; c -> w", tables | rates))


def _noisy() -> Shape:
    network = Network(_star(30), {"y": NoisyOr(["no", "yes"])})
    network = network.with_states(dict.fromkeys(network.nodes, ("no", "yes")))
    effects = {"leak": 0.05, "strengths": np.linspace(0.1, 0.7, 30)}
    tables = dict.fromkeys(network.nodes, (0.9, 0.1)) | {"y": effects, "z": np.eye(2) * 0.8 + 0.1}
    return Shape(Model.from_tables(network, tables))


def _exchangeable() -> Shape:
    network = Network(_star(30), {"y": Categorical(["no", "yes"], "exchangeable")})
    network = network.with_states(dict.fromkeys(network.nodes, ("no", "yes")))
    rows = [[1 - chance, chance] for chance in np.linspace(0.02, 0.98, 31)]
    tables = dict.fromkeys(network.nodes, (0.6, 0.4)) | {"y": {"rows": rows}}
    return Shape(Model.from_tables(network, tables | {"z": np.eye(2) * 0.8 + 0.1}))


def _chain() -> Shape:
    truth = _model("h[t-1] -> h -> a, b", 4, bnfit.DynamicNetwork, h=Latent(3))
    return Shape(truth, options={"time": "time"}, length=10)


def _on_ladder(gaps: float, **more: Any) -> Shape:
    return Shape(_ladder(30), gaps, **more)


SHAPES: dict[str, Callable[[], Shape]] = {
    "complete": partial(_on_ladder, 0.0),
    "gaps-1%": partial(_on_ladder, 0.01),
    "gaps-50%": partial(_on_ladder, 0.5),
    "gaps-90%": partial(_on_ladder, 0.9),
    "blocks": partial(_on_ladder, 0.0, damage=_without_blocks),
    "pandas-text": partial(_on_ladder, 0.01, damage=_as_pandas_text),
    "weights": partial(_on_ladder, 0.1, damage=_weighted, options={"weights": "w"}),
    "1000-nodes": lambda: Shape(_ladder(1000), 0.01),
    "300-states": lambda: Shape(_model("a -> b -> c -> d", b=range(300), c=range(300))),
    "8-parents": lambda: Shape(_model(_star(8))),
    "latents": _latents,
    "gaussian": partial(_mixed, Gaussian()),
    "kde": partial(_mixed, Kde()),
    "binned": partial(_mixed, bnfit.Binned(5)),
    "poisson": _counts,
    "noisy-or": _noisy,
    "exchangeable": _exchangeable,
    "sequences": _chain,
}
