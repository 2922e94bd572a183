"""Every way into the learner has the checks and the warnings of `fit`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bnfit
from bnfit import Binned, BnfitError, ConvergenceWarning, Expert, Kde, Network
from tests.reporting.test_report import written  # noqa: F401 (a fixture)


@pytest.fixture
def holed(commute):
    return commute.sample(200, gaps=0.3)


@pytest.mark.parametrize(
    "call",
    [
        bnfit.fit,
        bnfit.compare,
        lambda *given, **options: bnfit.learning_curve(*given, "storm", "yes", points=2, **options),
    ],
    ids=["fit", "compare", "learning_curve"],
)
def test_a_fit_that_is_cut_short_warns_at_the_callers_line(call, commute, holed):
    with pytest.warns(ConvergenceWarning) as caught:
        call(commute.network, holed, max_iter=1)
    assert "max_iter=1" in str(caught[0].message)
    assert {each.filename for each in caught} == {__file__}


def test_models_of_one_graph_are_not_called_equal(commute, holed):
    learned = bnfit.fit("roadwork, storm -> jam -> late; storm -> alert", holed)
    for models in {"expert": commute, "learned": learned}, [commute, learned]:
        with pytest.raises(BnfitError, match="one graph.*log_likelihood"):
            bnfit.compare(models, holed)
    other = bnfit.fit("roadwork; storm -> jam -> late; storm -> alert", holed)
    assert bnfit.compare([commute, other], holed)["parameters"].sort().to_list() == [8, 10]


def test_compare_names_the_prior_that_a_network_brings(commute, holed):
    assert bnfit.compare(commute.network.with_prior("laplace"), holed)["prior"][0] == "laplace"


def test_bins_of_one_name_and_other_edges_are_refused():
    def binned(*edges):
        return Network("x -> y", {"x": Binned(edges).named(["low", "high"]), "y": [0, 1]})

    data = {"x": [1.5, 2.5, 7.5], "y": [0, 1, 1]}
    model = bnfit.fit(binned(0, 2, 9), data)
    for options in {"prior": Expert(model, 5)}, {"start": model, "frozen": ["y"]}:
        with pytest.raises(BnfitError, match="cut at 5.0 in the network, but at 2.0"):
            bnfit.fit(binned(0, 5, 9), data, **options)
        assert bnfit.fit(binned(None, 2, None), data, **options)["x"].counts.tolist() == [1, 2]


def test_a_report_reads_its_records_once(commute, holed, written):  # noqa: F811
    model = bnfit.fit(commute.network, holed)
    assert written(model, holed.iter_slices(50), draws=32)[1] == written(model, holed, draws=32)[1]


def test_a_posterior_takes_batches_with_weights_and_without(commute, holed):
    first, second = holed[:100].with_columns(n=2), holed[100:]
    model = bnfit.update(bnfit.fit(commute.network, first, weights="n", prior=1), second)
    both = pl.concat([first, second.with_columns(n=1)])
    found, expected = (bnfit.posterior(model, at).mean("jam") for at in ([first, second], both))
    assert_allclose(found, expected)


def test_a_model_cannot_be_changed_through_its_parts():
    data = {"g": [*"aabb"], "h": [*"abab"], "x": [0.5, 1.5, 4.5, 5.5], "y": [1.5, 0.5, 3.5, 4.0]}
    model = bnfit.fit(Network("g -> h, x, y", {"y": Kde(1.0)}), data)
    for array in model["h"].prior.pseudo_counts, model["x"].prior.moments, model["x"].prior.freedom:
        with pytest.raises(ValueError, match="read-only"):
            np.copyto(array, 9.0)
    with pytest.raises(AttributeError):
        model["y"].density({"g": "a"}).bandwidth = 9.0


def test_an_update_does_not_pool_inferred_states_that_differ_in_case():
    model = bnfit.fit("v", {"v": ["AA", "Bb"]})
    with pytest.raises(BnfitError, match="'aa', and earlier records held 'AA'"):
        bnfit.update(model, {"v": ["aa", "Bb"]}, unknown="add")
    declared = bnfit.fit(Network("v", {"v": ["AA", "Bb"]}), {"v": ["AA", "Bb"]})
    assert bnfit.update(declared, {"v": ["aa", "Bb"]})["v"].counts.tolist() == [2, 2]
