"""Tiny problems give the same result together as one by one, which `test_answers` holds to scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from megdask.fitting.stacks import Stacked
from tests.analyses.decode.designs import plan_of, signal, study_of
from tests.in_memory import evaluate

ROIS = {"a": ["ch0", "ch5"], "b": ["ch1", "ch2", "ch9"], "c": ["ch3", "ch5"], "all": "eeg"}
CASES = {
    "places": {"rois": ROIS, "metrics": ["rank_accuracy", "accuracy", "auc", "f1"], "confusion": True},
    "search": {"rois": ROIS, "model": {"name": "svm", "C": [1e-3, 1]}, "permutations": 0},
    "samples of a window": {"rois": ROIS, "window": {"width": 0.2, "average": False}, "model": "ridge"},
    "regression": {"target": "size", "rois": ROIS, "model": "ridge", "metrics": ["r", "r2"]},
    "pairs": {"pairwise": True, "rois": ROIS, "model": "lda"},
    "pairs, searched": {"pairwise": True, "model": {"C": [1e-3, 1]}, "cv": 3},
    "pairs, repeated": {
        "pairwise": True,
        "cv": {"folds": 3, "repeats": 3},
        "model": "svm",
    },
    "pairs of groups": {
        "pairwise": True,
        "permutations": 0,
        "average_groups": 2,
        "cv": {"folds": 3, "repeats": 3},
    },
    "pairs, left out": {"pairwise": True, "cv": "leave-one-out", "permutations": 0},
    "pairs, crossed": {"pairwise": True, "where": {"half": 0}, "test": {"where": {"half": 1}}},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Some classes are equally large, so that some pairs share a stack."""
    rng, recordings = np.random.default_rng(0), {}
    for name in "ab":
        y = rng.permutation(np.repeat(np.arange(5), [15, 15, 15, 15, 18]))
        half = pd.Series(y).groupby(y).cumcount() % 2
        table = pd.DataFrame({"y": y, "half": half, "size": 1e3 + y + rng.normal(size=len(y))})
        recordings[name] = 1e-13 * (signal(rng, y, 12, 5, 0.3) + 50), table
    return study_of(tmp_path_factory.mktemp("stacks"), recordings)


@pytest.mark.parametrize("case", CASES)
def test_together_as_alone(study, monkeypatch, case):
    plan, members, by_cell = plan_of(study, **{"permutations": 3} | CASES[case]), [], Stacked.by_cell
    monkeypatch.setattr(Stacked, "by_cell", lambda self, x: members.append(self.members) or by_cell(self, x))
    together = evaluate(plan)
    monkeypatch.setattr("megdask.fitting.stacks.LANES", 7)  # runs of windows, the last one short
    xr.testing.assert_allclose(evaluate(plan), together, atol=1e-6)
    assert max(members) >= 5
    members.clear()
    monkeypatch.setattr("megdask.fitting.decoder.is_tiny", lambda *_: False)
    alone = evaluate(plan)
    assert not members
    for name in {"score", "null", "fold_score", "selected", "confusion", "decision"} & set(alone):
        # One near tie in a thousand may fall the other way.
        assert np.isclose(together[name], alone[name], atol=1e-3, equal_nan=True).mean() > 0.995, name


def test_large_details_are_kept_only_if_asked_for(study, monkeypatch):
    def details(**keys):
        written = {name for stage in plan_of(study, **keys).stages for name in stage.writes}
        return written & {"decision", "confusion"}

    assert details() == {"decision", "confusion"} and details(decisions=False) == {"confusion"}
    monkeypatch.setattr("megdask.analyses.decode.variables._MOST_DETAILS", 5 * 5 * 5 - 1)
    assert details() == set() and details(decisions=True, confusion=True) == {"decision", "confusion"}
