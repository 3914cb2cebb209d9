import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import megdask as md
from megdask.study import chunks

DATA = np.random.default_rng(0).normal(size=(11, 3, 7)).astype(np.float32)


def recording(data=DATA, trials=None, **keys):
    return md.from_array(data, trials, 100, **keys)


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", 4 * DATA[0].nbytes)
        return md.ingest(recording(), tmp_path_factory.mktemp("chunked") / "study.zarr")


@given(trials=st.slices(11), times=st.slices(7))
def test_any_block_reads_as_written(chunked, trials, times):
    handle = pickle.loads(pickle.dumps(chunked.subjects["01"].recording))
    assert handle.chunks == (4, 3, 7)
    handle.read(trials, times)[:] = 0
    np.testing.assert_array_equal(handle.read(trials, times), DATA[trials, :, times])


def test_plain_xarray_opens_a_study_without_warnings(chunked):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tree = xr.open_datatree(chunked.path)
        np.testing.assert_array_equal(tree["01"]["data"], DATA)
        assert xr.open_zarr(chunked.path, group="01")["data"].dims == ("trial", "channel", "time")


def test_columns_keep_their_kind(path):
    given = pd.DataFrame(
        {
            "word": ["01", "NA", None],
            "class": pd.Categorical(["x", "y", "x"]),
            "count": pd.array([1, None, 3], "Int64"),
            "mixed": pd.Series([1, 2, 3], dtype=object),
            "seen": [True, False, True],
        }
    )
    trials = md.ingest(recording(DATA[:3], given), path).subjects["01"].trials
    assert trials["word"].fillna("?").tolist() == ["01", "NA", "?"]
    assert trials["class"].tolist() == ["x", "y", "x"]
    np.testing.assert_array_equal(trials["count"], [1, np.nan, 3])
    assert (trials["mixed"].dtype.kind, trials["seen"].dtype.kind) == ("i", "b")


def test_names_stay_text_and_choose_no_path(tmp_path):
    names = ["../up", "<b>", "A", "a", "zarr.json"]
    table = {name: range(11) for name in ("../up", "time", "data", "a b")}
    study = md.ingest({name: recording(trials=table) for name in names}, tmp_path / "in" / "study.zarr")
    assert list(study.subjects) == names
    assert list(study.subjects["<b>"].trials) == list(table)
    assert [p.name for p in (*tmp_path.iterdir(), *(tmp_path / "in").iterdir())] == ["in", "study.zarr"]
    assert len(xr.open_datatree(study.path).children) == 5
    assert "<b>" in repr(study)
    assert "&lt;b&gt;" in study._repr_html_()
    assert "<b>" not in study._repr_html_()


def test_fingerprint_follows_content_and_not_place(tmp_path):
    nudged = DATA.copy()
    nudged[10, 2, 6] = np.nextafter(nudged[10, 2, 6], np.float32(9))
    same = [recording(), recording()]
    others = [
        recording(nudged),
        recording(tmin=0.1),
        recording(bads=["ch0"]),
        recording(trials={"y": range(11)}),
    ]
    found = [md.ingest(one, tmp_path / f"{i}.zarr").fingerprint for i, one in enumerate(same + others)]
    assert found[0] == found[1]
    assert len(set(found)) == 1 + len(others)


def test_a_lost_chunk_or_a_replaced_study_is_never_read(path):
    old = md.ingest(recording(), path).subjects["01"].recording
    new = md.ingest(recording(DATA + 1), path, overwrite=True).subjects["01"].recording
    with pytest.raises(md.InputError, match="replaced"):
        old.read()
    (path / "01/data/c/0/0/0").write_bytes(b"short")
    with pytest.raises(md.InputError, match="incomplete"):
        new.read()


def test_other_folders_and_newer_formats_are_refused(path, tmp_path):
    md.ingest(recording(), path)
    with pytest.raises(md.InputError, match="not a megdask study"):
        md.open_study(tmp_path)
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["format_version"] = 2
    (path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(md.InputError, match="Upgrade"):
        md.open_study(path)
