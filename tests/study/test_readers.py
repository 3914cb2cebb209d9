import shutil

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import megdask as md
from megdask.study.origins import changed_files

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def quiet_mne():
    with mne.use_log_level("error"):
        yield


def assert_same(study, epochs):
    (subject,) = study.subjects.values()
    assert len(epochs.drop_bad())
    np.testing.assert_array_equal(subject.recording.read(), epochs.get_data().astype(np.float32))
    np.testing.assert_allclose(subject.times, epochs.times)
    assert subject.channels.index.tolist() == epochs.ch_names
    return subject


def conditions(epochs):
    names = {code: name for name, code in epochs.event_id.items()}
    return [names[code] for code in epochs.events[:, 2]]


@pytest.mark.parametrize(
    ("name", "annotated"),
    [
        ("brainvision/test.vhdr", True),
        ("edf_bdf/test.edf", True),
        ("edf_bdf/test.bdf", False),
        ("ctf/somMDYO-18av.ds", False),
    ],
)
def test_continuous_formats_give_what_mne_gives(real_data, path, name, annotated):
    raw = mne.io.read_raw(real_data / "formats" / name)
    events = mne.events_from_annotations(raw) if annotated else (mne.find_events(raw, shortest_event=1), None)
    expected = mne.Epochs(raw, *events, -0.02, 0.05, baseline=None)
    subject = assert_same(md.ingest(real_data / "formats" / name, path, epoch=(-0.02, 0.05)), expected)
    assert subject.trials["condition"].tolist() == conditions(expected)
    assert not subject.channels["data"].filter(regex="EOG|Status|STIM").any()


def test_raw_runs_with_event_files_become_one_subject(real_data, path):
    files = sorted((real_data / "muse_n170").glob("*_raw.fif"))
    runs = []
    for file in files:
        raw = mne.io.read_raw(file, preload=True).filter(1, 30)
        events = mne.read_events(str(file).replace("_raw", "-eve"))
        runs.append(mne.Epochs(raw, events, {"house": 1, "face": 2}, -0.1, 0.8, None, reject={"eeg": 75e-6}))
    options = {"event_id": {"house": 1, "face": 2}, "filter": (1, 30), "reject": {"eeg": 75e-6}}
    expected = mne.concatenate_epochs([run.drop_bad() for run in runs])
    subject = assert_same(md.ingest(files, path, epoch=(-0.1, 0.8), **options), expected)
    assert subject.name == "01"
    assert subject.trials["condition"].tolist() == conditions(expected)
    assert subject.trials["run"].tolist() == [1] * len(runs[0]) + [2] * len(runs[1])


def test_eeglab_epochs_keep_their_event_fields(real_data, path):
    file = real_data / "eeglab" / "eeglab_data_epochs_ica.set"
    subject = assert_same(md.ingest(file, path), mne.read_epochs_eeglab(file))
    expected = pd.read_csv(real_data / "eeglab" / "epochs_position.tsv", sep="\t")
    assert subject.trials["position"].tolist() == expected["position"].tolist()
    assert set(subject.trials["type"]) == {"square"}
    assert any("'position' is confounded with trial order" in s for s in md.audit(path).findings)
    result = md.decode(path, target="position", model="ridge", window={"width": 0.5, "stride": 0.5})
    assert np.isfinite(result["score"]).all()


def test_continuous_eeglab_keeps_its_event_fields(path, tmp_path):
    data = np.random.default_rng(0).normal(size=(2, 300))
    rows = [("word", 51.0, "dog"), ("boundary", 120.5, np.empty(0)), ("word", 201.0, "door")]
    event = np.array(rows, [("type", "O"), ("latency", "O"), ("condition", "O")])
    chanlocs = np.array([("Fz",), ("Cz",)], [("labels", "O")])
    sizes = {"nbchan": 2, "pnts": 300, "trials": 1, "srate": 100.0, "xmin": 0, "xmax": 2.99}
    savemat(tmp_path / "a.set", {"EEG": {"data": data, "event": event, "chanlocs": chanlocs, **sizes}})
    subject = md.ingest(tmp_path / "a.set", path, epoch=(0, 0.1)).subjects["a"]
    np.testing.assert_allclose(subject.recording.read(), [data[:, 50:61] / 1e6, data[:, 200:211] / 1e6], 1e-6)
    assert subject.trials[["condition", "event"]].values.tolist() == [["dog", "word"], ["door", "word"]]


@pytest.mark.parametrize("name", ["epoched_v7.mat", "epoched_v73.mat"])
def test_fieldtrip_epochs_keep_trialinfo(real_data, path, name):
    file = real_data / "formats" / "fieldtrip_neuromag306" / name
    subject = assert_same(md.ingest(file, path), mne.read_epochs_fieldtrip(file, None))
    assert subject.trials["trialinfo1"].tolist() == [2, 3, 1]


def test_fieldtrip_eeg_without_positions_under_any_name(path, tmp_path):
    data = np.random.default_rng(0).normal(size=(3, 2, 5))
    trial, time = np.empty(3, object), np.empty(3, object)
    trial[:], time[:] = list(data), [np.arange(5) / 100] * 3
    label, trialinfo = np.array(["Fz", "Cz"], object), [[1, 0.5], [2, 0.6], [1, 0.7]]
    structure = {"trial": trial, "time": time, "label": label, "fsample": 100.0, "trialinfo": trialinfo}
    savemat(tmp_path / "a.mat", {"clean": structure})
    subject = md.ingest(tmp_path / "a.mat", path).subjects["a"]
    assert subject.channels["data"].all()
    assert subject.trials["trialinfo2"].tolist() == [0.5, 0.6, 0.7]


@pytest.mark.parametrize(
    ("name", "cause"), [("not_uniform_time.mat", "non-uniform times"), ("old_version.mat", "old version")]
)
def test_odd_fieldtrip_files_are_refused_with_the_cause(real_data, path, name, cause):
    with pytest.raises(md.InputError, match=cause):
        md.ingest(real_data / "formats" / "fieldtrip_odd" / name, path)


def test_bids_gives_what_mne_bids_gives(real_data, path):
    root = real_data / "formats" / "tiny_bids"
    raw = mne_bids.read_raw_bids(mne_bids.BIDSPath("01", "eeg", "rest", root=root, datatype="eeg"))
    expected = mne.Epochs(raw, *mne.events_from_annotations(raw), 0, 0.1, baseline=None)
    subject = assert_same(md.ingest(root, path, epoch=(0, 0.1)), expected)
    assert subject.trials["condition"].tolist() == conditions(expected)
    assert subject.trials.loc[1, ["value", "session", "task"]].tolist() == [2, "eeg", "rest"]
    assert subject.channels["type"].tolist() == raw.get_channel_types()
    assert subject.channels.query("bad").index.tolist() == raw.info["bads"]


def test_bids_derivatives_are_chosen_by_entity(make_epochs, path, tmp_path):
    for subject, trials in {"01": 4, "02": 6}.items():
        folder = tmp_path / "pipeline" / f"sub-{subject}" / "eeg"
        folder.mkdir(parents=True)
        make_epochs().save(folder / f"sub-{subject}_task-a_epo.fif")
        make_epochs(trials).save(folder / f"sub-{subject}_task-a_proc-clean_epo.fif")
    with pytest.raises(md.InputError, match="proc=clean"):
        md.ingest(tmp_path / "pipeline", path)
    study = md.ingest(tmp_path / "pipeline", path, entities={"proc": "clean"})
    assert {name: len(subject.trials) for name, subject in study.subjects.items()} == {"01": 4, "02": 6}


@pytest.mark.parametrize(("name", "naming"), [("a-epo.fif", "neuromag"), ("sub-a_epo.fif", "bids")])
def test_a_split_file_is_one_recording(make_epochs, path, tmp_path, name, naming):
    epochs = make_epochs(40, samples=5000)
    epochs.save(tmp_path / name, split_size="2MB", split_naming=naming)
    files = sorted(tmp_path.glob("*.fif"))
    subject = assert_same(md.ingest(files, path), epochs)
    assert len(subject.attrs["files"]) == len(files) > 1
    with pytest.raises(md.InputError, match="continues"):
        md.ingest(subject.attrs["files"][1]["path"], path, overwrite=True)


def test_events_come_from_arrays_tables_and_annotations(raw, path, tmp_path):
    events = mne.find_events(raw)[1:]
    onsets, names = (events[:, 0] - raw.first_samp) / 100, events[:, 2].astype(str)
    expected = mne.Epochs(raw, events, None, 0, 0.2, baseline=None)
    pd.DataFrame({"Onset": onsets, "Condition": names}).to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    raw.set_annotations(mne.Annotations([*onsets, 11.5], 0, [*names, "BAD_end"]))
    for given in (events, None, tmp_path / "events.tsv"):
        study = md.ingest(raw, path, events=given, epoch=(0, 0.2), overwrite=True)
        assert assert_same(study, expected).trials["condition"].tolist() == names.tolist()
    (tmp_path / "events.tsv").write_text("corrected")
    assert changed_files(study) == [str(tmp_path / "events.tsv")]


DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) * 2 // 3],
    "foreign": lambda content: b"subject,word\n01,dog\n" * 50,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("priming_n400/subject04-epo.fif", None),
        ("muse_n170/n170_sub-01_run-1_raw.fif", None),
        ("formats/edf_bdf/test.edf", None),
        ("formats/edf_bdf/test.bdf", None),
        ("formats/brainvision/test.vhdr", "test.eeg"),
        ("formats/ctf/somMDYO-18av.ds", "somMDYO-18av.ds/somMDYO-18av.meg4"),
        ("formats/fieldtrip_neuromag306/epoched_v7.mat", None),
        ("formats/fieldtrip_neuromag306/epoched_v73.mat", None),
        ("eeglab/eeglab_data_epochs_ica.set", None),
        ("eeglab/eeglab_data_epochs_ica.set", "eeglab_data_epochs_ica.fdt"),
    ],
)
def test_damaged_files_are_refused_and_the_study_stays_whole(
    real_data, existing, tmp_path, name, part, damage
):
    source = real_data / name
    folder = shutil.copytree(source.parent, tmp_path / "copy", copy_function=shutil.copyfile)
    damaged = folder / (part or source.name)
    damaged.write_bytes(DAMAGE[damage](damaged.read_bytes()))
    with pytest.raises(md.InputError, match=source.name):
        md.ingest(folder / source.name, existing, epoch=(0, 0.005), overwrite=True)
    assert md.open_study(existing).fingerprint == existing.fingerprint


@pytest.fixture(scope="module")
def existing(tmp_path_factory):
    return md.ingest(
        md.from_array(np.ones((2, 2, 2)), None, 10), tmp_path_factory.mktemp("old") / "study.zarr"
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [("neuromag306/test-ave.fif.gz", "holds evoked"), ("README.md", "known format"), ("glove", "not a BIDS")],
)
def test_other_kinds_of_file_are_refused(real_data, path, name, message):
    with pytest.raises(md.InputError, match=message):
        md.ingest(real_data / name, path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fieldtrip_odd/not_uniform_time.mat", "same times in FieldTrip"),
        ("ctf/somMDYO-18av.ds", r"lasts 0\.5\d* s.*outside it for every event"),
    ],
)
def test_a_recording_without_usable_trials_says_why(real_data, path, name, message):
    with pytest.raises(md.InputError, match=message):
        md.ingest(real_data / "formats" / name, path, epoch=(-0.1, 0.3))
