"""A process forked after a fit gives its parent's answer, or says at once to use "spawn"."""

import datetime
import multiprocessing
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_equal

import bnfit
from bnfit.sklearn import NetworkImputer

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks"),
    pytest.mark.filterwarnings("ignore:.*fork.*"),
]

GRAPH = "text -> whole -> flag; day"
PATIENCE = 30  # seconds


def in_a_fork(call):
    """What the call returns, or its error. The child is ended if it hangs."""
    context = multiprocessing.get_context("fork")
    answers, sender = context.Pipe(duplex=False)

    def answer():
        try:
            sender.send(call())
        except Exception as error:
            sender.send(error)

    child = context.Process(target=answer)
    child.start()
    try:
        assert answers.poll(PATIENCE), "the child hangs"
        return answers.recv()
    finally:
        child.kill()
        child.join()


def assert_works_in_a_fork(call):
    expected = call()
    assert_equal(in_a_fork(call), expected)


def tables(model):
    return {node: model[node].table().rows() for node in model}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    rng, rows, folder = np.random.default_rng(0), 200, tmp_path_factory.mktemp("forks")
    columns = {
        "text": rng.choice(["u", "v, w"], rows).tolist(),
        "whole": rng.integers(3, size=rows).tolist(),
        "flag": (rng.random(rows) < 0.5).tolist(),
        "day": [datetime.date(2020, 1, 1 + row % 2) for row in range(rows)],
        "size": rng.normal(size=rows).round(2).tolist(),
    }
    frame = pl.DataFrame(
        {at: [None if rng.random() < 0.1 else x for x in cells] for at, cells in columns.items()}
    ).with_columns(n=rng.integers(1, 4, rows), t=np.arange(rows) % 10, s=np.arange(rows) // 10)
    frame.write_csv(folder / "x.csv")
    pl.concat([frame] * 50).write_csv(folder / "large.csv")
    frame.write_parquet(folder / "x.parquet")
    frame.write_ndjson(folder / "x.jsonl")
    frame.write_excel(folder / "x.xlsx")
    return {path.name: path for path in folder.iterdir()} | {
        "pandas": pd.read_csv(folder / "x.csv"),
        "polars": frame,
        "categories": frame.cast({"text": pl.Enum(["u", "v, w"]), "whole": pl.Decimal(9, 0)}),
        "arrow": frame.to_arrow(),
        "dicts": frame.to_dicts(),
        "parts": [frame[:100], frame[100:]],
        "lazy": frame.lazy(),
    }


FILES = ["x.csv", "large.csv", "x.jsonl", "x.xlsx"]
TABLES = ["pandas", "polars", "categories", "arrow", "dicts"]


@pytest.mark.parametrize("kind", [*FILES, *TABLES, "parts"])
def test_a_fit(kinds, kind):
    assert_works_in_a_fork(lambda: tables(bnfit.fit(GRAPH, kinds[kind])))


@pytest.mark.parametrize("kind", [*FILES, *TABLES])
def test_measurements_weights_and_imputation(kinds, kind):
    def call():
        model = bnfit.fit(f"{GRAPH}; text -> size", kinds[kind], weights="n")
        return tables(model), model.log_likelihood(model.impute(kinds[kind]))

    assert_works_in_a_fork(call)


def test_decimal_commas(tmp_path):
    (path := tmp_path / "x.csv").write_text("size;n\n1.250,5;1\n 980,25;2\n1.100;1\nNA;1\n")
    network = bnfit.Network(nodes={"size": bnfit.Gaussian()})
    assert_works_in_a_fork(lambda: tables(bnfit.fit(network, path, weights="n")))


NOISY = bnfit.Network("text -> flag", {"flag": bnfit.NoisyOr(absent={"text": "u"})})
CALLS = {
    "score": lambda model, data: model.log_likelihood(data),
    "predict": lambda model, data: np.asarray(model.predict(data, "text")["u"]),
    "sample": lambda model, _: model.sample(50, gaps=0.2).rows(),
    "update": lambda model, data: tables(bnfit.update(model, data)),
    "noisy": lambda _, data: tables(bnfit.fit(NOISY, data)),
    "posterior": lambda model, data: str(bnfit.posterior(model, data, draws=400).query("text")),
    "compare": lambda _, data: bnfit.compare(GRAPH, data, prior=[1, 9]).rows(),
    "check": lambda model, data: str(bnfit.check(model, data)),
    "curve": lambda _, data: bnfit.learning_curve(GRAPH, data, "text", "u", points=2).rows(),
}


@pytest.mark.parametrize("kind", ["x.csv", "pandas"])
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.filterwarnings("ignore::bnfit.ConvergenceWarning")
def test_other_calls(kinds, kind, call):
    model = bnfit.fit(GRAPH, kinds[kind])
    assert_works_in_a_fork(lambda: CALLS[call](model, kinds[kind]))


def test_an_estimator(kinds):
    features = kinds["polars"]["whole", "size"]
    assert_works_in_a_fork(lambda: NetworkImputer("whole -> size").fit_transform(features))


@pytest.mark.parametrize(
    ("network", "kind", "options"),
    [
        (GRAPH, "x.parquet", {}),
        (GRAPH, "lazy", {}),
        (bnfit.DynamicNetwork("text[t-1] -> text"), "pandas", {"time": "t", "sequence": "s"}),
        (bnfit.DynamicNetwork("text[t-1] -> text"), "parts", {"time": "t", "sequence": "s"}),
    ],
)
def test_what_needs_polars_threads_names_spawn(kinds, network, kind, options):
    bnfit.fit(network, kinds[kind], **options)
    error = in_a_fork(lambda: bnfit.fit(network, kinds[kind], **options))
    assert isinstance(error, bnfit.BnfitError)
    assert '"spawn"' in str(error)


POOLS = """
import multiprocessing, sys
import polars as pl

def records(path):
    import bnfit
    try:
        return bnfit.fit("day", path).trace.records
    except bnfit.BnfitError as error:
        return "spawn" in str(error)

def in_a_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply_async(records, sys.argv[1:]).get(60)

if __name__ == "__main__":
    print(int(in_a_pool("fork")))
    pl.read_parquet(sys.argv[1])
    print(in_a_pool("fork"), int(in_a_pool("spawn")))
"""


def test_only_a_fork_after_polars_has_started_is_refused(kinds, tmp_path):
    (script := tmp_path / "pools.py").write_text(POOLS)
    command = [sys.executable, script, kinds["x.parquet"]]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["200", "True", "200"]
