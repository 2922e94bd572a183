"""Kernel densities, on their own and as nodes."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import integrate, special, stats

import bnfit
from bnfit import BnfitError, Kde, Latent, Network, kde

RULES = "isj", "scott", "silverman", "cv"


def slow_logpdf(values, weights, bandwidth, x):
    logs = stats.norm.logpdf(np.asarray(x)[:, None], values, bandwidth)
    return special.logsumexp(logs, axis=1, b=weights / weights.sum())


def humps(density):
    heights = density.grid(2_000)[1]
    is_top = (heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])
    return density.grid(2_000)[0][1:-1][is_top & (heights[1:-1] > 0.1 * heights.max())]


def test_weights_count_records():
    assert kde([0, 2], 1, weights=[3, 1]).pdf(0) == approx(0.312704, abs=1e-6)
    values = np.random.default_rng(0).normal(size=200)
    counts = np.random.default_rng(1).integers(4, size=200)
    for rule in RULES:
        repeated = kde(values.repeat(counts), rule)
        weighted = kde([*values, 1e6, None], rule, weights=[*counts, 0, 5])
        assert weighted.bandwidth == approx(repeated.bandwidth)
        assert weighted.pdf([0, 1]) == approx(repeated.pdf([0, 1]))


@pytest.mark.parametrize("seed", range(12))
def test_the_fast_sums_equal_the_slow_ones_far_into_the_tails(seed):
    rng = np.random.default_rng(seed)
    size, bandwidth = rng.choice([3, 50, 4_000]), 10 ** rng.uniform(-2, 0.5)
    values = [rng.normal, rng.uniform, rng.standard_cauchy][seed % 3](size=size)
    weights = np.exp(rng.normal(0, rng.choice([0, 1, 30]), size))
    far = values.max() + bandwidth * np.geomspace(0.1, 1e4, 60)
    x, density = (
        np.concatenate([rng.normal(0, 3, 60), far]),
        kde(values, bandwidth, weights=weights),
    )
    assert_allclose(density.logpdf(x), slow_logpdf(values, weights, bandwidth, x), 1e-12, 1e-6)
    expected = stats.norm.cdf(x[:, None], values, bandwidth) @ weights / weights.sum()
    assert_allclose(density.cdf(x), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_crowded_places_are_interpolated_without_loss(seed):
    rng = np.random.default_rng(seed)
    shift, bandwidth = [0, 1e9][seed % 2], 10 ** rng.uniform(-1, 0)
    values = shift + np.concatenate([rng.normal(0, 1, 30), rng.normal(12, 0.1, 30)])
    weights, x = np.exp(rng.normal(0, 3 * (seed % 3), 60)), shift + rng.uniform(-8, 20, 30_000)
    found = kde(values, bandwidth, weights=weights).logpdf(x)
    assert_allclose(found, slow_logpdf(values - shift, weights, bandwidth, x - shift), 1e-12, 1e-6)


def test_a_grid_is_near_the_exact_density():
    density = kde(np.random.default_rng(0).lognormal(size=100_000), 0.1)
    for places, heights in density.grid(), density.grid(50, 0.5, 2):
        assert_allclose(heights, density.pdf(places), rtol=0, atol=1e-4 * heights.max())


def test_the_rules_on_a_normal_sample():
    values = np.random.default_rng(0).normal(size=5_000)
    scale = values.std(ddof=1) * 5_000**-0.2
    assert kde(values, "scott").bandwidth == approx(1.06 * scale)
    spread = min(values.std(ddof=1), stats.iqr(values) / 1.34)
    assert kde(values, "silverman").bandwidth == approx(0.9 * spread * 5_000**-0.2)
    assert kde(values, "isj").bandwidth == approx(0.19, abs=0.015)
    for rule in RULES:
        assert kde(1000 * values + 1e9, rule).bandwidth == approx(
            1000 * kde(values, rule).bandwidth
        )


def test_cross_validation_minimises_the_slow_score():
    rng = np.random.default_rng(0)
    values = rng.normal(np.arange(300) % 2 * 5)
    apart = values[:, None] - values

    def score(bandwidth):
        others = stats.norm.pdf(apart, 0, bandwidth).sum() - 300 * stats.norm.pdf(0, 0, bandwidth)
        return stats.norm.pdf(apart, 0, 2**0.5 * bandwidth).mean() - 2 * others / (300 * 299)

    assert kde(values, "cv").bandwidth == approx(
        min(np.geomspace(0.05, 1, 80), key=score), rel=0.06
    )


@pytest.mark.parametrize("apart", [8, 1e3, 1e8])
def test_the_default_suits_each_hump_however_far_apart(apart):
    values = np.random.default_rng(0).normal(np.arange(2_000) % 2 * apart)
    assert kde(values).bandwidth == approx(1.06 * 1_000**-0.2, rel=0.2)


@pytest.mark.parametrize("size", [100, 1_000, 100_000])
@pytest.mark.parametrize("step", [1e-9, 1, 5])
def test_the_default_shows_both_humps_of_rounded_commutes(size, step):
    rng = np.random.default_rng(size)
    minutes = np.where(rng.random(size) < 0.75, rng.normal(30, 4, size), rng.normal(50, 4, size))
    assert humps(kde(step * np.round(minutes / step))) == approx([30, 50], abs=3)


def test_the_default_survives_heaps_and_copies(data):
    waiting = pl.read_csv(data / "tables" / "faithful.csv")["waiting"]
    assert humps(kde(waiting)) == approx([54, 80], abs=2)
    values = np.random.default_rng(0).normal(size=1_000)
    for changed in values.repeat(50), np.append(values, np.zeros(400)):
        assert kde(changed).bandwidth == approx(kde(values).bandwidth, rel=0.15)


@pytest.mark.parametrize("rule", RULES)
def test_few_distinct_values(rule):
    density = kde([7] * 6 + [9], rule)
    assert density.bandwidth > 0.1
    assert integrate.quad(density.pdf, -10, 30, points=[7, 9])[0] == approx(1)
    with pytest.raises(BnfitError, match="all 3, so no rule"):
        kde([3, 3, 3], rule)


def test_bounds_reflect():
    even = kde(np.linspace(0, 1, 201), bounds=(0, 1))
    assert even.pdf([-0.01, 0, 0.5, 1, 1.01]) == approx([0, 1, 1, 1, 0], abs=0.03)
    values = np.random.default_rng(0).beta(1, 3, 40)
    for bounds, bandwidth in ((0, 1), 0.9), ((0, None), 0.2), ((None, 1), 0.5):
        density = kde(values, bandwidth, bounds=bounds)
        low, high = density.span(10)
        total, mean, square = (
            integrate.quad(lambda x, power=power, pdf=density.pdf: x**power * pdf(x), low, high)[0]
            for power in range(3)
        )
        assert (1, density.mean, density.variance) == approx((total, mean, square - mean**2))
        assert density.cdf(0.3) == approx(integrate.quad(density.pdf, low, 0.3)[0], abs=1e-6)
        assert density.quantile(density.cdf(0.3)) == approx(0.3)
        assert stats.kstest(density.sample(5_000), density.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": []}, "needs some values"),
        ({"values": [1, np.inf]}, "finite"),
        ({"values": ["a"]}, "numeric"),
        ({"values": [[1, 2]]}, "one column"),
        ({"values": [1, 2], "weights": [1, -1]}, "0 or more"),
        ({"values": [1, 2], "bandwidth": 0}, "bandwidth"),
        ({"values": [1, 2], "bandwidth": "scot"}, "Did you mean 'scott'"),
        ({"values": [1, 2], "bounds": (0, 1.5)}, "outside the bounds"),
        ({"values": [1, 2], "bounds": (3, 0)}, "rise"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(BnfitError, match=message):
        kde(**arguments)


@pytest.fixture(scope="module")
def times():
    rng = np.random.default_rng(0)
    jam = rng.random(600) < 0.3
    minutes = np.where(jam, rng.gamma(9, 5, 600), rng.gamma(30, 1, 600))
    return pl.DataFrame({"jam": np.where(jam, "yes", "no"), "minutes": minutes})


def test_a_density_is_evidence_and_a_target(times):
    model = bnfit.fit(Network("jam -> minutes", {"minutes": Kde()}), times)
    own = [kde(times.filter(jam=state)["minutes"]) for state in ("no", "yes")]
    assert_allclose(model["minutes"].bandwidth, [each.bandwidth for each in own])
    assert model["minutes"].pdf(40, given={"jam": "yes"}) == approx(own[1].pdf(40))
    for minutes in 20, 40, 5_000:
        logs = np.log(model["jam"].probs) + [each.logpdf(minutes) for each in own]
        assert [*model.query("jam", {"minutes": minutes}).values()] == approx(special.softmax(logs))
        record = [{"jam": None, "minutes": minutes}]
        assert model.log_likelihood(record) == approx([special.logsumexp(logs)])
    answer = model.query("minutes")
    assert answer["mean"] == approx(model["jam"].probs @ [each.mean for each in own])
    assert model["jam"].probs @ [each.cdf(answer["97.5%"]) for each in own] == approx(0.975)
    assert model.impute([{"jam": "yes", "minutes": None}])[0]["minutes"] == approx(own[1].mean)
    assert stats.kstest(model.sample(5_000).filter(jam="yes")["minutes"], own[1].cdf).pvalue > 0.001
    assert model.trace.log_likelihood == approx(model.log_likelihood(times).sum())
    mean = bnfit.posterior(model).query("minutes", {"jam": "yes"})["mean"]
    error = stats.sem(times.filter(jam="yes")["minutes"])
    assert mean.high - mean.low == approx(2 * 1.96 * error, rel=0.15)


def test_em_reweights_points_to_a_fixed_point(times):
    is_hidden = (np.arange(600) % 2 == 0) & (times["minutes"] > 28).to_numpy()
    holed = times.with_columns(jam=pl.when(pl.Series(~is_hidden)).then("jam"))
    model = bnfit.fit(Network("jam -> minutes", {"minutes": Kde()}), holed, prior=None, tol=1e-14)
    assert model.trace.converged
    shares = model.smooth(holed, "jam").to_numpy()
    assert_allclose(model["jam"].probs, shares.mean(axis=0), atol=1e-6)
    assert model["jam"].probs[1] == approx((times["jam"] == "yes").mean(), abs=0.03)
    for at, state in enumerate(("no", "yes")):
        bandwidth = kde(holed.filter(jam=state)["minutes"]).bandwidth
        expected = slow_logpdf(times["minutes"], shares[:, at], bandwidth, [20, 35, 60])
        assert_allclose(model["minutes"].logpdf([20, 35, 60], {"jam": state}), expected, atol=1e-4)


def test_latent_classes_over_densities():
    rng = np.random.default_rng(0)
    kind = rng.random(300) < 0.3
    data = {name: rng.exponential(size=300) + 3 * kind for name in "abc"}
    network = Network("k -> a, b, c", {"k": Latent(2)} | dict.fromkeys("abc", Kde()))
    model = bnfit.fit(network, data, restarts=3)
    assert model["k"].probs.min() == approx(kind.mean(), abs=0.02)


def test_thin_rows_borrow_and_a_gaussian_may_depend_on_a_density():
    network = Network("g -> x -> y", {"g": [*"abc"], "x": Kde()})
    x = np.random.default_rng(0).gamma(2, size=41)
    model = bnfit.fit(network, {"g": ["a"] * 40 + ["b"], "x": x, "y": 2 * x + np.sin(9 * x)})
    assert model["x"].bandwidth[1:] == approx([kde(x).bandwidth] * 2)
    assert model["x"].pdf(1, {"g": "c"}) == approx(kde(x).pdf(1))
    filled = model.impute([{"g": "a", "x": None, "y": None}])[0]
    assert filled["y"] == approx(model["y"].intercept + model["y"].coefficients[0] * x[:40].mean())
    with pytest.raises(BnfitError, match="no exact method"):
        model.query("y")


def test_a_value_out_of_bounds_is_impossible():
    network = Network("g -> x", {"x": Kde(0.5, (0, None))})
    with pytest.raises(BnfitError, match="'x' run from -1 to 2, outside the bounds"):
        bnfit.fit(network, {"g": [*"ab"], "x": [-1, 2]})
    model = bnfit.fit(network, {"g": [*"ab"], "x": [1, 2]})
    assert model.log_likelihood({"g": ["a", None], "x": [-1, -1]}).tolist() == [-np.inf] * 2
    with pytest.raises(BnfitError, match="x=-1 has density 0"):
        model.query("g", {"x": -1})
