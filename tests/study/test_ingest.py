import os
import subprocess
import sys
from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import megdask as md
from megdask.study.origins import changed_files, check_current


def only(study):
    (subject,) = study.subjects.values()
    return subject


def features(study):
    return only(study).channels.query("data and not bad").index.tolist()


def save(epochs, file):
    epochs.save(file, overwrite=True, verbose="error")
    return file


def test_files_and_objects_give_mnes_samples_and_tables(make_epochs, path, tmp_path):
    epochs = make_epochs(sentence=["s1", "s2", "s3"] * 4).drop([1, 4], verbose="error")
    stimuli = tmp_path / "stimuli.csv"
    stimuli.write_text("Sentence;Verb;Onset\ns3;no;1,5\ns1;NA;0,5\ns2;01;1\n")
    study = md.ingest({"01": save(epochs, tmp_path / "a-epo.fif"), 2: epochs}, path, "sentence", stimuli)
    assert (list(study.subjects), study.stimulus) == (["01", "2"], "sentence")
    for subject in study.subjects.values():
        np.testing.assert_array_equal(subject.recording.read(), epochs.get_data().astype(np.float32))
        np.testing.assert_allclose(subject.times, epochs.times)
        assert subject.trials[:3].values.tolist() == [
            ["s1", "a", "NA", 0.5],
            ["s3", "a", "no", 1.5],
            ["s1", "b", "NA", 0.5],
        ]


@pytest.mark.parametrize(
    ("ids", "message"), [([1, 2], "no row for '3'"), ([1, 2, 3, 2], "more than one row for '2'")]
)
def test_a_join_names_a_missing_or_repeated_stimulus(make_epochs, path, ids, message):
    with pytest.raises(md.InputError, match=message):
        md.ingest(make_epochs(stimulus=[1.0, 2.0, 3.0] * 4), path, stimuli=pd.DataFrame({"stimulus": ids}))


@pytest.mark.parametrize("rows", [[2, 6, 8], [0, 2, 4, 6, 8], list(range(10))])
def test_a_trial_table_lines_up_with_or_without_the_dropped_epochs(raw, path, rows):
    options = {"epoch": (-0.1, 0.3), "event_id": {"face": 1}, "reject": {"eeg": 1e-4}}
    trials = only(md.ingest(raw, path, trials=pd.DataFrame({"row": rows}), **options)).trials
    assert trials["row"].tolist() == [2, 6, 8]
    assert set(trials["condition"]) == {"face"}


def test_a_trial_table_spans_runs_and_subjects(raw, path):
    table = pd.DataFrame({"subject": ["x"] * 20 + ["y"] * 9, "row": range(29)})
    study = md.ingest({"x": [raw, raw], "y": raw}, path, trials=table, epoch=(-0.1, 0.3))
    assert study.subjects["x"].trials["row"].tolist() == [*range(1, 10), *range(11, 20)]
    assert study.subjects["y"].trials["row"].tolist() == list(range(20, 29))


def test_a_trial_table_that_may_not_line_up_is_refused(make_epochs, path):
    with pytest.raises(md.InputError, match=r"11 rows for 10 trials \(12 before"):
        md.ingest(make_epochs().drop([0, 1], verbose="error"), path, trials=pd.DataFrame({"y": range(11)}))
    with pytest.raises(md.InputError, match="condition 'b' for trial 0"):
        md.ingest(make_epochs(), path, trials=pd.DataFrame({"condition": ["b", "a"] * 6}))
    with pytest.raises(md.InputError, match="reordered"):
        md.ingest(make_epochs()[::-1], path, trials=pd.DataFrame({"y": range(12)}))


def test_a_users_condition_column_stands_beside_the_event(make_epochs, path):
    trials = only(md.ingest(make_epochs(), path, trials=pd.DataFrame({"condition": ["x", "y"] * 6}))).trials
    assert trials.loc[1].to_dict() == {"condition": "y", "event": "b"}


def test_triggers_eyes_heart_and_bad_channels_are_no_features(make_epochs, path):
    names = ["Fz", "Cz", "Pz", "Oz", "code", "eye", "TRIGGER", "VEOG", "ECG1", "E65", "E66"]
    epochs = make_epochs(names=names, types=["eeg"] * 4 + ["stim", "eog"] + ["eeg"] * 5)
    epochs.info["bads"] = ["Oz"]
    data = epochs.get_data(copy=False)
    data[:, -2:] = 0
    data[:, -2, 5:8] = data[:, -1] = epochs.events[:, 2:]
    study = md.ingest(epochs, path)
    assert features(study) == ["Fz", "Cz", "Pz"]
    assert "'TRIGGER', 'VEOG', 'ECG1', 'E65', 'E66'" in md.audit(study).findings[0]
    study = md.ingest(epochs, path, overwrite=True, channel_types={"VEOG": "eeg", "E66": "eeg"}, bads="Fz")
    assert features(study) == ["Cz", "Pz", "VEOG", "E66"]


def test_nan_is_refused_in_features_and_recorded_elsewhere(make_epochs, path):
    epochs = make_epochs()
    epochs.get_data(copy=False)[7, 1, 3] = np.nan
    with pytest.raises(md.InputError, match=r"NaN .* trial 7 .* 'Cz'"):
        md.ingest(epochs, path)
    assert only(md.ingest(epochs, path, bads=["Cz"])).channels["finite"].tolist() == [True, False, True]


def test_runs_are_matched_by_channel_name(make_epochs, path, tmp_path):
    first, second = make_epochs(), make_epochs(trials=6, seed=1)
    second.info["bads"] = ["Pz"]
    shuffled = second.copy().reorder_channels(["Pz", "Fz", "Cz"])
    files = [
        save(shuffled, tmp_path / "sub-07_run-10_epo.fif"),
        save(first, tmp_path / "sub-07_run-2_epo.fif"),
    ]
    study = md.ingest([*files, save(first, tmp_path / "ann-epo.fif")], path)
    assert list(study.subjects) == ["07", "ann"]
    subject = study.subjects["07"]
    np.testing.assert_allclose(
        subject.recording.read(), np.vstack([first.get_data(), second.get_data()]), 1e-6
    )
    assert subject.trials["run"].tolist() == [2] * 12 + [10] * 6
    assert subject.channels["bad"].tolist() == [False, False, True]


def test_runs_that_do_not_belong_together_are_refused(make_epochs, path, tmp_path):
    versions = [
        save(make_epochs(), tmp_path / name) for name in ("sub-1_epo.fif", "sub-1_proc-clean_epo.fif")
    ]
    for given, message in [
        (versions, "both look like subject '1'"),
        ({"x": versions[0], "y": versions[0]}, "given twice"),
        ({"x": versions[0], "y": []}, "at least one recording"),
        ({"x": [make_epochs(), make_epochs(samples=21)]}, "Run 2 has"),
        ({"x": [make_epochs(), make_epochs(names=["Fz", "Cz", "Oz"])]}, "'Oz', 'Pz'"),
    ]:
        with pytest.raises(md.InputError, match=message):
            md.ingest(given, path)


def test_subjects_are_added_or_replaced_only_on_request(make_epochs, path):
    first = md.ingest({"x": make_epochs(), "y": make_epochs(seed=1)}, path)
    with pytest.raises(md.InputError, match="already a study"):
        md.ingest({"z": make_epochs()}, path)
    with pytest.raises(md.InputError, match="already has subject 'y'"):
        md.ingest({"y": make_epochs()}, path, append=True)
    study = md.ingest({"y": make_epochs(4), "z": make_epochs(6)}, path, append=True, overwrite=True)
    assert study.subjects["x"].fingerprint == first.subjects["x"].fingerprint
    sizes = {name: node.sizes["trial"] for name, node in xr.open_datatree(path).children.items()}
    assert sizes == {name: len(s.trials) for name, s in study.subjects.items()} == {"x": 12, "y": 4, "z": 6}
    (path / "x" / "zarr.json").unlink()
    assert list(md.ingest({"w": make_epochs()}, path, overwrite=True).subjects) == ["w"]


def test_a_folder_that_holds_something_else_is_left_alone(make_epochs, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(md.InputError, match="not a megdask study"):
        md.ingest(make_epochs(), tmp_path, overwrite=True)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("mode", [{"overwrite": True}, {"append": True}])
def test_an_interrupted_ingest_leaves_what_was_there(make_epochs, path, mode):
    def interrupt(trials):
        raise KeyboardInterrupt

    stopped = {"y": make_epochs(), "z": replace(md.from_array(np.ones((2, 2, 2)), None, 10), read=interrupt)}
    with pytest.raises(KeyboardInterrupt):
        md.ingest(stopped, path, **mode)
    assert not list(path.parent.iterdir())
    before = md.ingest({"x": make_epochs()}, path).fingerprint
    with pytest.raises(KeyboardInterrupt):
        md.ingest(stopped, path, **mode)
    assert md.open_study(path).fingerprint == before
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_ingest_leaves_nothing_that_opens(path):
    script = (
        "import os, sys, numpy as np, megdask as md; one = md.from_array(np.ones((2, 2, 2)), None, 10); "
        "md.ingest({'x': one, 'y': one}, sys.argv[1], on_subject=lambda name: name == 'y' and os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    left = [folder for folder, _, _ in os.walk(path.parent)]
    assert any(folder.endswith("data") for folder in left)
    for folder in [path, *left]:
        with pytest.raises(md.InputError):
            md.open_study(folder)


def test_a_changed_file_is_noticed_and_a_touched_or_removed_one_is_not(make_epochs, path, tmp_path):
    file = save(make_epochs(), tmp_path / "a-epo.fif")
    study, stamps = md.ingest(file, path), file.stat()
    file.touch()
    assert changed_files(study) == []
    save(make_epochs(seed=1), file)
    os.utime(file, ns=(stamps.st_atime_ns, stamps.st_mtime_ns))
    assert file.stat().st_size == stamps.st_size
    with pytest.raises(md.InputError, match=r"a-epo\.fif' changed after"):
        check_current(study)
    again = md.ingest(file, path, overwrite=True)
    assert again.fingerprint != study.fingerprint
    file.unlink()
    assert changed_files(again) == []


def test_xarray_objects_bring_their_coordinates(make_epochs, path, tmp_path):
    data = np.random.default_rng(0).normal(size=(5, 2, 4))
    coords = {"time": np.arange(5) / 250 - 0.1, "channel": ["a", "b"], "word": ("trial", list("xyxy"))}
    subject = only(md.ingest(xr.DataArray(data, coords, ("time", "channel", "trial")), path))
    np.testing.assert_allclose(subject.recording.read(), data.T, 1e-6)
    assert (subject.sfreq, subject.times[0], subject.trials["word"].tolist()) == (250, -0.1, list("xyxy"))
    again = only(md.ingest(xr.open_zarr(path, group="01"), tmp_path / "copy.zarr"))
    assert again.fingerprint == subject.fingerprint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": (0, 1)}, "Did you mean 'epoch'"),
        ({}, "continuous, so give `epoch`.*'1', '2'"),
        ({"epoch": (-100, 500)}, "in seconds"),
        ({"epoch": (0, 0.3), "event_id": [1, 3]}, "No subject has a trial of '3'"),
        ({"epoch": (0, 0.3), "reject": {"eeg": 1e-9}}, "No trial is left"),
        ({"epoch": (0, 0.3), "filter": (1, 80)}, "Nyquist"),
        ({"epoch": (0, 0.3), "bads": ["FZ1"]}, "Did you mean 'Fz'"),
        ({"epoch": (0, 0.3), "stimulus": "word"}, "Unknown stimulus column 'word'"),
        ({"epoch": (0, 0.3), "events": "lost-eve.fif"}, "no file lost-eve.fif"),
    ],
)
def test_bad_options_are_named(raw, path, options, message):
    with pytest.raises(md.InputError, match=message):
        md.ingest(raw, path, **options)
    assert not path.exists()


def test_processing_is_mnes_and_leaves_the_object_alone(raw, path):
    before = raw.get_data()
    keys = {"baseline": (None, 0), "reject": {"eeg": 1e-4}}
    subject = only(md.ingest(raw, path, epoch=(-0.1, 0.3), filter=(2, 20), resample=50, **keys))
    np.testing.assert_array_equal(raw.get_data(), before)
    with mne.use_log_level("error"):
        expected = mne.Epochs(raw.filter(2, 20), mne.find_events(raw), None, -0.1, 0.3, preload=True, **keys)
        np.testing.assert_allclose(subject.recording.read(), expected.resample(50).get_data(), 1e-6, 1e-15)
    assert subject.trials["condition"].tolist() == [str(code) for code in expected.events[:, 2]]


def test_epochs_are_chosen_cropped_and_baselined(make_epochs, path):
    epochs = make_epochs(row=range(12))
    subject = only(md.ingest(epochs, path, event_id={"house": "b"}, epoch=(-0.02, 0.1), baseline=(None, 0)))
    expected = epochs["b"].crop(-0.02, 0.1).apply_baseline((None, 0), verbose="error")
    np.testing.assert_allclose(subject.recording.read(), expected.get_data(), 1e-6)
    assert subject.trials[:2].values.tolist() == [[1, "house"], [3, "house"]]
    assert len(epochs.times) == 20


def test_info_gives_back_the_sensors(path):
    info = mne.channels.read_meg_canonical_info("neuromag", verbose="error")
    data = np.random.default_rng(0).normal(size=(2, 306, 3))
    again = only(md.ingest(mne.EpochsArray(data, info, verbose="error"), path)).info()
    for ours, theirs in zip(again["chs"], info["chs"], strict=True):
        assert all(
            np.all(ours[key] == theirs[key]) for key in ("ch_name", "loc", "coil_type", "kind", "unit")
        )


def test_a_bare_array_needs_only_its_rate(path):
    data = np.random.default_rng(0).normal(size=(4, 2, 5))
    subject = only(md.ingest(data, path, sfreq=10, tmin=-0.1, trials=pd.DataFrame({"y": list("abab")})))
    np.testing.assert_allclose(subject.times, [-0.1, 0, 0.1, 0.2, 0.3], atol=1e-12)
    assert subject.trials["y"].tolist() == list("abab")


def test_overlapping_ingests_lose_no_subject(make_epochs, path):
    def meanwhile(name):
        md.ingest({f"during {name}": make_epochs()}, path, append=True)

    with pytest.raises(md.InputError, match="already a study"):
        md.ingest({"x": make_epochs()}, path, on_subject=meanwhile)
    study = md.ingest({"y": make_epochs()}, path, append=True, on_subject=meanwhile)
    assert list(study.subjects) == ["during x", "during y", "y"]
