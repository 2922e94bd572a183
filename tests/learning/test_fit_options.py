import io
import sys

import numpy as np
import pytest

import bnfit
from bnfit.learning import progress
from tests.helpers import A_TO_B, FULL, assert_same_tables, fit_steps, records

GAPPY = records(FULL | {"?y": 40})
CERTAIN = bnfit.Model.from_tables(A_TO_B, {"A": [0.5, 0.5], "B": [[1, 0], [1, 0]]})


def test_frozen_tables_are_matched_by_name_and_kept(commute):
    flipped = dict.fromkeys(commute, ("yes", "no"))
    network = bnfit.Network("roadwork -> jam -> late; storm -> jam; storm -> alert", flipped)
    model = bnfit.fit(network, commute.sample(300, gaps=0.2), start=commute, frozen=["jam"])
    assert (model["jam"].probs == np.flip(commute["jam"].probs.transpose(1, 0, 2))).all()
    assert (model["late"].probs != np.flip(commute["late"].probs)).all()


@pytest.mark.parametrize(("row", "cause"), [("ny", "given A=n"), ("?y", "given the other")])
def test_a_record_that_frozen_tables_rule_out(row, cause):
    with pytest.raises(bnfit.BnfitError, match=f"row 3 is impossible.*B=y has .* 0 {cause}"):
        bnfit.fit(A_TO_B, records({"nn": 2, row: 1}), start=CERTAIN, frozen="B")


def test_a_zero_in_a_free_start_rules_nothing_out():
    model = bnfit.fit(A_TO_B, GAPPY, start=CERTAIN, prior=None)
    assert model["A"].probs[1] == pytest.approx(0.44, abs=1e-3)


def test_a_known_node_can_be_hidden(commute):
    frame = commute.sample(5_000)
    options = {"latent": ["storm"], "start": commute, "prior": None}
    model = bnfit.fit(commute, frame, **options)
    assert_same_tables(model, bnfit.fit(commute, frame.drop("storm"), **options))
    assert "storm (its column was ignored)" in model.summary()
    assert model.trace.restarts == ()
    hidden = model.log_likelihood(frame, latent=["storm"])
    assert hidden.sum() == pytest.approx(model.trace.log_likelihood)


def test_restarts_are_seeded_and_traced(commute):
    frame = commute.sample(500)
    first, again, other = (
        fit_steps(commute, frame, latent="jam", restarts=6, seed=seed, prior=1)
        for seed in (1, 1, 2)
    )
    assert first.trace == again.trace != other.trace
    assert len(first.trace.restarts) == 6
    assert first.trace.objective[-1] == max(each.objective[-1] for each in first.trace.restarts)


def test_the_objective_is_the_log_likelihood_plus_the_prior():
    model = bnfit.fit(A_TO_B, GAPPY, prior=3, estimate="mode")
    log_prior = sum(2 * np.log(model[node].probs).sum() for node in model)
    assert model.trace.objective[-1] == pytest.approx(model.log_likelihood(GAPPY).sum() + log_prior)


def test_acceleration_saves_most_steps(commute):
    frame = commute.sample(2_000, gaps=0.75)
    fast = bnfit.fit(commute, frame, prior=1)
    plain = fit_steps(commute, frame, prior=1, max_iter=1)
    for _ in range(2 * fast.trace.iterations):
        plain = fit_steps(commute, frame, prior=1, max_iter=1, start=plain)
    assert plain.trace.objective[-1] < fast.trace.objective[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "laplase"}, "mean 'laplace'"),
        ({"prior": -1}, "at least 0"),
        ({"prior": True}, "number"),
        ({"prior": "jeffreys", "estimate": "mode"}, "no mode"),
        ({"estimate": "map"}, "'mean', 'mode'"),
        ({"missing": "EM "}, "'em', 'drop'"),
        ({"unknown": "skip"}, "'error', 'missing'"),
        ({"weights": [1, 2]}, "name of a column"),
        ({"weights": "A"}, "both a node and the weights"),
        ({"frozen": ["A"]}, "give a start"),
        ({"start": "model.json"}, "must be a Model"),
        ({"start": bnfit.Model.from_tables("B", {"B": [1, 0]})}, "parents"),
        ({"start": bnfit.Model.from_tables("A", {"A": [1, 0]})}, "states"),
        ({"latent": ["C"]}, "no node 'C'"),
        ({"latent": ["A"], "missing": "drop"}, "cannot learn the latent"),
        ({"latent": ["A", "B"]}, "nothing to learn"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": float("nan")}, "tol"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.fit(A_TO_B, GAPPY, **options)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_in_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_CELLS_WORTH_A_WORD", 1)
    bnfit.fit(A_TO_B, GAPPY)
    shown = [text in screen.getvalue() for text in ("table cells", "EM step", "gain")]
    assert shown == [is_terminal] * 3


def test_a_zero_in_a_start_does_not_trap_em():
    old = bnfit.fit(A_TO_B, records({"nn": 30, "ny": 10, "yn": 5}), prior=None)
    data = records({"nn": 30, "ny": 10, "yn": 5, "?y": 400, "y?": 400})
    assert_same_tables(*(bnfit.fit(A_TO_B, data, prior=None, start=s) for s in (old, None)), 1e-3)


def test_a_node_that_is_almost_never_seen_is_not_left_at_a_saddle():
    data = records({"?yyy": 40, "?nnn": 40, "?nyn": 5, "annn": 1, "bnnn": 1}, "HXYZ")
    model = bnfit.fit("H -> X, Y, Z", data, prior=None)
    assert np.ptp(model["X"].probs[:, 0]) > 0.9


@pytest.mark.parametrize(
    ("weights", "start"), [([1, 0], None), ([1, 1], bnfit.Model.from_tables("x", {"x": [1]}))]
)
def test_a_node_that_no_record_shows(weights, start):
    data = {"x": [0, 0], "y": [None, None if start else "a"], "w": weights}
    with pytest.raises(bnfit.BnfitError, match="'y' is never observed"):
        bnfit.fit(bnfit.Network("x -> y", {"y": ["a"]}), data, weights="w", start=start)
