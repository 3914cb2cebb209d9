"""Peaks, latencies, figures, the summary and the report agree on which scores stand for a result."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from typer.testing import CliRunner

import megdask as md
from megdask.cli import app
from megdask.cli.text import summary
from megdask.report import gallery

KEYS = {"target": "verb", "align": "last_word_onset", "times": [0, 0.6], "instances": 2, "model": "ridge"}
TESTED = KEYS | {"permutations": 19, "correction": "max"}
SWEEP = {
    "subjects": ["separate", "concatenate"],
    "generalize": [False, True],
    "correction": ["max", "cluster"],
}
ACROSS = {"align": "verb_onset", "times": [0, 0.2], "test": {"align": "last_word_onset", "times": [0, 0.6]}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    effect = {"column": "verb", "times": [0.2, 0.5], "align": "last_word_onset", "strength": 1}
    size = {"subjects": 3, "repetitions": 2, "sensors": 12, "sfreq": 10, "rejection": 0}
    return md.simulate(tmp_path_factory.mktemp("curves") / "study.zarr", effects=[effect], **size)


@pytest.fixture(scope="module")
def results(study):
    rsa = {"kind": "rsa", "models": {"verb": "verb", "voice": "voice"}, "contrasts": [["verb", "voice"]]}
    analyses = {
        "swept": TESTED | {"sweep": SWEEP},
        "across": KEYS | ACROSS | {"generalize": True, "pairwise": True, "classes": classes(study)[:3]},
        "rsa": rsa | {key: TESTED[key] for key in ("align", "times", "permutations")} | {"partial": True},
    }
    return md.run({"study": study.path, "output": study.path.with_name("r.zarr"), "analyses": analyses})


def classes(study):
    return sorted(study.subjects["01"].trials.verb.unique())


def axes():
    return Figure().add_subplot()


def test_a_sweep_and_its_selections_give_what_each_combination_gives_alone(results):
    swept = results["swept"]
    table, latencies = md.peaks(swept).set_index(list(SWEEP)), md.latency(swept, resamples=20)
    assert len(table) == 8 and table.p.notna().all() and table.significant.all()
    for number, part in enumerate(results.combinations("swept")):
        chosen, alone = part.attrs["combination"], md.peaks(part)
        pd.testing.assert_frame_equal(table.iloc[[number]].reset_index(drop=True), alone)
        pd.testing.assert_frame_equal(md.peaks(swept.sel(chosen)), alone)
        own = md.latency(part, resamples=20)
        xr.testing.assert_allclose(latencies.sel(chosen, drop=True)[list(own)], own)
        line = md.figures.time_course(swept.sel(chosen), ax=axes()).lines[0]
        assert line.get_ydata().max() == pytest.approx(alone.peak.item())
    assert md.peaks(swept, group=False).subject.tolist() == ["01", "02", "03"] * 4 + ["all"] * 4


def test_a_selection_of_subjects_has_its_own_peak_and_no_test(results):
    whole = next(results.combinations("swept"))
    assert md.peaks(whole).p.item() == whole.group_p_max.min()
    (row,) = md.peaks(some := whole.sel(subject=["01", "02"])).itertuples()
    assert row.peak == pytest.approx(some.score.mean("subject").max())
    assert np.isnan(row.p) and row.significant is None and row.spans == []
    at_ceiling = some.assign(score=xr.ones_like(some.score), group_score=xr.ones_like(some.group_score))
    assert md.peaks(at_ceiling).significant.item() is None


@pytest.mark.parametrize(
    "select",
    [
        lambda result: result.drop_sel(subject="01"),
        lambda result: result.sel(subject=["02"]),
        lambda result: result.sel(subject="02"),
        lambda result: result.sel(subject="02", drop=True),
        lambda result: result.assign(score=result.score.where(result.subject != "01")),
    ],
)
def test_a_selection_of_subjects_is_exported_without_the_groups_statistics(select, results, tmp_path):
    whole = results["swept"].sel(generalize=False, correction="cluster")
    of_the_group = {name for name, array in whole.items() if "subject" not in array.dims} - {"seconds"}
    assert {"group_p", "consistency_p"} <= of_the_group
    for number, result in enumerate([whole, whole.sel(subjects="separate")]):
        assert "group_p" in pd.read_csv(md.export(result, tmp_path / f"all{number}.csv"))
        columns = pd.read_csv(md.export(select(result), tmp_path / f"{number}.csv")).columns
        with xr.open_dataset(md.export(select(result), tmp_path / f"{number}.nc")) as written:
            for names in (columns, written):
                assert "p" in names and not of_the_group & set(names)
    with pytest.raises(md.InputError, match="only some are selected"):
        md.export(select(whole), tmp_path / "p.csv", "group_p")


def test_scores_of_pooled_subjects_are_not_shown_for_some_of_them(results):
    some = results["rsa"].sel(subject=["01", "02"])
    assert md.peaks(some).contrast.tolist() == ["verb > voice"]
    with pytest.raises(md.InputError, match="only some are selected"):
        md.figures.time_course(some)
    drawn = md.figures.rdm(some, time=0.3, ax=axes()).images[0].get_array()
    assert drawn[0, 1] == pytest.approx(some.rdm.sel(time=0.3, method="nearest")[:, 0].mean())
    assert (
        md.figures.rdm(some, ax=axes()).get_title() == md.figures.rdm(results["rsa"], ax=axes()).get_title()
    )


def test_clusters_are_those_of_each_combination_and_are_cited(results):
    table, text = md.clusters(results), "\n".join(summary(results))
    for part in results.combinations("swept"):
        alone, prefix = md.clusters(part), "group_" * ("subject" in part.dims)
        rows = table[(table[list(SWEEP)] == pd.Series(part.attrs["combination"])).all(axis=1)]
        assert rows.mass.tolist() == alone.mass.tolist()
        assert alone.mass.max() == part[f"{prefix}cluster_mass"].max() and alone.p[0] == 0.05
        assert alone.extent.sum() == np.count_nonzero(part[f"{prefix}cluster_mass"])
        cited = f", mass {alone.mass[0]:.1f}, p 0.05" in text
        assert cited or part.attrs["spec"]["correction"] == "max"
    assert text.count(", mass ") == table.significant[table.correction == "cluster"].sum()
    assert "With only 3 subjects" in text
    with pytest.raises(md.InputError, match="retest"):
        md.clusters(next(results.combinations("swept")).drop_sel(subject="01"))
    with pytest.raises(md.InputError, match="needs 'permutations'"):
        md.clusters(results["across"])


@pytest.mark.parametrize("group", [True, False])
def test_without_stored_masses_they_are_found_from_the_null(results, group):
    for result in (*results.combinations("swept"), results["rsa"]):
        older = result.drop_vars([name for name in result if name.endswith("cluster_mass")])
        pd.testing.assert_frame_equal(md.clusters(older, group), md.clusters(result, group), rtol=1e-4)


def test_a_stored_result_of_format_1_has_its_clusters(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "version-1.zip", tmp_path)
    result = md.open_results(tmp_path / "results.zarr")["swept"]
    table = md.clusters(result, group=False).query("p < 1")
    assert table.extent.sum() == (result.p_cluster < 1).sum() > 0 and (table.mass > 1.645).all()


def test_tables_are_exported_as_plain_rounded_columns(results, tmp_path):
    peaks = pd.read_csv(md.export(md.peaks(results), tmp_path / "peaks.csv"))
    assert (peaks.start_1[0], peaks.stop_1[0]) == pytest.approx(md.peaks(results).spans[0][0])
    command = ["export", str(results.path), "--out", str(tmp_path / "clusters.csv"), "--table", "clusters"]
    assert CliRunner().invoke(app, command).exit_code == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "clusters.csv").mass, md.clusters(results).mass, 1e-5)
    for name in ("peaks", "clusters"):
        assert not re.search(r"[(\[]|[1-9]\d{6}", (tmp_path / f"{name}.csv").read_text())


def test_without_a_diagonal_the_test_time_is_given_and_latency_is_refused(results, study):
    result = results["across"]
    table, first = md.peaks(result), result.group_score.isel(metric=0, pair=0)
    assert first.sel(time=table.time[0], test_time=table.test_time[0]) == first.max()
    assert table.pair[0] == " vs ".join(classes(study)[:2]) and (table.chance == 0.5).all()
    with pytest.raises(md.InputError, match="no diagonal"):
        md.latency(result)
    assert md.latency(result.sel(test_time=0.3), resamples=20).peak.notnull().all()


def test_pairs_are_drawn_where_their_mean_peaks(results):
    result = results["across"].sel(test_time=0.3, subject="01", drop=True)
    result["score"] = result.score.copy(data=[[[1, 0.8, 0], [0, 0.8, 0], [0, 0.8, 0]]])
    assert md.figures.rdm(result, ax=axes()).get_title() == "0.1 s"


def test_partial_correlations_are_drawn_without_the_ceiling(results):
    legend = md.figures.time_course(results["rsa"], ax=axes()).get_legend()
    assert "ceiling_lower" in results["rsa"] and "ceiling" not in str(legend.get_texts())


def test_peaks_of_several_results_with_their_contrasts(results):
    table, rsa = md.peaks(results), results["rsa"]
    assert table.analysis.unique().tolist() == list(results)
    (row,) = table[table.contrast == "verb > voice"].itertuples()
    assert row.peak == pytest.approx(rsa.difference.max()) and row.chance == 0
    assert row.p == rsa.difference_p_fdr.sel(time=row.time)
    assert md.peaks(rsa.sel(subject=["01", "02"])).significant.tolist()[-1] is None
    with pytest.raises(md.InputError, match="Give a result"):
        md.peaks(rsa.score)


def test_the_summary_and_the_table_have_it_all(results, tmp_path):
    text = "\n".join(summary(results))
    for words in ("contrast verb > voice: peak", "s, tested at", "(chance 0.500)", "do not locate", " vs "):
        assert words in text
    table = pd.read_csv(md.export(results.only("rsa"), tmp_path / "rsa.csv"))
    np.testing.assert_allclose(table.difference.dropna(), results["rsa"].difference[0], atol=1e-6)
    assert table.difference_p_fdr.count() == 7 and table.score.count() == 14


def test_the_report_has_it_all(results, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "_DETAILED", 0)
    page = md.report(results, tmp_path / "report.html").read_text()
    assert page.count('alt="Scores over time') == 2 and "Not drawn" not in page
    for words in (
        "Study study.zarr: 3 subjects, 192 trials",
        "3 subjects gave 192 trials (64 each)",
        "Good channels used per subject: ",
        "The 4 classes were",
        "<summary>Each subject",
        "tested at (s)",
        "<h3>Clusters</h3>",
        "With only 3 subjects",
        "tested on all trials, in windows centred from 0 to 0.6 s after last_word_onset",
        "do not locate the onset",
        ">verb &gt; voice<",
        'alt="Contrasts over time',
    ):
        assert words in page
