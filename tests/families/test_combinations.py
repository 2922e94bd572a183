"""Every family with every operation. Each works, or is refused for a mathematical reason."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bnfit
from bnfit import (
    BDeu,
    Binned,
    BnfitError,
    Categorical,
    Expert,
    Gaussian,
    Kde,
    Latent,
    NoisyMax,
    NoisyOr,
)
from bnfit.learning.data import dataset
from tests.learning.test_streams import partitioned
from tests.reporting.test_report import written  # noqa: F401 (a fixture)

LEVELS = ("none", "mild", "severe")
FAMILIES = {
    "table": Categorical(),
    "groups": Categorical(tie_rows=[{"a": "1"}]),
    "pooled": Categorical(tie_rows={"under": 60}),
    "exchangeable": Categorical(tie_rows="exchangeable"),
    "channel": Categorical(tie_rows="channel"),
    "noisy-or": NoisyOr(),
    "noisy-max": NoisyMax(LEVELS),
    "gaussian": Gaussian(),
    "kde": Kde(),
    "binned": Binned([-9, 0, 1, 9]),
}
# Edges, and the options of the fit. Two nodes, y and z, have the family.
SETTINGS = {
    "complete": ("a, b -> y, z", {}),
    "gaps": ("a, b -> y, z", {}),
    "weights": ("a, b -> y, z", {"weights": "n"}),
    "tied": ("a, b -> y, z", {}),
    "latent": ("k -> a, b; a, k -> y, z", {"restarts": 2, "tol": 1e-7}),
    "sequences": ("a[t-1] -> a; a, b -> y, z", {"time": "time"}),
}


@pytest.fixture(params=SETTINGS)
def setting(request):
    return request.param


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def job(family, setting):
    """A network, 240 records and options."""
    rng = np.random.default_rng(0)
    a = rng.random(240) < 0.4
    b = a ^ (rng.random(240) < 0.2)
    columns = {"a": 1 * a, "b": 1 * b}
    for name in "yz":
        values = rng.normal(2.0 * a + b - 1)
        levels = np.array(LEVELS)[np.digitize(values, [0, 1.5])]
        is_measured = family in ("gaussian", "kde", "binned")
        columns[name] = (
            values if is_measured else levels if family == "noisy-max" else 1 * (values > 0)
        )
    frame = pl.DataFrame(columns)
    if setting != "complete":
        frame = frame.select(
            pl.when(pl.Series(rng.random(240) > 0.15)).then(at).alias(at) for at in columns
        )
    steps = pl.int_range(240)
    frame = frame.with_columns(n=steps % 3, sequence=steps // 6, time=steps % 6)
    edges, options = SETTINGS[setting]
    nodes = dict.fromkeys("yz", FAMILIES[family]) | (
        {"k": Latent(2)} if setting == "latent" else {}
    )
    kind = bnfit.DynamicNetwork if setting == "sequences" else bnfit.Network
    return kind(edges, nodes, tie=[["y", "z"]] * (setting == "tied")), frame, options


def total(model, frame, options):
    scores = model.log_likelihood(frame)
    return (scores * frame["n"].to_numpy()).sum() if "weights" in options else scores.sum()


def test_every_operation(job, setting, tmp_path, monkeypatch, written):  # noqa: F811
    network, frame, options = job
    model = bnfit.fit(network, frame, **options)
    score = total(model, frame, options)
    assert model.trace.converged
    assert model.trace.log_likelihood == approx(score)

    bnfit.save(model, tmp_path / "model.json")
    loaded = bnfit.load(tmp_path / "model.json")
    assert total(loaded, frame, options) == score
    assert loaded.summary() == model.summary()

    target = "a[1]" if setting == "sequences" else "a"
    posterior = bnfit.posterior(loaded, frame, draws=64, chains=1)
    estimate = posterior.query(target)["1"]
    assert estimate.low < loaded.query(target)["1"] < estimate.high
    for filled in loaded.impute(frame), *loaded.impute(frame, draws=1), *posterior.impute(frame, 1):
        assert filled.null_count().sum_horizontal().item() == 0
    assert 0 < bnfit.check(loaded).nodes["y"].typical_error < 0.2

    text, sheets = written(loaded, frame, draws=32)
    assert all(row["low"] < row["high"] for row in sheets["a"]["rows"])
    assert set(sheets) == set(loaded)
    assert "held-out" in text.lower()

    again = options | {"start": loaded, "restarts": 1}
    for prior in BDeu(2), Expert(loaded, 5), None:
        other = bnfit.fit(loaded, frame, prior=prior, **again)
        assert total(other, frame, options) == approx(score, abs=12)
    frozen = bnfit.fit(loaded, frame[:120], frozen="y", **again)
    assert frozen["y"].table().drop("count").equals(loaded["y"].table().drop("count"))

    doubled = bnfit.update(loaded, frame)
    assert doubled.trace.records == 2 * model.trace.records
    # Twice the records narrow a bandwidth and part pooled rows, and so may fit better.
    assert score - 1 < total(doubled, frame, options) < score + 40
    if setting == "latent":
        with pytest.raises(BnfitError, match="need not correspond"):
            bnfit.merge([loaded, model])
    else:
        assert score - 1 < total(bnfit.merge([loaded, model]), frame, options) < score + 40

    whole = bnfit.fit(loaded, frame, **again)
    monkeypatch.setattr(dataset, "GROUP_CELLS", 500)
    for parts in frame.iter_slices(70), partitioned(frame, 3):
        found = bnfit.fit(loaded, parts, **again)
        assert_allclose(found.log_likelihood(frame), whole.log_likelihood(frame), atol=1e-3)
