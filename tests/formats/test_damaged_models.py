"""A model file with any one field damaged is refused when it is loaded, or still works."""

import json
import warnings
from contextlib import suppress
from functools import reduce
from operator import getitem

import numpy as np
import polars as pl
import pytest

import bnfit
from bnfit import BnfitError, Network
from bnfit.network.annotations import Annotation

GONE = object()
DAMAGE = GONE, None, True, -1, 0, 2.5, 10**6, float("nan"), "", "other", [], [["other"]], {"k": []}

RNG = np.random.default_rng(0)
RECORDS = pl.DataFrame(
    {name: RNG.choice(["no", "yes"], 40) for name in "abc"}
    | {name: RNG.normal(size=40) for name in "xy"}
    | {"n": RNG.integers(1, 4, 40), "day": range(40)}
)
GAPS = RECORDS.with_columns(pl.when(pl.col("day") > 3).then("a").alias("a"))
NOTE = Annotation(
    "A",
    (1, 2),
    "Why",
    {"no": "No"},
    {"no": 0, "yes": 1},
    (5,),
    "1",
    ("exposure",),
    {"node": {"k": "1"}},
)


def fitted(edges, nodes=None, data=RECORDS, tie=(), **options):
    return bnfit.fit(Network(edges, nodes, tie=tie), data, **options)


MODELS = {
    "tables": lambda: fitted("a -> b", data=GAPS, weights="n"),
    "priors": lambda: fitted("a; b; c", prior={"a": bnfit.BDeu(2), "b": 2, "c": "cv"}),
    "expert": lambda: fitted("a -> b; x", prior=bnfit.Expert(fitted("a -> b; x"), 5)),
    "latent": lambda: fitted("h -> b", {"h": bnfit.Latent(2)}, restarts=2),
    "noisy": lambda: fitted("a, b -> c", {"c": bnfit.NoisyOr(absent="no")}),
    "tied": lambda: fitted("a -> b, c", {"a": ["no", "yes"]}, tie=[["b", "c"]]),
    "pooled": lambda: fitted("a -> b", {"b": bnfit.Categorical(tie_rows={"under": 30})}),
    "binned": lambda: fitted("x -> a", {"x": bnfit.Binned(2)}),
    "gaussian": lambda: fitted("a, x -> y"),
    "density": lambda: fitted("a -> x", {"a": ["no", "yes", "1", "2"], "x": bnfit.Kde(1, (-9, 9))}),
    "dynamic": lambda: bnfit.fit(
        bnfit.DynamicNetwork("a[t-1] -> a -> b", first="a -> b"), RECORDS, time="day"
    ),
    "given": lambda: bnfit.Model.from_tables(
        Network("a", {"a": ["no", "yes"]}).with_notes({"a": NOTE}), {"a": [0.5, 0.5]}
    ),
}


def places(value, place=()):
    """Every key and every object in a list, and one of each list's plain items."""
    if isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            if isinstance(value, dict) or isinstance(value[key], dict) or key == 0:
                yield (*place, key)
                yield from places(value[key], (*place, key))


def damaged(text, place, damage):
    document = json.loads(text)
    holder = reduce(getitem, place[:-1], document)
    if damage is GONE:
        del holder[place[-1]]
    else:
        holder[place[-1]] = damage
    return json.dumps(document)


def use(model, data, folder):
    """A renamed state or column is no damage that a file shows, so these may still refuse."""
    last = model.network.nodes[-1] + "[1]" * isinstance(model.network, bnfit.DynamicNetwork)
    for action in (
        lambda: [str(model), *(str(model[node]) for node in model)],
        lambda: model.query(last),
        lambda: model.impute(data),
        lambda: str(bnfit.update(model, data)),
        lambda: bnfit.posterior(model, data, draws=32).query(last),
        lambda: bnfit.check(model).to_json(),
        lambda: [bnfit.save(model, folder / f"again.{at}") for at in ("json", "net", "dne")],
    ):
        with suppress(BnfitError), warnings.catch_warnings(action="ignore", category=UserWarning):
            action()


@pytest.mark.parametrize("kind", MODELS)
def test_every_field_in_turn(tmp_path, kind):
    bnfit.save(MODELS[kind](), path := tmp_path / "model.json")
    text, data = path.read_text(), GAPS if kind == "tables" else RECORDS
    assert str(bnfit.load(path)) == str(MODELS[kind]())
    late = []
    for place in places(json.loads(text)):
        if place[0] in ("census", "trace") and kind not in ("tables", "latent"):
            continue  # every family has the same
        for damage in DAMAGE:
            path.write_text(damaged(text, place, damage))
            try:
                with suppress(BnfitError):
                    use(bnfit.load(path), data, tmp_path)
            except Exception as error:
                late.append(f"{place} = {damage!r}: {error!r}")
    assert not late, "\n".join(late)


@pytest.mark.parametrize(
    ("kind", "place", "damage"),
    [
        ("tables", ("settings", "missing"), "other"),
        ("tables", ("settings", "estimate"), "median"),
        ("tables", ("settings", "unknown"), "add"),
        ("tables", ("settings", "weights"), []),
        ("tables", ("settings", "approximate"), "yes"),
        ("tables", ("settings", "time"), "day"),
        ("tables", ("trace", "converged"), "false"),
        ("tables", ("trace", "records"), -1),
        ("tables", ("census", "fingerprint"), None),
        ("tables", ("stages",), 2.5),
        ("priors", ("tables", 0, "prior", "kind"), "other"),
        ("priors", ("tables", 0, "prior", "strength"), GONE),
        ("latent", ("settings", "missing"), "drop"),
        ("latent", ("trace", "restarts", 0, "objective"), []),
        ("gaussian", ("continuous", 0, "prior", "kind"), "other"),
        ("gaussian", ("continuous", 0, "scatter", 0), -1),
        ("gaussian", ("columns", "x", 0), -1),
        ("noisy", ("tables", 2, "patterns", "member", 0), -1),
    ],
)
def test_the_error_comes_at_load(tmp_path, kind, place, damage):
    bnfit.save(MODELS[kind](), path := tmp_path / "model.json")
    path.write_text(damaged(path.read_text(), place, damage))
    with pytest.raises(BnfitError, match="model.json: The model is damaged"):
        bnfit.load(path)
