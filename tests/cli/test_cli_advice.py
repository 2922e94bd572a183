import json
import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import bnfit


def advised(option, message):
    """As a user would copy it."""
    return re.search(rf"{option} (?:'[^']*'|\"'\"|[^\s,])+", message)[0].rstrip(".")


@pytest.mark.parametrize("name", ["age", "mother's age", "a, b", "time=5", "max_iter"])
def test_a_family_can_be_declared_as_advised(run, name):
    pl.DataFrame({name: range(0, 300, 7)}).write_csv("ages.csv")
    line = f"fit {shlex.quote(json.dumps(name))} ages.csv"
    error = run(line, 2)
    assert f"Column {name!r} holds" in error
    run(f"{line} {advised('--family', error)} -o m.json")
    assert bnfit.load("m.json").network.continuous == (name,)


def test_states_and_paths_stay_as_they_are(run):
    Path("time=3").mkdir()
    Path("time=3/max_iter.csv").write_text("jam\nno\nuse prior='x' start= now\n")
    error = run("fit jam time=3/max_iter.csv --states jam=no,yes", 2)
    assert "\"use prior='x' start= now\" in line 3 of time=3/max_iter.csv" in error


def test_an_option_of_another_command_is_said_to_be_so(run):
    Path("m.csv").write_text("x\n1.5\n2.5\n4.1\n")
    Path("odd.csv").write_text("x\n1.5\nlow\n")
    run("fit x m.csv -o m.json")
    Path("other.csv").write_text("y\n1.5\n")
    assert "Give --latent to 'bnfit fit'." in run("check m.json other.csv", 2)
    assert "bnfit fit" not in run("fit x odd.csv --family x=gaussian", 2)


def test_remedies_name_options(run):
    line = "fit 'h -> late, jam' mornings.csv --latent h=3 --restarts 1 -o h.json"
    with pytest.warns(bnfit.ConvergenceWarning):
        run(f"{line} --max-iter 1")
    remedies = " ".join(at["remedy"] for at in json.loads(run("check h.json --json"))["findings"])
    assert "Raise --max-iter, or go on from this model with --start." in remedies
    assert not re.search(r"\w=|Expert|posterior\(", remedies + run("check h.json --all"))
    assert "data=" not in run("show h.json")


def test_priors_are_listed_as_they_are_typed(run):
    error = run("fit jam mornings.csv --prior flat", 2)
    assert "bdeu:ESS, --expert MODEL --strength N" in error


def test_compare_takes_the_options_that_its_warnings_name(run):
    line = "compare 'h -> storm, alert, jam' mornings.csv --latent h=2 --folds 2 --json"
    (row,) = json.loads(run(f"{line} --restarts 1 --max-iter 5000 --approximate"))
    network = bnfit.Network("h -> storm, alert, jam", {"h": bnfit.Latent(2)})
    options = {"restarts": 1, "max_iter": 5000, "approximate": True}
    assert [row] == bnfit.compare({"h=2": network}, "mornings.csv", folds=2, **options).to_dicts()


def test_impute_does_not_advise_hundreds_of_copies(run):
    run("fit 'h -> late, jam' mornings.csv --latent h=3 --restarts 1 -o h.json")
    with pytest.warns(bnfit.ConvergenceWarning, match="chains disagree") as caught:
        run("impute h.json mornings.csv --draws 2")
    assert "draws" not in str(caught[0].message)
