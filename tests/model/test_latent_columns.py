"""A node that was latent in the fit needs no column later, but a value that is shown counts."""

import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bnfit
from bnfit import Expert, Latent, Network


@pytest.fixture
def model(commute):
    days = commute.sample(300).drop("storm")
    return bnfit.fit(commute, days, latent=["storm"], prior=Expert(commute, 50))


@pytest.mark.parametrize("ending", ["json", "bif"])
def test_a_shown_value_counts_as_it_does_in_a_query(model, tmp_path, ending):
    bnfit.save(model, tmp_path / f"model.{ending}")
    day = {"storm": "yes", "roadwork": "no", "jam": None, "late": None, "alert": None}
    without = {node: value for node, value in day.items() if node != "storm"}
    for each in model, bnfit.load(tmp_path / f"model.{ending}"):
        for reading in {}, {"latent": []}:
            found = each.predict([day], "alert", **reading)["yes"][0]
            assert found == approx(each.query("alert", day)["yes"])
        assert each.impute([day])[0]["alert"] == "yes"
        unknown = each.query("alert", without)["yes"]
        assert each.predict([without], "alert")["yes"][0] == approx(unknown)
        assert each.predict([day], "alert", latent=["storm"])["yes"][0] == approx(unknown)


def test_the_chest_clinic_without_its_cancer_column(data):
    expert = bnfit.load(data / "formats" / "dne" / "chest_clinic.dne")
    cases = expert.sample(500).drop("Cancer")
    model = bnfit.fit(expert, cases, latent=["Cancer"], prior=Expert(expert, 100))
    record = dict.fromkeys(model) | {"Cancer": "present"}
    assert model.predict([record], "XRay")["abnormal"][0] == approx(0.98, abs=0.02)
    assert model.log_likelihood(model.impute([record]))[0] > -10


def test_an_update_learns_from_it_and_the_posterior_takes_both_batches(commute, model):
    first, second = commute.sample(300).drop("storm"), commute.sample(200, seed=1)
    updated = bnfit.update(model, second)
    shown = (second["storm"] == "yes").sum()
    assert (updated["storm"].counts - model["storm"].counts)[1] == approx(shown)
    assert "observed in an update" in updated.summary()
    assert bnfit.posterior(updated, [first, second], draws=200).mean("storm")[1] == approx(
        0.1, abs=0.05
    )
    assert bnfit.update(updated, first).trace.records == 800


def test_numbered_classes_are_the_fits_own():
    network = Network("kind -> a, b, c", {"kind": Latent(2)})
    rows = pl.DataFrame({name: [0, 1, 1, 0] for name in ("kind", "a", "b", "c")})
    model = bnfit.fit(network, rows, restarts=2)
    assert_allclose(model.log_likelihood(rows), model.log_likelihood(rows.drop("kind")))
