import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import megdask as md
from megdask.results import tidy
from megdask.runtime import monitor
from tests.runtime import toy


def test_help_imports_nothing_heavy():
    code = "import sys, megdask.cli; assert not {'numpy', 'pydantic', 'xarray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_run_then_status(command_line, job_file, out):
    code, text = command_line("run", job_file("{'[red]a': {permutations: 5}, b: {}}"), "--only", "[red]a")
    assert code == 0
    assert "[red]a\n  peak 0.2341 at 0.600 s" in text and "Note: A toy." in text and str(out) in text
    report = json.loads(command_line("status", out, "--json")[1])
    assert (report["state"], report["progress"], report["complete"]) == ("done", 1, {"[red]a": True})
    assert "100% (6 of 6 tasks)" in command_line("status", out)[1]


def test_progress_is_plain_lines_without_a_terminal(command_line, job_file, monkeypatch):
    monkeypatch.setattr(monitor, "_QUIET", 1)
    monkeypatch.setenv("TOY_SLEEP", "1.3")
    assert "(1 of 2 tasks), 1 worker" in command_line("run", job_file("{a: {}}"), "--workers", 1)[1]


@pytest.mark.parametrize(
    ("analyses", "status", "message"),
    [
        ("{a: {sed: 1}}", 2, "Did you mean 'seed'"),
        ("{a: {align: input}}", 2, "has NaN"),
        ("{a: {align: always}}", 1, "ZeroDivisionError"),
    ],
)
def test_one_line_and_an_exit_status(command_line, job_file, analyses, status, message):
    code, text = command_line("run", job_file(analyses))
    assert code == status and message in text and text.count("\n") == 1


def test_commands_refuse_what_is_no_store(command_line, tiny_study, tmp_path):
    assert command_line("status", tiny_study.path)[0] == 2
    assert command_line("export", tmp_path / "none", "--out", tmp_path / "a.csv")[0] == 2
    assert command_line("plan", tmp_path / "none.yaml")[0] == 2


def test_plan_counts_what_is_left_and_stores_nothing(command_line, job_file, calls, out):
    job = job_file("{a: {permutations: 99}, b: {permutations: 99, correction: max}}")
    code, text = command_line("plan", job)
    assert code == 0 and not out.exists()
    assert "fit" in dict(calls) and "Fits: 48" in text and "Note: A toy." in text
    assert "(fdr): 0.08 for an isolated effect. To reach 0.05 it needs 159 permutations." in text
    assert "(max): 0.01 for an isolated effect.\n" in text
    calls.clear()
    md.run(job)
    assert f"Tasks: {len(calls)} left" in text
    assert "Tasks: 0 left" in command_line("plan", job)[1]


def test_confirm_reruns_the_stored_plan(command_line, analyse, tiny_study, second_study, tmp_path, out):
    explored = analyse(permutations=5, sweep={"seed": [3, 4]}, where={"word": ["null", "01"]}, stimulus=None)
    code, text = command_line("confirm", out, second_study.path, "--out", tmp_path / "new")
    confirmed = md.open_results(tmp_path / "new")["decode"]
    assert code == 0 and "unchanged" in text and "not independent" not in text
    toy.assert_exact(confirmed.sel(seed=4), 5, seed=4)
    assert confirmed.attrs["spec"] == explored.attrs["spec"]
    assert confirmed.attrs["study_fingerprint"] == second_study.fingerprint
    assert confirmed.attrs["confirms"]["unchanged"]
    assert confirmed.attrs["confirms"]["study_fingerprint"] == tiny_study.fingerprint
    assert "same study" in command_line("confirm", out, tiny_study.path, "--out", tmp_path / "same")[1]
    assert "must be kept" in command_line("confirm", out, second_study.path, "--out", out, "--overwrite")[1]


def test_confirm_needs_the_same_estimator(analyse, second_study, tmp_path, out):
    from sklearn.svm import SVC

    analyse(model=SVC(C=2))
    for estimator in (None, SVC(C=3)):
        with pytest.raises(md.InputError, match="holds no code"):
            md.confirm(out, second_study, tmp_path / "new", estimator=estimator)
    assert md.confirm(out, second_study, tmp_path / "new", estimator=SVC(C=2))["decode"].attrs["complete"]


def test_a_named_file_counts_by_its_content(calls, tiny_study, second_study, tmp_path, out):
    table = tmp_path / "model.csv"
    table.write_text("one")
    md.rsa(tiny_study, models={"m": table}, output=out)
    calls.clear()
    table = shutil.move(table, tmp_path / "moved.csv")
    md.rsa(tiny_study, models={"m": table}, output=out)
    assert not calls
    table.write_text("other")
    with pytest.raises(md.InputError, match=r"models\.m\.table changed"):
        md.rsa(tiny_study, models={"m": table}, output=out)
    with pytest.raises(md.InputError, match="has changed"):
        md.confirm(out, second_study, tmp_path / "new")


def test_csv_is_tidy_and_holds_no_formula(command_line, analyse, monkeypatch, tmp_path, out):
    monkeypatch.setattr(tidy, "_ROWS", 10)
    analyse(name="=a", permutations=5)
    analyse(name="b", sweep={"window.stride": [0.1, 0.2], "target": ["@x", "-1"]})
    assert command_line("export", out, "--out", tmp_path / "all.csv")[0] == 0
    table = pd.read_csv(tmp_path / "all.csv", dtype={"hand": str})
    first = table[table.analysis == "'=a"]
    np.testing.assert_array_equal(first.score.astype("float32"), toy.expected(0)[0].ravel())
    assert len(table) == 24 + 2 * (24 + 12) and first.p.notna().all() and table.score.notna().all()
    assert set(table.hand) == {"left", "'=right", "01"} and set(table.target.dropna()) == {"'@x", "-1"}
    assert "exists" in command_line("export", out, "--out", tmp_path / "all.csv")[1]
    null = pd.read_csv(md.export(out, tmp_path / "null.csv", "null"))
    np.testing.assert_allclose(null.null, toy.expected(5)[1].ravel(), atol=1e-6)
    with pytest.raises(md.InputError, match="Did you mean 'score'"):
        md.export(out, tmp_path / "x.csv", "scores")


def test_netcdf_holds_everything(analyse, tmp_path, out):
    plain, swept = analyse(permutations=5), analyse(name="swept", sweep={"instances": [None, 2]})
    with xr.open_dataset(md.export(plain, tmp_path / "one.nc")) as one:
        assert one.equals(plain) and json.loads(one.attrs["spec"]) == plain.attrs["spec"]
    with xr.open_dataset(md.export(out, tmp_path / "all.nc"), group="swept") as group:
        np.testing.assert_array_equal(group.score.sel(instances="2"), swept.score.sel(instances=2))
    assert plain.attrs["complete"] is True
