import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, special, stats

import bnfit
from bnfit.analysis.uncertainty.convergence import mixing
from tests.helpers import A_TO_B, FULL, records

COIN, THREE_OF_TEN = bnfit.Network(nodes={"x": ["h", "t"]}), {"x": list("hhhttttttt")}
GAPPY = records(FULL | {"?y": 40})


def test_a_beta_posterior():
    found = bnfit.posterior(bnfit.fit(COIN, THREE_OF_TEN, prior=1))
    assert found.dirichlet("x").tolist() == [4, 8]
    assert np.array(found.interval("x"))[:, 0] == approx([0.10926, 0.60974], abs=1e-5)
    assert [found.mean("x")[0], found.std("x")[0]] == approx([1 / 3, stats.beta(4, 8).std()])
    assert stats.kstest(found.draws("x")[:, 0], stats.beta(4, 8).cdf).pvalue > 0.001
    assert found.query("x")["h"] == approx([1 / 3, 0.10926, 0.60974], abs=0.025)
    assert found.log_marginal_likelihood() == approx(special.betaln(4, 8))


def test_the_marginal_likelihood_is_the_product_of_predictions():
    data, prior = records({"nn": 2, "yn": 1, "ny": 2, "y?": 1}), bnfit.BDeu(3)
    steps = [
        bnfit.fit(A_TO_B, data[:at], prior=prior).log_likelihood([data[at]]) for at in range(6)
    ]
    found = bnfit.posterior(bnfit.fit(A_TO_B, data, prior=prior))
    assert found.log_marginal_likelihood() == approx(np.sum(steps))
    with pytest.raises(bnfit.BnfitError, match="learned from the records"):
        bnfit.posterior(bnfit.fit(A_TO_B, data)).log_marginal_likelihood()


def test_confidence_intervals():
    found = bnfit.confidence(bnfit.fit(COIN, THREE_OF_TEN, prior=None))
    assert np.array(found.interval("x"))[:, 0] == approx([0.06674, 0.65245], abs=1e-5)
    assert np.array(found.interval("x", method="wald"))[:, 0] == approx(
        [0.01597, 0.58403], abs=1e-5
    )
    for tosses, error in (10, 0.158), (100, 0.05):
        model = bnfit.fit(COIN, {"x": ["h", "t"] * (tosses // 2)}, prior=None)
        assert bnfit.confidence(model).std("x")[0] == approx(error, abs=5e-4)
    sparse = bnfit.confidence(bnfit.fit(A_TO_B, records({"nn": 5}), prior=None))
    assert_allclose(
        sparse.interval("B"), [[[0.025**0.2, 0], [0, 0]], [[1, 1 - 0.025**0.2], [1, 1]]]
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_draws_match_the_exact_mixture_of_betas(weighted):
    """Given that j of the 40 hidden parents are y, the posterior is three Betas."""
    j = np.arange(41)
    betas = {"A": (21 + j, 81 - j), "B|n": (51 - j, 31 + 0 * j), "B|y": (16 + j, 6 + 0 * j)}
    chances = special.softmax(
        np.log(special.comb(40, j)) + sum(special.betaln(*b) for b in betas.values())
    )
    table = [{"A": a, "B": b, "w": count} for (a, b), count in (FULL | {"?y": 40}).items()]
    data, options = (table, {"weights": "w"}) if weighted else (GAPPY, {})
    found = bnfit.posterior(bnfit.fit(A_TO_B, data, prior="laplace", **options), data, draws=8_000)
    for name, (node, entry) in {"A": ("A", 1), "B|n": ("B", (0, 1)), "B|y": ("B", (1, 1))}.items():
        mixture = stats.beta(*betas[name])
        for bound, chance in zip(found.interval(node), (0.025, 0.975), strict=True):
            error = np.sqrt(0.025 * 0.975 / found.ess(node)[entry])
            assert chances @ mixture.cdf(bound[entry]) == approx(chance, abs=4 * error)
        assert found.mean(node)[entry] == approx(chances @ mixture.mean(), abs=0.004)
        assert found.rhat(node)[entry] < 1.01
    exact = optimize.brentq(lambda p: chances @ stats.beta(*betas["A"]).cdf(p) - 0.025, 0, 1)
    assert found.query("A")["y"].low == approx(exact, abs=0.01)


def test_draws_are_seeded_and_accept_the_records_in_any_order():
    model = bnfit.fit(A_TO_B, GAPPY)
    first, again, other = (
        bnfit.posterior(model, GAPPY, 100, seed).draws("B") for seed in (1, 1, 2)
    )
    assert first.shape == (100, 2, 2)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not bnfit.posterior(model, GAPPY[::-1]).is_exact("B")


def test_imputed_copies_vary_as_the_beta_binomial_does():
    model, blank = bnfit.fit(COIN, THREE_OF_TEN, prior="laplace"), {"x": [None] * 100}
    copies = bnfit.posterior(model, draws=500).impute(blank, 500)
    heads, expected = [list(each["x"]).count("h") for each in copies], stats.betabinom(100, 4, 8)
    assert np.mean(heads) == approx(expected.mean(), abs=2)
    assert np.std(heads) == approx(expected.std(), rel=0.1)  # thrice that under the fitted table
    with pytest.raises(bnfit.BnfitError, match="as many draws"):
        bnfit.posterior(model, draws=100).impute(blank, 101)


def test_expected_counts_never_pass_for_observed_ones():
    model = bnfit.fit(A_TO_B, GAPPY)
    for ask, message in [
        (lambda: bnfit.posterior(model), "Pass the records"),
        (lambda: bnfit.posterior(model, GAPPY[1:]), "not the records"),
        (lambda: bnfit.posterior(model, GAPPY).dirichlet("A"), "mixture"),
        (lambda: bnfit.confidence(model).std("A"), "not all observed"),
        (lambda: bnfit.posterior(bnfit.fit(A_TO_B, GAPPY, missing="mode"), GAPPY), "the mode"),
        (lambda: bnfit.posterior(bnfit.fit(A_TO_B, GAPPY, prior=None), GAPPY), "without a prior"),
        (lambda: bnfit.posterior(bnfit.Model.from_tables("x", {"x": [1]})), "Expert"),
        (lambda: bnfit.posterior(model, GAPPY).interval("A", 95), "0.95"),
    ]:
        with pytest.raises(bnfit.BnfitError, match=message):
            ask()


def test_fractional_weights_are_refused_on_incomplete_records_only():
    data = {"A": ["n", "y", None], "B": ["n", None, "y"], "w": [0.5, 2.5, 2]}
    assert bnfit.posterior(bnfit.fit(A_TO_B, data, weights="w", prior=1), data).std("A").all()
    data["w"][2] = 1.5
    with pytest.raises(
        bnfit.BnfitError, match="row 3 has missing values and the fractional weight 1.5"
    ):
        bnfit.posterior(bnfit.fit(A_TO_B, data, weights="w"), data)


def test_frozen_tables_are_certain(commute):
    frame = commute.sample(200, gaps=0.2)
    found = bnfit.posterior(bnfit.fit(commute, frame, start=commute, frozen="jam"), frame)
    assert np.array_equal(found.interval("jam"), [commute["jam"].probs] * 2)
    assert (found.std("jam").max(), found.std("late").min() > 0) == (0, True)


def test_classes_stay_aligned():
    """So few records that the chains swap the classes often."""
    network = bnfit.Network("h -> a, b, c, d", {"h": bnfit.Latent(2)})
    data = records({"yyyy": 4, "nnnn": 4}, "abcd")
    model = bnfit.fit(network, data, prior=1)
    assert_allclose(bnfit.posterior(model, data).mean("a"), model["a"].probs, atol=0.1)
    assert np.ptp(model["a"].probs[:, 0]) > 0.5


def test_tiny_pseudo_counts_give_sound_draws():
    found = bnfit.posterior(bnfit.fit(A_TO_B, records({"nn": 3}), prior=1e-4))
    unseen = found.draws("B")[:, 1, 0]
    assert (np.minimum(unseen, 1 - unseen) < 1e-3).mean() > 0.99
    assert 0 <= found.query("B", {"A": "y"})["y"].mean == approx(0.5, abs=0.06)


@pytest.mark.parametrize(("gaps", "sets"), [(0, 150), (0.4, 50)])
def test_intervals_cover(commute, gaps, sets):
    rng, hits = np.random.default_rng(0), []
    for seed in range(sets):
        tables = {node: rng.dirichlet([1, 1], commute[node].shape[:-1]) for node in commute}
        truth = bnfit.Model.from_tables(commute, tables)
        frame = truth.sample(150, seed, gaps=gaps)
        found = bnfit.posterior(bnfit.fit(truth, frame, prior=1), frame, draws=200)
        for node in truth:
            low, high = found.interval(node, 0.8)
            hits += [*((low <= tables[node]) & (tables[node] <= high))[..., 0].flat]
    assert np.mean(hits) == approx(0.8, abs=3 * np.sqrt(0.16 / len(hits)))


def test_mixing_diagnostics():
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((4, 4_000, 3))
    for step in range(1, 4_000):
        draws[:, step, 1] += 0.8 * draws[:, step - 1, 1]
    draws[0, :, 2] += 2
    rhat, ess = mixing(draws.swapaxes(0, 1))
    assert ess[:2] == approx([16_000, 16_000 * 0.2 / 1.8], rel=0.15)
    assert rhat[:2].max() < 1.01 < 1.3 < rhat[2]
