import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import megdask as md
from megdask.figures.scores import peak_time

SCORE = np.array([0.6, 0.5, 0.7, np.nan, 0.9, 0.5])


def result(**variables):
    coords = {"time": np.arange(6.0), "metric": ["auc"]}
    return xr.Dataset(variables, coords, {"spec": {"correction": "max"}})


def with_p(dims, score, prefix=""):
    variables = {"score": score, "p_max": 1 - score, "significant": score > 0.55}
    return {prefix + name: (dims, values) for name, values in variables.items()}


def test_peak_and_spans_skip_times_of_other_combinations():
    (row,) = md.peaks(result(**with_p(("metric", "time"), SCORE[None]))).to_dict("records")
    assert (row["metric"], row["peak"], row["time"], row["p"]) == ("auc", 0.9, 4, 1 - 0.9)
    assert row["spans"] == [(0, 0), (2, 4)]


def test_generalization_uses_the_diagonal_or_else_the_best_test_time():
    matrix = np.where(np.eye(6), SCORE, np.arange(6)[:, None] == 1)
    square = result(**with_p(("time", "test_time"), matrix)).assign_coords(test_time=np.arange(6.0))
    assert md.peaks(square).time.tolist() == [4]
    assert md.peaks(square.assign_coords(test_time=np.arange(6.0) + 9)).time.tolist() == [1]


def test_the_group_stands_for_its_subjects():
    subjects = result(score=(("subject", "time"), [SCORE, 0 * SCORE]), **with_p("time", SCORE / 2, "group_"))
    assert md.peaks(subjects)[["peak", "significant"]].values.tolist() == [[0.45, False]]
    assert md.peaks(subjects, group=False)[["time", "significant"]].values.tolist() == [[4, None], [2, None]]


def test_without_a_time_axis_and_unfinished():
    table = md.peaks(xr.Dataset(with_p("n_states", SCORE[2:]), {"n_states": [2, 3, 4, 5]}))
    assert table[["n_states", "significant"]].values.tolist() == [[2, True], [4, True], [5, False]]


@pytest.mark.parametrize(
    ("score", "middle"), [([1, 0, 1, 1, 1, 0], 3), ([1, 1, 0, 0, 1, 0], 0), ([0, 1, 1, 1, 1, 1], 3)]
)
def test_tied_peaks_give_the_middle_of_their_longest_run(score, middle):
    tied = result(score=("time", np.array(score, "f4") - [0, 0, 0, 1e-7, 0, 0]), chance=0.5)
    assert md.peaks(tied).time.item() == md.latency(tied).peak == peak_time(tied) == middle


def test_a_peak_outside_the_significant_cluster_is_not_significant():
    significant = np.arange(6) < 3
    variables = {"score": np.nan_to_num(SCORE), "significant": significant, "p_max": 1 - 0.99 * significant}
    one = result(**{name: ("time", values) for name, values in variables.items()}).isel(metric=0)
    assert md.peaks(one)[["time", "significant", "spans"]].values.tolist() == [[4, False, [(0, 2)]]]
    both = xr.concat([one, one.assign(significant=~one.significant)], "model").assign_coords(model=["a", "b"])
    hollow, filled = md.figures.sweep(both, ax=Figure().add_subplot()).lines[:2]
    assert hollow.get_markerfacecolor() == "white"
    assert (hollow.get_ydata().tolist(), filled.get_ydata().tolist()) == ([0], [1])
