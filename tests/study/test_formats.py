import gzip
import shutil

import mne
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import megdask as md
from tests.study.recordings import (
    annotated,
    cell,
    fates,
    noise,
    pulses,
    stored,
    triggered,
    write_bids,
    write_brainvision,
    write_edf,
    write_eeglab,
    write_fieldtrip,
    write_neuroscan,
)

EPOCH = {"epoch": (-0.1, 0.4)}
EVENTS = np.array([[136, 0, 1], [277, 0, 2]])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def quiet_mne():
    with mne.use_log_level("error"):
        yield


def random(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_an_edf_of_mixed_rates_gives_the_samples_and_triggers_of_the_whole_file(path, tmp_path):
    signals = {"Cz": random(400) * 50, "Audio": random(800) * 50, "Codes": pulses([5, 6])}
    file = write_edf(tmp_path / "a.edf", signals, 4)
    whole = mne.io.read_raw(file, preload=True).get_data()
    for given in (file, mne.io.read_raw(file)):
        subject = stored(given, path, events="Codes", **EPOCH)[1]
        assert subject.trials["condition"].tolist() == ["5", "6"]
        np.testing.assert_allclose(subject.recording.read(), [whole[:, 180:281], whole[:, 380:481]], 1e-6)
    uncut = mne.Epochs(mne.io.read_raw(file), [[200, 0, 1]], None, -0.1, 0.4, None)
    np.testing.assert_allclose(stored(uncut, path)[1].recording.read()[0], whole[:, 180:281], 1e-6)
    with pytest.raises(md.InputError, match="before cropping"):
        stored(mne.io.read_raw(file).crop(0.5), path, events=EVENTS, **EPOCH)


@pytest.mark.parametrize("records", [-1, 3, 5])
def test_an_edf_is_truncated_only_if_its_header_promises_more(path, tmp_path, records):
    file = write_edf(tmp_path / "a.edf", {"Cz": random(400) * 50}, 4, records)
    if records == 5:
        with pytest.raises(md.InputError, match="truncated: it holds 4 s of the 5 s"):
            stored(file, path, events=EVENTS, **EPOCH)
    else:
        assert len(stored(file, path, events=EVENTS, **EPOCH)[1].trials) == 2


def test_an_edf_with_gaps_is_refused_and_a_late_annotation_counted(path, tmp_path):
    def write(starts):
        texts = [f"+{start}\x14\x14\0+{start + 0.5 + 9 * (start == 3)}\x14a\x14\0" for start in starts]
        notes = "".join(text.ljust(40, "\0") for text in texts).encode()
        return write_edf(
            tmp_path / "a.edf", {"Cz": random(400) * 50, "EDF Annotations": notes}, 4, kind="EDF+D"
        )

    assert fates(stored(write([0, 1, 2, 3]), path, **EPOCH)[0]) == {"stored": 3, "outside the recording": 1}
    with pytest.raises(md.InputError, match="2 s of gaps"):
        stored(write([0, 1, 4, 5]), path, **EPOCH)


def test_brainvision_has_codes_segments_and_late_markers(path, tmp_path):
    markers = [
        ("New Segment", "", 0),
        *(("Stimulus", "S  7", at) for at in (100, 200, 300)),
        ("New Segment", "", 220),
    ]
    file = write_brainvision(tmp_path / "a.vhdr", random(2, 400), [*markers, ("Stimulus", "S  7", 900)])
    expected = {"stored": 2, "boundary": 1, "outside the recording": 1}
    assert fates(stored(file, path, event_id={"face": 7}, **EPOCH)[0]) == expected
    write_brainvision(file, random(2, 150), markers, "DataPoints=150")
    assert fates(stored(file, path, **EPOCH)[0])["stored"] == 1
    for settings in ("", "DataPoints=400"):
        with pytest.raises(md.InputError, match="truncated"):
            stored(write_brainvision(file, random(2, 150), markers, settings), path, **EPOCH)


def test_a_ctf_data_set_that_lacks_a_whole_trial_is_truncated(real_data, path, tmp_path):
    source = real_data / "formats" / "ctf" / "somMDYO-18av.ds"
    folder = shutil.copytree(source, tmp_path / source.name, copy_function=shutil.copyfile)
    middle = mne.io.read_raw(folder).n_times // 2
    events = np.array([[50, 0, 1], [middle - 2, 0, 1]])
    assert fates(stored(folder, path, events=events, epoch=(0, 0.01))[0]) == {"stored": 1, "boundary": 1}
    samples = (folder / "somMDYO-18av.meg4").read_bytes()
    (folder / "somMDYO-18av.meg4").write_bytes(samples[: 8 + (len(samples) - 8) // 2])
    with pytest.raises(md.InputError, match="truncated"):
        stored(folder, path, events=events[:1], epoch=(0, 0.01))


def test_compensated_ctf_takes_sources_and_no_run_of_another_grade(real_data, path):
    raw = mne.io.read_raw(real_data / "formats" / "ctf" / "somMDYO-18av.ds", preload=True)
    raw.apply_gradient_compensation(3).drop_channels(raw.copy().pick("mag").ch_names[-130:])
    options = {"events": np.array([[50, 0, 1]]), "epoch": (0, 0.01)}
    with pytest.raises(md.InputError, match="compensation grades 3 and 0"):
        stored(
            [raw, raw.copy().apply_gradient_compensation(0)],
            path,
            events=[options["events"]] * 2,
            epoch=(0, 0.01),
        )
    space = mne.read_source_spaces(real_data / "source_space" / "fsaverage5-meg-inv.fif")
    forward = mne.make_forward_solution(
        raw.info, None, space, mne.make_sphere_model((0, 0, 0), None), eeg=False
    )
    inverse = mne.minimum_norm.make_inverse_operator(
        raw.info, forward, mne.make_ad_hoc_cov(raw.info), depth=None
    )
    label = mne.Label(inverse["src"][0]["vertno"], hemi="lh", name="left")
    subject = md.attach_sources(stored(raw, path, **options)[0], {"01": inverse}, labels=[label]).subjects[
        "01"
    ]
    samples = subject.recording.read()[0, subject.channels.index.get_indexer(subject.sources.channels)]
    estimate = mne.minimum_norm.apply_inverse_raw(raw, inverse, 1 / 9, label=label, pick_ori="normal")
    expected = estimate.data[:, 50 : 50 + samples.shape[1]]
    np.testing.assert_allclose(
        subject.sources.operator("left") @ samples, expected, 0, 1e-5 * np.ptp(expected)
    )
    with pytest.raises(md.InputError, match="grade 3, and the study has 0"):
        md.attach_sources(
            stored(raw.apply_gradient_compensation(0), path, **options)[0], {"01": inverse}, labels=[label]
        )


def test_eeglabs_sample_has_80_squares(real_data, path):
    subject = stored(real_data / "eeglab" / "eeglab_data_epochs_ica.set", path, event_id="square")[1]
    assert subject.trials["condition"].tolist() == ["square"] * 80


def test_an_eeglab_epochs_condition_is_its_time_locking_event(path, tmp_path):
    held = [[("cue", 2), (7, 10), ("press", 30)], [(8, 10)], [("press", 30)], [(7, 10), ("boundary", 20.5)]]
    events = [
        {"type": name, "latency": 50 * n + at + 1.0, "epoch": n + 1}
        for n, each in enumerate(held)
        for name, at in each
    ]
    file = write_eeglab(tmp_path / "a.set", random(2, 50, 4), events, -0.1)
    study, subject = stored(file, path)
    assert subject.trials["condition"].fillna("none").tolist() == ["7", "8", "none"]
    assert fates(study) == {"stored": 3, "boundary": 1}
    assert "no event at time 0" in repr(study)
    np.testing.assert_allclose(
        stored(file, path, event_id=8)[1].recording.read()[0], random(2, 50, 4)[..., 1] / 1e6, 1e-6
    )


@pytest.mark.parametrize("boundary", ["boundary", -99])
def test_nothing_crosses_an_eeglab_boundary(path, tmp_path, boundary):
    data = random(2, 600) + 5000 * (np.arange(600) >= 320)
    events = [{"type": 1, "latency": at + 1.0, "duration": 0} for at in (279, 280, 329, 330)]
    events.append({"type": boundary, "latency": 320.5, "duration": 500})
    study, subject = stored(write_eeglab(tmp_path / "a.set", data, events), path, filter=(5, 30), **EPOCH)
    assert fates(study) == {"stored": 2, "boundary": 2}
    assert np.abs(subject.recording.read()).max() < 1e-5


def test_fieldtrip_continuous_and_kept_trials(path, tmp_path):
    data = random(3, 2, 400) * 1e-5
    subject = stored(
        write_fieldtrip(tmp_path / "a.mat", ["Fz", "Cz"], data[:1]), path, events=EVENTS, **EPOCH
    )[1]
    np.testing.assert_allclose(subject.recording.read()[0], data[0, :, 126:177], 1e-6)
    kept = {
        "label": cell(["Fz", "Cz"]),
        "trial": data,
        "time": np.arange(400) / 250 - 0.2,
        "dimord": "rpt_chan_time",
    }
    savemat(tmp_path / "b.mat", {"timelock": kept | {"trialinfo": [[0.5], [np.nan], [2]]}})
    subject = stored(tmp_path / "b.mat", path)[1]
    np.testing.assert_allclose(subject.recording.read(), data, 1e-6)
    assert (subject.sfreq, subject.times[0]) == (250, -0.2)
    assert subject.trials["condition"].fillna("none").tolist() == ["0.5", "none", "2"]


def test_fieldtrip_types_units_and_positions(path, tmp_path):
    names = ["MLC11", "MEG0112", "BG1", "EEG057", "Cz", "UADC001"]
    grad = {
        "label": cell(names[:3]),
        "chantype": cell(["meggrad", "megplanar", "refmag"]),
        "unit": "cm",
        "coordsys": "ctf",
    }
    grad |= {"chanunit": cell(["T", "T/cm", "T"]), "chanpos": np.eye(3) * 10, "chanori": np.eye(3)}
    header = {"label": cell(names[3:5]), "chanunit": cell(["uV", "mV"])}
    data = random(2, 6, 20) * np.array([1e-13, 1e-12, 1e-13, 10, 0.01, 1])[:, None]
    subject = stored(write_fieldtrip(tmp_path / "a.mat", names, data, grad=grad, hdr=header), path)[1]
    assert subject.channels["type"].tolist() == ["mag", "grad", "ref_meg", "eeg", "eeg", "misc"]
    np.testing.assert_allclose(
        subject.recording.read(), data * np.array([1, 1, 1, 1e-6, 1e-3, 1])[:, None], 1e-6
    )
    np.testing.assert_allclose(subject.channels.loc["MLC11", ["x", "y", "z"]].tolist(), [0, 0.1, 0])
    file = write_fieldtrip(tmp_path / "b.mat", ["Cz"], data[:, 3:4])
    assert "too large for SI units" in repr(stored(file, path)[0])
    np.testing.assert_allclose(
        stored(file, path, units={"eeg": "uV"})[1].recording.read(), data[:, 3:4] / 1e6, 1e-6
    )


def test_complex_samples_and_spectra_are_refused_by_name(make_epochs, path, tmp_path):
    epochs = make_epochs(samples=50)
    epochs.copy().apply_hilbert().save(tmp_path / "a-epo.fif")
    for given, cause in [
        (tmp_path / "a-epo.fif", "complex samples"),
        (noise().apply_hilbert(), "complex samples"),
        (write_fieldtrip(tmp_path / "a.mat", ["Cz", "Fz"], random(2, 2, 9) * 1j), "complex samples"),
        (epochs.compute_tfr("morlet", [20], n_cycles=2), "EpochsTFR"),
    ]:
        with pytest.raises(md.InputError, match=cause):
            stored(given, path)


def test_names_may_hold_dots_and_brackets_and_decide_nothing(make_epochs, path, tmp_path):
    for name, count in {"s[1].a": 1, "s[1].b": 2}.items():
        noise().save(tmp_path / f"{name}_raw.fif")
        mne.write_events(tmp_path / f"{name}-eve.fif", EVENTS[:count])
    study = md.ingest(sorted(tmp_path.glob("*_raw.fif")), path, **EPOCH)
    assert {name: len(subject.trials) for name, subject in study.subjects.items()} == {
        "s[1].a": 1,
        "s[1].b": 2,
    }
    files = [tmp_path / name for name in ("x_eeg.fif", "x-epo.fif", "x-epo-2.fif")]
    for file in files:
        make_epochs().save(file)
    assert len(stored(files, path)[1].trials) == 36


def test_bids_tables_as_published(path, tmp_path):
    rows = [
        "-2\tn/a\tstart\tn/a",
        '1\t0\tface\t"Hello',
        '2\t0\tn/a\tworld"',
        '3\t0\tcar\t"a, b"',
        "n/a\t0\tcar\tx",
    ]
    table = "\n".join(["onset\tduration\tstim_type\tword", *rows])
    channels = "name\ttype\tstatus\nFz\tEEG\tbad\nPz\tVEOG\tgood\nCz\tEEG\tn/a\n"
    root = write_bids(tmp_path / "[2024] v1.0", noise(), table, channels=channels)
    study, subject = stored(root, path, **EPOCH)
    assert subject.trials["word"].tolist() == ['"Hello', 'world"', '"a, b"']
    assert subject.trials["condition"].fillna("none").tolist() == ["face", "none", "car"]
    assert fates(study) == {"stored": 3, "outside the recording": 2}
    assert subject.channels[["type", "bad"]].values.tolist() == [
        ["eeg", True],
        ["eeg", False],
        ["eog", False],
    ]
    assert stored(root, path, event_column="word", **EPOCH)[1].trials["condition"][0] == '"Hello'
    write_bids(root, noise(), "time\tname\n1\ta\n")
    with pytest.raises(md.InputError, match="needs a column `onset`"):
        stored(root, path, **EPOCH)
    assert len(stored(root, path, events=EVENTS, **EPOCH)[1].trials) == 2


@pytest.mark.parametrize("form", ["raw", "runs", "epochs file", "lazy epochs"])
def test_bad_and_retyped_channels_stay_out_of_the_reference(path, tmp_path, form):
    raw = noise(4, ["Fz", "Cz", "Pz", "broken", "VEOG", "code", "EXG1"])
    raw[3:] = raw.get_data()[3:] * 1000
    raw["code"] = pulses([1, 2])
    raw.set_annotations(mne.Annotations([1, 2], 0, "a")).set_eeg_reference(projection=True)
    given, options = raw, {"bads": "broken", **EPOCH}
    if form == "runs":
        given, options = [raw, raw.copy()], EPOCH
        given[1].info["bads"] = ["broken"]
    elif form != "raw":
        given = mne.Epochs(raw, None, None, -0.1, 0.4, None, proj=form == "lazy epochs")
        options = {"bads": "broken", "channel_types": {"code": "stim"}}
    if form == "epochs file":
        given = given.save(tmp_path / "a-epo.fif", fmt="double")[0]
    options = options | {"channel_types": options.get("channel_types", {}) | {"EXG1": "misc"}}
    subject = stored(given, path, **options)[1]
    good = raw.get_data()[:3, 90:141]
    np.testing.assert_allclose(subject.recording.read()[0, :3], good - good.mean(axis=0), 1e-5, 1e-12)
    assert subject.history.processing["reference"] == "average"
    assert (raw.info["bads"], len(raw.info["projs"][0]["data"]["col_names"])) == ([], 7)


def test_a_new_reference_is_mnes(path):
    raw = annotated(["a", "b"])
    for reference in ("average", ["Pz"]):
        expected = mne.Epochs(raw, None, None, -0.1, 0.4, None, preload=True).set_eeg_reference(reference)
        subject = stored(raw, path, reference=reference, **EPOCH)[1]
        np.testing.assert_allclose(subject.recording.read(), expected.get_data(), 1e-6)
        assert subject.history.processing["reference"] == reference


def test_a_column_takes_its_value_per_recording(make_epochs, path):
    recordings = {"x": [make_epochs(2), make_epochs(2)], "y": make_epochs(2)}
    columns = {"task": ["seen", "imagery", "seen"], "site": "A", "group": {"x": 1, "y": 2}}
    study = md.ingest(recordings, path, columns=columns)
    table = pd.concat(subject.trials for subject in study.subjects.values())[list(columns)]
    assert table.values[::2].tolist() == [["seen", "A", 1], ["imagery", "A", 1], ["seen", "A", 2]]
    with pytest.raises(md.InputError, match="'task' for 2 of 3 recordings"):
        md.ingest(recordings, path, columns={"task": ["a", "b"]}, overwrite=True)


def test_eeglab_files_with_one_event_or_none(path, tmp_path):
    file = write_eeglab(tmp_path / "a.set", random(2, 300), [{"type": "go", "latency": 101.0}])
    assert stored(file, path, **EPOCH)[1].trials["condition"].tolist() == ["go"]
    subject = stored(
        write_eeglab(file, random(2, 50, 3), []), path, trials=pd.DataFrame({"condition": list("aba")})
    )[1]
    assert subject.trials["condition"].tolist() == list("aba")


def test_a_bids_trigger_in_microvolts_and_an_inherited_table(path, tmp_path):
    raw = triggered(pulses([5, 6]) * 1e-6, "DC1", "eeg")
    root = write_bids(tmp_path / "bids", raw, "onset\tduration\n", channels="name\ttype\nDC1\tTRIG\n")
    assert stored(root, path, **EPOCH)[1].trials["condition"].tolist() == ["5", "6"]
    next(root.rglob("*_events.tsv")).unlink()
    for task in "ab":
        (root / f"task-{task}_events.tsv").write_text(f"onset\ttrial_type\n1\t{task}\n")
    assert stored(root, path, **EPOCH)[1].trials["condition"].tolist() == ["a"]


def test_fieldtrip_runs_of_different_balance_are_refused(path, tmp_path):
    files = []
    for balance in ("G3BR", "none"):
        grad = {"label": cell(["MLC11", "MLC12"]), "balance": {"current": balance}}
        files.append(write_fieldtrip(tmp_path / f"{balance}.mat", grad["label"], random(2, 2, 9), grad=grad))
    with pytest.raises(md.InputError, match="grades 3 and 0"):
        stored(files, path)


def test_a_compressed_fif_file_that_ends_early_is_refused(path, tmp_path):
    annotated(["a"] * 20).save(tmp_path / "a_raw.fif")
    content = (tmp_path / "a_raw.fif").read_bytes()
    (tmp_path / "b_raw.fif.gz").write_bytes(gzip.compress(content[: len(content) * 2 // 3]))
    with pytest.raises(md.InputError, match=r"b_raw\.fif\.gz"):
        stored(tmp_path / "b_raw.fif.gz", path, **EPOCH)


@pytest.mark.parametrize("width", [2, 4])
def test_neuroscan_gives_its_samples_and_codes(path, tmp_path, width):
    data = np.random.default_rng(0).integers(-500, 500, (5, 400))
    file = write_neuroscan(tmp_path / "a.cnt", data, [(100, 7), (200, 3)], width)
    _, subject = stored(file, path, epoch=(0, 0.1))
    assert subject.trials["condition"].tolist() == ["7", "3"]
    np.testing.assert_allclose(
        subject.recording.read() * 1e6, [data[:, 100:111], data[:, 200:211]], rtol=1e-5
    )
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(md.InputError, match="complete"):
        stored(file, path, epoch=(0, 0.1))
