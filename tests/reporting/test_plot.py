"""The Altair charts, run by Vega itself."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import vl_convert
from numpy.testing import assert_allclose
from scipy import stats

import bnfit
from bnfit import BnfitError, plot

ODD = "</script><b>'\"\\${x}"


def texts(chart):
    picture = ElementTree.fromstring(
        vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])
    )
    return ["".join(each.itertext()) for each in picture.findall(".//{*}text")]


def figures(chart, start):
    line = next(each for each in texts(chart) if each.startswith(start))
    return [float(each) for each in re.findall(r"\d+\.?\d*", line.removeprefix(start))]


def rows(chart):
    (values,) = chart.to_dict()["datasets"].values()
    return json.loads(values)


@pytest.mark.parametrize(
    ("counts", "prior"),
    [((3, 7), (1, 1)), ((0, 0), (0.5, 0.5)), ((0, 2), (0.02, 0.3)), ((6e6, 3e6), (0, 0))],
)
def test_the_explorers_interval_is_the_betas(counts, prior):
    chart = plot.prior_and_posterior(counts=counts, pseudo_counts=prior)
    wanted = stats.beta(*np.add(counts, prior)).interval(0.95)
    assert_allclose(figures(chart, "95% interval"), wanted, atol=6e-4)


def test_the_bandwidth_explorer_reflects_at_a_bound():
    density = bnfit.kde(np.random.default_rng(0).exponential(size=2000), 0.3, bounds=(0, None))
    assert_allclose(figures(plot.bandwidth(density), "Peak"), [density.pdf(0), 0], rtol=0.01)


def test_names_are_text_in_every_chart():
    rng = np.random.default_rng(0)
    data = {
        ODD: rng.choice([ODD, "constructor", None], 80).tolist(),
        "b": rng.choice([ODD, "__proto__"], 80).tolist(),
        "x": rng.normal(size=80),
    }
    network = bnfit.Network([(ODD, "b"), (ODD, "x")], {"x": bnfit.Kde()})
    model = bnfit.fit(network, data)
    for chart, wanted in [
        (plot.table(model, "b", data), {f"P(b | {ODD})", ODD, "constructor", "__proto__"}),
        (plot.density(model, "x"), {f"{ODD}=constructor"}),
        (plot.gaps(model, data), {ODD}),
        (
            plot.prior_and_posterior(model, ODD, ODD),
            {f"Prior (dashed) and posterior of {ODD}={ODD}"},
        ),
    ]:
        assert wanted <= set(texts(chart))
        assert "<b>" not in chart.to_html()


def test_charts_hold_the_librarys_numbers(commute):
    data = commute.sample(200)
    model = bnfit.fit(commute, data, prior="laplace")
    _, high = bnfit.posterior(model).interval("late", 0.8)
    assert_allclose([row["high"] for row in rows(plot.table(model, "late", level=0.8))], high, 1e-6)
    chart = plot.prior_and_posterior(model, "late", "yes", {"jam": "yes"})
    assert_allclose(figures(chart, "Posterior mean"), model["late"].probs[1, 1], atol=5e-5)
    assert "0.0" in texts(plot.table(commute, "jam"))

    curve = bnfit.learning_curve(commute, data, "late", "yes", {"jam": "yes"}, points=4)
    assert {"with the prior", "maximum likelihood"} <= set(texts(plot.learning_curve(curve)))
    compared = bnfit.compare(commute, commute.sample(60, gaps=0.2), missing=["em", "drop"], folds=2)
    chart = plot.comparison(compared)
    assert [row["difference"] for row in rows(chart)] == compared["difference"].to_list()
    assert {"em", "drop"} <= set(texts(chart))

    classes = bnfit.Network("k -> jam, late, storm, alert", {"k": bnfit.Latent(2)})
    latent = bnfit.fit(classes, data, restarts=3)
    assert "reached the best" in texts(plot.trace(latent))
    steps = sorted(len(each.objective) for each in latent.trace.restarts)
    assert sorted(row["step"][-1] for row in rows(plot.trace(latent))) == steps


def test_a_gaussians_curve_is_its_density():
    model = bnfit.fit("x", {"x": [1.5, 2.5, 6.5]})
    (curve,) = rows(plot.density(model, "x"))
    places = np.linspace(curve["low"], curve["high"], len(curve["density"]))
    assert_allclose(curve["density"], model["x"].pdf(places), rtol=6e-3)
    with pytest.raises(BnfitError, match="Use plot.density"):
        plot.table(model, "x")
    with pytest.raises(BnfitError, match="takes a kernel density"):
        plot.bandwidth(model["x"])
