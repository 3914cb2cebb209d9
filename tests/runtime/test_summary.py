import numpy as np
import xarray as xr

import megdask as md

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
    assert md.peaks(subjects, group=False)[["time", "significant"]].values.tolist() == [[4, None], [0, None]]


def test_without_a_time_axis_and_unfinished():
    table = md.peaks(xr.Dataset(with_p("n_states", SCORE[2:]), {"n_states": [2, 3, 4, 5]}))
    assert table[["n_states", "significant"]].values.tolist() == [[2, True], [4, True], [5, False]]
