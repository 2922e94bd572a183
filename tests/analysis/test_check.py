import json
import re

import numpy as np
import polars as pl
import pytest
from pytest import approx

import bnfit
from tests.helpers import A_TO_B, FULL, fit_steps, records


def kinds(findings):
    return {finding.kind: finding for finding in reversed(findings)}


def test_support_by_node():
    network = bnfit.Network("s -> j; r -> j", dict.fromkeys("srj", ("n", "y")))
    data = records({"nny": 15, "nnn": 15, "nyy": 6, "yny": 2}, "srj")
    findings = bnfit.check(bnfit.fit(network, data, prior=1), precision=0.1)
    support = findings.nodes["j"]
    counts = (
        support.unseen_rows,
        support.rows_under_5,
        support.rows_under_20,
        support.rows_under_100,
    )
    assert (support.smallest_row, *counts) == (0, 1, 2, 3, 4)
    assert support.prior_share == approx(np.mean([2 / 32, 2 / 8, 2 / 4, 1]))
    assert support.more_records == approx(38 * (1.96**2 * 5 / 36 / 0.01 / 2 - 1), abs=1)
    assert findings[0].node == "j"
    assert "s=y, r=y" in kinds(findings)["unseen-rows"].message
    assert all(finding.remedy for finding in findings)
    assert json.loads(findings.to_json())["findings"][0]["message"] == findings[0].message


@pytest.mark.parametrize(("parents", "needed"), [(2, (20, 400)), (10, (5_120, 102_400))])
def test_records_needed(parents, needed):
    names = [f"p{number}" for number in range(parents)]
    model = bnfit.fit([(name, "y") for name in names], dict.fromkeys([*names, "y"], (0, 1)))
    support = bnfit.check(model).nodes["y"]
    assert (support.records_for_5_a_row, support.records_for_100_a_row) == needed


def test_plenty_of_good_records_raise_no_alarm(commute):
    frame = commute.sample(50_000, gaps=0.1)
    findings = bnfit.check(bnfit.fit(commute, frame), frame)
    assert set(kinds(findings)) == {"held-out", "gaps-untestable"}
    assert {finding.severity for finding in findings} == {"low"}
    assert findings.measures["log_likelihood"]["gap"] == approx(0, abs=0.002)


def test_too_few_records_raise_every_alarm():
    rng = np.random.default_rng(0)
    data = {name: rng.integers(0, 3, 60) for name in "abcy"}
    found = kinds(bnfit.check(bnfit.fit("a, b, c -> y", data, prior=0.05), data))
    assert {"unstable", "prior-sensitive", "thin-rows"} <= set(found)
    assert found["held-out"].severity == "high"
    findings = bnfit.check(bnfit.fit("a, b, c -> y", data, prior=None), data)
    assert json.loads(findings.to_json())["measures"]["log_likelihood"]["held_out"] is None


def test_other_records_are_a_held_out_set(commute):
    model, other = bnfit.fit(commute, commute.sample(100)), commute.sample(100, seed=1)
    scores = bnfit.check(model, other).measures["log_likelihood"]
    assert scores["held_out"] == approx(model.log_likelihood(other).mean())


@pytest.mark.parametrize(
    ("children", "classes", "determined"),
    [("ab", 2, "5 free parameters.*only 3"), ("abc", 2, None), ("abcd", 3, "14 .*only 13")],
)
def test_identification(children, classes, determined):
    """Three classes over four binary items is the classic case that counting alone misses."""
    network = bnfit.Network([("h", child) for child in children], {"h": bnfit.Latent(classes)})
    data = dict.fromkeys(children, (0, 1, 1))
    found = kinds(bnfit.check(fit_steps(network, data, restarts=1, max_iter=5)))
    assert ("not-identified" in found) == bool(determined)
    if determined:
        assert re.search(determined, found["not-identified"].message)


def test_restarts_that_disagree_and_no_convergence(data):
    network = bnfit.Network("c -> PURPOSE, ACCURACY, UNDERSTA, COOPERAT", {"c": bnfit.Latent(4)})
    model = bnfit.fit(network, data / "tables/gss82.csv", prior=None)
    assert "restarts-disagree" in kinds(bnfit.check(model))
    assert (
        bnfit.check(fit_steps(A_TO_B, records(FULL | {"?y": 9}), max_iter=1))[0].kind
        == "not-converged"
    )


@pytest.mark.parametrize(("missing", "severity"), [("em", "low"), ("drop", "high")])
def test_gaps_that_depend_on_another_column(commute, missing, severity):
    frame = commute.sample(2_000, gaps={"storm": 0.1, "jam": 0.2})
    hide = (frame["late"] == "yes") & (pl.Series(range(2_000)) % 2 == 0)
    frame = frame.with_columns(pl.when(~hide).then("storm"))
    findings = bnfit.check(bnfit.fit(commute, frame, missing=missing), frame)
    (finding,) = [each for each in findings if each.kind == "gaps-depend"]
    assert (finding.node, finding.severity) == ("storm", severity)
    assert "depends on late" in finding.message
    assert "cannot be tested" in kinds(findings)["gaps-untestable"].message


def test_compare_networks(commute):
    frame = commute.sample(1_000)
    networks = {"none": "storm; roadwork; jam; late; alert", "true": commute}
    table = bnfit.compare(networks, frame, prior=["laplace", 500])
    assert table.select("network", "prior").row(0) == ("true", "laplace")
    assert table["difference"][1] < -3 * table["standard_error"][1] < 0
    log_likelihood = bnfit.fit(commute, frame, prior=None).trace.log_likelihood
    criteria = [10, 20 - 2 * log_likelihood, 10 * np.log(1_000) - 2 * log_likelihood]
    assert table.select("parameters", "aic", "bic").row(0) == approx(criteria)
    with pytest.raises(bnfit.BnfitError, match="differ in 'jam'"):
        bnfit.compare({"one": "storm", "two": "storm -> jam"}, frame)


def test_compare_with_a_fold_a_record_is_leave_one_out():
    table = bnfit.compare("x", {"x": list("hhhttttttt")}, prior=1, folds=10)
    assert table["held_out"][0] == approx(0.3 * np.log(3 / 11) + 0.7 * np.log(7 / 11))


def test_compare_treatments_on_a_frequency_table():
    table = [{"A": a, "B": b, "n": 10 * count} for (a, b), count in (FULL | {"?y": 40}).items()]
    ranked = bnfit.compare(A_TO_B, table, weights="n", missing=["drop", "mode", "em"])
    assert ranked["missing"][0] == "em"


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_a_learning_curve(commute, gaps):
    frame = commute.sample(2_000, gaps={"jam": gaps})
    curve = bnfit.learning_curve(commute, frame, "late", "yes", {"jam": "yes"}, points=5, prior=1)
    assert curve["records"].to_list() == [1, 7, 45, 299, 2_000]
    assert (curve["high"] - curve["low"]).tail(4).is_sorted(descending=True)
    assert curve["estimate"][3] == approx(
        bnfit.fit(commute, frame[:299], prior=1)["late"].probs[1, 1]
    )
    assert curve["low"][-1] < 0.5 < curve["high"][-1]


def test_a_family_that_is_never_seen_whole_is_not_called_sure():
    data = {"a": ["n", "y", None, None], "b": [None, None, "n", "y"], "n": [1_000] * 4}
    model = bnfit.fit("a -> b", data, weights="n")
    assert (bnfit.check(model)[0].kind, model["b"].prior.kind) == ("seldom-whole", "weak")


def test_causes_that_always_occur_together_are_named():
    rng = np.random.default_rng(0)
    a, c = rng.integers(2, size=(2, 500))
    data = {"a": a, "b": a, "c": c, "y": (a | c) * rng.integers(2, size=500)}
    model = bnfit.fit(bnfit.Network("a, b, c -> y", {"y": bnfit.NoisyOr()}), data)
    assert "'a' and 'b' nearly always occur together" in bnfit.check(model)[0].message


def test_one_sequence_is_checked_as_far_as_it_can_be():
    data = {"time": range(200), "u": np.random.default_rng(0).integers(2, size=200)}
    findings = bnfit.check(bnfit.fit("u[t-1] -> u", data, time="time"), data)
    assert "prior_sensitivity" in findings.measures
    assert "splits-unchecked" in [each.kind for each in findings]
    assert "more sequences" in next(each.remedy for each in findings if each.node == "u[0]")
