import html

import mne
import numpy as np
import pytest
from typer.testing import CliRunner

import megdask as md
from megdask.cli import app
from tests.study.recordings import pulses, triggered


@pytest.fixture
def megdask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, *rest: (
        CliRunner().invoke(app, [*line.split(), *map(str, rest)], catch_exceptions=False).stdout
    )


def test_continuous_runs_are_ingested_shown_and_audited(megdask, raw, tmp_path):
    events = mne.find_events(raw, verbose="error")
    for name, count in {"a": 10, "b": 4, "c": 6}.items():
        raw.save(f"{name}_raw.fif", verbose="error")
        mne.write_events(f"{name}.eve", events[:count], verbose="error")
    (tmp_path / "stimuli.csv").write_text("Condition;Alive\nface;no\n2;on\n")
    shown = megdask(
        "ingest x=a_raw.fif y=b_raw.fif x=c_raw.fif --out s.zarr --events a.eve --events b.eve "
        "--events c.eve "
        "--epoch -0.1 0.3 --event face=1 --event 2 --filter 0 30 --baseline -0.1 0 --reject eeg=1e-4 "
        "--resample 50 --bad Cz --stimulus condition --stimuli stimuli.csv"
    )
    x, y = md.open_study("s.zarr").subjects.values()
    assert (x.trials["run"].tolist(), y.trials["alive"].tolist()) == ([1] * 8 + [2] * 4, ["on", "no", "on"])
    assert (x.sfreq, x.channels["bad"].tolist()) == (50, [False, True, False])
    assert megdask("info s.zarr") == shown
    assert "2 subjects, 15 trials, 2 stimuli" in shown
    assert "exact copies" in megdask("audit s.zarr --target alive")
    assert "exact copies" not in megdask("audit s.zarr --where subject=y")
    (tmp_path / "stimuli.csv").write_text("corrected")
    assert "Changed since ingest" in megdask("info s.zarr")


def test_sources_are_attached(megdask, real_data):
    md.simulate("s.zarr", subjects=1, repetitions=1, times=(0, 0.02), effects=[])
    folder = real_data / "source_space"
    megdask("attach-sources s.zarr --subjects-dir", folder, f"01={folder / 'fsaverage5-meg-inv.fif'}")
    sources = md.open_study("s.zarr").subjects["01"].sources
    assert np.shape(sources.operator("insula-lh"))[1] == 305


def test_codes_share_a_name_files_bring_columns_and_tables_are_mended(megdask, tmp_path):
    for name in "abc":
        triggered(pulses([5, 6, 17, 18]) + 256).save(f"{name}_raw.fif", verbose="error")
    shown = megdask(
        "ingest x=a_raw.fif y=b_raw.fif x=c_raw.fif --out s.zarr --epoch 0 0.1 --trigger-mask 0xFF "
        "--event face=5 --event face=6 --event car=17,19 "
        "--column task=seen --column task=heard --column task=imagery"
    )
    x, y = md.open_study("s.zarr").subjects.values()
    assert y.trials[["condition", "event_name"]].values.tolist() == [
        ["face", "5"],
        ["face", "6"],
        ["car", "17"],
    ]
    assert (x.trials["task"].tolist(), set(y.trials["task"])) == (["seen"] * 3 + ["imagery"] * 3, {"heard"})
    assert "not chosen" in shown
    (tmp_path / "people.csv").write_text("subject;city\nx;Köln\ny;Bonn\n", "cp1252")
    assert "'Bonn', 'Köln'" in megdask(
        "update s.zarr --participants people.csv --encoding cp1252 --montage biosemi32"
    )
    assert md.open_study("s.zarr").subjects["x"].channels["z"]["Cz"] > 0


def test_the_report_says_what_ingest_did(raw, tmp_path):
    options = {"filter": (None, 40), "baseline": (None, 0), "reference": "average", "resample": 50}
    study = md.ingest(raw, tmp_path / "s.zarr", epoch=(-0.1, 0.3), **options)
    md.decode(
        study, target="condition", model="ridge", cv={"folds": 2}, workers=1, output=tmp_path / "r.zarr"
    )
    page = html.unescape(md.report(tmp_path / "r.zarr").read_text())
    for part in (
        "low-pass filtered at 40 Hz",
        "referenced to the average of the good EEG channels",
        "baseline-corrected from the epoch's start to 0 s",
        "resampled to 50 Hz. Of 10 events, 1 gave no trial (outside the recording: 1).",
        "stored or left out",
    ):
        assert part in page
