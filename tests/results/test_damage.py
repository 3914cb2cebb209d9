"""Stores are whole or say so."""

import os
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import megdask as md
from megdask.results import reading
from megdask.results.slots import Slot
from megdask.study import handles, writer
from tests.formats.archives import unpack
from tests.runtime.test_reuse import KEYS, recording


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    study = md.ingest({"01": recording(1)}, folder / "study.zarr")
    writer.write_sources(study, "01", {"a": np.ones((2, 2))}, ["c0", "c1"], "atlas", {})
    md.decode(study, **KEYS, sweep={"seed": [0]}, output=folder / "results.zarr", name="swept")
    return folder


@pytest.fixture(params=["today", "version-1"])
def stores(request, made, tmp_path):
    if request.param == "today":
        return shutil.copytree(made, tmp_path / "copy")
    unpack(1, tmp_path)
    return tmp_path


def damages(files, flips):
    """Each file in turn: removed, cut in half, emptied, and with `flips` changed in one bit."""
    for file in files:
        content, middle = file.read_bytes(), file.stat().st_size // 2
        flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        for damaged in (None, content[:middle], b"", *[flipped] * (flips and file.name != "zarr.json")):
            file.unlink() if damaged is None else file.write_bytes(damaged)
            yield file
            file.write_bytes(content)


def files_in(folder):
    return [path for path in sorted(folder.rglob("*")) if path.is_file() and path.stat().st_size]


def read_study(path):
    """All that an analysis can take from the first subject."""
    handles._operator_rows.cache_clear()
    handles._stored_checksum.cache_clear()
    subject = md.open_study(path).subjects["01"]
    operators = [pd.DataFrame(subject.sources.operator(region)) for region in subject.sources.regions]
    tables = [subject.trials, subject.channels, *operators]
    return [subject.recording.read().tobytes(), subject.recording_fingerprint, *(t.to_csv() for t in tables)]


def test_each_file_of_a_study(stores):
    path = stores / "study.zarr"
    whole, harmless = read_study(path), set()
    for file in damages([path / "zarr.json", *files_in(path / "01")], flips=stores.name == "copy"):
        try:
            assert read_study(path) == whole, file
            harmless.add(file)
        except md.InputError as error:
            assert str(error).startswith(f"{file} is missing, incomplete or damaged")
    assert harmless == {path / "01" / "data" / "zarr.json"}  # only xarray reads it


def test_each_file_of_a_result(stores):
    path = stores / "results.zarr"
    group = md.open_results(path).groups("swept")[0]

    def read():
        return next(md.open_results(path).combinations("swept"))

    whole, harmless = read(), set()
    files = [path / "zarr.json", path / "swept" / "zarr.json", *files_in(path / "_run"), *files_in(group)]
    for file in damages(files, flips=True):
        try:
            assert read().identical(whole), file
            harmless.add(file)
        except md.InputError as error:
            assert str(error).startswith(f"{file} is missing or damaged")
    assert harmless == {file for file in files if "_run" in file.parts or file.name.startswith("done")}


def test_a_lost_folder_is_named_and_made_again(made, tmp_path):
    out = shutil.copytree(made / "results.zarr", tmp_path / "results.zarr")
    whole, group = md.open_results(out)["swept"], md.open_results(out).groups("swept")[0]
    for name in ("significant", "time"):
        shutil.rmtree(group / name)
        with pytest.raises(md.InputError, match=f"{name}/zarr.json is missing"):
            md.open_results(out)["swept"]
        repaired = md.decode(made / "study.zarr", **KEYS, sweep={"seed": [0]}, output=out, name="swept")
        xr.testing.assert_equal(repaired.drop_vars("seconds"), whole.drop_vars("seconds"))


def test_a_variable_on_disk_never_changes(made, tmp_path, monkeypatch):
    def run(**keys):
        return md.decode(made / "study.zarr", **KEYS | keys, output=tmp_path / "results.zarr")

    monkeypatch.setattr(reading, "LARGE", 50)
    held = run()
    values = held.null.values
    assert held.null.chunks
    run(alpha=0.1)
    np.testing.assert_array_equal(held.null, values)
    for keys in ({"seed": 1}, {"permutations": 0}):
        run(**keys, overwrite=True)
        with pytest.raises(md.InputError, match="after this result was opened"):
            held.null.load()


@pytest.mark.parametrize("sweep", [{}, {"seed": [0]}])
def test_a_store_opens_after_each_rename_of_a_run_that_extends_it(made, tmp_path, monkeypatch, sweep):
    out, seen = tmp_path / "results.zarr", []

    def looking(rename):
        def renaming(*paths, **options):
            rename(*paths, **options)
            if "next" not in Path(paths[1]).parts:
                seen.append(md.open_results(out)["decode"].squeeze().load())

        return renaming

    first = md.decode(made / "study.zarr", **KEYS, sweep=sweep, output=out).squeeze()
    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, looking(getattr(os, name)))
        last = md.decode(made / "study.zarr", **KEYS | {"permutations": 9}, sweep=sweep, output=out).squeeze()
    assert {view.attrs["complete"] for view in seen} == {True, False}
    for view in seen:
        expected = first if view.sizes["permutation"] == 6 else last
        xr.testing.assert_equal(view.null[:6], first.null)
        assert view.p.equals(expected.p) or (view.p.isnull().all() and not view.attrs["complete"])


def test_a_reader_starts_over_when_its_result_is_replaced(made, tmp_path, monkeypatch):
    def run(permutations):
        return md.decode(
            made / "study.zarr", **KEYS | {"permutations": permutations}, output=tmp_path / "out"
        )

    def overtaken(*arguments):
        monkeypatch.undo()
        variable = reading.read_variable(*arguments)
        run(9)
        return variable

    run(6)
    monkeypatch.setattr(reading, "read_variable", overtaken)
    opened = md.open_results(tmp_path / "out")["decode"]
    xr.testing.assert_identical(opened, run(9))


def test_a_run_killed_between_its_two_renames_loses_nothing(made, tmp_path):
    out = tmp_path / "results.zarr"
    first = md.decode(made / "study.zarr", **KEYS, output=out)
    place = Slot(out, "decode")
    place.staged.parent.mkdir(parents=True, exist_ok=True)
    place.group.rename(place.staged)
    assert md.open_results(out)["decode"].identical(first)
    with pytest.raises(md.InputError, match="seed was 0"):
        md.decode(made / "study.zarr", **KEYS, seed=1, output=out)
    assert md.decode(made / "study.zarr", **KEYS, output=out).identical(first)


@contextmanager
def file_size_limit(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "size"), [("a.csv", 100), ("a.nc", 0), ("a.nc", 9000), ("a.nc", 30_000)])
def test_an_export_without_room_is_one_error_and_leaves_nothing(made, tmp_path, name, size):
    result = md.open_results(made / "results.zarr")["swept"]
    with file_size_limit(size), pytest.raises(OSError, match=f"Cannot write .*{name}: File too large"):
        md.export({"a": result, "b": result}, tmp_path / name)
    assert not list(tmp_path.iterdir())
