import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

import bnfit
from bnfit.cli import main
from examples.make_mornings import TRUE_TABLES

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("BNFIT_REQUIRE_DATA") else pytest.skip
        give_up("the public networks and tables are not at ../shared/data")
    return folder


@pytest.fixture(scope="session")
def alarm(data):
    return bnfit.load(data / "networks" / "alarm.bif.gz")


@pytest.fixture(scope="session")
def commute():
    return bnfit.Model.from_tables(bnfit.load(ROOT / "examples" / "commute.toml"), TRUE_TABLES)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line among the examples and a fitted model.json, for what it prints."""
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["bnfit", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed.err if status else printed.out

    run("fit commute.toml mornings.csv -o model.json")
    return run


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and the tests that send one would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
