import numpy as np
import xarray as xr

import megdask as md
from megdask.results.combine import combine
from tests.runtime import toy


def test_each_key_is_a_dimension_and_time_axes_stay_queryable(analyse, out):
    sweep = {"window.stride": [0.1, 0.2], "seed": [0, 1], "permutations": [0, 5]}
    result = analyse(sweep=sweep)
    assert result.score.dims == (*sweep, "subject", "time") and result.seconds.dims == tuple(sweep)
    assert (result.seconds > 0).all() and result.hand.dims == ("subject",)
    toy.assert_exact(result.sel({"window.stride": 0.1, "seed": 1, "permutations": 5}), 5, seed=1)
    coarse = result.sel({"window.stride": 0.2, "seed": 1, "permutations": 0})
    np.testing.assert_array_equal(coarse.score.sel(time=[0, 0.2, 0.4, 0.6]), toy.expected(0, 1, windows=4)[0])
    assert coarse.score.sel(time=0.3).isnull().all() and coarse.p.isnull().all()
    assert result.positive.dtype == bool and "seed" not in result.attrs["spec"]
    assert result.drop_vars("seconds").equals(analyse(sweep=sweep, output=None).drop_vars("seconds"))
    assert len(xr.open_datatree(out, engine="zarr")["decode"].children) == 8


def test_a_new_value_or_analysis_reuses_the_rest(analyse, calls, out):
    analyse(sweep={"seed": [0, 1]})
    calls.clear()
    result = analyse(sweep={"seed": [2, 1, 0]})
    analyse(name="other")
    assert [name for name, _ in calls] == ["reduce", "fit"] * 2
    for seed in range(3):
        toy.assert_exact(result.sel(seed=seed), 0, seed)
    assert list(md.open_results(out)) == ["decode", "other"]


def test_values_never_choose_a_path(analyse, out, tmp_path):
    targets = ["../../x", "/x", "a", "A", "x" * 300]
    assert analyse(sweep={"target": targets}).target.values.tolist() == targets
    assert list(tmp_path.iterdir()) == [out]
    assert len({path.name.casefold() for path in (out / "decode").iterdir() if path.is_dir()}) == 5


def test_combinations_with_different_dimensions_are_not_broadcast():
    attrs, time = {"complete": True, "notes": []}, [0.0, 0.1]
    apart = xr.Dataset(
        {"score": (("subject", "time"), [[1.0, 2], [3, 4]]), "group_score": ("time", [2.0, 3])},
        {"subject": ["a", "b"], "time": time, "stimulus": ("sample", ["x", "y"]), "sample": [0, 1]},
        attrs,
    )
    coords = {"time": time, "stimulus": ("sample", ["z"]), "sample": [0]}
    together = xr.Dataset({"score": ("time", [5.0, 6])}, coords, attrs)
    both = combine({"stimulus": ["null", 2]}, [apart, together])
    assert both.score.sel(sweep_stimulus=2, subject="all").values.tolist() == [5, 6]
    assert both.score.sel(sweep_stimulus=2, subject=["a", "b"]).isnull().all()
    assert both.score.sel(sweep_stimulus="null", subject="b").values.tolist() == [3, 4]
    assert combine({"seed": [0, 1]}, [together, apart]).score.dims == ("seed", "subject", "time")
    assert both.coords["stimulus"].values.tolist() == [["x", "y"], ["z", ""]]
