"""The report in headless Chromium, with the network off."""

import re
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from pytest import approx

import bnfit
from bnfit import Network
from tests.helpers import records

ODD = "</script><b>"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a model's report, and in the end finds no complaint and no request."""
    page, troubles = browser.new_page(offline=True), []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on("request", lambda it: it.url.startswith("file:") or troubles.append(it.url))

    def open_report(model, data=None):
        page.goto(bnfit.report(model, tmp_path / "report.html", data, draws=100).as_uri())
        return page

    yield open_report
    page.close()
    assert troubles == []


def node(page, name):
    return page.locator("#graph").get_by_role("button", name=re.compile(f"^{re.escape(name)},"))


def slide(page, name, value):
    page.locator(f"#explorer input[name={name}]").fill(str(value))


def test_a_node_opens_and_the_sliders_give_the_librarys_posterior(opened):
    data = {"a": [ODD] * 30 + ["x"] * 4, "b": ["n"] * 21 + [ODD] * 13}
    network = Network("a -> b", {"a": [ODD, "x", "never"], "b": ["n", ODD]})
    page = opened(bnfit.fit(network, data, prior="laplace"))
    node(page, "a").click()
    expect(page.locator("#sheet thead th")).to_have_text(["records", ODD, "x", "never"])
    node(page, "b").click()
    expect(page.locator("#sheet tbody th")).to_have_text([ODD, "x", "never"])
    expect(page.locator("#sheet .flag")).to_have_text(["thin", "unseen"])
    page.locator("#sheet td button").nth(1).click()
    expect(page.locator("#explorer")).to_contain_text("Posterior mean 0.3125")
    page.get_by_text("These rows as a chart").click()
    expect(page.locator("#sheet details .role-legend-label")).to_have_text(["n", ODD])
    assert page.locator("b").count() == 0

    for name, value, seen, prior in ("seen_for", 2, 2, 1), ("prior_for", 7.5, 2, 7.5):
        slide(page, name, value)
        model = bnfit.fit(
            "b", records({"n": 21, "y": seen}, "b"), prior={"b": {"n": 1, "y": prior}}
        )
        low, high = bnfit.posterior(model).interval("b")
        for line in (
            f"Posterior mean {model['b'].probs[1]:.4f}",
            f"95% interval {low[1]:.3f} to {high[1]:.3f}",
            f"Maximum likelihood {seen / (21 + seen):.4f}",
        ):
            expect(page.locator("#explorer")).to_contain_text(line)


def test_the_bandwidth_slider_gives_the_librarys_density(opened):
    values = np.random.default_rng(0).normal(np.arange(900) % 3 // 2 * 6)
    page = opened(bnfit.fit(Network(nodes={"x": bnfit.Kde(0.3)}), {"x": values}))
    for bandwidth in 0.4, 1.4:
        slide(page, "bandwidth", bandwidth)
        expect(page.locator("#explorer")).to_contain_text(f"Bandwidth {bandwidth}")
        line = page.locator("#explorer text", has_text="Peak density").text_content()
        height, place = map(float, re.findall(r"-?[\d.]+", line.replace("−", "-")))
        places, heights = bnfit.kde(values, bandwidth).grid()
        assert height == approx(heights.max(), rel=0.01)
        assert place == approx(places[heights.argmax()], abs=0.08)
    expect(page.locator("#explorer")).to_contain_text(f"mean {values.mean():.5g}")


def test_the_keyboard_a_phone_and_paper(opened, commute):
    data = commute.sample(200, gaps=0.1)
    page = opened(bnfit.fit(commute, data), data)
    page.get_by_label("Find a node").fill("JAM")
    for key in "Enter", "Tab", "Tab", "Tab", "Tab", "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#sheet h3")).to_contain_text("late")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.pdf()
    assert page.locator("#printed table").count() == 5


def every_family():
    rng, size = np.random.default_rng(0), 60
    flags = ["a", "b", "noisy", "alike", "twin", "echo", "mirror"]
    data = pl.DataFrame({name: rng.choice(["no", "yes"], size) for name in flags})
    data = data.with_columns(**{name: rng.normal(size=size) for name in ("x", "y", "z", "cut")})
    nodes = {
        "noisy": bnfit.NoisyOr(),
        "alike": bnfit.Categorical(tie_rows="exchangeable"),
        "mirror": bnfit.Categorical(tie_rows="channel"),
        "z": bnfit.Kde(bounds=(-9, 9)),
        "cut": bnfit.Binned(3),
    }
    edges = "a, b -> noisy, alike; a -> twin, mirror, x, z; b -> echo, cut; x -> y"
    return bnfit.fit(Network(edges, nodes, tie=[["twin", "echo"]]), data), data


def hidden_chain():
    network = bnfit.DynamicNetwork("h[t-1] -> h -> seen", {"h": bnfit.Latent(2)})
    data = {"seen": [*"aaaaabbbbb" * 4], "time": range(40)}
    return bnfit.fit(network, data, time="time", restarts=2), None


def given_numbers():
    tables = {"a": [0.2, 0.8], "x": {"intercept": [0, 1], "variance": 1}}
    return bnfit.Model.from_tables("a -> x", tables), None


@pytest.mark.parametrize("make", [every_family, hidden_chain, given_numbers])
def test_every_node_opens_with_its_own_numbers(opened, make):
    model, data = make()
    page = opened(model, data)
    for number, name in enumerate(model):
        page.locator(f"#tables [data-open='{number}']").dispatch_event("click")
        table = model[name]
        if table.states:
            first = f"{table.shown.probs.flat[0]:.4f}"
        else:
            first = f"{table.table()[0, len(table.parent_states) + 1]:.5g}"
        expect(page.locator("#sheet tbody tr").first).to_contain_text(first)
        if not table.states or model.history:
            expect(page.locator("#sheet .chart svg").first).to_be_visible()
