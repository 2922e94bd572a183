"""With many records, the starts first run on a sample. The result is as if they ran on all."""

import numpy as np
import pytest
from pytest import approx

import bnfit
from bnfit import DynamicNetwork, Latent, Model, Network
from bnfit.learning.data import dataset
from bnfit.learning.em import subsample

SHOWN = [[0.9, 0.1], [0.2, 0.8]]
CLASSES = Model.from_tables(
    Network("k -> a, b, c, d", {"k": Latent(2)}), {"k": [0.3, 0.7], **dict.fromkeys("abcd", SHOWN)}
)
CHAIN = Model.from_tables(
    DynamicNetwork("k[t-1] -> k -> a, b", {"k": Latent(2)}),
    {"k[0]": [0.5, 0.5], "k": [[0.9, 0.1], [0.2, 0.8]], "a": SHOWN, "b": SHOWN},
)
CASES = {
    "classes": (CLASSES, {"n": 5_000}, {}),
    "sequences": (CHAIN, {"n": 500, "length": 10}, {"time": "time"}),
    "one long sequence": (CHAIN, {"n": 1, "length": 5_000}, {"time": "time"}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_samples_winner_reaches_the_same_optimum(name, monkeypatch):
    truth, sizes, options = CASES[name]
    frame = truth.sample(**sizes, gaps=0.1).drop("k")
    options = options | {"restarts": 4, "prior": "laplace"}
    slow = bnfit.fit(truth.network, frame, **options)
    monkeypatch.setattr(subsample, "ROWS", 1_000)
    fast = bnfit.fit(truth.network, frame, **options)
    assert fast.trace.restarts[0].objective[-1] > fast.trace.objective[-1] / 2  # fewer records
    assert (fast.trace.converged, fast.trace.records) == (True, slow.trace.records)
    assert fast.trace.log_likelihood == approx(slow.trace.log_likelihood, abs=1e-2)

    monkeypatch.setattr(dataset, "GROUP_CELLS", 2_000)
    parts = bnfit.fit(truth.network, frame.iter_slices(700), **options)
    np.testing.assert_allclose(parts["a"].probs, fast["a"].probs, atol=1e-5)


def test_an_unclear_race_is_run_again_on_all_the_records(monkeypatch):
    frame = CLASSES.sample(5_000).drop("k")
    slow = bnfit.fit(CLASSES.network, frame)
    monkeypatch.setattr(subsample, "ROWS", 1_000)
    monkeypatch.setattr(subsample, "_is_clear", lambda *_: False)
    assert bnfit.fit(CLASSES.network, frame).trace == slow.trace


@pytest.mark.parametrize("seed", range(3))
def test_outliers_that_the_sample_missed_get_their_class(seed, monkeypatch):
    rng, network = np.random.default_rng(seed), Network("k -> y", {"k": Latent(3)})
    y = rng.normal(6 * rng.integers(0, 3, 8_000))
    y[rng.choice(len(y), 2)] = rng.normal(3_000, 1, 2)
    slow = bnfit.fit(network, {"y": y}, restarts=6)
    monkeypatch.setattr(subsample, "ROWS", 500)
    fast = bnfit.fit(network, {"y": y}, restarts=6)
    assert fast.trace.log_likelihood == approx(slow.trace.log_likelihood)
