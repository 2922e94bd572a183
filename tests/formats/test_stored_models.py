"""Models that a release saved open whole, and give the answers that they gave then."""

import json

import polars as pl
import pytest
from numpy.testing import assert_allclose

import bnfit
from tests.conftest import ROOT
from tests.stored.make import answers

STORED = [
    pytest.param(path.parent / f"{name}.json", expected, id=f"{path.parent.name}/{name}")
    for path in sorted(ROOT.glob("tests/stored/*/answers.json"))
    for name, expected in json.loads(path.read_text()).items()
]
# Updates with gaps end within EM's tolerance, and posteriors within the noise of 2,000 draws.
TOLERANCES = {"updated": 2e-3, "posterior": 0.02}


@pytest.mark.parametrize(("path", "expected"), STORED)
def test_a_stored_model_scores_updates_and_has_its_posterior(path, expected):
    data = pl.read_csv(path.with_name(f"{path.stem.partition('-')[0]}.csv"))
    found = answers(bnfit.load(path), data)
    assert {kind: set(each) for kind, each in found.items()} == {
        kind: set(each) for kind, each in expected.items()
    }
    for kind, arrays in expected.items():
        tolerance = TOLERANCES.get(kind, 1e-10)
        for name, array in arrays.items():
            assert_allclose(
                found[kind][name], array, tolerance, tolerance, err_msg=f"{kind} {name}"
            )


@pytest.mark.parametrize(("path", "expected"), STORED)
def test_a_stored_model_is_saved_again_with_all_that_it_held(path, expected, tmp_path):
    bnfit.save(bnfit.load(path), tmp_path / "again.json")
    assert_holds(json.loads((tmp_path / "again.json").read_text()), json.loads(path.read_text()))


def assert_holds(new, old):
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for ours, theirs in zip(new, old, strict=True):
            assert_holds(ours, theirs)
    else:
        assert new == (pytest.approx(old, rel=1e-12, abs=1e-12) if isinstance(old, float) else old)
