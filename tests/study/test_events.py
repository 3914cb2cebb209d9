import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import megdask as md
from megdask.study.readers.triggers import settled_onsets
from tests.study.recordings import annotated, fates, noise, pulses, stored, triggered, write_bids

EPOCH = {"epoch": (-0.1, 0.4)}
SAMPLES = 1500


@st.composite
def experiments(draw):
    """Events, bad spans, joins and spikes, all as sample numbers."""
    sample = st.integers(0, SAMPLES - 1)
    events = draw(st.dictionaries(sample, st.sampled_from(["face", "badge", "edge", "press"]), max_size=25))
    return {
        "events": sorted((events | {20: "face", 80: "badge", 140: "edge"}).items()),
        "twice": draw(st.sets(st.sampled_from([20, 80, *events]), max_size=3)),
        "spans": draw(st.lists(st.tuples(st.integers(200, SAMPLES - 62), st.integers(1, 60)), max_size=3)),
        "joins": draw(st.sets(st.integers(200, SAMPLES - 1), max_size=3)),
        "spikes": draw(st.sets(st.integers(260, SAMPLES - 1), max_size=3)),
        "bad": draw(st.sampled_from(["Fz", "Oz"])),
        "first_samp": draw(st.integers(0, 5000)),
        "as_table": draw(st.booleans()),
        "filtered": draw(st.booleans()),
    }


def expected_fate(sample, name, known):
    covered = set(range(sample - 10, sample + 41))
    reasons = {
        "not chosen": name == "press",
        "outside the recording": not covered <= set(range(SAMPLES)),
        "boundary": any({join - 1, join} <= covered for join in known["joins"]),
        "bad span": any(covered & set(range(start, start + length + 1)) for start, length in known["spans"]),
        "amplitude": bool(covered & known["spikes"]) and not known["filtered"],
    }
    return next((reason for reason, holds in reasons.items() if holds), "stored")


@pytest.mark.filterwarnings("ignore:filter_length")
@settings(max_examples=25, derandomize=True, deadline=None)
@given(known=experiments())
def test_every_event_has_its_fate_and_every_trial_its_samples(tmp_path_factory, known):
    names = ["Fz", "Cz", "Pz", "Oz"]
    data = np.random.default_rng(0).normal(size=(4, SAMPLES)) * 1e-6
    data[1, list(known["spikes"])] = 1e-3
    data[names.index(known["bad"])] *= 1e4
    raw = mne.io.RawArray(
        data.copy(), mne.create_info(names, 100, "eeg"), known["first_samp"], verbose="error"
    )
    raw.set_eeg_reference(projection=True, verbose="error")
    rows = [
        (sample, 0, name) for sample, name in known["events"] for _ in range(1 + (sample in known["twice"]))
    ]
    rows += [(start + 0.25, length + 0.5, "BAD_move") for start, length in known["spans"]]
    rows += [(join - 0.5, 0, "boundary") for join in known["joins"]]
    table = pd.DataFrame(rows, columns=["onset", "duration", "trial_type"])
    table[["onset", "duration"]] /= 100
    if not known["as_table"]:
        raw.set_annotations(mne.Annotations(*(table[column] for column in table)))
    study, subject = stored(
        raw,
        tmp_path_factory.getbasetemp() / "events.zarr",
        events=table if known["as_table"] else None,
        event_id=["face", "badge", "edge"],
        bads=known["bad"],
        **({"filter": (None, 20)} if known["filtered"] else {"reject": {"eeg": 1e-4}}),
        **EPOCH,
    )

    outcomes = [(sample, name, expected_fate(sample, name, known)) for sample, name in known["events"]]
    outcomes += [(sample, name, "duplicate") for sample, name in known["events"] if sample in known["twice"]]
    counts = study.event_counts.loc["01"].stack()
    assert counts[counts > 0].to_dict() == pd.Series([o[1:] for o in outcomes]).value_counts().to_dict()
    trials = [(sample, name) for sample, name, fate in outcomes if fate == "stored"]
    assert subject.trials["condition"].tolist() == [name for _, name in trials]
    if known["filtered"]:
        pieces = np.split(data, sorted(known["joins"]), axis=1)
        data = np.hstack([mne.filter.filter_data(piece, 100, None, 20, verbose="error") for piece in pieces])
    good = np.array(names) != known["bad"]
    data[good] -= data[good].mean(axis=0)
    expected = [data[:, sample - 10 : sample + 41] for sample, _ in trials]
    np.testing.assert_allclose(subject.recording.read(), expected, 1e-6, 1e-13)


@pytest.mark.parametrize(
    ("line", "events"),
    [
        ([0, 16, 17, 17, 0], [(2, 17)]),
        ([0, 16, 17, 19, 19, 17, 16, 0], [(3, 19)]),
        ([0, 3, 2, 2, 0], [(2, 2)]),
        ([0, 1, 0, 2, 0], [(1, 1), (3, 2)]),
        ([0, 16, 16, 17, 17, 0], [(1, 16), (3, 17)]),
        ([8, 8, 9, 8, 8, 10], [(2, 9), (5, 10)]),
    ],
)
def test_bits_that_change_a_sample_apart_are_one_event(line, events):
    assert list(zip(*settled_onsets(np.array(line)), strict=True)) == events


@pytest.mark.filterwarnings("ignore:.*falls to a lower code")
@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(2, 4)), min_size=1, max_size=20))
def test_settled_triggers_are_mnes(steps):
    line = np.repeat(*np.transpose(steps))
    raw = mne.io.RawArray(line[None], mne.create_info(["STI101"], 100, "stim"), verbose="error")
    expected = mne.find_events(raw, verbose="error")[:, [0, 2]]
    np.testing.assert_array_equal(np.column_stack(settled_onsets(line)), expected)


def test_a_mask_takes_biosemis_status_bits_away(path):
    raw = triggered(pulses([1, 2] * 3) + 0xFF00, "Status")
    assert "trigger_mask" in repr(stored(raw, path, **EPOCH)[0])
    subject = stored(raw, path, trigger_mask=255, **EPOCH)[1]
    assert subject.trials["condition"].tolist() == ["1", "2"] * 3
    assert not subject.history.notes


def test_a_trigger_channel_of_any_name_and_unit_gives_events_and_is_no_feature(path):
    subject = stored(triggered(pulses([3, 4]) * 1e-6, "E65", "eeg"), path, events="E65", **EPOCH)[1]
    assert subject.trials["condition"].tolist() == ["3", "4"]
    assert subject.channels["type"]["E65"] == "stim"
    with pytest.raises(md.InputError, match="no whole numbers"):
        stored(noise(), path, events="Cz", **EPOCH)


def test_channels_that_share_a_code_stay_apart(path):
    raw = noise(4, ["Cz", "DIN1", "DIN2"], ["eeg", "stim", "stim"])
    raw["DIN1"], raw["DIN2"] = pulses([1, 0]), pulses([0, 1])
    assert stored(raw, path, **EPOCH)[1].trials["condition"].tolist() == ["DIN1/1", "DIN2/1"]


@pytest.mark.parametrize("epoched", [False, True])
@pytest.mark.parametrize(
    ("event_id", "conditions"),
    [
        (["aud/left", "vis/left"], ["aud/left", "vis/left"]),
        ({"sound": [1, np.int64(2)], "light": 3.0}, ["sound", "sound", "light"]),
        (["aud", "vis"], ["aud", "aud", "vis"]),
        ({"x": "left/aud"}, ["x"]),
        ({"odd": "aud/right", "any": "aud"}, ["any", "odd"]),
    ],
)
def test_names_codes_and_tags_choose_alike_in_any_recording(path, epoched, event_id, conditions):
    codes = {"aud/left": 1, "aud/right": 2, "vis/left": 3, "button": 32}
    recording = noise(6)
    options = {
        "events": pd.DataFrame({"onset": range(1, 5), "trial_type": list(codes), "value": codes.values()})
    }
    if epoched:
        events = [[100 * second, 0, code] for second, code in enumerate(codes.values(), 1)]
        recording, options = mne.Epochs(recording, events, codes, -0.1, 0.4, None, verbose="error"), {}
    study, subject = stored(recording, path, event_id=event_id, **options, **EPOCH)
    assert subject.trials["condition"].tolist() == conditions
    assert fates(study) == {"stored": len(conditions), "not chosen": 4 - len(conditions)}


def test_an_event_has_one_condition_and_a_sample_one_trial(path):
    with pytest.raises(md.InputError, match="fits both 'aud' and 'left'"):
        stored(annotated(["aud/left"]), path, event_id=["aud", "left"], **EPOCH)
    table = pd.DataFrame(
        {"onset": [1, 1, 2], "trial_type": list("aba"), "word": [None, "x", "y"], "n": [1, 2, 3]}
    )
    with pytest.raises(md.InputError, match="same sample"):
        stored(noise(), path, events=table, **EPOCH)
    study, subject = stored(noise(), path, events=table, event_id={"both": ["a", "b"]}, **EPOCH)
    assert fates(study) == {"stored": 2, "duplicate": 1}
    assert subject.trials[["word", "n"]].fillna(0).values.tolist() == [["x", 0], ["y", 3]]
    assert "disagree in 'trial_type', 'n'" in repr(study)


def test_a_number_that_is_a_name_is_never_another_events_code(path):
    events = [[100, 0, 1], [200, 0, 3]]
    epochs = mne.Epochs(noise(), events, {"10": 1, "2": 3}, 0, 0.1, None, verbose="error")
    with pytest.raises(md.InputError, match="No subject has a trial of '3'"):
        stored(epochs, path, event_id=[10, 3])


def test_a_missing_code_or_blank_label_is_a_missing_value(path):
    tables = [
        pd.DataFrame({"onset": [1, 2, 3], "condition": names}) for names in ([1, np.nan, 2], ["1", " ", "2"])
    ]
    for events in (*tables, np.array([[100, 0, 1], [200, 0, np.nan], [300, 0, 2]])):
        conditions = stored(noise(), path, events=events, **EPOCH)[1].trials["condition"]
        assert conditions.fillna("missing").tolist() == ["1", "missing", "2"]


@pytest.mark.parametrize("duration", [0, 0.3])
@pytest.mark.parametrize("name", ["bad_outcome", "BAD_OUTCOME", "edge", "badger", "Bad", "boundary_left"])
def test_a_stimulus_named_like_a_mark_is_a_stimulus(path, name, duration):
    raw = annotated(["good_outcome", name] * 3, duration)
    study, subject = stored(raw, path, filter=(None, 30), **EPOCH)
    assert subject.trials["condition"].tolist() == ["good_outcome", name] * 3
    assert ("taken for a stimulus" in repr(study)) == (name in ("bad_outcome", "BAD_OUTCOME", "Bad"))
    whole = raw.copy().set_annotations(None).filter(None, 30, verbose="error").get_data()
    np.testing.assert_allclose(subject.recording.read()[1], whole[:, 190:241], 1e-6)


@pytest.mark.parametrize("name", ["BAD_move", "bad blink", "bad_stretch", "bad"])
@pytest.mark.parametrize("place", ["file", "table", "file in BIDS", "BIDS", "BIDS overridden"])
def test_a_bad_span_drops_its_trials_wherever_it_is_written(path, tmp_path, name, place):
    raw, options = triggered(pulses([1] * 6)), {}
    table = "onset\tduration\ttrial_type\n" + "".join(f"{second}\t0\ta\n" for second in range(1, 7))
    if place.startswith("file"):
        raw.set_annotations(mne.Annotations(2.5, 2, name))
    else:
        table += f"2.5\t2\t{name}\n"
    if "BIDS" in place:
        raw, options = (
            write_bids(tmp_path / "bids", raw, table),
            {"events": "STI101"} if "over" in place else {},
        )
    elif place == "table":
        options["events"] = tmp_path / "events.tsv"
        options["events"].write_text(table)
    study = stored(raw, path, **options, **EPOCH)[0]
    assert fates(study) == {"stored": 4, "bad span": 2}
    assert ("taken for a bad span" in repr(study)) == (name != "BAD_move")


def test_a_span_as_long_as_the_stimuli_shows_by_its_empty_fields_or_its_overlap(path):
    stimuli = pd.DataFrame({"onset": [1, 3, 5], "duration": 1, "trial_type": "word"})
    for table, onset in ((stimuli.assign(word="dog"), 2), (stimuli, 3.2)):
        mark = pd.DataFrame({"onset": [onset], "duration": 1, "trial_type": "bad"})
        assert fates(stored(noise(), path, events=pd.concat([table, mark]), **EPOCH)[0]) == {
            "stored": 2,
            "bad span": 1,
        }


def test_the_user_settles_what_is_a_mark(path):
    raw = annotated(["boundary", "BAD_news", "cough", "word"], [0, 0, 1.5, 0])
    subject = stored(raw, path, event_id=["boundary", "BAD_news"], **EPOCH)[1]
    assert (len(subject.trials), subject.history.notes) == (2, [])
    raw = annotated(["word", "cough", "word"], [0, 1.5, 0])
    assert fates(stored(raw, path, bad_spans="cough", **EPOCH)[0]) == {"stored": 1, "bad span": 1}


def test_no_epoch_spans_a_join_of_recordings(path):
    joined = mne.concatenate_raws([annotated(["a", "b"]), annotated(["a", "b"], seed=1)], verbose="error")
    assert fates(stored(joined, path, epoch=(0, 2))[0]) == {
        "stored": 2,
        "boundary": 1,
        "outside the recording": 1,
    }
    raw = noise().set_annotations(mne.Annotations(1.05, 0, "boundary"))
    epochs = mne.Epochs(raw, [[100, 0, 1], [200, 0, 1]], None, 0, 0.1, None, verbose="error")
    assert fates(stored(epochs, path)[0]) == {"stored": 1, "boundary": 1}


def test_a_run_without_trials_is_counted_and_keeps_the_table_in_line(path):
    runs = [annotated(["rest"] * 2), annotated(["face", "rest", "face"])]
    study, subject = stored(runs, path, event_id="face", trials=pd.DataFrame({"row": range(5)}), **EPOCH)
    assert subject.trials[["run", "row"]].values.tolist() == [[2, 2], [2, 4]]
    assert fates(study) == {"stored": 2, "not chosen": 3}


def test_counts_are_shown_and_told(raw, path, caplog):
    study = stored(raw, path, epoch=(-0.1, 0.3), reject={"eeg": 1e-4}, filter=(None, 40))[0]
    assert "outside the recording: 1, amplitude: 1" in caplog.text
    shown = [line.split() for line in repr(md.open_study(path)).splitlines()]
    assert ["01", "1", "3", "1", "1"] in shown
    assert study.subjects["01"].history.processing == {
        "filter": [None, 40],
        "epoch": [-0.1, 0.3],
        "reject": {"eeg": 1e-4},
    }


def test_epochs_account_for_what_mne_drops_and_dropped(raw, path):
    raw.set_annotations(mne.Annotations(2, 0.2, "BAD_move"))
    events = mne.find_events(raw, verbose="error")
    epochs = mne.Epochs(raw, events, None, -0.1, 0.3, None, reject={"eeg": 1e-4}, verbose="error")
    counts = stored(epochs, path)[0].event_counts.loc["01", "1"]
    assert counts[counts > 0].to_dict() == {
        "stored": 2,
        "outside the recording": 1,
        "bad span": 1,
        "amplitude": 1,
    }
    epochs = mne.concatenate_epochs([epochs.load_data().set_annotations(None)] * 2, verbose="error")
    study, subject = stored(epochs, path, event_id=2, trials=pd.DataFrame({"row": range(20)}))
    assert fates(study) == {"stored": 10, "not chosen": 4, "dropped before ingest": 6}
    assert subject.trials["row"].tolist() == list(range(1, 20, 2))
