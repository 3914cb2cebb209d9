"""Each change of an analysis, on the same output: what it fits, and that it equals a fresh run."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.neighbors import NearestCentroid

import megdask as md
from megdask.runtime import driver, tasks

CHANNELS = ["c0", "c1", "c2", "c3", "c4", "c5"]
ROIS = {"front": ["c3", "c4", "c5"], "back": ["c0", "c1", "c2"]}
KEYS = {"target": "y", "model": "ridge", "cv": 2, "permutations": 6, "workers": 1}
STIMULI = pd.DataFrame(
    {"stimulus": list("abcdefgh"), "y": ["u", "v"] * 4, "z": list("ppqqppqq"), "unused": 0}
)


def recording(seed, repetitions=2, **keys):
    rng = np.random.default_rng(seed)
    trials = pd.concat(
        [STIMULI.sample(frac=1, random_state=rng) for _ in range(repetitions)], ignore_index=True
    )
    data = rng.normal(size=(len(trials), len(CHANNELS), 3))
    return md.from_array(data, trials, 10, channels=CHANNELS, **keys)


@pytest.fixture
def study(tmp_path):
    return md.ingest({"01": recording(1), "02": recording(2)}, tmp_path / "study.zarr").path


def append(study, name, epochs):
    md.ingest({name: epochs}, study, append=True, overwrite=name in md.open_study(study).subjects)


class Work:
    """Runs an analysis into one output, and notes the cells of the null and the scores that it computes."""

    def __init__(self, study, out, monkeypatch):
        self.study, self.out, self.regions, self.prepared = study, out, [], 0
        fill, prepare = tasks.Fill.__call__, tasks.Prepare.__call__

        def filling(task, index, marker):
            self.regions.append((set(task.grid.arrays), task.grid.region(index, marker)))
            fill(task, index, marker)

        def preparing(task):
            self.prepared += 1
            prepare(task)

        monkeypatch.setattr(tasks.Fill, "__call__", filling)
        monkeypatch.setattr(tasks.Prepare, "__call__", preparing)

    def __call__(self, verb=md.decode, **keys):
        keys = (KEYS if verb is md.decode else {"permutations": 6}) | keys
        fresh = verb(self.study, **keys)
        self.regions, self.prepared = [], 0
        self.result = verb(self.study, **keys, output=self.out)
        xr.testing.assert_allclose(self.result, fresh, atol=1e-6)
        assert self.result.attrs["complete"] and self.result.attrs["spec"] == fresh.attrs["spec"]
        return self

    def computed(self, dim, variable="null"):
        """The labels along `dim` at which a variable was computed."""
        parts = [region.get(dim, slice(None)) for names, region in self.regions if variable in names]
        return {label for part in parts for label in self.result[dim].values[part].tolist()}

    @property
    def fitted_nothing(self):
        return not self.prepared and not any(names & {"score", "null"} for names, _ in self.regions)

    def refused(self, message, **keys):
        before = md.open_results(self.out)["decode"]
        with pytest.raises(md.InputError, match=message):
            md.decode(self.study, **KEYS | keys, output=self.out)
        xr.testing.assert_identical(md.open_results(self.out)["decode"], before)


@pytest.fixture
def run(study, out, monkeypatch):
    return Work(study, out, monkeypatch)


def test_another_test_fits_nothing(run):
    assert not run().fitted_nothing
    for keys in ({"alpha": 0.2}, {"correction": "tfce"}, {"group_test": "any"}):
        assert run(**keys).fitted_nothing
    assert not list((run.out / "_run").glob("aside/*/*/*"))


class Counted(NearestCentroid):
    fits = Counter()

    def fit(self, X, y):
        self.fits["all"] += 1
        return super().fit(X, y)


def test_an_estimator_is_fitted_for_the_new_subject_alone(study, out):
    def fits(**keys):
        Counted.fits.clear()
        md.decode(study, **KEYS | {"model": Counted(), "times": [0, 0], "permutations": 2} | keys, output=out)
        return Counted.fits["all"]

    two, planning = fits(), fits()
    assert two > planning == fits(alpha=0.1)
    append(study, "03", recording(3))
    assert fits() - planning == (two - planning) / 2
    assert fits(where={"subject": ["01", "03"]}) == planning


def test_a_new_subject_is_fitted_alone_and_one_left_out_is_kept(run):
    run(patterns=True)
    append(run.study, "00", recording(3, repetitions=3, bads=["c0"]))
    run(patterns=True)
    assert [run.computed("subject", name) for name in ("score", "null", "pattern")] == [{"00"}] * 3
    assert run.prepared == 1
    assert run(patterns=True, where={"subject": {"not": ["01"]}}).fitted_nothing
    assert run(where={"subject": ["01"]}).fitted_nothing
    assert run(patterns=True).fitted_nothing


def test_subjects_of_independent_trials_can_be_left_out(run):
    run(stimulus=None)
    assert run(stimulus=None, where={"subject": ["02"]}).fitted_nothing


def test_more_permutations_and_a_new_subject_at_once(run):
    run()
    append(run.study, "03", recording(3))
    run(permutations=9)
    starts = {
        region["subject"].start: region["permutation"].start for n, region in run.regions if "null" in n
    }
    assert starts == {0: 6, 1: 6, 2: 0}


def test_only_a_used_column_counts(run):
    run()
    md.update(run.study, stimuli=STIMULI.assign(unused=range(8), new="x"))
    assert not run().regions
    assert run.result.attrs["study_fingerprint"] == md.open_study(run.study).fingerprint
    md.update(run.study, stimuli=STIMULI.assign(y=list("uuvvuuvv")))
    run.refused("labels, folds or times of subject 01 changed")


@pytest.mark.parametrize("keys", [{}, {"subjects": "concatenate", "instances": 1}])
def test_another_roi_adds_to_what_is_there(run, keys):
    run(rois={"front": ROIS["front"]}, **keys)
    run(rois=dict(reversed(ROIS.items())), **keys)
    assert run.computed("roi") == run.computed("roi", "score") == {"back"}
    assert run(rois={"front": ROIS["front"]}, **keys).fitted_nothing
    run.refused("the ROI 'front' has other channels in subject 01", rois={"front": ROIS["back"]}, **keys)
    run.refused("differs", **keys)


def test_another_metric_adds_to_what_is_there(run):
    before = run().result
    both = run(metrics=["auc", "rank_accuracy"]).result
    xr.testing.assert_equal(both.null.sel(metric=["rank_accuracy"]), before.null)
    assert run(metrics=["auc"]).fitted_nothing
    assert run(metrics=["rank_accuracy", "auc"]).fitted_nothing


def test_patterns_are_added_without_a_permutation(run):
    run()
    run(patterns=True)
    assert not run.computed("subject") and run.computed("subject", "pattern")


def test_a_change_that_would_discard_fits_is_refused_in_words(run):
    run()
    run.refused("target was 'y' and is now 'z'", target="z")
    run.refused(r"where.z was not given and is now \['p'\]", where={"z": "p"})
    append(run.study, "02", recording(4))
    run.refused(r": subject 02 was ingested again\. Undo")
    append(run.study, "02", recording(2, bads=["c1"]))
    run.refused(r": the channels or sources of subject 02 changed\. Undo")
    assert run(where={"subject": "01"}).fitted_nothing
    assert run().computed("subject") == {"02"}


def test_a_subject_who_changes_the_shared_design_is_refused(run):
    run()
    trials = pd.concat([STIMULI, STIMULI.assign(stimulus=list("ijklmnop"))], ignore_index=True)
    append(run.study, "03", md.from_array(np.random.default_rng(0).normal(size=(16, 6, 3)), trials, 10))
    run.refused("folds or times of subject 01 changed")


def test_subjects_in_one_model_cannot_come_and_go(run):
    keys = {"subjects": "concatenate", "instances": 1}
    run(**keys)
    append(run.study, "03", recording(3))
    run.refused("the subjects that share a model changed", **keys)


def test_a_study_without_a_common_subject_is_refused(run, tmp_path):
    run()
    run.study = md.ingest({"03": recording(3)}, tmp_path / "other.zarr")
    run.refused("the study's data changed")


def test_stored_fits_outlive_a_run_that_fails(run, monkeypatch):
    run()
    with monkeypatch.context() as patch, pytest.raises(driver.RunError):
        patch.setattr(tasks.Fill, "__call__", lambda *_: 1 / 0)
        md.decode(run.study, **KEYS, metrics=["auc", "rank_accuracy"], output=run.out)
    assert run().fitted_nothing


def test_a_damaged_chunk_is_not_carried_over(run):
    run()
    next((run.out / "decode" / "null").glob("c.*")).write_bytes(b"")
    assert run(alpha=0.1).computed("subject")


def test_a_sequence_model_is_fitted_for_the_new_subject_alone(run):
    keys = {"word_onsets": [0, 0.1], "word_duration": 0.1, "state_columns": ["z", "y"], "target": "y"}
    sequence = partial(run, md.sequence, **keys)
    sequence()
    append(run.study, "03", recording(3))
    assert sequence().computed("subject") == run.computed("subject", "score") == {"03"}
    assert sequence(where={"subject": ["02", "03"]}, alpha=0.2).fitted_nothing


def test_an_rsa_keeps_the_nulls_of_its_subjects_and_rois(run):
    rsa = partial(run, md.rsa, models={"y": "y", "z": "z"}, subjects="separate", contrasts=[["y", "z"]])
    rsa(rois={"front": ROIS["front"]})
    assert rsa(rois=ROIS).computed("roi") == run.computed("roi", "score") == {"back"}
    append(run.study, "03", recording(3))
    assert rsa(rois=ROIS).computed("subject") == {"03"}
    assert not rsa(rois=ROIS, where={"subject": ["02", "03"]}).computed("subject")


def test_a_spectrum_with_confounds_is_kept_until_the_confound_changes(tmp_path, out, monkeypatch):
    def long_recording(seed):
        trials = pd.concat([STIMULI.assign(size=np.arange(8) % 3)] * 2, ignore_index=True)
        return md.from_array(
            np.random.default_rng(seed).normal(size=(16, 6, 40)), trials, 40, channels=CHANNELS
        )

    study = md.ingest({"01": long_recording(1)}, tmp_path / "study.zarr").path
    run = Work(study, out, monkeypatch)
    keys = {
        "signal": "power",
        "frequencies": [8, 12],
        "times": [0.5, 0.5],
        "confounds": ["size"],
        "rois": ROIS,
    }
    run(**keys)
    md.update(study, stimuli=STIMULI[["stimulus"]].assign(new=1))
    append(study, "02", long_recording(2))
    assert run(**keys).computed("subject") == {"02"}
    md.update(study, stimuli=STIMULI[["stimulus"]].assign(size=np.arange(8) % 5))
    run.refused("of subject 01 changed", **keys)
