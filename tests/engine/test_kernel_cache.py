"""A kernel runs whatever has become of its cache."""

import errno
import importlib.util
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

SOURCE = "from bnfit.engine.runtime.jit import kernel\n@kernel\ndef times(x):\n    return {} * x\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """As a new process would: the kernel's answer for 21, and whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / "tiny.py"
    path.write_text(SOURCE.format(2))

    def run():
        spec = importlib.util.spec_from_file_location("tiny", path)
        monkeypatch.setitem(sys.modules, "tiny", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.times(21), bool(module.times.stats.cache_hits)

    return run


def failing(code):
    def fail(*_):
        raise OSError(code, "Cannot write")

    return fail


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_cut_short_is_replaced(run, tmp_path, ending, share):
    run()
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert [run(), run()] == [(42, False), (42, True)]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_folder_that_takes_no_file(run, monkeypatch, code):
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", failing(code))
    assert [run(), run()] == [(42, False), (42, False)]


def test_a_disk_that_fills_after_the_index_leaves_no_old_code(run, tmp_path, monkeypatch):
    run()
    (tmp_path / "tiny.py").write_text(SOURCE.format(10))
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", failing(errno.ENOSPC))
    assert [run(), run()] == [(210, False), (210, False)]
