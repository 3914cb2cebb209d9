"""Signals in a store: sweeps, resuming, export, figures and the report."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from mne.decoding import Scaler, Vectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import megdask as md
from megdask.report.gallery import Gallery
from megdask.report.methods import methods
from megdask.results.sweeps import combinations, unpadded

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning")
KEYS = {"target": "y", "model": "ridge", "cv": 2, "window": {"width": 0.3, "stride": 0.3}, "workers": 1}
POWER = {"signal": "power", "frequencies": [24, 6, 12], "cycles": [8, 3, 4], "correction": "max"}
BANDS = {"frequencies": {"$beta$": [20, 28], "alpha": [9, 15]}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    table = pd.DataFrame({"stimulus": range(40), "y": ["a", "b"] * 20, "length": np.arange(40) % 7})
    effect = {"column": "y", "times": [0.6, 0.9], "frequency": 12, "strength": 2}
    size = {"subjects": 2, "repetitions": 2, "sensors": 12, "sfreq": 60, "times": [0, 1.5], "rejection": 0}
    return md.simulate(tmp_path_factory.mktemp("signals") / "study.zarr", table, effects=[effect], **size)


@pytest.fixture(scope="module")
def power(study):
    return md.decode(study, **KEYS, **POWER, permutations=39, patterns=True, generalize=True)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def test_time_by_frequency_has_its_scores_outlines_and_edges(power):
    ax = md.figures.time_frequency(power)
    scores = np.einsum("ftt->ft", power["group_score"].squeeze().values)
    np.testing.assert_allclose(ax.images[0].get_array(), scores)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["6", "12", "24"]
    assert drawn(ax, "significant")
    shaded = [area.get_paths()[0] for area in drawn(ax, "near_edge")]
    cells = [
        [any(path.contains_point((time, row)) for path in shaded) for time in power.time] for row in range(3)
    ]
    assert cells == power["near_edge"].values.tolist()
    assert 0 < np.mean(cells) < 1


def test_other_figures_shade_the_edges_and_name_log_power(power):
    alpha = power.sel(frequency=12)
    assert len(drawn(md.figures.time_course(alpha), "near_edge")) == 2
    assert len(drawn(md.figures.generalization(alpha), "near_edge")) == 4
    bars = [child for ax in md.figures.patterns(alpha, [0.15, 0.75]).axes for child in ax.child_axes]
    assert bars and all("log power" in bar.get_ylabel() for bar in bars)
    with pytest.raises(md.InputError, match="no evoked response"):
        md.pattern_evoked(alpha, None, "a")


def test_the_report_draws_and_describes_each_signal(study, power):
    csp = md.decode(study, **KEYS, **BANDS, signal="csp", components=2, patterns=True)
    chained = md.decode(study, **KEYS, confounds="length", whiten=True, components=0.9)
    pipeline = make_pipeline(Scaler(scalings="mean"), Vectorizer(), RidgeClassifier())
    for result, phrases in [
        (power, ["Morlet wavelets at 6, 12 and 24 Hz, of 3, 4 and 8 cycles", "logarithm", "z-scored"]),
        (csp, ["alpha (9 to 15 Hz) and $beta$ (20 to 28 Hz)", "best 2 filters"]),
        (chained, ["regressed on length", "Ledoit-Wolf", "explain 90%"]),
        (md.decode(study, **KEYS | {"model": pipeline}), ["unscaled windows"]),
    ]:
        paragraph = methods(result, {}, None)
        assert [phrase for phrase in phrases if phrase not in paragraph] == []
    plates = {plate.kind: plate for plate in Gallery({}, [csp], lambda _: {}, None)}
    assert plates["time_frequency"].draw().get_yticklabels()[0].get_text() == "alpha 9 to 15"
    assert [ax.get_title() for ax in plates["patterns"].draw().axes[:2]] == ["CSP 1", "CSP 2"]


def test_a_stored_result_gains_permutations(study, power, tmp_path):
    keys = KEYS | POWER | {"patterns": True, "generalize": True, "output": tmp_path / "results.zarr"}
    md.decode(study, **keys, permutations=5)
    extended = md.decode(study, **keys, permutations=39)
    xr.testing.assert_allclose(extended["null"], power["null"])
    assert extended["near_edge"].dtype == bool
    assert md.peaks(extended).set_index("frequency")["peak"].idxmax() == 12
    with pytest.raises(md.InputError, match="cycles"):
        md.decode(study, **keys | {"cycles": 3}, permutations=39)


def test_signals_and_frequencies_are_swept(study):
    sweep = {"signal": ["power", "covariance"], "frequencies.alpha": [[9, 15], [4, 8]]}
    swept = md.decode(study, **KEYS, **BANDS, sweep=sweep)
    alone = md.decode(study, **KEYS, **BANDS, signal="covariance")
    chosen = swept.sel({"signal": "covariance", "frequencies.alpha": "[9, 15]"})
    np.testing.assert_array_equal(chosen["score"], alone["score"])
    assert md.figures.time_frequency(chosen).get_yticklabels()[0].get_text() == "alpha 9 to 15"


def test_a_sweep_of_bands_and_wavelets_keeps_each_ones_order(study):
    bands = {"theta": [4, 8], "alpha": [9, 15], "beta": [20, 28]}
    swept = md.decode(
        study, **KEYS, signal="power", sweep={"frequencies": [[6, 12], bands, BANDS["frequencies"]]}
    )
    orders = [unpadded(part)["frequency"].values.tolist() for _, part in combinations(swept)]
    assert orders == [["6", "12"], ["theta", "alpha", "beta"], ["alpha", "$beta$"]]
    assert md.figures.time_course(swept.isel(frequencies=[0, 2])).get_lines()
