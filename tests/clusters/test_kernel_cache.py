"""Workers share the compiled kernels on disk. They may all compile at once, and on different processors."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core import config

from megdask.numerics import kernel_cache
from megdask.numerics.jit import kernel

NARROW, WIDE = np.arange(8, dtype="float32"), np.arange(8, dtype="float64")


def total(values):
    return values.sum()


def is_cached():
    compiled = kernel(total)
    assert compiled(WIDE) == 28
    return bool(compiled.stats.cache_hits)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The installation's cache and the user's."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "site"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return tmp_path / "site", tmp_path / "home"


def make_read_only(monkeypatch, *folders):
    """Permissions would not stop root."""
    write = kernel_cache._write

    def refusing(path, content):
        if any(path.is_relative_to(folder) for folder in folders):
            raise OSError(errno.EROFS, "Read-only file system")
        write(path, content)

    monkeypatch.setattr(kernel_cache, "_write", refusing)


def test_two_variants_compiled_at_once_do_not_take_each_others_place(folders, monkeypatch):
    write = kernel_cache._write

    def overtaken(path, content):
        monkeypatch.setattr(kernel_cache, "_write", write)
        kernel(total)(WIDE)
        write(path, content)

    monkeypatch.setattr(kernel_cache, "_write", overtaken)
    kernel(total)(NARROW)
    later = kernel(total)
    assert (later(WIDE), later(NARROW)) == (28, 28)
    assert len(later.stats.cache_hits) == 2


def test_a_read_only_cache_is_read_and_what_it_lacks_goes_to_the_users(folders, monkeypatch):
    site, home = folders
    assert not is_cached()
    make_read_only(monkeypatch, site)
    assert is_cached() and not home.exists()
    assert kernel(total)(NARROW) == 28
    assert len(list(home.rglob("*.nbc"))) == 1


def test_kernels_run_where_no_cache_can_be_written(folders):
    for folder in folders:
        folder.write_text("not a folder")
    assert not is_cached()


def test_a_damaged_file_is_compiled_anew(folders):
    is_cached()
    os.truncate(next(folders[0].rglob("*.nbc")), 100)
    assert [is_cached(), is_cached()] == [False, True]


def test_another_processor_or_a_change_in_an_imported_part_is_not_served_from_the_cache(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import number\nfrom megdask.numerics.jit import kernel\n"
        "outer = kernel(lambda: number())\nprint(outer(), len(outer.stats.cache_hits))"
    )

    def run(number, **environment):
        (tmp_path / "inner.py").write_text(
            f"from megdask.numerics.jit import part\nnumber = part(lambda: {number})"
        )
        command = [sys.executable, tmp_path / "outer.py"]
        return subprocess.check_output(command, env=os.environ | environment, text=True).strip()

    assert [run(1), run(22), run(22, NUMBA_CPU_NAME="generic"), run(22)] == ["1 0", "22 0", "22 0", "22 1"]
