"""Inputs that could put a trial under the wrong label, or keep one that a mark spoils."""

import mne
import numpy as np
import pandas as pd
import pytest

import megdask as md
from megdask.cli.study import ingest as ingest_command
from tests.study.recordings import (
    annotated,
    cell,
    fates,
    noise,
    pulses,
    stored,
    triggered,
    write_bids,
    write_eeglab,
    write_fieldtrip,
)

EPOCH = {"epoch": (-0.1, 0.3)}
TRIALS = list(np.random.default_rng(0).normal(size=(4, 2, 10)) * 1e-5)


def column(subject, name="condition"):
    return [None if pd.isna(value) else value for value in subject.trials[name]]


@pytest.mark.parametrize(
    ("mark", "options", "fate"),
    [
        (("STATUS", "boundary", None), {}, "boundary"),
        (("artefact", "BAD_x", None), {}, "bad span"),
        (("BAD_x", 1, None), {"event_id": {"face": 1}}, "bad span"),
        (("BAD_x/seen", 9, None), {"event_id": "seen"}, "bad span"),
        (("bad_blink", 9, None), {"event_column": "word"}, "bad span"),
        (("cough", 9, None), {"event_column": "word", "bad_spans": "cough"}, "bad span"),
    ],
)
def test_a_mark_is_one_in_any_column_and_under_any_code(path, mark, options, fate):
    rows = [(1, 0, "face/seen", 1, "x"), (2, 0, "face/seen", 1, "y"), (2.1, 0.5, *mark)]
    events = pd.DataFrame(rows, columns=["onset", "duration", "trial_type", "value", "word"])
    study, subject = stored(noise(4), path, events=events, **EPOCH, **options)
    assert fates(study) == {"stored": 1, fate: 1}
    assert column(subject, "word") == ["x"]


def test_a_value_beside_its_good_twin_is_no_mark(path):
    events = pd.DataFrame({"onset": [1, 2], "trial_type": "feedback", "value": ["BAD_BET", "GOOD_BET"]})
    assert column(stored(noise(4), path, events=events, **EPOCH)[1], "value") == ["BAD_BET", "GOOD_BET"]


def test_a_word_that_only_begins_like_an_artefact_is_a_stimulus(path):
    names = ["bad_breakfast", "bad_database", "lunch"]
    assert column(stored(annotated(names), path, **EPOCH)[1]) == names


@pytest.mark.parametrize("name", ["edge", ""])
def test_a_stray_annotation_does_not_hide_the_triggers(path, name):
    raw = triggered(pulses([1, 2])).set_annotations(mne.Annotations([1.5], 0, [name]))
    assert column(stored(raw, path, **EPOCH)[1]) == ["1", "2"]


def test_a_code_on_the_first_sample_is_told(path):
    _, subject = stored(triggered(pulses([1, 2])).crop(1), path, epoch=(0, 0.3))
    assert column(subject) == ["2"]
    assert "starts on the code 1" in subject.history.notes[0]


def test_value_names_the_events_before_other_columns(path):
    events = pd.DataFrame({"onset": [1, 2], "event_type": "stimulus", "value": [5, 6]})
    assert column(stored(noise(4), path, events=events, **EPOCH)[1]) == ["5", "6"]


def test_a_trial_table_may_leave_out_the_events_without_a_name(path):
    events = pd.DataFrame({"onset": [1, 1.5, 2, 3], "trial_type": ["a", None, "b", "c"]})
    table = pd.DataFrame({"word": ["x", "y", "z"]})
    _, subject = stored(
        [noise(4), noise(4)], path, events=[events] * 2, trials=pd.concat([table] * 2), **EPOCH
    )
    assert column(subject, "word") == ["x", None, "y", "z"] * 2
    with pytest.raises(md.InputError, match="with and without"):  # three trials are left, one of them unnamed
        stored(noise(3), path, events=events, trials=table, **EPOCH)


def test_no_option_is_ignored(make_epochs, path):
    events = np.array([[100, 0, 257], [200, 0, 2]])
    assert column(stored(noise(4), path, events=events, trigger_mask=255, **EPOCH)[1]) == ["1", "2"]
    for recording, steps in ((make_epochs(), {}), (annotated(["a"]), EPOCH)):
        for option, value in (("trigger_mask", 255), ("event_column", "word")):
            with pytest.raises(md.InputError, match=option):
                stored(recording, path, **steps, **{option: value})


def test_a_span_that_mnes_epochs_kept_is_told_and_can_be_dropped(make_epochs, path):
    epochs = make_epochs(4).set_annotations(mne.Annotations([1.0], [0.1], ["BAD_blink"]))
    study, subject = stored(epochs, path)
    assert fates(study) == {"stored": 4}
    assert "1 epoch over 'BAD_blink'" in subject.history.notes[0]
    _, subject = stored(epochs, path, bad_spans="BAD_blink")
    np.testing.assert_allclose(subject.recording.read(), epochs.get_data()[[0, 2, 3]], rtol=1e-6)


def test_marks_within_eeglabs_epochs(path, tmp_path):
    within = [(name, epoch, 10, 0) for epoch, name in enumerate("abcd")]
    within += [("BAD_blink", 1, 20, 10), ("boundary", 2, 45.5, 0)]
    events = [
        {"type": name, "latency": 50.0 * epoch + at + 1, "epoch": epoch + 1, "duration": length}
        for name, epoch, at, length in within
    ]
    file = write_eeglab(tmp_path / "a.set", np.random.default_rng(0).normal(size=(2, 50, 4)), events, -0.1)
    assert column(stored(file, path)[1]) == ["a", "d"]
    assert column(stored(file, path, epoch=(-0.1, 0.2))[1]) == ["a", "c", "d"]


def test_eeglab_events_that_an_exporter_put_anywhere(path, tmp_path):
    latencies = {"a": 11.0, "b": 75.0, "c": 101.0, "d": 190.0}
    events = [{"type": name, "latency": at, "epoch": at // 50 + 1} for name, at in latencies.items()]
    file = write_eeglab(tmp_path / "a.set", np.random.default_rng(0).normal(size=(2, 50, 4)), events, -0.1)
    assert column(stored(file, path)[1]) == list("abcd")


@pytest.mark.parametrize(
    ("trialinfo", "conditions"),
    [
        (np.arange(8.0)[:, None], [None] * 4),
        (np.arange(12.0).reshape(6, 2), [None] * 4),
        (np.array([[name, 1] for name in "abab"], object), list("abab")),
        (cell([{"word": name, "rt": 1} for name in "abab"])[:, None], list("abab")),
    ],
)
def test_trialinfo_labels_only_the_trials_that_it_has_rows_for(path, tmp_path, trialinfo, conditions):
    _, subject = stored(write_fieldtrip(tmp_path / "a.mat", ["Fz", "Cz"], TRIALS, trialinfo=trialinfo), path)
    assert column(subject) == conditions
    assert any("rows for 4 trials" in note for note in subject.history.notes) == (None in conditions)


def test_sidecars_that_mne_bids_reads(path, tmp_path):
    root = write_bids(tmp_path / "bids", noise(4), "")
    events, channels = (root / f"sub-01/eeg/sub-01_task-a_{name}.tsv" for name in ("events", "channels"))
    events.write_text("onset\ttrial_type\tRT\trt\tprize\n1\tzwölf\t1\t2\t1,000\n", "cp1252")
    channels.write_text("name\ttype\tunits\tstatus\nFz\tEEG\tµV\tbad\n", "cp1252")
    with pytest.raises(md.InputError, match=r"events\.tsv is not UTF-8.*bids=cp1252"):
        stored(root, path, **EPOCH)
    _, subject = stored(root, path, encoding={"bids": "cp1252"}, **EPOCH)
    assert subject.trials.loc[0, ["condition", "RT", "rt", "prize"]].tolist() == ["zwölf", 1, 2, "1,000"]
    assert subject.sensors.bads == ["Fz"]


def test_a_row_of_units_leaves_the_stimuli_their_numbers(make_epochs, path, tmp_path):
    (tmp_path / "words.csv").write_text("word,length\n,mm\nx,1.5\ny,2\n")
    _, subject = stored(
        make_epochs(2, word=["y", "x"]), path, stimulus="word", stimuli=tmp_path / "words.csv"
    )
    assert column(subject, "length") == [2, 1.5]


def test_a_recordings_value_is_the_number_that_was_typed(make_epochs, path, tmp_path):
    runs = [make_epochs(2), make_epochs(2, seed=1)]
    _, subject = stored(runs, path, columns={"dose": np.float32([0.1, 2])})
    assert column(subject, "dose") == [0.1, 0.1, 2, 2]
    runs[0].save(tmp_path / "a-epo.fif", verbose="error")
    ingest_command([str(tmp_path / "a-epo.fif")], path, column=["dose=0.1", "list=01"], overwrite=True)
    assert md.open_study(path).subjects["a"].trials.loc[0, ["dose", "list"]].tolist() == [0.1, "01"]


def test_a_condition_without_trials_is_refused_with_its_reason(path):
    with pytest.raises(md.InputError, match=r"'b' left \(outside the recording: 1\)"):
        stored(annotated(["a", "b"]), path, epoch=(0, 2.5), event_id=["a", "b"])
