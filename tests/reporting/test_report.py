"""What the report's file holds, and how models show themselves. Also see test_browser.py."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bnfit
from bnfit import BnfitError, Network
from bnfit.display.diagram import diagram
from bnfit.network.annotations import Annotation
from tests.helpers import A_TO_B, FULL, fit_steps, records


@pytest.fixture
def written(tmp_path):
    """The page's visible text, and its sheets by name."""

    def write(model, data=None, **options):
        text = bnfit.report(model, tmp_path / "report.html", data, **options).read_text("utf-8")
        content = json.loads(re.search(r'id="content">(.*?)</script>', text)[1])
        visible = re.sub(r"<[^>]*>", " ", text[text.index("<body>") : text.index("<script")])
        return " ".join(visible.split()), {each["name"]: each for each in content["sheets"]}

    return write


def column(sheet, field):
    return [row[field] for row in sheet["rows"]]


def test_gaps_need_the_records_and_then_show(written, commute):
    data = commute.sample(300, gaps={"storm": 0.3, "jam": 0.3})
    model = bnfit.fit(commute, data)
    text, sheets = written(model)
    assert "To see where the gaps fall, make the report with the model's records" in text
    assert "low" not in sheets["jam"]["rows"][0]
    assert "--data FILE" in sheets["jam"]["notes"][0]
    text, sheets = written(model, data, draws=200)
    low, _ = bnfit.posterior(model, data, draws=200).interval("jam")
    assert_allclose(column(sheets["jam"], "low"), low.reshape(4, 2), rtol=1e-6)
    assert_allclose(column(sheets["jam"], "count"), model["jam"].counts.reshape(4, 2), rtol=1e-6)
    assert column(sheets["jam"], "given")[1] == ["no", "yes"]
    both = (data["storm"].is_null() & data["jam"].is_null()).mean()
    assert f"storm, jam {both:.1%}" in text


def test_what_is_wrong_comes_first(written):
    data = records(FULL) + [{"A": None, "B": "y"}] * 9
    model = fit_steps(A_TO_B, [each | {"w": 0.5} for each in data], weights="w", max_iter=1)
    text, _ = written(model, [each | {"w": 0.5} for each in data])
    assert text.index("The fit did not converge.") < text.index("What was learned")
    assert "Tables with gaps have no intervals." in text
    text, sheets = written(bnfit.fit(A_TO_B, records({"nn": 3}), prior=None))
    assert "Of their 3 rows, 3 rest on under 20 records, and 1 of those on none." in text
    assert (sheets["B"]["grade"], column(sheets["B"], "records")) == ("poor", [3, 0])
    assert "Clopper-Pearson" in sheets["B"]["notes"][0]


def test_given_and_frozen_numbers_claim_no_support(written, commute):
    text, sheets = written(commute)
    assert "This model has no counts" in text
    assert {each["grade"] for each in sheets.values()} == {"given"}
    _, sheets = written(bnfit.fit(commute, commute.sample(2000), start=commute, frozen="jam"))
    assert (sheets["jam"]["grade"], sheets["late"]["grade"]) == ("given", "good")
    assert "low" not in sheets["jam"]["rows"][0]


def test_a_density_gives_no_record_away(written, tmp_path):
    values = np.random.default_rng(0).normal(50, 9, 43)
    data = {"x": values, "group": ["many"] * 40 + ["few"] * 3}
    network = Network("group -> x", {"x": bnfit.Kde(0.001)})
    text, sheets = written(bnfit.fit(network, data), data)
    shown = re.findall(r"\d+\.\d+", text + json.dumps(sheets))
    assert np.abs(np.array(shown, float)[:, None] - values).min() > 1e-4
    few, many = sheets["x"]["rows"]
    assert (few["value"], "explorer" in few) == (["withheld"] * 3, False)
    centres = [each["centre"] for each in many["explorer"]["bins"]]
    assert np.diff(centres).min() > np.ptp(values[:40]) / 40
    assert [each["row"] for each in sheets["x"]["curves"]] == ["group=many"]


def test_alarm_is_small(alarm, tmp_path):
    path = bnfit.report(bnfit.fit(alarm, alarm.sample(1000)), tmp_path / "alarm.html")
    assert path.stat().st_size < 3e6


def test_bad_input_leaves_no_file(commute, tmp_path):
    model, path = bnfit.fit(commute, commute.sample(50)), tmp_path / "report.html"
    for arguments, message in [
        ((commute.network, path), "takes a Model"),
        ((model, tmp_path / "model.json"), "must end in .html"),
        ((model, tmp_path / "nowhere" / "a.html"), "no folder"),
        ((model, path, commute.sample(50, seed=1)), "not the records"),
        ((commute, path, commute.sample(50)), "was not fitted"),
    ]:
        with pytest.raises(BnfitError, match=message):
            bnfit.report(*arguments)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_says_how_to_install_it():
    script = """
import sys
sys.modules.update(dict.fromkeys(["altair", "jinja2", "pygraphviz", "sklearn", "vl_convert"]))
import bnfit
model = bnfit.Model.from_tables("a", {"a": [1]})
print(model._repr_html_())
for use in "bnfit.report(model, 'a.html')", "import bnfit.plot", "import bnfit.sklearn":
    try:
        exec(use)
    except bnfit.BnfitError as error:
        print(error)
from bnfit import *
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.findall(r'pip install "\.\[(\w+)\]"', printed) == ["plot"] * 3 + ["sklearn"]


def test_notebooks_show_names_as_text():
    name = "<b>&amp;"
    model = bnfit.fit([("a", name)], {"a": ["</td>", "y"], name: [1.5, 2.5]}, prior="laplace")
    shown = model, model.network, model["a"], model[name], bnfit.check(model)
    for each, wanted in zip(shown, (name, name, "</td>", name, name), strict=True):
        tree = ElementTree.fromstring(each._repr_html_())
        assert wanted in "".join(tree.itertext())
        assert wanted in str(each)
        assert tree.find(".//b") is None


def test_a_long_table_is_cut_short_as_text():
    model = bnfit.fit("a -> b", pl.DataFrame({"a": [f"s{at}" for at in range(70)], "b": "x"}))
    lines = str(model["b"]).splitlines()
    assert (lines[0], len(lines)) == ("P(b | a): the first 60 of 70 rows", 62)
    assert lines[2].split() == ["s0", "1.0000", "1"]


def test_a_files_titles_and_positions_are_kept():
    places = {"a": (300, 200), "b": (0, 0), "c": (0, 200)}
    notes = {name: Annotation(name.upper(), place) for name, place in places.items()}
    boxes = diagram(Network("a -> b -> c").with_notes(notes)).findall("g[@data-table]")
    assert [box.find("text").text for box in boxes] == [*"ABC"]
    found = np.array([re.findall(r"-?\d+", box.get("transform")) for box in boxes], float)
    assert_allclose(found - found[1], [*places.values()], atol=1)
