"""Known rhythms are found: in a public recording, and where they were planted."""

import numpy as np
import pandas as pd
import pytest

import megdask as md
from megdask.features.all_sources import source_courses, whole_operator
from tests.analyses.decode.designs import decoded, problems_of
from tests.analyses.decode.test_real import megdask, run
from tests.analyses.decode.test_sources import planted  # noqa: F401
from tests.analyses.signals.recordings import assert_decides_as
from tests.analyses.signals.test_covariances import steps
from tests.references import signals

SSVEP = {"target": "condition", "signal": "power", "frequencies": [10, 13, 15, 17, 21, 30], "cycles": 12}
SSVEP |= {"times": [2, 3.995], "window": {"width": 2}, "metrics": "accuracy", "cv": {"column": "run"}}
BY_RUN = [0.3715, 0.4236, 0.4236, 0.5382, 0.4792, 0.3958]
ACROSS = [0.3125, 0.3958, 0.3507, 0.5486, 0.4896, 0.3229]
SFREQ = 60
TABLE = pd.DataFrame({"stimulus": range(48), "y": ["a", "b"] * 24})


def test_ssvep_gives_its_known_answer(real_data, tmp_path):
    files = sorted(real_data.glob("ssvep/*.fif"))
    assert megdask("ingest", *files, "--out", tmp_path / "study.zarr").returncode == 0
    done = run(tmp_path, ", ".join(f"{key}: {value}" for key, value in SSVEP.items()))
    assert done.returncode == 0, done.stderr
    for result in (
        md.open_results(tmp_path / "results.zarr")["a"],
        md.decode(tmp_path / "study.zarr", **SSVEP, workers=1),
    ):
        np.testing.assert_allclose(result["score"].mean("subject").squeeze(), BY_RUN, atol=5e-5)
    keys = {key: value for key, value in SSVEP.items() if key != "cv"}
    across = md.decode(tmp_path / "study.zarr", **keys, subjects="across", workers=1)
    np.testing.assert_allclose(across["score"].mean("subject").squeeze(), ACROSS, atol=5e-5)


@pytest.fixture(scope="module")
def oscillating(tmp_path_factory):
    effect = {"column": "y", "times": [0.5, 1], "frequency": 12, "sensors": "left-temporal", "strength": 1.5}
    settings = {
        "subjects": 1,
        "repetitions": 2,
        "sensors": 60,
        "sfreq": SFREQ,
        "times": [0, 1.5],
        "sources": 1,
    }
    return md.simulate(
        tmp_path_factory.mktemp("rhythm") / "s.zarr", TABLE, effects=[effect], rejection=0, **settings
    )


def test_power_finds_a_planted_oscillation_at_its_frequency_and_place_and_amplitude_does_not(oscillating):
    keys = {
        "searchlight": {"neighbours": 2},
        "metrics": "auc",
        "cv": 3,
        "times": [0.1, 1.4],
        "model": "ridge",
    }
    keys |= {"window": {"stride": 0.65}, "permutations": 99, "correction": "max"}
    power = decoded(oscillating, **keys, signal="power", frequencies=[4, 12, 24], cycles=[2, 6, 12]).squeeze()
    significant = power["significant"]
    assert significant.sum() == significant.sel(frequency=12, time=0.75).sum() > 1
    assert (power["centre_x"][significant.any(["frequency", "time"])] < 0).all()
    assert power["score"].max() > 0.95
    amplitude = decoded(oscillating, **keys)
    assert not amplitude["significant"].any()
    assert amplitude["score"].sel(time=0.75).mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("signal", ["power", "covariance"])
def test_a_regions_signal_is_that_of_its_sources(oscillating, signal):
    subject, band = oscillating.subjects["01"], (9, 15)
    keys = {"signal": signal, "frequencies": {"alpha": band}, "times": [0.5, 0.99], "window": {"width": 0.5}}
    result = decoded(oscillating, rois="aparc", cv=2, **keys)
    region, labels = subject.sources.regions[3], (subject.trials["y"] == "b").to_numpy(int)
    sources = subject.sources.operator(region).astype(float) @ subject.recording.read()
    if signal == "power":
        power = signals.spectrum(sources, SFREQ, band, "power")[..., 30:60]
        X, first = signals.features("power", power, 30, 30)[0], ()
    else:
        X = signals.band_passed(sources, SFREQ, band)[..., 30:60]
        first = steps(signal, ["source"] * X.shape[1], np.linalg.matrix_rank(np.hstack(X), rtol=1e-5))
    expected = signals.held_out(signals.then_logistic(*first), X, labels, result["fold"].values[0])
    assert_decides_as(result, expected, roi=region)


def test_a_searchlight_over_sources_finds_its_courses_among_all(planted):  # noqa: F811
    patches = (
        problems_of(planted[0], searchlight={"neighbours": 3, "over": "sources"})[0]
        .train.readers[0]
        .space.sources
    )
    operator, groups = whole_operator(patches), source_courses(patches).groups
    for centre in list(groups)[::300]:
        np.testing.assert_array_equal(operator[groups[centre]], patches.operator(centre))
