"""`update` and `merge`, for every family."""

import json
import subprocess
import sys
import threading

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bnfit
from bnfit import BDeu, Binned, BnfitError, Categorical, Expert, Kde, Latent, Network
from tests.families.test_measurements import TRUTH
from tests.families.test_tables import CASES, network_of, random_model
from tests.helpers import A_TO_B, FULL, assert_same_tables, records

MIXED = "a -> b; a, b -> x; b, x -> y"
OTHERS = {
    "pooled": Network("a, b, c -> y", {"y": Categorical(tie_rows={"under": 25})}),
    "gaussian": Network(MIXED),
    "kde": Network(MIXED, {"x": Kde()}),
    "binned": Network(MIXED, {"x": Binned([-9, 0, 2, 9])}),
}


def case(name, count, gaps=0.0):
    if name in CASES or name == "pooled":
        truth = random_model(network_of("plain" if name == "pooled" else name), 0)
    else:
        y = {"intercept": [1, -1], "coefficients": [0.5], "variance": 1}
        truth = bnfit.Model.from_tables(MIXED, TRUTH | {"y": y})
    return OTHERS.get(name, truth.network), truth.sample(count, gaps=gaps)


def assert_alike(found, expected, frame, atol=1e-8):
    assert_allclose(found.log_likelihood(frame), expected.log_likelihood(frame), rtol=0, atol=atol)
    assert found.trace.records == approx(expected.trace.records)
    assert found.trace.log_likelihood == approx(expected.trace.log_likelihood, abs=100 * atol)


@pytest.mark.parametrize("prior", ["auto", BDeu(3)])
@pytest.mark.parametrize("name", [*CASES, *OTHERS])
def test_updates_and_merges_equal_one_fit(name, prior, tmp_path):
    network, frame = case(name, 300)
    whole, parts = (
        bnfit.fit(network, frame, prior=prior),
        [frame[:100], frame[100:101], frame[101:]],
    )
    bnfit.save(bnfit.fit(network, parts[0], prior=prior), path := tmp_path / "model.json")
    for part in parts[1:]:
        bnfit.update(path, part)
    assert_alike(updated := bnfit.load(path), whole, frame, 1e-6)
    assert updated.history.census == whole.history.census
    assert updated.history.inexact == whole.history.inexact
    sites = [bnfit.fit(network, part, prior=prior) for part in (frame[:150], frame[150:])]
    assert_alike(bnfit.merge(sites), whole, frame, 1e-6)


@pytest.mark.parametrize("name", ["plain", "groups", "noisy-OR", "noisy-MAX", *OTHERS])
def test_with_gaps_an_update_comes_near_one_fit(name):
    network, frame = case(name, 6_000, dict.fromkeys("aby", 0.2))
    first, whole = bnfit.fit(network, frame[:3_000]), bnfit.fit(network, frame)
    updated = bnfit.update(first, frame[3_000:])
    lost = [whole.trace.log_likelihood - at.log_likelihood(frame).sum() for at in (first, updated)]
    assert lost[1] < 0.35 * lost[0]
    assert updated.trace.log_likelihood == approx(whole.trace.log_likelihood, rel=3e-4)


@pytest.mark.parametrize("name", ["plain", "noisy-OR", "gaussian", "binned"])
def test_fading_equals_weights(name):
    network, frame = case(name, 400)
    faded = bnfit.update(bnfit.fit(network, frame[:200]), frame[200:], fading=0.25)
    weighted = frame.with_columns(n=pl.Series([0.25] * 200 + [1.0] * 200))
    assert_alike(faded, bnfit.fit(network, weighted, weights="n"), frame, 1e-6)
    anew = bnfit.update(faded, frame[:200], fading=0)
    assert_alike(anew, bnfit.fit(network, frame[:200]), frame, 1e-6)


def test_the_known_answers():
    model = bnfit.update(bnfit.fit(A_TO_B, records(FULL), prior=None), records({"yn": 20}))
    assert model["B"].probs[1, 1] == 0.375
    network = Network("Z -> C; A -> C", dict.fromkeys("ZAC", ("n", "y")))
    before = bnfit.fit(network, records({"nny": 3, "nyn": 2, "yny": 1, "yyn": 4}, "ZAC"), prior=1)
    after = bnfit.update(before, [{"A": "n", "C": "n", "Z": "y"}])
    assert (after["C"].probs != before["C"].probs).any(axis=-1).tolist() == [[0, 0], [1, 0]]


def test_what_was_learned_once_stays():
    network, frame = case("gaussian", 300)
    first = bnfit.fit(Network(MIXED, {"x": Binned(3)}), frame[:100], prior="cv")
    updated = bnfit.update(first, frame[100:].with_columns(pl.col("x") + 50))
    assert updated.network == first.network
    assert updated["x"].counts[..., -1].sum() == first["x"].counts[..., -1].sum() + 200
    assert (updated["b"].prior.kind, updated["b"].prior.strength) == (
        "cv",
        first["b"].prior.strength,
    )
    expert = Expert(bnfit.fit(network, frame[:30]), 20)
    updated = bnfit.update(bnfit.fit(network, frame[:100], prior=expert), frame[100:])
    assert_alike(updated, bnfit.fit(network, frame, prior=expert), frame)


def test_frozen_and_latent_nodes_carry_on():
    network = Network("k -> a, b, c", {"k": Latent(2)})
    rows = [[0.9, 0.1], [0.2, 0.8]]
    truth = bnfit.Model.from_tables(network, {"k": [0.7, 0.3]} | dict.fromkeys("abc", rows))
    frame = truth.sample(6_000).drop("k")
    first = bnfit.fit(network, frame[:1_000], start=truth, frozen="c")
    updated = bnfit.update(first, frame[1_000:])
    assert_same_tables(updated, truth, atol=0.02)
    assert updated["c"].probs.tolist() == rows
    with pytest.raises(BnfitError, match="classes were learned apart"):
        bnfit.merge([first, updated])


@pytest.mark.parametrize("prior", ["auto", "perks", None])
@pytest.mark.parametrize("family", [None, Kde()])
def test_a_new_state_is_an_error_until_it_is_allowed(prior, family):
    x = np.random.default_rng(0).normal(size=60)
    frame = pl.DataFrame({"g": [*"bc" * 15, *"abc" * 10], "d": [*"xyy" * 19, *"zzz"], "x": x})
    network = Network("g -> d, x", {"x": family})
    first = bnfit.fit(network, frame[:30], prior=prior)
    with pytest.raises(BnfitError, match="'a' in row 1.*unknown='add'"):
        bnfit.update(first, frame[30:])
    whole = bnfit.fit(network, frame, prior=prior)
    later = bnfit.fit(network, frame[30:], prior=prior)
    for found in bnfit.update(first, frame[30:], unknown="add"), bnfit.merge([first, later]):
        assert found.network == whole.network
        assert_alike(found, whole, frame)
    assert bnfit.update(first, frame[30:], unknown="missing").network == first.network


@pytest.mark.parametrize(
    "family",
    [
        Categorical(tie_rows=[{"a": "no"}]),
        Categorical(tie_rows="exchangeable"),
        Categorical(tie_rows="channel"),
        Categorical(tie_rows="symmetric"),
        bnfit.NoisyOr(),
    ],
    ids=str,
)
def test_compact_tables_gain_states(family):
    rng, is_noisy = np.random.default_rng(0), isinstance(family, bnfit.NoisyOr)
    early, late = ["no", "some"], ["no", "some", "much"]  # the new state sorts first
    frame = pl.DataFrame({at: [*rng.choice(early, 40), *rng.choice(late, 60)] for at in "aby"})
    frame = frame.with_columns(pl.col("y").replace("much", "some" if is_noisy else "much"))
    has_one_parent = not is_noisy and family.tie_rows in ("channel", "symmetric")
    network = Network("a -> y" if has_one_parent else "a, b -> y", {"y": family})
    first, later, whole = (
        bnfit.fit(network, part, prior="laplace") for part in (frame[:40], frame[40:], frame)
    )
    for found in bnfit.update(first, frame[40:], unknown="add"), bnfit.merge([first, later]):
        assert_alike(found, whole, frame, 1e-4 if is_noisy else 1e-8)  # EM stops at its `tol`


def test_pooled_counts_are_never_parted():
    swap = Network("p -> c", {"c": Categorical(tie_rows={"relabel": {"x": "y", "y": "x"}})})
    first = bnfit.fit(swap, {"p": [*"xxxy"], "c": [*"xxxy"]})
    with pytest.raises(BnfitError, match="part cells whose counts were pooled"):
        bnfit.update(first, {"p": [*"xy"], "c": [*"zz"]}, unknown="add")
    group = {"c": Categorical(tie_rows=[["x,y", "y,y"]])}
    rows = dict.fromkeys("pqc", ("x", "y"))
    with pytest.raises(BnfitError, match="part cells whose counts were pooled"):
        bnfit.merge([bnfit.fit(Network(at, group), rows) for at in ("p, q -> c", "q, p -> c")])


def test_a_new_level_of_a_noisy_node_has_no_rank():
    first = bnfit.fit(
        Network("a -> y", {"y": bnfit.NoisyMax(["0", "1"])}), {"a": [0, 1], "y": [0, 1]}
    )
    with pytest.raises(BnfitError, match="where a new one ranks"):
        bnfit.update(first, {"a": [1], "y": [2]}, unknown="add")


def test_sites_are_matched_by_name():
    network, frame = case("gaussian", 200)
    other = Network("b, a -> x; x, b -> y; a -> b", {"a": ["1", "0"], "b": ["1", "0"]})
    sites = bnfit.fit(network, frame[:80]), bnfit.fit(other, frame[80:])
    assert_alike(bnfit.merge(sites), bnfit.fit(network, frame), frame)
    for odd, message in [
        (bnfit.fit("a -> b -> x -> y", frame), "parents of 'x'"),
        (bnfit.fit(network, frame, prior="laplace"), "prior of 'a'.*prior="),
        (bnfit.fit(OTHERS["binned"], frame), "family of 'x'"),
        (bnfit.Model.from_tables("a", {"a": [1, 0]}), "Expert"),
    ]:
        with pytest.raises(BnfitError, match=message):
            bnfit.merge([sites[0], odd])


def test_sequences_are_updated():
    network = bnfit.DynamicNetwork("x[t-1] -> x")
    truth = bnfit.Model.from_tables(network, {"x[0]": [0.5, 0.5], "x": [[0.9, 0.1], [0.3, 0.7]]})
    frame = truth.sample(20, length=10)
    updated = bnfit.update(bnfit.fit(network, frame[:100], time="time"), frame[100:])
    assert_alike(updated, bnfit.fit("x[t-1] -> x", frame, time="time"), frame)


def test_the_weights_column_carries_on_where_it_is_there():
    model = bnfit.fit("a", {"a": ["x", "y"], "n": [3, 1]}, weights="n")
    assert bnfit.update(model, {"a": ["y"], "n": [5]})["a"].counts.tolist() == [3, 6]
    assert bnfit.update(model, {"a": ["y"]})["a"].counts.tolist() == [3, 2]


def test_updates_of_one_file_at_once_lose_nothing(tmp_path):
    bnfit.save(bnfit.fit(A_TO_B, records(FULL)), path := tmp_path / "model.json")
    (link := tmp_path / "link.json").symlink_to(path)
    threads = [
        threading.Thread(target=bnfit.update, args=([path, link][at % 2], records({"nn": 2**at})))
        for at in range(8)
    ]
    for action in "start", "join":
        for thread in threads:
            getattr(thread, action)()
    assert bnfit.load(path)["B"].counts[0, 0] == 30 + 255


def test_an_update_killed_at_any_moment_leaves_a_whole_file(tmp_path):
    """A child dies at each call of the save in turn, until one gets through."""
    bnfit.save(bnfit.fit(A_TO_B, records(FULL)), path := tmp_path / "model.json")
    script = f"""
import os, signal, sys, bnfit, bnfit.utils.files, json
model = bnfit.update(bnfit.load({str(path)!r}), [dict(A="n", B="n")])
from bnfit.learning import updating
updating.fit_with = lambda *_, **__: model  # its threads would not survive a fork
for moment in range(10_000):
    if os.fork() == 0:
        left = [moment]
        def die(frame, event, _):
            if frame.f_code.co_filename == bnfit.utils.files.__file__ and event.startswith("c_"):
                left[0] -= 1
                if left[0] < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(die)
        bnfit.update({str(path)!r}, [])
        os._exit(0)
    status = os.wait()[1]
    print(json.load(open({str(path)!r}))["trace"]["records"], flush=True)
    if status == 0:
        break
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    seen = [*map(json.loads, printed.split())]
    assert len(seen) > 5
    assert (seen, set(seen)) == (sorted(seen), {60, 61})


def test_sites_may_spell_a_state_differently_but_not_ambiguously():
    def site(*values, **options):
        return bnfit.fit("v", {"v": values}, **options)

    declared = bnfit.fit(Network("v", {"v": ["no", "yes"]}), {"v": ["yes", "no"]})
    assert bnfit.merge([declared, site("Yes", "Yes")])["v"].counts.tolist() == [1, 3]
    start = bnfit.Model.from_tables("v", {"v": [0.5, 0.5]})
    for models, message in [
        ([site(True, False), site(0, 1)], "share no state"),
        ([site("AA", "Bb"), site("aa", "Bb")], "one state or two"),
        ([site("250.0", "a"), site("250.00", "a")], "one state or two"),
        ([site(0, 1, prior={"v": counts}) for counts in ([9, 1], [1, 9])], "prior of 'v'"),
        ([site(0, 1, start=at, frozen="v") for at in (start, site(0, 0, 1))], "frozen numbers"),
    ]:
        with pytest.raises(BnfitError, match=message):
            bnfit.merge(models)


def test_what_has_faded_is_let_go():
    rng, network = np.random.default_rng(0), Network("g -> x, y", {"x": Kde()})

    def batch(states):
        return {"g": [*states] * 100, "x": rng.normal(size=200), "y": rng.normal(size=200)}

    model, bandwidths = bnfit.fit(network, batch("ab"), prior=None), []
    for fading in [0.1] * 12 + [1e-30] * 12:
        model = bnfit.update(model, batch("bb"), fading)
        bandwidths.append(model["x"].bandwidth[1])
    assert min(bandwidths) > 0.2
    assert len(model["x"].densities[1].points) == 400
    assert model["y"].unseen.tolist() == model["x"].unseen.tolist() == [True, False]


def test_a_gaussian_model_may_start_from_no_records():
    _, frame = case("gaussian", 50)
    network = Network(MIXED, {"a": [0, 1], "b": [0, 1]} | dict.fromkeys("xy", bnfit.Gaussian()))
    model = bnfit.fit(network, [])
    for part in frame[:1], frame[1:2], frame[2:]:
        model = bnfit.update(model, part)
    assert_alike(model, bnfit.fit(network, frame), frame)
