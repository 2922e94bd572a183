"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import bnfit
from bnfit.sklearn import NetworkClassifier, NetworkDensity, NetworkImputer

QUICK = {"nodes": {"class": bnfit.Latent(2)}, "restarts": 1, "options": {"tol": 1e-4}}


@parametrize_with_checks([NetworkClassifier(), NetworkImputer(**QUICK), NetworkDensity(**QUICK)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def mornings(commute):
    return commute.sample(600, gaps={"storm": 0.3, "jam": 0.2})


def test_without_a_network_it_is_naive_bayes():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200) * 100
    codes, numbers = (
        rng.binomial(2, (y[:, None] + [50, 90]) / 300),
        rng.normal(y / 99, 1, (2, 200)).T,
    )
    cases = (
        (codes, CategoricalNB(), {"*": 1, "y": None}),
        (numbers, GaussianNB(var_smoothing=0), None),
    )
    for features, theirs, prior in cases:
        ours = NetworkClassifier(prior=prior).fit(features, y)
        assert_allclose(
            ours.predict_proba(features), theirs.fit(features, y).predict_proba(features)
        )
        assert (ours.predict(features) == theirs.predict(features)).all()


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.DataFrame.to_pandas])
def test_the_classifier_is_the_librarys_model(commute, mornings, kind):
    network = commute.network.redeclared({"jam": bnfit.Categorical(["yes", "never", "no"])})
    table = kind(mornings.cast(pl.String))
    features = table[["late", "alert", "roadwork", "storm"]]
    found = NetworkClassifier(network).fit(features, table["jam"])  # y has gaps too
    wanted = bnfit.fit(network, mornings).predict(mornings, "jam")["no", "yes"].to_numpy()
    assert found.classes_.tolist() == ["no", "yes"]
    assert_allclose(found.predict_proba(features), wanted / wanted.sum(axis=1, keepdims=True))


def test_pipelines_cross_validation_and_grids(commute, mornings):
    features, y = mornings.drop("late").to_pandas(), mornings["late"].to_numpy()
    imputer = NetworkImputer("storm, roadwork -> jam; storm -> alert").set_output(
        transform="pandas"
    )
    pipeline = make_pipeline(imputer, NetworkClassifier(commute))
    scores = cross_val_score(pipeline, features, y, cv=3, scoring="roc_auc")
    assert scores.min() > 0.7
    grid = {"network": ["storm; roadwork; jam; late; alert", commute.network]}
    search = GridSearchCV(NetworkDensity(), grid, cv=3, error_score="raise").fit(mornings)
    assert search.best_params_["network"] == commute.network
    assert_allclose(
        search.score_samples(mornings), bnfit.fit(commute, mornings).log_likelihood(mornings)
    )


@pytest.mark.parametrize("states", [["yes", "no"], ["no", "yes"], ["yes", "never", "no"], None])
def test_cross_val_predict_with_text_states(commute, mornings, states):
    features, y = mornings.drop("late"), mornings["late"].cast(pl.String).to_numpy()
    if states is None:  # the order matters to an expert, and is the sorted one
        estimator = NetworkClassifier(commute, prior=bnfit.Expert(commute, 500))
    else:
        estimator = NetworkClassifier(commute, nodes={"late": states})
    found = cross_val_predict(estimator, features, y, cv=KFold(2), method="predict_proba")
    for train, test in KFold(2).split(features):
        wanted = estimator.fit(features[train], y[train]).predict_proba(features[test])
        assert_allclose(found[test], wanted, atol=1e-4)


def test_codes_are_not_guessed_where_an_expert_tells_the_states_apart():
    network = bnfit.Network("y -> x", {"y": ["low", "high"], "x": ["u", "v"]})
    belief = bnfit.Model.from_tables(network, {"y": [0.9, 0.1], "x": [[0.5, 0.5]] * 2})
    estimator = NetworkClassifier(network, prior=bnfit.Expert(belief, 1e9))
    features = pd.DataFrame({"x": [*"uvuv"]})
    with pytest.raises(ValueError, match="declare the states in sorted order"):
        estimator.fit(features, [0, 0, 1, 1])
    estimator.set_params(nodes={"y": ["high", "low"]}).fit(features, [0, 0, 1, 1])
    assert_allclose(estimator.predict_proba(features), [[0.1, 0.9]] * 4, atol=1e-6)


def test_a_record_that_rules_out_every_class_is_an_error():
    network = bnfit.Network("y -> x", {"y": [*"pqr"], "x": [*"uvw"]})
    start = bnfit.Model.from_tables(network, {"y": [0.3, 0.3, 0.4], "x": np.eye(3)})
    estimator = NetworkClassifier(network, options={"start": start, "frozen": ["x"]})
    estimator.fit(pd.DataFrame({"x": [*"uvuv"]}), [*"pqpq"])
    with pytest.raises(ValueError, match="Row 2 of X.*never occurs"):
        estimator.predict(pd.DataFrame({"x": [*"uw"]}))


def test_advice_names_the_estimators_options(commute, mornings):
    with pytest.warns(bnfit.ConvergenceWarning, match=r"options=\{'max_iter'"):
        NetworkDensity(commute, options={"max_iter": 1}).fit(mornings)
    unshown = pd.DataFrame({"a": [*"uv"], "b": [None, None]})
    with pytest.raises(ValueError, match="takes 'latent' in options="):
        NetworkDensity("a -> b", nodes={"b": [*"pq"]}).fit(unshown)
    fitted = NetworkDensity("a -> b", nodes={"b": [*"pq"]}, options={"latent": ["b"]}).fit(unshown)
    assert fitted.model_.latent == ("b",)


def test_weights_come_from_one_place():
    estimator, table = NetworkDensity("a", options={"weights": "n"}), {"a": [*"uv"], "n": [1, 3]}
    assert estimator.fit(pd.DataFrame(table)).model_["a"].counts.tolist() == [1, 3]
    with pytest.raises(ValueError, match="not both"):
        estimator.fit(pd.DataFrame(table), sample_weight=[5, 5])


def test_the_imputer_changes_gaps_only():
    table = pd.DataFrame(
        {"kind": [*"aaabbb"], "size": [10, 20, 60, 100, 300, None], "other": [*"uvwxy", None]}
    )
    imputer = NetworkImputer("kind -> size", prior=None).fit(table)
    new = pd.DataFrame({"kind": ["b", "?", "new"], "size": [None, 25, 7], "other": [*"uvw"]})
    assert imputer.transform(new).to_numpy().tolist() == [
        ["b", 200, "u"],
        ["a", 25, "v"],
        ["new", 7, "w"],
    ]
    array = [[0, 1.5], [0, 2.5], [1, 7.5], [1, 9.5], [1, np.nan]]
    filled = NetworkImputer("x0 -> x1", prior=None).fit_transform(array)
    assert (filled.dtype, filled[-1].tolist()) == (float, [1, 8.5])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (NetworkClassifier("a -> b -> c"), "one node that has no column.*'b', 'c'"),
        (NetworkClassifier("a -> b", nodes={"b": [*"pq"]}), "Each class in y"),
        (NetworkDensity(bnfit.DynamicNetwork("a[t-1] -> a")), "use bnfit.fit"),
        (NetworkImputer("a", prior="laplac"), "Did you mean 'laplace'"),
        (NetworkDensity("a", options={"prior": None}), "estimator's own prior"),
        (NetworkDensity("a", options={"max_itr": 5}), "Did you mean 'max_iter'"),
    ],
)
def test_errors_are_also_value_errors(estimator, message):
    with pytest.raises(ValueError, match=message) as raised:
        estimator.fit(pd.DataFrame({"a": [*"xyxy"]}), [*"uuvv"])
    assert isinstance(raised.value, bnfit.BnfitError)


def test_a_mixed_frame_keeps_its_numbers_and_its_index():
    frame = pd.DataFrame({"g": [*"aabb", None], "x": [1.5, 2, None, 8, 9]}, index=[*"vwxyz"])
    filled = NetworkImputer("g -> x").set_output(transform="pandas").fit_transform(frame)
    assert (filled["x"].dtype, list(filled.index)) == (float, [*"vwxyz"])
    assert filled.notna().all(axis=None)
