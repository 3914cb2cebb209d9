"""Tables and positions, given at ingest or by `update`."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import megdask as md
from megdask.study import writer
from megdask.study.origins import changed_files
from tests.study.recordings import noise, stored, write_bids

WORDS = pd.DataFrame({"word": ["dog", "door", "cat"], "animate": ["yes", "no", "yes"]})
PEOPLE = pd.DataFrame({"participant_id": ["sub-02", "sub-01"], "age": [31, None], "group": ["b", "a"]})


def array(**columns):
    count = len(next(iter(columns.values())))
    return md.from_array(np.random.default_rng(len(str(columns))).normal(size=(count, 2, 5)), columns, 100)


@pytest.fixture
def recordings(make_epochs):
    return {name: make_epochs(6, seed=int(name), word=["dog", "door", "cat"] * 2) for name in ("01", "02")}


def test_a_float32_is_the_number_that_was_typed(make_epochs, path, tmp_path):
    typed = [0.1, 0.7, 12.3, np.nan]
    make_epochs(4, contrast=np.float32(typed)).save(tmp_path / "a-epo.fif", verbose="error")
    coordinates = {"time": [0, 0.1], "contrast": ("trial", np.float32(typed))}
    labelled = xr.DataArray(np.ones((4, 1, 2)), coordinates, ("trial", "channel", "time"))
    for given in (
        array(contrast=np.float32(typed)),
        array(contrast=pd.array(typed, "Float32")),
        labelled,
        tmp_path / "a-epo.fif",
    ):
        np.testing.assert_array_equal(stored(given, path)[1].trials["contrast"], typed)
    exact = np.arange(102_400, 102_410) / 1024
    np.testing.assert_array_equal(stored(array(onset=exact), path)[1].trials["onset"], exact)


def test_a_number_and_its_text_are_one_label(path):
    recordings = {
        "p": array(y=[1, 2] * 6),
        "q": array(y=["1", "2"] * 6),
        "r": array(y=[1.0, "2", "1", 2] * 3),
    }
    study = md.ingest(recordings, path)
    assert study.subjects["r"].trials["y"].tolist() == ["1", "2"] * 6
    assert "- y: '1', '2'" in repr(study).splitlines()
    assert not [finding for finding in md.audit(study, "y").findings if "'y'" in finding]


def test_a_psychopy_logs_other_rows_are_skipped(make_epochs, path, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(
        "\ufeffword,trials.thisN,welcome.rt,participant,\n,,1.2,ann,\ndog,0,,ann,\ndoor,1,,ann,\n,,0.4,ann,\n"
    )
    with pytest.raises(md.InputError, match=r"`trial_rows`.*'trials.thisn'"):
        stored(make_epochs(2), path, trials=log)
    assert stored(make_epochs(2), path, trials=log, trial_rows="trials.thisN")[1].trials["word"].tolist() == [
        "dog",
        "door",
    ]


def test_an_eprime_export_is_read_given_its_encoding(make_epochs, path, tmp_path):
    rows = ["C:\\study\\words-1-1.edat2", "Subject\tProcedure\tWord\tProbe.RT", "1\tPractice\ttür\tNULL"]
    (tmp_path / "a.txt").write_text("\r\n".join([*rows, "1\tTrial\ttür\t512", "1\tTrial\tdog\t0"]), "utf-16")
    options = {"trials": tmp_path / "a.txt", "trial_rows": {"Procedure": "Trial"}}
    with pytest.raises(md.InputError, match="`encoding`"):
        stored(make_epochs(2), path, **options)
    for encoding in ("utf-16", {"trials": "utf-16"}):
        trials = stored(make_epochs(2), path, encoding=encoding, **options)[1].trials
        assert trials[["word", "probe.rt"]].values.tolist() == [["tür", 512], ["dog", 0]]


def test_participants_join_the_trials_and_are_no_flaw(recordings, path):
    study = md.ingest(recordings, path, participants=PEOPLE.assign(word="x"))
    expected = pd.DataFrame(
        {"age": [np.nan, 31], "group": ["a", "b"], "word": "x"}, pd.Index(["01", "02"], name="subject")
    )
    pd.testing.assert_frame_equal(md.open_study(path).participants, expected)
    assert study.subjects["02"].trials.loc[0, ["word", "age", "participant_word"]].tolist() == [
        "dog",
        31,
        "x",
    ]
    assert not any("group" in finding for finding in md.audit(study).findings)
    with pytest.raises(md.InputError, match="no row for subject '01'"):
        md.ingest(recordings, path, participants=PEOPLE[:1], overwrite=True)


def test_bids_brings_its_participants(path, tmp_path):
    for subject in ("01", "02"):
        root = write_bids(tmp_path / "bids", noise(3), "onset\ttrial_type\n1\ta\n", subject)
    (root / "participants.tsv").write_text("participant_id\tsex\thand\nsub-01\tF\tn/a\n")
    study = md.ingest(root, path, epoch=(0, 0.1))
    assert study.subjects["01"].trials["sex"].tolist() == ["F"]
    assert study.participants.isna().values.tolist() == [[False, True], [True, True]]
    assert "has no row for it" in repr(study)
    (root / "participants.tsv").write_text("participant_id\tsex\thand\nsub-01\tF\tn/a\nsub-03\tM\tL\n")
    assert changed_files(study) == []
    (root / "participants.tsv").write_text("participant_id\tsex\thand\nsub-01\tM\tn/a\n")
    assert changed_files(study) == [str(root / "participants.tsv")]


def test_a_montage_gives_mnes_positions(make_epochs, path):
    expected = make_epochs().set_montage("colin27_1020").info["chs"]
    study, subject = stored(make_epochs(names=["FZ", "Cz.", "EXG1"]), path, montage="standard_1020")
    np.testing.assert_array_equal(subject.sensors.locations[:2], [channel["loc"] for channel in expected[:2]])
    assert "lacks 'EXG1'" in repr(study)
    for montage, message in {
        "GSN-HydroCel-128": "none of the electrodes",
        "biosemi6": "Did you mean",
    }.items():
        with pytest.raises(md.InputError, match=message):
            stored(make_epochs(), path, montage=montage)


def test_an_update_equals_a_fresh_ingest_and_keeps_the_recordings(recordings, path, tmp_path):
    rts = {name: pd.DataFrame({"rt": np.arange(6) / 10}) for name in recordings}
    first = {"stimuli": WORDS.assign(animate="no"), "trials": rts, "participants": PEOPLE.assign(age=0)}
    before = md.ingest(recordings, path, "word", **first)
    fingerprints = [subject.recording_fingerprint for subject in before.subjects.values()]
    mended = {"stimuli": WORDS, "trials": {name: rt * 2 for name, rt in rts.items()}, "participants": PEOPLE}
    study = md.update(before, **mended, montage="standard_1020")
    fresh = md.ingest(recordings, tmp_path / "fresh.zarr", "word", **mended, montage="standard_1020")
    assert study.fingerprint == fresh.fingerprint != before.fingerprint
    pd.testing.assert_frame_equal(study.participants, fresh.participants)
    for other in (study, fresh):
        assert [subject.recording_fingerprint for subject in other.subjects.values()] == fingerprints
    assert len(set(fingerprints)) == 2
    assert "'rt' in 5 trials, 'animate' in 4 trials" in repr(study)
    np.testing.assert_array_equal(xr.open_datatree(path)["01"]["data"], fresh.subjects["01"].recording.read())
    assert xr.open_datatree(path)["01"]["animate"].values.tolist() == ["yes", "no", "yes"] * 2
    assert md.update(path, stimuli=WORDS).fingerprint == study.fingerprint


def test_a_trial_that_changes_its_stimulus_takes_that_ones_columns(recordings, path, tmp_path):
    md.ingest(recordings, path, "word", WORDS)
    words = pd.DataFrame({"word": ["door"] * 6})
    study = md.update(path, trials={"02": words})
    assert [set(subject.trials["animate"]) for subject in study.subjects.values()] == [{"yes", "no"}, {"no"}]
    with pytest.raises(md.InputError, match="no row for 'cow'"):
        md.update(path, trials={"01": words.assign(word="cow")})
    unrecorded = stored(array(stimulus=["dog", "door"] * 3, animate=["yes", "no"] * 3), tmp_path / "b.zarr")[
        0
    ]
    with pytest.raises(md.InputError, match="'animate' seem to describe the stimuli"):
        md.update(unrecorded, trials=words.rename(columns={"word": "stimulus"}))


def test_an_update_lines_up_a_table_that_lists_dropped_trials(raw, path):
    stored(raw, path, epoch=(-0.1, 0.3), event_id={"face": 1}, reject={"eeg": 1e-4})
    for rows in ([2, 6, 8], [0, 2, 4, 6, 8], range(10)):
        assert md.update(path, trials=pd.DataFrame({"row": rows})).subjects["01"].trials["row"].tolist() == [
            2,
            6,
            8,
        ]


def test_an_update_makes_a_study_current_with_its_tables_only(make_epochs, path, tmp_path):
    file, table = tmp_path / "a-epo.fif", tmp_path / "words.csv"
    make_epochs(2, word=["dog", "door"]).save(file, verbose="error")
    WORDS.to_csv(table, index=False)
    study = md.ingest(file, path, "word", table)
    for given in (table, WORDS):
        table.write_text(table.read_text() + f"cow{id(given)},yes\n")
        assert changed_files(study) == [str(table)]
        study = md.update(study, stimuli=given)
        assert changed_files(study) == []
    file.write_text("other")
    assert changed_files(md.update(study, stimuli=table)) == [str(file)]


def test_a_failed_update_changes_nothing(recordings, path, monkeypatch):
    before = md.ingest(recordings, path, "word", WORDS).fingerprint
    with pytest.raises(md.InputError, match=r"Subject '02'.*5 rows for 6"):
        md.update(path, trials={name: pd.DataFrame({"y": range(7 - int(name))}) for name in recordings})
    describe = writer.describe_subject

    def interrupt(group, *rest):
        describe(group, *rest)
        if group.name == "02":
            raise KeyboardInterrupt

    monkeypatch.setattr(writer, "describe_subject", interrupt)
    with pytest.raises(KeyboardInterrupt):
        md.update(path, stimuli=WORDS.assign(animate="no"))
    assert md.open_study(path).fingerprint == before
    assert md.open_study(path).subjects["01"].trials["animate"][0] == "yes"
    assert list(path.parent.iterdir()) == [path]


def test_a_study_of_format_1_is_shown_and_updated(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "formats" / "version-1.zip").extractall(tmp_path)
    old = md.open_study(shutil.copytree(next(tmp_path.rglob("study.zarr")), tmp_path / "copy"))
    subject = next(iter(old.subjects.values()))
    samples, fingerprint, had_sources = (
        subject.recording.read().copy(),
        subject.recording_fingerprint,
        bool(subject.sources),
    )
    assert old.event_counts.empty and old.participants.index.tolist() == list(old.subjects)
    assert repr(subject).startswith(f"Subject {subject.name!r}\n\n- trials: {len(samples)}")
    new = md.update(old, participants=pd.DataFrame({"subject": list(old.subjects), "age": 30})).subjects[
        subject.name
    ]
    np.testing.assert_array_equal(new.recording.read(), samples)
    assert (new.recording_fingerprint, bool(new.sources), set(new.trials["age"])) == (
        fingerprint,
        had_sources,
        {30},
    )


def test_well_known_columns_as_people_write_them(path, tmp_path):
    (tmp_path / "events.csv").write_text("Onset;Trial Type;Value\n1,5;face;7\n")
    (tmp_path / "people.csv").write_text("Participant ID,Age\n,years\n1,25\n")
    tables = {"events": tmp_path / "events.csv", "participants": tmp_path / "people.csv"}
    trials = stored(noise(3), path, epoch=(0, 0.1), **tables)[1].trials
    assert trials[["condition", "age"]].values.tolist() == [["face", 25]]
