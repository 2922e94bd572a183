"""Records in parts: batches, files, Dask partitions; online EM, interruption and approximation."""

import os
import signal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bnfit
from bnfit import Binned, BnfitError, Expert, Kde, Latent, Network
from bnfit.learning import online
from bnfit.learning.data import dask_dataset, dataset
from bnfit.learning.em import squarem
from tests.brute_force import random_model
from tests.helpers import assert_same_tables, fit_steps
from tests.learning.test_updates import OTHERS, assert_alike, case
from tests.routes import in_small_batches

COMMUTE = "storm -> jam -> late; roadwork -> jam; storm -> alert"


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr(dataset, "GROUP_CELLS", 1_000)
    monkeypatch.setattr(online, "_STEP_CELLS", 10_000)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("name", ["plain", "symmetric", "noisy-OR", *OTHERS])
def test_batches_equal_one_table(name, gaps):
    network, frame = case(name, 1_000, dict.fromkeys("aby", gaps))
    streamed = bnfit.fit(network, frame.iter_slices(130), tol=1e-13)
    whole = bnfit.fit(network, frame, tol=1e-13)
    assert_alike(streamed, whole, frame, 1e-6)
    assert streamed.history.census == whole.history.census


@pytest.mark.parametrize("missing", ["em", "drop", "available", "mode"])
def test_later_batches_may_overturn_what_the_first_suggests(missing):
    rng = np.random.default_rng(0)
    late = np.arange(900) >= 700
    columns = {
        "g": np.where(late, rng.choice(["a", "b", "?"], 900), rng.choice(["b", "c"], 900)),
        "h": np.where(late, rng.choice(["u", "v"], 900), "?"),
        "x": rng.integers(3, size=900) + late * rng.random(900),
        "z": rng.normal(size=900),
    }
    frame, network = pl.DataFrame(columns), Network("z -> g -> h, x", {"z": Binned(3)})
    whole = bnfit.fit(network, frame, missing=missing, tol=1e-13)
    for data in frame.iter_slices(100), [*frame.iter_slices(100)], iter(frame.to_dicts()):
        streamed = bnfit.fit(network, data, missing=missing, tol=1e-13)
        assert streamed.network == whole.network
        assert_alike(streamed, whole, frame, 1e-6)


def test_every_form_of_parts(commute, tmp_path):
    frame = commute.sample(900, gaps=0.2).cast(pl.String)
    (folder := tmp_path / "days").mkdir()
    (folder / "README.md").write_text("notes")
    for number, part in enumerate(frame.iter_slices(200)):
        part.write_csv(folder / f"{number}.csv")
    whole = bnfit.fit(COMMUTE, frame)
    forms = [
        folder,
        str(folder / "*.csv"),
        bnfit.read(folder / "?.csv", separator=","),
        sorted(folder.glob("*.csv")),
        frame.lazy(),
        (part.to_pandas() for part in frame.iter_slices(250)),
        (part.to_dict(as_series=False) for part in frame.iter_slices(250)),
        frame.to_arrow().to_reader(300),
    ]
    for data in forms:
        assert_same_tables(bnfit.fit(COMMUTE, data), whole, atol=1e-9)
    assert_allclose(whole.log_likelihood(folder), whole.log_likelihood(frame))
    assert bnfit.posterior(whole, folder, draws=100).std("jam").max() < 0.2
    assert bnfit.fit(COMMUTE, frame.iter_slices(250), prior="cv")["jam"].prior.kind == "cv"
    with pytest.raises(BnfitError, match="used up"):
        bnfit.fit(commute, iter([]))
    frame.drop("jam").write_csv(folder / "_late.csv")
    with pytest.raises(BnfitError, match="_late.csv have no column for the node 'jam'"):
        bnfit.fit(COMMUTE, folder)
    (folder / "_late.csv").unlink()
    with pytest.raises(BnfitError, match="one table or file at a time"):
        whole.impute(folder)
    with pytest.raises(BnfitError, match="no file of records"):
        bnfit.fit(COMMUTE, folder / "*.parquet")
    frame.write_parquet(folder / "all.parquet")
    with pytest.raises(BnfitError, match="several kinds.*pattern"):
        bnfit.fit(COMMUTE, folder)


def test_errors_name_the_batch_and_the_way_out(commute):
    frame = commute.sample(900, gaps=0.2).cast(pl.String)
    with pytest.raises(BnfitError, match="over the limit of 1e-06 GB.*Dask"):
        bnfit.fit(commute, frame.iter_slices(200), memory=1e-6)
    frame[450, "jam"] = "perhaps"
    with pytest.raises(BnfitError, match="'perhaps' in row 51 of batch 3"):
        bnfit.fit(commute, frame.iter_slices(200))


def test_a_dask_frame_that_was_shuffled_gives_each_row_once(commute):
    frame = commute.sample(500, gaps=0.2).with_row_index("id")
    shuffled = partitioned(frame).shuffle("id")
    assert_same_tables(bnfit.fit(COMMUTE, shuffled), bnfit.fit(COMMUTE, frame), 1e-6)


def test_a_lazy_frame_computes_only_the_columns_sought():
    lazy = pl.LazyFrame({"x": [*"aab"]}).with_columns(bad=pl.col("x").cast(pl.Int64))
    assert bnfit.fit("x", lazy)["x"].counts.tolist() == [2, 1]
    with pytest.raises(BnfitError, match="conversion from"):
        bnfit.fit("x -> bad", lazy)


def test_sequences_may_be_split_between_batches():
    tables = {"x[0]": [0.5, 0.5], "x": [[0.9, 0.1], [0.3, 0.7]]}
    frame = bnfit.Model.from_tables("x[t-1] -> x", tables).sample(500, length=9, gaps=0.2)
    streamed = bnfit.fit("x[t-1] -> x", frame.iter_slices(100), time="time")
    assert_same_tables(streamed, bnfit.fit("x[t-1] -> x", frame, time="time"))
    with pytest.raises(BnfitError, match="sort the records by their sequence"):
        bnfit.fit("x[t-1] -> x", frame.sort("time").iter_slices(100), time="time", online=True)


@pytest.mark.parametrize("length", [9, 7_000])
def test_online_em_takes_a_sorted_file_of_sequences(tmp_path, monkeypatch, length):
    tables = {"x[0]": [0.5, 0.5], "x": [[0.9, 0.1], [0.3, 0.7]]}
    frame = bnfit.Model.from_tables("x[t-1] -> x", tables).sample(21_000 // length, length=length)
    frame.write_csv(tmp_path / "long.csv")
    in_small_batches(monkeypatch)
    whole = bnfit.fit("x[t-1] -> x", frame, time="time")
    stepped = bnfit.fit("x[t-1] -> x", tmp_path / "long.csv", time="time", online=True)
    assert_same_tables(stepped, whole, 1e-12)
    assert stepped.history.census == whole.history.census
    assert stepped.history.stages > 2


def test_online_em_comes_near_exact_em(commute):
    frame, held = commute.sample(40_000, gaps=0.4), commute.sample(50_000, seed=1)
    stepped = bnfit.fit(COMMUTE, frame.iter_slices(500), online=True)
    assert (stepped.trace.records, stepped.history.stages) == (approx(40_000), 27)
    assert stepped["storm"].counts.sum() == approx(
        bnfit.fit(COMMUTE, frame)["storm"].counts.sum(), rel=0.01
    )
    scores = [model.log_likelihood(held).mean() for model in (stepped, bnfit.fit(COMMUTE, frame))]
    assert scores[0] == approx(scores[1], abs=1e-3)
    assert bnfit.posterior(stepped, frame, draws=100).std("storm").max() < 0.01
    complete = bnfit.fit(COMMUTE, held.iter_slices(5_000), online=True)
    assert_same_tables(complete, bnfit.fit(COMMUTE, held), atol=1e-12)


def test_online_em_counts_what_was_observed_exactly():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "g": rng.choice(["a", "b", "?"], 6_000),
            "h": rng.integers(2, size=6_000),
            "v": [0] * 5_990 + [1] * 10,
        }
    )
    assert bnfit.fit("g -> h; v", frame.iter_slices(500), online=True)["v"].counts.tolist() == [
        5_990,
        10,
    ]
    with pytest.raises(BnfitError, match="'v' began with whole numbers"):
        bnfit.fit("v", iter([frame, {"v": [0.5, 1.5]}]), online=True)

    def stopping():
        yield from frame.iter_slices(2_000)
        raise KeyboardInterrupt

    with pytest.raises(bnfit.Interrupted) as stopped:
        bnfit.fit("g -> h", stopping(), online=True)
    assert (stopped.value.model.trace.records, stopped.value.model.trace.converged) == (
        6_000,
        False,
    )


def test_online_em_finds_latent_classes():
    network = Network("k -> x, y", {"k": Latent(2)})
    lines = {"intercept": [0, 3], "variance": 1}
    truth = bnfit.Model.from_tables(network, {"k": [0.3, 0.7], "x": lines, "y": lines})
    model = bnfit.fit(network, truth.sample(20_000).drop("k").iter_slices(1_000), online=True)
    assert_allclose(np.sort(model["x"].intercept), [0, 3], atol=0.04)


def test_an_interrupted_fit_hands_over_its_numbers(commute, monkeypatch):
    frame, steps, step = commute.sample(2_000, gaps=0.6), [], squarem.EMRun._step

    def stopping(run, may_leap):
        if len(steps) == 3:
            raise KeyboardInterrupt
        steps.append(step(run, may_leap))

    with monkeypatch.context() as patch:
        patch.setattr(squarem.EMRun, "_step", stopping)
        with pytest.raises(bnfit.Interrupted) as stopped:
            bnfit.fit(commute, frame, prior="laplace")
    partial = stopped.value.model
    assert (partial.trace.converged, partial.trace.iterations) == (False, 3)
    assert partial.trace.log_likelihood == approx(partial.log_likelihood(frame).sum())
    resumed = bnfit.fit(commute, frame, prior="laplace", start=partial)
    assert_same_tables(resumed, bnfit.fit(commute, frame, prior="laplace"), atol=1e-3)


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **options) as local,
        Client(local) as client,
    ):
        yield client


def partitioned(frame, count=5):
    import dask.dataframe

    return dask.dataframe.from_pandas(frame.to_pandas(), npartitions=count)


@pytest.mark.parametrize("name", ["plain", "noisy-OR", "gaussian", "kde"])
def test_a_cluster_equals_one_process(client, name):
    network, frame = case(name, 1_000, dict.fromkeys("aby", 0.2))
    spread = bnfit.fit(network, partitioned(frame), tol=1e-13)
    assert_alike(spread, bnfit.fit(network, frame, tol=1e-13), frame, 1e-6)


def test_a_cluster_agrees_on_states_and_keeps_sequences_whole(client, tmp_path):
    tables = {"x[0]": [0.5, 0.3, 0.2], "x": [[0.8, 0.1, 0.1], [0.3, 0.6, 0.1], [0.2, 0.2, 0.6]]}
    frame = bnfit.Model.from_tables("x[t-1] -> x", tables).sample(60, length=9, gaps=0.2)
    frame = frame.with_columns(pl.col("x").cast(pl.String)).sort("x")
    whole = bnfit.fit("x[t-1] -> x", frame, time="time")
    assert_same_tables(bnfit.fit("x[t-1] -> x", partitioned(frame), time="time"), whole, 1e-9)
    for number, part in enumerate(frame.iter_slices(100)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    spread = bnfit.fit("x", tmp_path, scheduler=client.scheduler.address, missing="mode")
    assert_same_tables(spread, bnfit.fit("x", frame, missing="mode"))
    with pytest.raises(BnfitError, match="In partition .*'2'"):
        bnfit.fit(Network(nodes={"x": [0, 1]}), partitioned(frame))


def test_a_cluster_reads_steps_and_ids_as_one_process_does(client):
    frame = pl.DataFrame({"sequence": ["a", "a "] * 4, "time": range(8), "x": [*"nyynyyyn"]})
    spread = bnfit.fit("x[t-1] -> x", partitioned(frame, 2), time="time")
    assert_same_tables(spread, bnfit.fit("x[t-1] -> x", frame, time="time"), 1e-9)
    years = frame.with_columns(pl.col("time") * 10)
    for data in years, partitioned(years, 2):
        with pytest.raises(BnfitError, match="step"):
            bnfit.fit("x[t-1] -> x", data, time="time")


def test_a_worker_killed_halfway_changes_nothing(client, commute, monkeypatch):
    frame, step, killed = commute.sample(5_000, gaps=0.4), squarem.EMRun._step, []
    whole = bnfit.fit(COMMUTE, frame)

    def killing(run, may_leap):
        if len(run.objectives) == 2 and not killed:
            fullest = max((held := client.has_what()), key=lambda worker: len(held[worker]))
            killed.append(len(held[fullest]))
            os.kill(client.run(os.getpid)[fullest], signal.SIGKILL)
        step(run, may_leap)

    monkeypatch.setattr(squarem.EMRun, "_step", killing)
    assert_same_tables(bnfit.fit(COMMUTE, partitioned(frame, 6)), whole, atol=1e-9)
    assert killed[0] >= 3


def grid(size, seed=0):
    rng, cells = np.random.default_rng(seed), list(np.ndindex(size, size))
    parents = {
        f"n{row}_{column}": [f"n{row - 1}_{column}"] * (row > 0)
        + [f"n{row}_{column - 1}"] * (column > 0)
        for row, column in cells
    }
    tables = {node: rng.dirichlet([2, 2], [2] * len(each)) for node, each in parents.items()}
    return bnfit.Model.from_tables(Network.from_parents(parents), tables)


@pytest.mark.parametrize("seed", range(20))
def test_propagation_is_exact_without_loops(seed):
    rng = np.random.default_rng(seed)
    while len((truth := random_model(rng)).network.edges) != len(
        truth.network.nodes
    ) - 1 or not is_tree(truth):
        pass
    frame, options = truth.sample(40, gaps=0.5), {"start": truth, "prior": None, "max_iter": 1}
    exact, loopy = (fit_steps(truth, frame, approximate=each, **options) for each in (False, 1))
    assert loopy.trace.log_likelihood == approx(exact.trace.log_likelihood, abs=1e-9)
    for node in truth:
        assert_allclose(loopy[node].counts, exact[node].counts, atol=1e-6)


def is_tree(model):
    import networkx

    return (
        len(model.network.nodes) > 2
        and networkx.is_tree(networkx.Graph(model.network.edges))
        and (
            len({node for edge in model.network.edges for node in edge}) == len(model.network.nodes)
        )
    )


def test_propagation_is_near_exact_with_loops_and_says_so():
    truth = grid(5)
    frame = truth.sample(1_500, gaps=0.6)
    exact, unneeded, loopy = (
        bnfit.fit(truth, frame, prior="laplace", approximate=each) for each in (False, True, 30)
    )
    assert unneeded.trace == exact.trace
    assert loopy.trace.converged
    assert 1_000 < loopy.trace.approximated < 1_500
    assert f"loopy belief propagation in {loopy.trace.approximated:,} records" in loopy.summary()
    assert_same_tables(loopy, exact, atol=0.03)


def test_a_grid_too_wide_to_be_exact():
    truth = grid(40)
    frame = truth.sample(6, gaps=0.8)
    with pytest.raises(BnfitError, match="too wide.*approximate=True"):
        bnfit.fit(truth, frame, prior=Expert(truth, 5))
    model = bnfit.fit(truth, frame, prior=Expert(truth, 5), approximate=True)
    assert (model.trace.converged, model.trace.approximated) == (True, 6)


def test_propagation_takes_continuous_evidence():
    _, frame = case("gaussian", 300, 0.3)
    network = Network("a -> b -> y; a -> x", {"x": Kde(1)})
    exact, loopy = (bnfit.fit(network, frame, approximate=each) for each in (False, 1))
    assert loopy.trace.approximated > 100
    assert_alike(loopy, exact, frame, 1e-4)


def test_workers_read_a_parquet_file_in_slices(client, commute, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_dataset, "_CELLS_A_SLICE", 1_000)
    frame = commute.sample(901, gaps=0.2)
    frame.write_parquet(path := tmp_path / "all.parquet")
    spread = bnfit.fit(COMMUTE, path, scheduler=client.scheduler.address)
    assert spread.history.census == bnfit.fit(COMMUTE, frame).history.census
    assert_same_tables(spread, bnfit.fit(COMMUTE, frame), atol=1e-9)
