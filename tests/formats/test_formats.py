import os

import numpy as np
import pytest

import bnfit
from tests.brute_force import random_model
from tests.conftest import ROOT
from tests.files import load_text
from tests.helpers import A_TO_B, FULL, assert_same_tables, records

AWKWARD = ["<5 yr", "5, or more", "naïve", 'a "b" \\', "//x", "table", "a)\n(b", "", "1e5"]


@pytest.mark.parametrize("name", ["m.json", "M.JSON.GZ"])
def test_round_trips_are_exact(tmp_path, name):
    awkward = bnfit.Network(
        [(AWKWARD[3], "variable"), ("/*", "variable")],
        {AWKWARD[3]: AWKWARD, "/*": bnfit.Latent(1)},
    )
    tables = {AWKWARD[3]: np.full(9, 1 / 9), "/*": [1], "variable": [[[3e-310, 1]]] * 9}
    models = [random_model(np.random.default_rng(seed)) for seed in range(20)]
    for model in *models, bnfit.Model.from_tables(awkward, tables):
        bnfit.save(model, tmp_path / name)
        loaded = bnfit.load(tmp_path / name)
        assert_same_tables(model, loaded)
        assert (loaded.network, loaded.network.nodes) == (model.network, model.network.nodes)


def test_the_model_file_keeps_statistics_prior_and_trace(tmp_path, commute):
    frame = commute.sample(200, gaps=0.1).with_columns(w=1.5)
    options = {"latent": "jam", "start": commute, "frozen": "late", "restarts": 2, "weights": "w"}
    model = bnfit.fit(commute, frame, prior=bnfit.BDeu(0.1), **options)
    bnfit.save(model, tmp_path / "m.json")
    loaded = bnfit.load(tmp_path / "m.json")
    assert (loaded.history, loaded.summary()) == (model.history, model.summary())
    for node in model:
        assert np.array_equal(loaded[node].counts, model[node].counts)
        assert np.array_equal(loaded[node].pseudo_counts, model[node].pseudo_counts)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, commute, monkeypatch):
    path = tmp_path / "m.json"
    path.write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(bnfit.BnfitError, match="No space left"):
        bnfit.save(commute, path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("m.json", "old")]


def test_saving_keeps_a_link_and_a_private_mode(tmp_path, commute):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.touch(0o600)
    link.symlink_to(target)
    bnfit.save(commute, link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert_same_tables(bnfit.load(target), commute)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 99', "Upgrade bnfit"),
        ("bnfit-model", "other", "not a bnfit model"),
        ('"counts": [40.0', '"counts": [-40.0', "counts of 'A'"),
        ('"counts": [40.0', '"counts": [1, 40.0', "3 numbers, not 2"),
        ('"census"', '"x"', "lacks 'census'"),
        ('"parents": []', '"parents": ["B"]', "cycle"),
        ("\n}", "", "not whole"),
    ],
)
def test_damaged_model_files(tmp_path, old, new, message):
    path = tmp_path / "m.json"
    bnfit.save(bnfit.fit(A_TO_B, records(FULL)), path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.load(path)


def test_the_toml_file(tmp_path):
    text = """
    edges = ["H -> A; lone", ["A", "B"]]
    prior = "bdeu(4)"
    [nodes]
    H = { latent = 3 }
    A = { states = ["n", "y"] }
    B = [1, 2]
    G = { latent = true, states = ["lo", "hi"] }
    """
    nodes = {"H": bnfit.Latent(3), "A": ["n", "y"], "B": [1, 2], "G": bnfit.Latent(["lo", "hi"])}
    assert load_text(tmp_path, "n.toml", text) == bnfit.Network("H -> A -> B; lone", nodes)


def test_the_toml_prior_holds_unless_overruled(tmp_path):
    network = load_text(tmp_path, "n.toml", 'edges = "A -> B"\nprior = "bdeu(4)"')
    assert bnfit.fit(network, records(FULL))["A"].probs[1] == 11 / 32
    assert bnfit.fit(network, records(FULL), prior=None)["A"].probs[1] == 1 / 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('edge = "a -> b"', "mean 'edges'"),
        ("edges = a -> b", "not valid TOML"),
        ('[nodes]\nedges = "a -> b"', "above"),
        ("[nodes]\na = { latent = true }", "Node 'a'"),
        ("[nodes]\na = { state = [1] }", "mean 'states'"),
        ("[nodes]\na = [[1], [2]]", "Node 'a'"),
        ("edges = [1]", "not an edge"),
    ],
)
def test_bad_toml(tmp_path, text, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        load_text(tmp_path, "n.toml", text)


def test_a_stored_model_of_every_family_keeps_opening():
    """The file is never written again: later versions must read it as it is."""
    model = bnfit.load(ROOT / "tests" / "stored" / "version-1" / "mixed.json")
    record = {"a": None, "b": 1, "or": 1, "pooled": 0, "t": 0}
    record |= {"x": None, "y": 0.5, "free": 1.5, "cut": 0.3}
    assert model.log_likelihood([record]) == pytest.approx([-7.031202300616993])
    assert bnfit.update(model, [record]).trace.records == 25
