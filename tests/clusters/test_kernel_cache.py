"""Workers share numba's cache on disk, and may all compile at once."""

import subprocess
import sys

import numpy as np
from numba.core import config
from numba.core.caching import IndexDataCacheFile

from megdask.numerics.jit import kernel


def total(values):
    return values.sum()


def test_two_variants_compiled_at_once_do_not_take_each_others_place(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    narrow, wide = np.arange(8, dtype="float32"), np.arange(8, dtype="float64")
    save = IndexDataCacheFile._save_data

    def overtaken(self, name, data):
        """Just before one worker writes, another, which does not see its index yet, compiles and writes."""
        monkeypatch.setattr(IndexDataCacheFile, "_save_data", save)
        for index in tmp_path.rglob("*.nbi"):
            index.unlink()
        kernel(total)(wide)
        save(self, name, data)

    monkeypatch.setattr(IndexDataCacheFile, "_save_data", overtaken)
    kernel(total)(narrow)
    later = kernel(total)
    assert (later(wide), later(narrow)) == (28, 28)
    assert later.stats.cache_hits


def test_a_change_in_an_imported_part_is_not_served_from_the_cache(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import number\nfrom megdask.numerics.jit import kernel\nprint(kernel(lambda: number())())"
    )
    for number in (1, 22):
        (tmp_path / "inner.py").write_text(
            f"from megdask.numerics.jit import part\nnumber = part(lambda: {number})"
        )
        assert int(subprocess.check_output([sys.executable, tmp_path / "outer.py"])) == number
