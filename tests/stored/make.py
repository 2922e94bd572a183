"""Save a model of every family and kind of prior, each with its records and its answers.

Run `python -m tests.stored.make FOLDER` with a release installed, once for each file version.
What it writes is never changed: every later release must open it and give the same answers.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import bnfit
from bnfit import BDeu, Binned, Categorical, Expert, Gaussian, Kde, Latent, NoisyMax, NoisyOr

RECORDS = 90
LEVELS = ("none", "mild", "severe")


def records():
    rng = np.random.default_rng(1)
    a = rng.random(RECORDS) < 0.4
    b, c = (a ^ (rng.random(RECORDS) < 0.25) for _ in range(2))
    x = rng.normal(3.0 * a + b)
    columns = {"a": 1 * a, "b": 1 * b, "c": 1 * c, "y": 1 * (x > 1), "x": x.round(3)}
    columns |= {"level": np.array(LEVELS)[np.digitize(x, [0.5, 3])]}
    columns |= {"z": rng.normal(2 * x + b).round(3), "w": rng.normal(x).round(3)}
    whole = pl.DataFrame(columns)
    holed = whole.select(
        pl.when(pl.Series(rng.random(RECORDS) > 0.15)).then(at).alias(at) for at in columns
    )
    steps = pl.int_range(RECORDS)
    clock = {"n": steps % 3 + 1, "sequence": steps // 6, "time": steps % 6}
    return {"whole": whole.with_columns(**clock), "holed": holed.with_columns(**clock)}


def fits(whole):
    """By name: a network, and the options of its fit."""
    table, mixed = "a, b -> y; a -> b", "a -> x; a, x -> w; x, w -> z"
    expert, gaussian_expert = (bnfit.fit(at, whole[:30], prior=1) for at in (table, mixed))

    def having(declared, node="y", edges=table):
        return bnfit.Network(edges.replace("y", node), {node: declared})

    priors = {
        "none": None,
        **{name: name for name in ("auto", "laplace", "jeffreys", "perks", "cv")},
        "number": 0.3,
        "bdeu": BDeu(4),
        "counts": {"a": {"0": 9, "1": 1}, "y": np.arange(1.0, 9.0).reshape(2, 2, 2)},
        "expert": Expert(expert, {"y": 20, "b": [5, 50]}),
    }
    return {f"prior-{name}": (table, {"prior": prior}) for name, prior in priors.items()} | {
        "mode": (table, {"prior": 2, "estimate": "mode"}),
        "weights": (table, {"weights": "n"}),
        "available": (table, {"missing": "available"}),
        "frozen": (table, {"start": expert, "frozen": ["y"]}),
        "tied-nodes": (bnfit.Network("a -> b, c", tie=[["b", "c"]]), {}),
        "tied-groups": (having(Categorical(tie_rows=[{"a": "1"}])), {}),
        "tied-pooled": (having(Categorical(tie_rows={"under": 20})), {}),
        "tied-exchangeable": (having(Categorical(tie_rows="exchangeable")), {}),
        "tied-channel": (having(Categorical(tie_rows="channel")), {}),
        "tied-symmetric": (having(Categorical(tie_rows="symmetric"), "b", "a -> b"), {}),
        "noisy-or": (having(NoisyOr()), {}),
        "noisy-max": (having(NoisyMax(LEVELS), "level"), {}),
        "binned": (having(Binned(3), "x"), {}),
        "kde": (having(Kde(), "x"), {}),
        "kde-bounded": (having(Kde(0.5, (-5, None)), "x"), {}),
        "gaussian": (mixed, {}),
        "gaussian-none": (mixed, {"prior": None}),
        "gaussian-weak": (mixed, {"prior": "laplace"}),
        "gaussian-expert": (mixed, {"prior": Expert(gaussian_expert, 10)}),
        "latent": (bnfit.Network("k -> a, b, c, x", {"k": Latent(2)}), {}),
        "latent-gaussian": (having(Gaussian(), "f", "a; f -> x, w, z"), {"latent": ["f"]}),
        "sequences": ("a[t-1] -> a -> b, x", {"time": "time", "sequence": "sequence"}),
    }


def numbers(model):
    return {
        name: model[name].table().select(pl.col(pl.Float64)).fill_null(-1).to_numpy().ravel()
        for name in model
    }


def answers(model, data):
    """By kind, arrays by name."""
    target = "a[1]" if isinstance(model.network, bnfit.DynamicNetwork) else "a"
    found = {
        "tables": numbers(model),
        "scores": {
            "log_likelihood": model.log_likelihood(data)[:12],
            "predict": model.predict(data, "a").to_numpy()[:12].ravel(),
            "query": [*model.query(target).values()],
            "free_parameters": [model.free_parameters],
        },
    }
    if model.history is None:
        return found
    found["updated"] = numbers(bnfit.update(model, data[:30]))
    if model["a"].prior is None:
        found["confidence"] = (
            {"a": np.ravel(bnfit.confidence(model).interval("a"))}
            if not model.history.inexact
            else {}
        )
    else:
        posterior = bnfit.posterior(model, data, draws=2_000)
        found["posterior"] = {"query": posterior.query(target)["1"]}
    return found


def main(folder):
    folder.mkdir(exist_ok=True)
    tables, found = records(), {}
    for kind, data in tables.items():
        data.write_csv(folder / f"{kind}.csv")
        for name, (network, options) in fits(tables["whole"]).items():
            if kind == "holed" or name.startswith(("prior", "gaussian")):
                bnfit.save(bnfit.fit(network, data, **options), folder / f"{kind}-{name}.json")
    merged = bnfit.merge(bnfit.fit("a -> b, x", part) for part in tables["whole"].iter_slices(45))
    bnfit.save(merged, folder / "whole-merged.json")
    given = {"a": [0.3, 0.7], "x": {"intercept": [0, 3], "variance": 2}}
    bnfit.save(bnfit.Model.from_tables("a -> x", given), folder / "holed-given.json")
    for path in sorted(folder.glob("*-*.json")):
        model = bnfit.load(path)
        found[path.stem] = answers(model, tables[path.stem.partition("-")[0]])
    lines = (
        f"{json.dumps(name)}: {json.dumps(each, default=list)}" for name, each in found.items()
    )
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
