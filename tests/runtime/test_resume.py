import errno
import json
import os
import shutil
import warnings
from functools import partial

import numpy as np
import pytest
import xarray as xr

import megdask as md
from megdask.runtime import driver, schedule, tasks
from megdask.runtime.status import read_status
from tests.runtime import toy


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "_run" not in path.parts}


def stages(calls):
    return sorted(name for name, _ in calls)


@pytest.mark.parametrize(("seconds", "workers"), [("100", 1), ("0.04", 2)])
def test_any_block_size_gives_the_same_result(analyse, calls, monkeypatch, seconds, workers):
    monkeypatch.setenv("MEGDASK_TASK_SECONDS", seconds)
    toy.assert_exact(analyse(permutations=100, workers=workers), 100)
    assert stages(calls).count("fit") == (1 if workers == 1 else 6)


def test_plain_xarray_opens_the_store_without_a_warning(analyse, out):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ours = analyse(permutations=5, name="a 'b' é")
        plain = xr.open_zarr(out, group="a 'b' é").load()
        for consolidated in (None, False):
            tree = xr.open_datatree(out, engine="zarr", consolidated=consolidated)
            np.testing.assert_array_equal(tree["a 'b' é"].score, ours.score)
    toy.assert_exact(plain, 5)
    assert plain.coords["hand"].values.tolist() == ours.hand.values.tolist() == ["left", "=right", "01"]
    assert plain.attrs["spec"]["permutations"] == 5
    assert {"megdask", "numpy"} <= set(plain.attrs["versions"])
    assert not (out / "_run" / "scratch").exists()


def test_a_second_run_does_nothing(analyse, calls, out):
    analyse(permutations=5)
    before = contents(out / "decode")
    calls.clear()
    toy.assert_exact(analyse(permutations=5), 5)
    assert not calls
    assert contents(out / "decode") == before


def test_more_permutations_compute_only_the_new_ones(analyse, calls, monkeypatch):
    toy.assert_exact(analyse(), 0)
    for before, after in [(0, 10), (10, 100), (100, 600)]:
        calls.clear()
        toy.assert_exact(analyse(permutations=after), after)
        counts = np.zeros((after, 3, 8), int)
        for region in (region for name, region in calls if name == "permute"):
            counts[region["permutation"], region["subject"], region["time"]] += 1
        assert (counts[before:] == 1).all() and not counts[:before].any()
        assert "fit" not in stages(calls)
        monkeypatch.setenv("MEGDASK_TASK_SECONDS", "0.001")


def test_no_p_value_outlives_its_null(analyse, monkeypatch, out):
    analyse(permutations=10)
    with monkeypatch.context() as patch, pytest.raises(driver.RunError):
        patch.setattr(toy, "_permute", lambda *_: 1 / 0)
        analyse(permutations=20)
    for opened in (md.open_results(out)["decode"], xr.open_zarr(out, group="decode")):
        assert not opened.attrs["complete"]
        assert (
            opened.p.isnull().all() and opened.null[10:].isnull().all() and opened.null[:10].notnull().all()
        )
    toy.assert_exact(analyse(permutations=20), 20)


def test_changes_are_refused_by_name(analyse, second_study, monkeypatch, out):
    analyse(permutations=10)
    before = contents(out)
    for keys, message in [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"model": {"C": 2}}, r"model.C was \[1.0\]"),
        ({"permutations": 5}, "permutations was 10 and is now 5"),
        ({"study": second_study}, "the study's data changed"),
        ({"sweep": {"seed": [0]}}, "the swept keys were"),
        ({"name": "Decode"}, "rename 'Decode'"),
    ]:
        with pytest.raises(md.InputError, match=message):
            analyse(**{"permutations": 10} | keys)
    monkeypatch.setenv("TOY_TABLE", "two")
    with pytest.raises(md.InputError, match="the toy's table changed"):
        analyse(permutations=10)
    assert contents(out) == before
    replaced = analyse(seed=1, overwrite=True)
    toy.assert_exact(replaced, 0, seed=1)
    assert "null" not in replaced


def test_a_fault_in_a_later_analysis_precedes_any_deletion(analyse, tiny_study, monkeypatch, out):
    def plan(spec, study):
        if spec.seed:
            raise md.InputError("No such column.")
        return toy.plan(spec)

    analyse(name="a")
    before = contents(out)
    monkeypatch.setattr(driver, "plan_analysis", plan)
    job = {"analyses": {"a": {"target": "y"}, "b": {"target": "x", "seed": 1}}}
    with pytest.raises(md.InputError, match="Analysis 'b': No such column"):
        md.run(job, study=tiny_study, output=out, overwrite=True)
    assert contents(out) == before


def test_other_things_are_never_touched(analyse, tiny_study, tmp_path, out):
    analyse(name="a")
    for folder in (tmp_path / "mine", out / "decode"):
        folder.mkdir()
        (folder / "thesis.txt").write_text("mine")
    before = contents(tmp_path), contents(tiny_study.path)
    for output in (
        tmp_path / "mine",
        tmp_path / "mine" / "thesis.txt",
        tiny_study.path,
        tiny_study.path / "x",
        out,
    ):
        with pytest.raises(md.InputError):
            analyse(output=output, overwrite=True)
    assert (contents(tmp_path), contents(tiny_study.path)) == before


def test_a_newer_format_is_refused(analyse, out):
    analyse()
    root = json.loads((out / "zarr.json").read_text())
    root["attributes"]["format_version"] += 1
    (out / "zarr.json").write_text(json.dumps(root))
    for use in (lambda: analyse(overwrite=True), lambda: md.open_results(out)):
        with pytest.raises(md.InputError, match="Upgrade"):
            use()


@pytest.mark.parametrize(
    ("file", "redone"),
    [
        ("decode/null/c.0.0.0", ["permute", "reduce", *["statistics"] * 3]),
        ("decode/null/done.0.0.0", ["permute", "reduce", *["statistics"] * 3]),
        ("decode/p/c.1.0", ["statistics"]),
        ("decode/time/c.0", []),
        ("decode/score/zarr.json", []),
        ("zarr.json", []),
    ],
)
def test_a_truncated_file_is_made_again(analyse, calls, out, file, redone):
    analyse(permutations=10)
    os.truncate(out / file, (out / file).stat().st_size // 2)
    with pytest.raises(md.InputError) if "done" not in file else warnings.catch_warnings():
        md.open_results(out)["decode"]
    calls.clear()
    result = analyse(permutations=10)
    toy.assert_exact(result, 10)
    assert result.time.values[1] == 0.1
    assert stages(calls) == redone


def test_a_moved_store_resumes(analyse, calls, out, tmp_path):
    analyse(permutations=10)
    calls.clear()
    toy.assert_exact(analyse(permutations=10, output=shutil.move(out, tmp_path / "moved")), 10)
    assert not calls


@pytest.mark.parametrize("writes", range(0, 36, 3))
def test_a_disk_that_fills_up_at_any_point(analyse, monkeypatch, out, writes):
    left, replace = iter(range(writes)), os.replace

    def filling(*arguments):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(*arguments)

    with monkeypatch.context() as patch, pytest.raises(driver.RunError, match="is full"):
        patch.setattr(os, "replace", filling)
        analyse(permutations=10)
        analyse(permutations=300)
    toy.assert_exact(analyse(permutations=300), 300)


def test_preparations_are_verified_and_reused(analyse, calls, monkeypatch, out):
    def interrupt(*_):
        raise KeyboardInterrupt

    def interrupted():
        calls.clear()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(schedule.Schedule, "_fail", interrupt)
            analyse(align="always")
        return stages(calls).count("reduce")

    assert [interrupted(), interrupted()] == [1, 0]
    assert read_status(out)["state"] == "interrupted"
    os.truncate(next((out / "_run" / "scratch").glob("*.done")).with_suffix(""), 8)
    assert interrupted() == 1


def test_a_worker_of_an_earlier_driver_cannot_write(analyse, monkeypatch):
    fills, call = [], tasks.Fill.__call__
    with monkeypatch.context() as patch:
        patch.setattr(tasks.Fill, "__call__", lambda *args: (fills.append(args), call(*args)))
        analyse()
    analyse(seed=1, overwrite=True)
    with pytest.raises(md.InputError, match="does not find this run"):
        call(*fills[0])
    toy.assert_exact(analyse(seed=1), 0, seed=1)


@pytest.mark.parametrize(
    ("verb", "keys"),
    [("decode", {"target": "verb", "model": "ridge", "instances": 1}), ("rsa", {"models": {"v": "verb"}})],
)
def test_a_real_analysis_extended_in_small_blocks_equals_one_run(tiny_study, monkeypatch, out, verb, keys):
    analyse = partial(getattr(md, verb), tiny_study, times=[0, 0.4], **keys)
    whole = analyse(permutations=20, workers=1)
    monkeypatch.setenv("MEGDASK_TASK_SECONDS", "1e-6")
    for permutations in (0, 7, 20):
        extended = analyse(permutations=permutations, output=out)
    xr.testing.assert_allclose(extended, whole, atol=1e-6)
