"""One table gives one result, whatever its route, its batches and the order of its rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bnfit
from bnfit import Binned, BnfitError, Gaussian, Network
from bnfit.records.schema import histograms
from tests.routes import in_small_batches, routes

GERMAN = ["1.250,5", "980,25", "1.100", "1.300", "990", "1.200"]
X = Network("x", {"x": Gaussian()})


def random_table(rng, rows=120):
    """With what only a few rows show: a state, a fraction, and the meaning of a mark."""

    def with_rare(common, rare):
        cells = np.array(common, object)
        cells[rng.random(rows) < 0.1] = None
        cells[rng.choice(rows, 2, replace=False)] = rare
        return cells.tolist()

    group, decimal = rng.permutation([",", "."])
    return pl.DataFrame(
        {
            "kind": with_rare(rng.choice(["b", "naïve"], rows), "a"),
            "level": pl.Series(with_rare(rng.integers(3, size=rows) * 1.0, 0.5), dtype=pl.Float64),
            "price": with_rare(
                [f"{each:,}".replace(",", group) for each in rng.integers(900, 1_500, rows)],
                f"1{group}250{decimal}5",
            ),
            "age": rng.normal(45, 20, rows).round(1),
            "n": rng.integers(1, 4, rows),
        }
    )


@pytest.mark.parametrize("seed", range(4))
def test_one_table_gives_one_result(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    nodes = {"price": Gaussian(), "age": Binned([20, 40, 50, 70])}
    network = Network("age -> kind -> level, price", nodes)
    wanted = bnfit.fit(network, table, weights="n", tol=1e-12)
    assert (wanted["price"].intercept > 900).all()
    if seed:
        in_small_batches(monkeypatch, int(rng.integers(50, 400)))
    order = table.sort("price", "level") if seed == 1 else table[rng.permutation(len(table))]
    cuts = sorted(rng.choice(np.arange(1, len(table)), 3, replace=False).tolist())
    for name, data in routes(order, tmp_path, cuts).items():
        model = bnfit.fit(network, data, weights="n", tol=1e-12)
        assert model.network == wanted.network, name
        assert model.history.census == wanted.history.census, name
        assert_allclose(model.log_likelihood(data), wanted.log_likelihood(order), 1e-5, 0, name)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("cells", [None, 40])
def test_marks_are_decided_once_for_a_column(tmp_path, monkeypatch, step, cells):
    if cells:
        in_small_batches(monkeypatch, cells)
    frame = pl.DataFrame({"x": np.repeat(GERMAN[::step], 20), "g": "a"})
    for name, data in routes(frame, tmp_path, [60]).items():
        network = "x" if name in ("csv", "files", "workbook") else X
        assert bnfit.fit(network, data, prior=None)["x"].intercept == approx(6820.75 / 6), name
        assert bnfit.fit("g", data, weights="x").trace.records == approx(20 * 6820.75), name


def test_a_cluster_decides_marks_and_totals_for_the_whole(tmp_path):
    from distributed import Client

    data = routes(pl.DataFrame({"x": GERMAN[::-1], "g": "a"}), tmp_path, [3])
    (tmp_path / "sums.csv").write_text("a,n\nx,3\ny,4\nAll,7\n")
    with Client(processes=False, n_workers=1, dashboard_address=None, silence_logs=50) as client:
        where = {"scheduler": client.scheduler.address, "prior": None}
        for network, parts in ("x", data["files"]), (X, data["dask"]):
            assert bnfit.fit(network, parts, **where)["x"].intercept == approx(6820.75 / 6)
        with pytest.raises(BnfitError, match="line 4 .*sums"):
            bnfit.fit("a", tmp_path / "sums.csv", weights="n", **where)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("1.100", "0,5", "'1.100' in row 1 of batch . is ambiguous"),
        ("1.250,5", "0.5", "groups thousands in '1.250,5'.*decimal mark in '0.5'"),
    ],
)
def test_marks_that_the_whole_leaves_unclear_are_refused(monkeypatch, first, second, message):
    in_small_batches(monkeypatch, 1)
    for cells in (first, second), (second, first):
        with pytest.raises(BnfitError, match=message):
            bnfit.fit(X, [{"x": [cell]} for cell in cells])


def test_one_pass_never_keeps_a_misread_number(monkeypatch):
    in_small_batches(monkeypatch, 1)
    parts = [{"x": ["1.100", "1.300"]}, {"x": ["1.250,5", "990"]}]
    for data, online in (iter(parts), False), (parts, True):
        with pytest.raises(BnfitError, match="groups thousands, after earlier records"):
            bnfit.fit(X, data, online=online)
    assert bnfit.fit(X, iter(parts[::-1]), prior=None)["x"].intercept == approx(4640.5 / 4)


def test_a_filled_gap_takes_the_columns_decimal_mark(tmp_path):
    (path := tmp_path / "x.tsv").write_text("x\tg\n1,250.5\ta\n\ta\n980.25\ta\n")
    assert bnfit.fit("x", path, prior=None).impute(path)["x"][1] == "1115.375"


@pytest.mark.parametrize("cells", [None, 40])
def test_a_few_numbers_among_words_are_states_in_any_order(tmp_path, monkeypatch, cells):
    if cells:
        in_small_batches(monkeypatch, cells)
    doses = np.repeat(["0.5", "1.5", "high", "low", "none"], 70)
    for order in doses, doses[::-1]:
        pl.DataFrame({"dose": order}).write_csv(path := tmp_path / "x.csv")
        assert bnfit.fit("dose", path)["dose"].counts.tolist() == [70] * 5


def test_typical_values_are_those_of_all_records_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(histograms, "MOST_POINTS", 256)
    in_small_batches(monkeypatch, 1_000)
    x = np.random.default_rng(0).uniform(-10, 10, 5_000)
    network = Network(nodes={"x": Binned([-10, -0.7, 3.3, 10])})
    found = {
        bnfit.fit(network, data).network.declaration("x").typical
        for order in (x, np.sort(x), -np.sort(-x))
        for data in ({"x": order}, [{"x": part} for part in np.split(order, 10)])
    }
    (typical,) = found
    medians = [np.median(x[np.digitize(x, [-0.7, 3.3]) == state]) for state in range(3)]
    assert_allclose(typical, medians, rtol=0.13)
