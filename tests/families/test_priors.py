import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import special

import bnfit
from bnfit.engine.runtime.threads import Workers
from bnfit.priors.empirical_bayes import learn_priors
from tests.helpers import A_TO_B, FULL, assert_same_tables, records

BELIEF = bnfit.Model.from_tables(A_TO_B, {"A": [0.5, 0.5], "B": [[0.6, 0.4], [0.85, 0.15]]})


def normalised(array):
    return array / array.sum(-1, keepdims=True)


def slow_means(counts):
    """Each guess, row by row, from explicit sums over the other rows."""
    states, rows = counts.shape[-1], list(np.ndindex(counts.shape[:-1]))
    votes = counts * 3 / (counts.sum(-1, keepdims=True) + 2)
    closeness = 0.05 / np.sqrt(np.maximum(np.array(counts.shape[:-1]) - 1, 1))
    means = np.full((4, *counts.shape), 1 / states)
    for row in rows:
        others = [other for other in rows if other != row]
        pooled = normalised(sum(votes[other] for other in others) + np.full(states, 2 / states))
        effects = pooled.copy()
        for axis in range(len(row)):
            alike = sum(votes[other] for other in others if other[axis] == row[axis])
            effects *= normalised(alike + pooled) / pooled
        near = sum(votes[other] * closeness[np.not_equal(other, row)].prod() for other in others)
        sharp = 0.95 * normalised(np.array([effects, near + 0.1 * pooled])) + 0.05 / states
        means[1:, *row] = [pooled, *sharp]
    return means.reshape(4, -1, states)[: 4 if len(rows) > 1 else 1]


def log_beta(array):
    return special.gammaln(array).sum(-1) - special.gammaln(array.sum(-1))


def slow_sparse(row):
    """Over every set of possible states."""
    chance, fits, estimates = 1.5 / len(row), [], []
    for possible in np.array(list(np.ndindex((2,) * len(row))), bool):
        if not row[~possible].any():
            odds = np.where(possible, chance, 1 - chance).prod() / (1 - (1 - chance) ** len(row))
            fits.append(
                odds * np.exp(log_beta(row[possible] + 8) - log_beta(0 * row[possible] + 8))
            )
            estimates.append(normalised(row + 8 * possible))
    return sum(fits), np.average(estimates, 0, fits)


def slow_estimate(counts):
    """The average of every candidate's posterior mean."""
    means, table = slow_means(counts), counts.reshape(-1, counts.shape[-1])
    levels = 3.0 ** np.arange(-4, 4)
    odds = np.exp(-0.5 * ((np.log(levels) - 0.3) / 2) ** 2 + np.c_[[1.5, 0, 0, 0][: len(means)]])
    odds = odds.ravel() / odds.sum()
    priors = (means[:, None] * levels[:, None, None] * np.sqrt(table.shape[1] / 2)).reshape(
        -1, *table.shape
    )

    fits = np.exp(log_beta(priors + table) - log_beta(priors))
    estimates = normalised(priors + table)
    if len(table) > 1 and table.shape[1] > 2:
        sparse_fits, sparse_estimates = zip(*map(slow_sparse, table), strict=True)
        odds = normalised(np.append(odds, np.exp(-1)))
        fits, estimates = np.vstack([fits, sparse_fits]), np.vstack([estimates, [sparse_estimates]])
    either = 0.95 * fits + 0.05 * odds @ fits
    weights = normalised(odds * either.prod(1))
    follows = weights[:, None] * 0.95 * fits / either
    chances = follows + (1 - follows.sum(0)) * odds[:, None] * fits / (odds @ fits)
    return (chances[..., None] * estimates).sum(0).reshape(counts.shape)


@pytest.mark.parametrize("seed", range(20))
def test_auto_against_the_slow_way(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 5, rng.integers(1, 5))
    counts = rng.poisson(rng.exponential(2, shape)) + np.eye(shape[-1])[0]
    ((pseudo_counts, _, _),) = learn_priors([counts], Workers(1))
    assert_allclose(normalised(counts + pseudo_counts), slow_estimate(counts), atol=1e-10)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_auto_ignores_the_order_of_states_parents_and_records(commute, gaps):
    frame = commute.sample(150, gaps=gaps)
    model = bnfit.fit(commute, frame)
    flipped = dict.fromkeys(commute, ("yes", "no"))
    network = bnfit.Network("roadwork -> jam -> late; storm -> jam; storm -> alert", flipped)
    other = bnfit.fit(network, frame.reverse())
    for node in model:
        table = other[node]
        assert_allclose(
            table.axes.rearranged(table.probs, model[node].axes), model[node].probs, atol=1e-9
        )


def test_auto_lets_a_thin_row_borrow_and_fades():
    network = bnfit.Network("a -> b", {"a": range(9), "b": ("n", "y")})
    data = {"a": [*range(8)] * 50 + [8], "b": ["n"] * 360 + ["y"] * 40 + ["y"]}
    model = bnfit.fit(network, data)
    assert model["b"].prior.mean != "uniform"
    assert model["b"].probs[8, 1] < 0.5
    assert "auto: worth" in model.summary()
    many = bnfit.fit(network, data | {"w": [1e6] * 401}, weights="w")
    assert_allclose(many["b"].probs, normalised(many["b"].counts), atol=1e-4)


def test_auto_beats_laplace_and_bdeu(alarm):
    test = alarm.sample(20_000, seed=9)
    best = alarm.log_likelihood(test).mean()
    losses = [
        sum(
            best - bnfit.fit(alarm, alarm.sample(100, s), prior=prior).log_likelihood(test).mean()
            for s in range(3)
        )
        for prior in ("auto", "laplace", bnfit.BDeu(1))
    ]
    assert losses[0] < 0.85 * min(losses[1:])


def test_auto_does_not_bring_back_the_bias_of_dropping():
    truth = bnfit.Model.from_tables(A_TO_B, {"A": [0.5, 0.5], "B": [[0.8, 0.2], [0.2, 0.8]]})
    frame = truth.sample(4_000)
    hide = (frame["B"] == "y").to_numpy() & (np.random.default_rng(0).random(4_000) < 0.95)
    frame = frame.with_columns(pl.when(~pl.Series(hide)).then("A"))
    assert_same_tables(bnfit.fit(A_TO_B, frame), bnfit.fit(A_TO_B, frame, prior=None), 0.01)
    assert bnfit.fit(A_TO_B, frame, missing="drop")["A"].probs[1] < 0.3


def test_auto_leaves_latent_families_a_weak_prior(commute):
    model = bnfit.fit(commute, commute.sample(500), latent="storm", restarts=2)
    kinds = {node: model[node].prior.kind for node in model}
    assert kinds == dict.fromkeys(["storm", "jam", "alert"], "weak") | dict.fromkeys(
        ["roadwork", "late"], "auto"
    )
    assert len(model.trace.restarts) == 2


def test_the_mode_under_auto_is_laplaces():
    assert_same_tables(
        *(bnfit.fit(A_TO_B, records(FULL), prior=p, estimate="mode") for p in ("auto", 1))
    )


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(("concentration", "least", "most"), [(0.02, 0, 0.5), (50, 16, 128)])
def test_cv_finds_the_right_strength(gaps, concentration, least, most):
    rng = np.random.default_rng(0)
    tables = {"a": np.full(40, 1 / 40), "b": rng.dirichlet([concentration] * 4, 40)}
    truth = bnfit.Model.from_tables("a -> b", tables)
    model = bnfit.fit(truth, truth.sample(400, gaps=gaps), prior={"b": "cv"})
    assert least <= model["b"].prior.strength <= most
    assert_allclose(model["b"].pseudo_counts.sum(-1), model["b"].prior.strength)


@pytest.mark.parametrize(("prior", "expected"), [((1, 9), 0.55), ((10, 90), 20 / 110)])
def test_ten_of_ten(prior, expected):
    network = bnfit.Network(nodes={"x": ["h", "t"]})
    model = bnfit.fit(network, {"x": ["h"] * 10}, prior={"x": dict(zip("ht", prior, strict=True))})
    assert model["x"].probs[0] == approx(expected)


def test_pseudo_counts_go_by_name():
    network, data = (
        bnfit.Network(nodes={"x": ["low", "mid", "high"]}),
        {"x": ["high", "low", "mid"]},
    )
    model = bnfit.fit(network, data, prior={"x": {"high": 10, "low": 70, "mid": 20}})
    assert_allclose(model["x"].probs, np.array([71, 21, 11]) / 103)


def test_a_prior_for_each_node():
    model = bnfit.fit(A_TO_B, records(FULL), prior={"A": None})
    assert (model["A"].probs[1], model["B"].prior.kind) == (1 / 3, "auto")
    assert bnfit.fit(A_TO_B, records(FULL), prior={"A": None, "*": 2})["B"].probs[1, 1] == 17 / 24


def test_an_experts_row_that_no_record_reaches():
    model = bnfit.fit("A -> B", records({"nn": 10}), prior=bnfit.Expert(BELIEF, 10))
    assert_allclose(model["B"].probs, [[0.8, 0.2], [0.85, 0.15]])
    assert "B (prior only): A=y" in model.summary()


@pytest.mark.parametrize("rows", [[40, 20], {"n": 40, ("y",): 20}, {"*": 40, "Y": 20}])
def test_an_experts_strength_by_row_is_matched_by_name(rows):
    flipped = bnfit.Network("A -> B", dict.fromkeys("AB", ("y", "n")))
    model = bnfit.fit(flipped, records(FULL), prior=bnfit.Expert(BELIEF, {"A": 60, "B": rows}))
    assert_allclose(model["A"].probs[0], 50 / 120)
    assert_allclose(model["B"].probs[:, 0], [18 / 40, 26 / 80])


@pytest.mark.parametrize("estimate", ["mean", "mode"])
def test_an_experts_zeros_stay_zeros(estimate):
    certain = bnfit.Model.from_tables(A_TO_B, {"A": [0.5, 0.5], "B": [[1, 0], [0.5, 0.5]]})
    options = {"prior": bnfit.Expert(certain, 2), "estimate": estimate}
    data = records({"?y": 30, "nn": 3, "yn": 1})
    model = bnfit.fit(A_TO_B, data, restarts=3, **options)
    assert model["B"].probs[0].tolist() == [1, 0]
    assert (bnfit.posterior(model, data).draws("B")[:, 0, 1] == 0).all()
    with pytest.raises(bnfit.BnfitError, match="row 2 is impossible under the expert's.*B=y"):
        bnfit.fit(A_TO_B, records({"nn": 1, "ny": 1}), **options)


def test_an_expert_names_the_latent_classes(commute):
    model = bnfit.fit(
        commute, commute.sample(2_000), latent="storm", prior=bnfit.Expert(commute, 5)
    )
    assert model["alert"].probs[1, 1] > 0.8


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"C": 1}, "no node 'C'"),
        ({"A": {"n": 1}}, "each of its states once"),
        ({"A": {"n": 1, "y": -1}}, "at least 0"),
        ({"B": [1, 2, 3]}, "shape"),
        (bnfit.Expert(BELIEF, 0), "above 0"),
        (bnfit.Expert(BELIEF, {"B": {"n": 1}}), "lacks the row A=y"),
        (bnfit.Expert(BELIEF, {"B": {"maybe": 1}}), "not a row"),
        (bnfit.Expert(bnfit.Model.from_tables("Z", {"Z": [1]}), 1), "no table"),
    ],
)
def test_bad_priors(prior, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.fit(A_TO_B, records(FULL), prior=prior)


def test_the_model_file_says_what_was_chosen(tmp_path, commute):
    model = bnfit.fit(
        commute, commute.sample(99), prior={"late": "cv", "jam": bnfit.Expert(commute, 3)}
    )
    bnfit.save(model, tmp_path / "m.json")
    loaded = bnfit.load(tmp_path / "m.json")
    assert loaded.summary() == model.summary()
    for node in model:
        assert np.array_equal(*(bnfit.posterior(each).std(node) for each in (model, loaded)))
