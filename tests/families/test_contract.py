"""The contract of a family: each operation works, or is refused for a mathematical reason."""

import pickle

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
    Poisson,
)
from bnfit.families.registry import every_family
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
    "bounded kde": Kde("scott", (-20, None)),
    "binned": Binned([-9, 0, 1, 9]),
    "learned bins": Binned(3),
    "poisson": Poisson(),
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


def column_of(declared, values):
    """Values that such a node can have, which rise with these."""
    if declared.impossible(values):
        return np.floor(np.exp(0.5 * values + 0.5))
    if declared.reads_numbers:
        return values
    return np.array(LEVELS)[np.digitize(values, [0, 1.5])] if declared.states else 1 * (values > 0)


def test_every_family_is_held_to_it():
    assert {declared.name for declared in FAMILIES.values()} == set(every_family())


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
        columns[name] = column_of(FAMILIES[family], rng.normal(2.0 * a + b - 1))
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
    assert (loaded.network, loaded.summary()) == (model.network, model.summary())
    bnfit.save(pickle.loads(pickle.dumps(loaded)), tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()
    assert loaded.impute(frame).equals(model.impute(frame))
    sample = loaded.sample(20, length=3 if setting == "sequences" else None)
    assert np.isfinite(loaded.log_likelihood(sample)).all()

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


@pytest.mark.parametrize("setting", ["gaps"])
@pytest.mark.parametrize("missing", ["em", "drop", "available", "mode"])
def test_weights_equal_repeated_records(job, missing):
    network, frame, _ = job
    repeated = frame[np.arange(240).repeat(frame["n"])]
    one = bnfit.fit(network, repeated, missing=missing, tol=1e-14)
    other = bnfit.fit(network, frame, missing=missing, tol=1e-14, weights="n")
    assert_allclose(one.log_likelihood(frame), other.log_likelihood(frame), atol=1e-4)


@pytest.mark.parametrize("setting", ["complete"])
def test_an_update_and_a_merge_of_complete_records_equal_one_fit(job):
    network, frame, _ = job
    network = bnfit.fit(network, frame).network  # with its bins
    whole, first, second = (
        bnfit.fit(network, at, tol=1e-14) for at in (frame, frame[:100], frame[100:])
    )
    for model in bnfit.update(first, frame[100:]), bnfit.merge([first, second]):
        assert_allclose(model.log_likelihood(frame), whole.log_likelihood(frame), atol=2e-3)
        assert model.trace.log_likelihood == approx(whole.trace.log_likelihood, abs=0.01)


@pytest.mark.filterwarnings("ignore::bnfit.ConversionWarning")
@pytest.mark.parametrize("setting", ["gaps"])
def test_a_part_that_a_family_lacks_is_refused_by_name(job, tmp_path):
    network, frame, _ = job
    model = bnfit.fit(network, frame.drop_nulls(), prior=1)
    found = bnfit.posterior(model, frame.drop_nulls(), draws=32, chains=1)
    parts = [found.mean, found.interval, found.draws, found.rhat, found.dirichlet]
    parts += [bnfit.confidence(model).std, lambda node: bnfit.plot.table(model, node)]
    parts += [
        lambda node: bnfit.plot.density(model, node),
        lambda _: bnfit.save(model, tmp_path / "x.bif"),
    ]
    refusals = []
    for part in parts:
        try:
            part("y")
        except BnfitError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < len(parts)
    assert all("'y'" in message for message in refusals)
