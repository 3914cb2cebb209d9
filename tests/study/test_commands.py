import mne
import numpy as np
import pytest
from typer.testing import CliRunner

import megdask as md
from megdask.cli import app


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
