"""A result with searchlights and frequencies, made up here, is tabulated and drawn like any other."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import megdask as md
from megdask.figures.canvas import offscreen
from megdask.inference.stages import inference_stages
from megdask.plan.axes import AXES
from megdask.plan.stages import Plan
from megdask.report.gallery import Gallery
from megdask.report.tables import cluster_table
from megdask.spec.analysis import AnalysisSpec
from tests.in_memory import evaluate

DIMS = ("metric", "subject", "centre", "frequency", "time")


@pytest.fixture(scope="module")
def result():
    """The centres form a ring, and the effect lies on both sides of its seam."""
    centres = [f"c{number}" for number in range(30)]
    coords = {"metric": ["auc"], "subject": list("abcde"), "centre": centres, "frequency": [4.0, 8, 16]}
    ring = AXES["centre"].list_neighbours([centres[number - 1]] for number in range(30))
    labels = xr.Dataset(coords=coords | ring | {"time": np.arange(6) / 10, "permutation": range(39)})
    draws = (
        np.random.default_rng(0).normal(0.5, 0.02, [40, *(labels.sizes[dim] for dim in DIMS)]).astype("f4")
    )
    draws[0] = 0.5
    draws[0, :, :, [0, -1], 1:, 2:5] = 0.7
    draws[0, :, :, -1, 2, 3] = 0.8
    labels = labels.assign(score=(DIMS, draws[0]), null=(("permutation", *DIMS), draws[1:]))
    spec = AnalysisSpec.parse({"kind": "other", "permutations": 39, "correction": "cluster"})
    found = evaluate(Plan(labels, inference_stages(spec, labels, DIMS, 0.5)))
    return found.assign_attrs(kind="other", complete=True, spec=spec.model_dump(mode="json"))


def test_a_cluster_has_its_bounds_along_every_dimension(result):
    (row,) = md.clusters(result).to_dict("records")
    assert (row["start"], row["stop"], row["frequency_start"], row["frequency_stop"]) == (0.2, 0.4, 8, 16)
    assert (row["centre"], row["extent"], row["p"], row["significant"]) == (["c0", "c29"], 12, 0.025, True)
    assert cluster_table([result])["rows"][0][1] == "2 centres, frequency 8 to 16, 0.200 to 0.400 s"
    (part,) = md.clusters(result.sel(frequency=8, centre="c0")).to_dict("records")
    assert (part["extent"], part["mass"], part["p"]) == (3, row["mass"], row["p"])


def test_peaks_latencies_and_the_export_have_a_row_for_each_place(result, tmp_path):
    best = md.peaks(result).sort_values("peak").iloc[-1]
    assert (best.centre, best.frequency, best.time, best.significant) == ("c29", 16, 0.3, True)
    assert md.latency(result, resamples=5).peak.sel(centre="c0", frequency=8).item() == 0.3
    table = pd.read_csv(md.export(result, tmp_path / "scores.csv"))
    assert len(table) == result.score.size and "centre_neighbours" not in table


def test_the_report_draws_the_best_place(result):
    plate, *_ = Gallery({}, [result], lambda _: {}, None)
    with offscreen():
        legend = [text.get_text() for text in plate.draw().get_legend().get_texts()]
    assert "c29, which scores highest" in plate.caption and legend[:3] == ["4 Hz", "8 Hz", "16 Hz"]


def test_the_report_has_figures_for_a_contrast_of_such_results(result):
    found = md.contrast(result, tail="greater", stimuli="fixed")
    assert {"c0", "c29"} <= set(md.clusters(found).centre[0]) and found.p_cluster.max() == 1
    assert {"difference", "scalp", "bayes_factors"} <= {
        plate.kind for plate in Gallery({}, [found], lambda _: {}, None)
    }
