"""Long chains, wide stars, threads and limits."""

import multiprocessing
import sys
import threading
from _thread import interrupt_main
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_allclose

import bnfit
from tests.helpers import assert_same_tables, fit_steps


def test_a_hidden_chain_of_5000_nodes():
    length, move, show = (
        5_000,
        np.array([[0.9, 0.1], [0.2, 0.8]]),
        np.array([[0.8, 0.2], [0.3, 0.7]]),
    )
    hidden, shown = ([f"{letter}{at}" for at in range(length)] for letter in "hx")
    edges = [*zip(hidden, hidden[1:], strict=False), *zip(hidden, shown, strict=True)]  # noqa: RUF007
    tables = dict.fromkeys(hidden, move) | dict.fromkeys(shown, show) | {"h0": [0.5, 0.5]}
    truth = bnfit.Model.from_tables(
        bnfit.Network(edges, dict.fromkeys(hidden, bnfit.Latent(2))), tables
    )
    frame = truth.sample(4).drop(hidden)

    forward, expected = np.full((4, 2), 0.5), np.zeros(4)
    for column in frame.select(shown):
        forward = forward * show[:, column.to_physical()].T
        expected += np.log(forward.sum(1))
        forward = forward / forward.sum(1, keepdims=True) @ move
    assert_allclose(truth.log_likelihood(frame), expected, rtol=1e-12)

    model = bnfit.fit(truth, frame, start=truth, prior="laplace", tol=1e-6)
    assert model.trace.converged
    assert model["x4999"].counts.sum() == pytest.approx(4)


def test_a_latent_node_with_2000_children():
    rng = np.random.default_rng(0)
    items = [f"item{number}" for number in range(2_000)]
    network = bnfit.Network([("class", item) for item in items], {"class": bnfit.Latent(2)})
    tables = {item: rng.dirichlet([2, 2], 2) for item in items}
    truth = bnfit.Model.from_tables(network, tables | {"class": [0.3, 0.7]})
    frame = truth.sample(100, gaps=dict.fromkeys(items, 0.1))
    model = bnfit.fit(truth, frame, prior="laplace")
    agreement = (model.predict(frame, "class")["1"].round() == frame["class"].to_physical()).mean()
    assert agreement in (0, 1)
    assert np.isfinite(model.trace.log_likelihood)


def test_evidence_that_underflows_and_then_turns_round():
    items = [f"item{number}" for number in range(2_000)]
    tables = dict.fromkeys(items, ((0.99, 0.01), (0.01, 0.99))) | {"class": [0.3, 0.7]}
    model = bnfit.Model.from_tables([("class", item) for item in items], tables)
    given = {item: at // 1_000 for at, item in enumerate(items)}
    assert model.query("class", given)["0"] == pytest.approx(0.3, abs=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_threads_change_no_bit(alarm, gaps):
    frame = alarm.sample(70_000, gaps=gaps)
    frame = frame.with_columns(w=np.random.default_rng(0).random(len(frame)))
    one, *others = (bnfit.fit(alarm, frame, weights="w", threads=count) for count in (1, 2, 5))
    for other in others:
        assert_same_tables(one, other)
        assert one.history == other.history


@pytest.mark.parametrize("call", [bnfit.fit, bnfit.update])
def test_one_thread_reads_a_csv_alone(commute, tmp_path, monkeypatch, call):
    monkeypatch.setattr("bnfit.engine.runtime.threads._usable_cores", lambda: 4)
    monkeypatch.setattr("bnfit.records.sources.csv.chunks.BLOCK_BYTES", 2**17)
    frame, path = commute.sample(60_000), tmp_path / "mornings.csv"
    frame.write_csv(path)
    model, started = bnfit.fit(commute, frame.head(9)), []
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda at: started.append(at.name) or start(at))
    assert call(model, path, threads=1).trace.records >= 60_000
    assert not started
    call(model, path)
    assert started


def test_a_large_fit_recovers_the_truth(alarm):
    model = bnfit.fit(alarm, alarm.sample(100_000, gaps=0.2), prior=None)
    for node in alarm:
        rows = model[node].counts.sum(-1, keepdims=True)
        error = np.abs(model[node].probs - alarm[node].probs)
        assert (error * np.sqrt(rows) < 3).all()


def _fit_sample(model):
    return bnfit.fit(model, model.sample(60_000, gaps=0.3)).trace.log_likelihood


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_callers_may_use_threads_and_fork(commute):
    expected = _fit_sample(commute)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(_fit_sample, [commute] * 3)) == {expected}
    data = commute.sample(60_000, gaps=0.3).to_pandas()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(bnfit.fit, (commute, data)).get(60).trace.log_likelihood == expected


def grid(side):
    names = {(row, column): f"g{row}_{column}" for row in range(side) for column in range(side)}
    parents = {
        name: [names[at] for at in ((row - 1, column), (row, column - 1)) if at in names]
        for (row, column), name in names.items()
    }
    return bnfit.Network.from_parents(parents, dict.fromkeys(parents, (0, 1)))


def test_a_component_too_wide_is_refused():
    network = grid(40)
    whole, corner = dict.fromkeys(network.nodes, 0), {"g39_39": 1}
    with pytest.raises(bnfit.BnfitError, match=r"row 2 is too wide.*'g0_0'.*1,599.*e\+\d+ table"):
        bnfit.fit(network, [whole, corner])


def test_better_orders_rescue_costly_components(data):
    link = bnfit.load(data / "networks/link.bif.gz")
    assert np.isfinite(link.log_likelihood(link.sample(10, gaps=0.8))).all()


def test_an_interrupt_stops_the_fit_and_its_threads(alarm):
    frame = alarm.sample(100_000, gaps=0.7)
    fit_steps(alarm, frame.head(100), max_iter=2)
    threading.Timer(0.3, interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        bnfit.fit(alarm, frame, restarts=100_000)
    for thread in threading.enumerate():
        if thread.name.startswith("bnfit"):
            thread.join(30)
            assert not thread.is_alive()


def test_each_kernel_is_compiled_once(commute):
    frame = commute.sample(500, gaps=0.2)
    for data in frame, frame.to_pandas(), frame.to_arrow(), frame.to_dicts(), frame[::2]:
        model = bnfit.fit(commute, data)
        model.impute(data), model.impute(data, draws=1), model.predict(data, "jam")
    for name, module in list(sys.modules.items()):
        for kernel in vars(module).values() if name.startswith("bnfit.") else ():
            if isinstance(kernel, Dispatcher) and kernel.targetoptions.get("nogil"):
                planned = 2 if kernel.__name__ == "_backward" else 1  # with and without draws
                assert len(kernel.signatures) <= planned, kernel
