"""Contrasts of real results: in Python, in a job, and in the report."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import megdask as md
from megdask.cli import app
from megdask.cli.text import summary

SUBJECTS = [f"{number:02}" for number in range(1, 9)]
PEOPLE = pd.DataFrame({"subject": SUBJECTS, "sex": list("fm" * 4), "age": [23, 41, 35, 29, 60, 52, 19, 44]})
ANALYSES = {
    "strong": {"target": "strong", "metrics": ["auc"], "permutations": 39},
    "weak": {"target": "weak", "metrics": ["auc"], "permutations": 39},
    "swept": {"target": "strong", "generalize": True, "sweep": {"window.width": [0.1, 0.2], "seed": [0, 1]}},
    "paired": {"kind": "contrast", "of": ["strong", "weak"]},
    "sexes": {"kind": "contrast", "of": "strong", "groups": "sex", "times": [0.1, None]},
    "ageing": {"kind": "contrast", "of": "strong", "covariate": "age", "permutations": 99},
    "seeds": {
        "kind": "contrast",
        "of": [{"analysis": "swept", "select": {"seed": seed}} for seed in ("1", "0")],
        "stimuli": "fixed",
    },
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    design = pd.DataFrame({"stimulus": range(24), "strong": list("ab" * 12), "weak": list("aabb" * 6)})
    effects = [{"column": "strong", "times": [0.2, 0.4], "strength": 1.5}]
    size = {"subjects": 8, "repetitions": 2, "sensors": 6, "sfreq": 10, "times": [0, 0.7], "rejection": 0}
    path = md.simulate(
        tmp_path_factory.mktemp("contrasts") / "study.zarr", design, effects=effects, **size
    ).path
    return md.update(path, participants=PEOPLE)


def job(study, output, **changes):
    return {
        "study": study.path,
        "output": output,
        "defaults": {"model": "ridge"},
        "analyses": ANALYSES | changes,
    }


@pytest.fixture(scope="module")
def results(study):
    return md.run(job(study, study.path.with_name("results.zarr")), workers=1)


def test_a_job_gives_what_python_gives_and_finds_the_difference(results):
    strong, swept = results["strong"], results["swept"]
    in_python = {
        "paired": md.contrast(strong, results["weak"]),
        "sexes": md.contrast(strong.sel(time=slice(0.05, None)), groups="sex"),
        "ageing": md.contrast(strong, covariate="age", permutations=99),
        "seeds": md.contrast(swept.sel(seed=1), swept.sel(seed=0), stimuli="fixed"),
    }
    for name, expected in in_python.items():
        xr.testing.assert_allclose(results[name], expected)
    cluster = md.clusters(results["paired"]).iloc[0]
    assert (cluster.start, cluster.stop, cluster.p) == pytest.approx((0.2, 0.4, 1 / 40))
    assert results["ageing"].covariate.values.tolist() == PEOPLE.age.tolist()


def test_each_combination_of_a_sweep_is_tested_on_its_own_windows(results):
    whole = md.contrast(results["swept"].sel(seed=0), stimuli="fixed")
    for part in list(results.combinations("swept"))[::2]:
        alone = md.contrast(part, stimuli="fixed")
        chosen = whole.sel({"window.width": part.attrs["combination"]["window.width"]})
        chosen = chosen.sel(time=alone.time, test_time=alone.test_time, method="nearest")
        np.testing.assert_allclose(chosen.cluster_mass, alone.cluster_mass)
        assert md.clusters(chosen).extent.tolist() == md.clusters(alone).extent.tolist()
    extents = md.clusters(whole).groupby("window.width").extent.max()
    assert extents[0.2] == md.clusters(alone).extent.max() > 4


def test_rsa_models_are_contrasted_on_equal_repetitions(study):
    keys = {"models": {"strong": "strong", "weak": "weak"}, "subjects": "separate", "noise_ceiling": False}
    result = md.rsa(study, **keys, contrasts=[["strong", "weak"]], permutations=39)
    found = md.contrast(result.sel(model="strong"), result.sel(model="weak"), chance=0)
    np.testing.assert_allclose(found.difference, result.difference[0], atol=1e-6)
    assert found.attrs["title"] == "strong - weak" and found.significant.sel(time=0.3)
    with pytest.raises(md.InputError, match="'repetitions: 1'"):
        md.contrast(result, md.rsa(study, **keys, repetitions=1), stimuli="fixed")


def test_the_number_of_trials_that_a_refusal_names_mends_it(tmp_path):
    size = {"subjects": 6, "repetitions": 3, "sensors": 6, "sfreq": 10, "times": [0, 0.1]}
    study = md.simulate(tmp_path / "study.zarr", effects=[], rejection=0.3, **size)
    keys = {"target": "voice", "model": "ridge", "stimulus": None}
    sides = [{}, {"where": {"length": "long"}}]
    unequal = [md.decode(study, **keys, **side) for side in sides]
    with pytest.raises(md.InputError, match="More trials score better"):
        md.contrast(*(side.drop_vars(["training_trials", "smallest_class"]) for side in unequal))  # format 1
    with pytest.raises(md.InputError, match="More trials score better") as refusal:
        md.contrast(*unequal)
    keys["trials_per_class"] = int(re.search(r"trials_per_class: (\d+)", str(refusal.value))[1])
    assert md.contrast(*(md.decode(study, **keys, **side) for side in sides)).p.notnull().all()


def test_a_result_without_a_store_knows_its_participants(study):
    result = md.decode(study, target="strong", model="ridge", times=[0.3, 0.3])
    assert md.contrast(result.sel(metric="rank_accuracy"), groups="Sex").attrs["title"] == "f - m"
    with pytest.raises(md.InputError, match="Did you mean 'age'"):
        md.contrast(result, covariate="ages")


def test_a_contrast_brings_its_sides_and_follows_their_changes(study, tmp_path):
    output = tmp_path / "results.zarr"
    assert list(md.run(job(study, output), only="paired", workers=1)) == ["strong", "weak", "paired"]
    fitted = {path: path.stat().st_mtime_ns for path in (output / "strong" / "null").iterdir()}
    md.run(job(study, output), only="paired", overwrite=True, workers=1)
    assert fitted == {path: path.stat().st_mtime_ns for path in fitted}
    more = {name: ANALYSES[name] | {"permutations": 59} for name in ("strong", "weak")}
    assert md.run(job(study, output, **more), only="paired", workers=1)["paired"].p_cluster.min() == 1 / 60
    other = more | {"weak": more["weak"] | {"model": "lda"}}
    md.run(job(study, output, **other), only="weak", overwrite=True, workers=1)
    assert not md.open_results(output)["paired"].attrs["complete"]
    redone = md.run(job(study, output, **other), only="paired", workers=1)
    xr.testing.assert_allclose(redone["paired"], md.contrast(redone["strong"], redone["weak"]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"paired": {"kind": "contrast", "of": ["strong", "week"]}}, "Did you mean 'weak'"),
        ({"paired": {"kind": "contrast", "of": ["sexes"]}}, "not another contrast"),
        (
            {"paired": {"kind": "contrast", "of": {"analysis": "swept", "select": {"seed": 2}}}},
            "Unknown seed",
        ),
        ({"weak": ANALYSES["weak"] | {"times": [0, 0.3]}}, "'paired': The sides differ in time"),
        ({"weak": ANALYSES["weak"] | {"permutations": 0}}, "stimuli: fixed"),
        ({"weak": ANALYSES["weak"] | {"repetitions": 1}}, "More trials score better"),
        ({"sexes": {"kind": "contrast", "of": "strong", "groups": "gender"}}, "participants' table"),
    ],
)
def test_a_bad_contrast_is_refused_before_anything_is_fitted(study, tmp_path, changes, message):
    with pytest.raises(md.InputError, match=message):
        md.run(job(study, tmp_path / "results.zarr", **changes))
    assert not (tmp_path / "results.zarr").exists()


def test_plan_counts_the_contrasts(study, tmp_path):
    analyses = "{a: {target: strong}, b: {kind: contrast, of: a, stimuli: fixed, effect_range: [0.5, null]}}"
    (tmp_path / "job.yaml").write_text(f"study: {study.path}\nanalyses: {analyses}")
    planned = CliRunner().invoke(app, ["plan", str(tmp_path / "job.yaml")])
    assert planned.exit_code == 0 and "(cluster): 0.00781" in planned.output


def test_the_summary_the_export_and_the_report_have_the_contrasts(results, tmp_path):
    contrasts = results.only(["paired", "sexes", "ageing", "seeds"])
    text, mass = "\n".join(summary(contrasts)), float(results["paired"].cluster_mass.max())
    assert "paired (strong - weak)" in text and f"cluster 0.200 to 0.400 s, mass {mass:.1f}, p 0.025" in text
    table = pd.read_csv(md.export(results["paired"], tmp_path / "paired.csv"))
    np.testing.assert_allclose(table.bayes_factor, results["paired"].bayes_factor[0])
    page = md.report(contrasts, tmp_path / "report.html").read_text()
    assert "Not drawn" not in page and page.count("<h3>Methods</h3>") == 4
    for words in (
        "all 128 flips of the subjects&#39; signs",
        "the same t in 39 permutations",
        "t beyond ±2.365",
        "f (4 subjects) and m (4 subjects)",
        "99 random orders of the subjects",
        "these stimuli alone",
        'alt="Bayes factors',
        'alt="The subjects where the correlation peaks',
        'alt="The contrast of generalization',
    ):
        assert words in page
