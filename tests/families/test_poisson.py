"""Poisson nodes, against SciPy and against published fits."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, special, stats

import bnfit
from bnfit import BnfitError, DynamicNetwork, Expert, Latent, Network, Poisson

NETWORK = Network("g -> n", {"g": ["a", "b"], "n": Poisson()})
TRUTH = bnfit.Model.from_tables(NETWORK, {"g": [0.3, 0.7], "n": {"rate": [1.5, 12.0]}})


def test_a_rate_is_its_rows_mean_and_an_unseen_row_follows_the_column():
    network = Network("g -> n", {"g": [*"abc"], "n": Poisson()})
    model = bnfit.fit(network, {"g": [*"aaabb"], "n": [0, 1, 5, 9, 10]}, prior=None)
    assert model["n"].rate.tolist() == [2, 9.5, 5]
    assert (model["n"].unseen.tolist(), model.free_parameters) == ([False, False, True], 5)
    low, high = bnfit.confidence(model).interval("n")
    assert (low[0, 0], high[0, 0]) == approx(stats.chi2.ppf([0.025, 0.975], [12, 14]) / 6)
    assert (low[2, 0], high[2, 0]) == (0, np.inf)


@pytest.mark.parametrize(
    ("states", "log_likelihood", "rates"),
    [(2, -341.8787, [15.421, 26.018]), (3, -328.5275, [13.134, 19.713, 29.710])],
)
def test_earthquakes(data, states, log_likelihood, rates):
    network = DynamicNetwork("k[t-1] -> k -> count", {"k": Latent(states), "count": Poisson()})
    model = bnfit.fit(network, data / "tables" / "earthquakes.csv", time="year", prior=None)
    assert model.trace.log_likelihood == approx(log_likelihood, abs=0.01)
    assert_allclose(np.sort(model["count"].rate), rates, atol=1e-3)


def test_answers_are_those_of_the_mixture():
    pmf = stats.poisson.pmf(np.arange(80)[:, None], [1.5, 12.0]) * [0.3, 0.7]
    rows = [{"g": None, "n": 5}, {"g": "a", "n": 0}, {"g": "b", "n": None}]
    assert_allclose(np.exp(TRUTH.log_likelihood(rows)), [pmf[5].sum(), pmf[0, 0], 0.7])
    assert TRUTH.query("g", {"n": 5})["a"] == approx(pmf[5, 0] / pmf[5].sum())
    chances = pmf.sum(axis=1)
    mean = chances @ np.arange(80)
    quantiles = np.searchsorted(chances.cumsum(), [0.025, 0.25, 0.5, 0.75, 0.975])
    expected = [mean, np.sqrt(chances @ (np.arange(80) - mean) ** 2), *quantiles]
    assert [*TRUTH.query("n").values()] == approx(expected)
    drawn = TRUTH.sample(50_000)["n"].to_numpy().astype(int)
    assert_allclose(np.bincount(drawn, minlength=80) / 50_000, chances, atol=0.005)


def test_em_equals_direct_maximisation():
    frame = TRUTH.sample(500, gaps=0.3)
    group, counts = frame["g"].cast(pl.String).to_numpy(), frame["n"].to_numpy()
    allowed = np.column_stack([group != "b", group != "a"])

    def loss(x):
        pmf = np.nan_to_num(stats.poisson.pmf(counts[:, None], np.exp(x[1:])), nan=1.0)
        return -np.log((pmf * allowed) @ special.softmax([x[0], 0])).sum()

    best = optimize.minimize(loss, [0, 0, 2], tol=1e-9)
    model = bnfit.fit(NETWORK, frame, prior=None, tol=1e-14)
    assert model.trace.log_likelihood == approx(-best.fun)
    assert_allclose(model["n"].rate, np.exp(best.x[1:]), rtol=1e-5)
    assert (np.diff(model.trace.objective) >= 0).all()


@pytest.mark.parametrize(("gaps", "data_sets"), [(0, 300), (0.4, 60)])
def test_intervals_cover(gaps, data_sets):
    covered = []
    for seed in range(data_sets):
        frame = TRUTH.sample(40, seed, gaps=gaps)
        found = bnfit.posterior(bnfit.fit(NETWORK, frame), frame, draws=200, chains=1)
        low, high = found.interval("n")
        covered += [*((low <= TRUTH["n"].parameters) & (TRUTH["n"].parameters <= high)).flat]
    assert 0.91 <= np.mean(covered) <= 0.99


def test_an_expert_counts_as_records_and_is_kept_by_an_update():
    model = bnfit.fit(NETWORK, {"g": [*"aa"], "n": [4, 5]}, prior=Expert(TRUTH, 10))
    assert_allclose(model["n"].rate, [24 / 12, 12])
    assert_allclose(bnfit.update(model, {"g": ["b"], "n": [1]})["n"].rate, [2, 11])


def test_a_row_of_zeros_has_the_rate_zero_only_without_a_prior():
    zeros = {"g": [*"aabb"], "n": [0, 0, 3, 4]}
    plain = bnfit.fit(NETWORK, zeros, prior=None)
    assert plain.log_likelihood([{"g": "a", "n": 1}]) == [-np.inf]
    assert plain.impute([{"g": "a", "n": None}])[0]["n"] == 0
    assert 0 < bnfit.fit(NETWORK, zeros)["n"].rate[0] < 0.25


@pytest.mark.parametrize("value", [-1, 2.5, 10**9 + 1])
def test_what_is_no_count_is_refused(value):
    with pytest.raises(BnfitError, match="'n' holds .* in row 2, but a count is a whole number"):
        bnfit.fit(NETWORK, {"g": [*"ab"], "n": [1, value]})
    with pytest.raises(BnfitError, match="a count is a whole number"):
        TRUTH.query("g", {"n": value})


def test_a_continuous_parent_is_refused():
    with pytest.raises(BnfitError, match="Poisson node 'n' has the continuous parent 'x'"):
        bnfit.fit(Network("x -> n", {"n": Poisson()}), {"x": [0.5, 1.5], "n": [1, 2]})


def test_check_finds_overdispersion():
    frame, alone = TRUTH.sample(300), Network(nodes={"n": Poisson()})
    for network, is_found in (NETWORK, False), (alone, True):
        kinds = [finding.kind for finding in bnfit.check(bnfit.fit(network, frame), frame)]
        assert ("overdispersed" in kinds) == is_found


def test_it_is_known_by_name_in_a_fresh_process(tmp_path):
    (tmp_path / "counts.csv").write_text("g,n\na,1\na,2\nb,7\n")
    for line in "fit g->n counts.csv --family n=poisson --prior none -o m.json", "show m.json n":
        command = [sys.executable, "-m", "bnfit", *line.split()]
        printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Poisson (n | g)" in printed.stdout
    assert "1.5 [" in printed.stdout


def test_the_counts_that_it_gives_are_whole(tmp_path):
    frame = TRUTH.sample(50, gaps=0.3)
    assert frame["n"].dtype == pl.Int64
    filled = TRUTH.impute({"g": ["a", "b", None], "n": [None, None, None]})
    assert filled["n"] == [2, 12, 9]  # the means are 1.5, 12 and 8.85
    assert {type(count) for count in filled["n"]} == {int}
    assert TRUTH.impute(frame)["n"].dtype == TRUTH.impute(frame, draws=1)[0]["n"].dtype == pl.Int64
    nullable = pd.DataFrame({"g": ["a", "b"], "n": pd.array([3, None], "Int8")})
    assert TRUTH.impute(nullable)["n"].equals(pd.Series([3, 12], dtype="Int64"))
    (path := tmp_path / "counts.csv").write_text("g,n\na,3\nb,\n")
    assert TRUTH.impute(path)["n"].to_list() == ["3", "12"]
    assert str(TRUTH.query("n", {"g": "a"})["2.5%"]) == "0.0"


def test_its_mass_function():
    found = TRUTH["n"].pmf([0, 2, 2.5], {"g": "a"})
    assert_allclose(found, np.exp(-1.5) * np.array([1, 1.5**2 / 2, 0]))
    largest = bnfit.Model.from_tables("n", {"n": {"rate": 1e9}})
    assert np.exp(largest.log_likelihood({"n": [10**9]})) == approx((2e9 * np.pi) ** -0.5, 1e-5)


def test_a_thousands_mark_is_named_as_the_cause(tmp_path):
    (path := tmp_path / "counts.csv").write_text('g,n\na,"1,200"\nb,3\n')
    with pytest.raises(BnfitError, match="'1,200' in line 2 .* is ambiguous"):
        bnfit.fit(NETWORK, path)
