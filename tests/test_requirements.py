import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_pgmpy_must_keep_a_deviation_in_std():
    (pgmpy,) = map(Requirement, PROJECT["optional-dependencies"]["pgmpy"])
    assert list(pgmpy.specifier.filter(["1.0.0", "1.1.1", "1.1.2"])) == ["1.1.2"]


@pytest.mark.parametrize("name", ["numba", "polars"])
def test_libraries_with_unstable_parts_stop_at_the_tested_release(name):
    allowed = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}
    tested = Version(version(name))
    assert tested in allowed[name]
    assert f"{tested.major}.{tested.minor + 1}" not in allowed[name]
