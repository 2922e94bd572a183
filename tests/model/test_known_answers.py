import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bnfit
from tests.helpers import A_TO_B, FULL, fit_steps, records


def coin(heads, tosses, **options):
    data = {"x": ["h"] * heads + ["t"] * (tosses - heads)}
    return bnfit.fit(bnfit.Network(nodes={"x": ["h", "t"]}), data, **options)["x"].probs[0]


def test_commute_queries(commute):
    given = {"late": "yes", "alert": "yes", "jam": "yes", "roadwork": "no"}
    assert commute.query("storm", given=given)["yes"] == approx(0.0665 / 0.0683)
    given = {"roadwork": "yes", "jam": "yes", "late": "no", "alert": "no"}
    assert commute.query("storm", given=given)["yes"] == approx(0.0045 / 0.5337)


def test_jams_in_four_rows():
    network = bnfit.Network("s -> j; r -> j", dict.fromkeys("srj", ("n", "y")))
    data = records({"nny": 1, "nnn": 11, "nyy": 3, "nyn": 2, "yny": 2, "ynn": 1}, "srj")
    model = bnfit.fit(network, data, prior=None)
    assert_allclose(model["j"].probs[..., 1], [[1 / 12, 3 / 5], [2 / 3, 1 / 2]])
    assert model["j"].unseen.tolist() == [[False, False], [False, True]]
    assert "j (uniform): s=y, r=y" in model.summary()
    smoothed = bnfit.fit(network, data, prior="laplace")
    assert_allclose(smoothed["j"].probs[..., 1], [[2 / 14, 4 / 7], [3 / 5, 1 / 2]])


def test_em_beats_the_simpler_treatments(commute):
    def entries(model):
        return np.concatenate([model[n].probs[..., 1].ravel() for n in ("storm", "jam", "alert")])

    found = {"complete": [], "em": [], "drop": [], "mode": []}
    for seed in range(500):
        whole, holed = (commute.sample(1_000, seed, gaps={"storm": rate}) for rate in (0, 0.7))
        found["complete"].append(entries(bnfit.fit(commute, whole, prior=None)))
        for missing in "em", "drop", "mode":
            found[missing].append(entries(bnfit.fit(commute, holed, prior=None, missing=missing)))
    error = {name: np.abs(each - entries(commute)).mean() for name, each in found.items()}
    assert error["complete"] < error["em"] < error["drop"] < error["mode"]
    assert 1.15 < error["em"] / error["complete"] < 1.4
    assert np.mean(found["mode"], axis=0)[0] == approx(0.03, abs=0.002)


@pytest.mark.parametrize(
    ("heads", "tosses", "options", "expected"),
    [
        (3, 10, {"prior": None}, 0.3),
        (3, 10, {"prior": "laplace"}, 1 / 3),
        (3, 10, {"prior": "laplace", "estimate": "mode"}, 0.3),
        (3, 10, {"prior": 5}, 0.4),
        (3, 10, {"prior": 5, "estimate": "mode"}, 7 / 18),
        (3, 10, {"prior": "jeffreys"}, 3.5 / 11),
        (2, 8, {"prior": 1}, 0.3),
        (3, 10, {"prior": 100}, 103 / 210),
        (30_000, 100_000, {"prior": 100}, 30_100 / 100_200),
        (0, 0, {"prior": "laplace"}, 0.5),
    ],
)
def test_one_variable(heads, tosses, options, expected):
    assert coin(heads, tosses, **options) == approx(expected, abs=1e-15)


def test_a_declared_state_that_is_never_seen():
    network, data = bnfit.Network(nodes={"x": list("abc")}), {"x": list("aab")}
    assert_allclose(bnfit.fit(network, data, prior=None)["x"].probs, [2 / 3, 1 / 3, 0])
    assert_allclose(bnfit.fit(network, data, prior="laplace")["x"].probs, [1 / 2, 1 / 3, 1 / 6])
    assert_allclose(bnfit.fit(network, data, prior="perks")["x"].probs, np.array([7, 4, 1]) / 12)


def test_three_kinds_of_gap():
    model = bnfit.fit("x", {"x": ["a", "a", "b", None, float("nan"), ""]}, prior=None)
    assert model["x"].states == ("a", "b")
    assert model["x"].probs[0] == approx(2 / 3)
    assert sum(model.history.census.gaps.values()) == 3


def test_a_collider():
    data = records({"111": 1, "112": 2, "122": 3, "211": 3, "212": 1, "221": 2, "222": 4}, "abc")
    model = bnfit.fit("a -> c <- b", data, prior=None)
    assert [model["a"].probs[0], model["b"].probs[0]] == approx([6 / 16, 7 / 16])
    assert model["c"].probs[1, 1, 0] == approx(2 / 6)


def test_a_deterministic_child():
    data = records(dict.fromkeys(["111", "101", "010", "000"], 1), "abc")
    model = bnfit.fit("a -> b; a -> c; b -> c", data, prior=None)
    assert_allclose(model["a"].probs, 0.5)
    assert_allclose(model["b"].probs, 0.5)
    assert model["c"].probs.tolist() == [[[1, 0], [1, 0]], [[0, 1], [0, 1]]]


def test_one_step_on_a_chain():
    network = bnfit.Network("a -> b -> c", dict.fromkeys("abc", (1, 2)))
    leaning = [[2 / 3, 1 / 3], [1 / 3, 2 / 3]]
    start = bnfit.Model.from_tables(network, {"a": [0.5, 0.5], "b": leaning, "c": leaning})
    assert start.query("b", given={"a": 1, "c": 1})["1"] == approx(4 / 5)
    data = records(dict.fromkeys(["111", "222", "1?1", "2?2"], 1), "abc")
    with pytest.warns(bnfit.ConvergenceWarning, match="max_iter=1"):
        model = bnfit.fit(network, data, start=start, max_iter=1, prior=None)
    assert (model.trace.iterations, model.trace.converged) == (1, False)
    assert_allclose([np.diag(model[node].probs) for node in "bc"], 0.9)


def test_bdeu():
    model = bnfit.fit(A_TO_B, records(FULL), prior=bnfit.BDeu(4))
    assert [model["A"].probs[1], *model["B"].probs[:, 1]] == approx([11 / 32, 11 / 42, 16 / 22])


@pytest.mark.parametrize(("tol", "within"), [(None, 1e-3), (1e-14, 1e-5)])
def test_a_missing_parent(tol, within):
    model = bnfit.fit(A_TO_B, records(FULL | {"?y": 40}), prior=None, tol=tol)
    found = [model["A"].probs[1], *model["B"].probs[:, 1], model.trace.log_likelihood]
    assert found == approx([0.44, 13 / 28, 39 / 44, -95.92403], abs=within)
    assert (model.trace.records, model.trace.converged) == (100, True)


def test_a_missing_child():
    model = bnfit.fit(A_TO_B, records(FULL | {"y?": 40}), prior=None)
    assert [model["A"].probs[1], model["B"].probs[1, 1]] == approx([0.6, 0.75])
    assert model["B"].counts[1].tolist() == [5, 15]


@pytest.mark.parametrize(
    ("missing", "a", "b", "used"),
    [("drop", 1 / 3, 1 / 4, 60), ("available", 0.6, 1 / 4, 140), ("mode", 100 / 140, 1 / 4, 140)],
)
def test_the_simpler_treatments(missing, a, b, used):
    model = bnfit.fit(A_TO_B, records(FULL | {"y?": 40, "?y": 40}), prior=None, missing=missing)
    assert [model["A"].probs[1], model["B"].probs[0, 1]] == approx([a, b])
    assert model.trace.records == used


def test_scoring_and_imputing():
    model = bnfit.fit(A_TO_B, records(FULL), prior=None)
    assert np.exp(model.log_likelihood(records({"?y": 1, "??": 1}))) == approx([25 / 60, 1])
    assert model.impute(records({"?y": 1, "n?": 1})) == records({"yy": 1, "nn": 1})
    assert model.predict(records({"?y": 1}), "A")["y"][0] == approx(0.6)


PATTERNS = {"nnn": 5127, "yyy": 1543}
PATTERNS |= dict.fromkeys(["ynn", "nyn", "nny"], 663) | dict.fromkeys(["yyn", "yny", "nyy"], 447)
TWO_CLASSES = bnfit.Network("H -> {X, Y, Z}", {"H": bnfit.Latent(2)})


def assert_two_classes(model, within):
    order = np.argsort(-model["H"].probs)
    assert_allclose(model["H"].probs[order], [0.7, 0.3], atol=within)
    assert_allclose([model[n].probs[order, 1] for n in "XYZ"], [[0.1, 0.8]] * 3, atol=within)


@pytest.mark.parametrize("seed", range(10))
def test_two_latent_classes(seed):
    data = records(PATTERNS, "XYZ")
    assert_two_classes(bnfit.fit(TWO_CLASSES, data, prior=None, seed=seed), 1e-3)
    assert_two_classes(bnfit.fit(TWO_CLASSES, data, prior=None, seed=seed, tol=1e-14), 1e-5)


def test_a_symmetric_start_does_not_pass_for_convergence():
    network = TWO_CLASSES.with_states(dict.fromkeys("XYZ", ("n", "y")))
    even = {"H": [0.5, 0.5]} | dict.fromkeys("XYZ", np.full((2, 2), 0.5))
    start = bnfit.Model.from_tables(network, even)
    assert_two_classes(fit_steps(network, records(PATTERNS, "XYZ"), prior=None, start=start), 1e-3)


def test_a_table_over_forty_parents_is_refused_at_once():
    parents = [f"p{number}" for number in range(40)]
    with pytest.raises(bnfit.BnfitError, match=r"'y'.*2\^41.*noisy-OR.*tying"):
        bnfit.fit([(p, "y") for p in parents], dict.fromkeys([*parents, "y"], (0, 1)))


@pytest.mark.parametrize("name", ["carcinoma", "values", "gss82", "cheating"])
def test_published_latent_class_optima(data, name):
    case = json.loads((data / "tables" / "latent_class_loglik.json").read_text())[name]
    for classes, published in case["loglik"].items():
        edges = [("class", column) for column in case["columns"]]
        network = bnfit.Network(edges, {"class": bnfit.Latent(int(classes))})
        model = bnfit.fit(network, data / "tables" / case["file"], prior=None)
        assert model.trace.log_likelihood == approx(published, abs=1e-3)
        assert (model.trace.converged, model.trace.records) == (True, case["rows_used"])


def test_house_votes(data, tmp_path):
    names = ["party", *(f"vote{number}" for number in range(16))]
    path = tmp_path / "votes.csv"
    path.write_text(",".join(names) + "\n" + (data / "tables/house-votes-84.data").read_text())
    model = bnfit.fit([("party", vote) for vote in names[1:]], path, prior=None)
    assert (model.trace.records, model.history.census.gaps) == (435, {"?": 392})
    democrats = pl.read_csv(path, null_values="?").filter(party="democrat")
    assert model["vote15"].probs[0, 1] == approx((democrats["vote15"] == "y").mean())
