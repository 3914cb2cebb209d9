import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import contingency

import megdask as md
from megdask.design.selection import select_trials
from megdask.study.audit.attributes import Attributes, cramers_v
from megdask.study.audit.design import attribute_findings, target_findings
from megdask.study.audit.numbers import rank_association


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    path = tmp_path_factory.mktemp("pilot") / "study.zarr"
    return md.simulate(path, "pilot", subjects=2, sensors=12, sfreq=10, rejection=0.2, effects=[])


def noise(trials=40, channels=6, seed=0):
    return np.random.default_rng(seed).normal(size=(trials, channels, 30))


def said_of(**columns):
    design = Attributes({"01": pd.DataFrame(columns)}, None)
    return " ".join(attribute_findings(design, design.attributes["y"]))


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(2, 5))
def test_cramers_v_is_scipys(seed, rows, columns):
    first, second = np.random.default_rng(seed).integers(-1, [[rows], [columns]], (2, 200))
    counts = contingency.crosstab(*np.array([first, second])[:, (first >= 0) & (second >= 0)]).count
    expected = contingency.association(counts), contingency.chi2_contingency(counts, correction=False).pvalue
    np.testing.assert_allclose(cramers_v(first, second), expected)


def test_the_pilots_flaws_are_found_unasked(pilot):
    found = md.audit(pilot)
    strengths = found.associations.set_index(["first", "second", "within"])["cramers_v"]
    assert strengths["det1", "noun2", "voice is active"] == pytest.approx(0.5)
    assert any(s.startswith("'voice' predicts 'noun1' (Cramer's V 1.00)") for s in found.findings)
    (active,) = (s for s in found.findings if s.startswith("Where voice is active, 'det1' predicts"))
    assert "'noun2' (Cramer's V 0.50)" in active
    assert not any("order" in s or "'run'" in s for s in found.findings)
    assert (
        found.counts.loc["voice", "02"].to_dict()
        == pilot.subjects["02"].trials["voice"].value_counts().to_dict()
    )


@pytest.mark.parametrize("target", ["noun2", "patient"])
def test_a_plan_gets_the_findings_that_touch_its_target(pilot, target):
    where = {"voice": ["active"]}
    notes = target_findings(pilot, select_trials(pilot.subjects.values(), where), target)
    assert f"{target!r} predicts 'det1' (Cramer's V 0.50), 'det2' (Cramer's V 0.50)." in notes
    assert all(repr(target) in note for note in notes)
    assert set(notes) <= set(md.audit(pilot, target, where).findings)


def test_runs_and_order_that_carry_the_class_are_found():
    shuffled = np.random.default_rng(0).permutation(np.arange(200) % 2)
    assert "trial order" in said_of(y=np.arange(200) // 10 % 2)
    assert "trial order" in said_of(y=np.arange(200) + 60.0 * shuffled)
    assert "confounded with 'run'" in said_of(y=shuffled, run=shuffled * 2 + np.arange(200) % 2)
    assert said_of(y=shuffled, run=np.arange(200) // 50) == ""


def test_randomised_designs_are_rarely_accused():
    rng = np.random.default_rng(0)
    accused = [bool(said_of(y=rng.permutation(120) % 3, run=np.arange(120) // 30)) for _ in range(200)]
    assert sum(accused) <= 3


def test_rare_absent_and_misspelt_classes_are_found(path):
    labels = {"p": ["a", "b"] * 19 + ["c"] * 2, "q": ["a", "b"] * 19 + ["A"] * 2}
    study = md.ingest({s: md.from_array(noise(seed=ord(s)), {"y": y}, 100) for s, y in labels.items()}, path)
    said = " ".join(md.audit(study).findings)
    assert "0 of 'c' in subject 'q'" in said
    assert "2 of 'c' in subject 'p'" in said
    assert "'a', 'A', which count as different classes" in said


def test_odd_channels_copies_and_differences_between_subjects_are_found(path):
    first, second = noise(), noise(seed=1)[..., :20]
    first[30] = first[3]
    first[:, 1], first[:, 2] = 0, first[:, 2] * 20
    first[:, 4:] *= 1e-12
    types = ["eeg"] * 4 + ["mag"] * 2
    recordings = {
        "p": md.from_array(first, None, 100, types=types),
        "q": md.from_array(second, None, 100, bads="ch5"),
    }
    found = md.audit(md.ingest(recordings, path))
    assert len(found.findings) == 5
    for part in (
        "trial 3 of subject 'p' and trial 30",
        "flat channels: 'ch1'.",
        "amplitude: 'ch2'.",
        "epoch",
        "'ch5'",
    ):
        assert part in repr(found)
    np.testing.assert_allclose(found.channels.loc["p", "sd"], np.sqrt(first.var(axis=2).mean(axis=0)), 1e-5)


def test_labels_stay_text_in_jupyter(path):
    html = md.audit(md.ingest(md.from_array(noise(8), {"<i>": ["<b>", "c"] * 4}, 100), path))._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert "<i>" not in html


def test_every_column_that_predicts_a_numeric_target_is_named(path):
    rng = np.random.default_rng(0)
    related, length, item = rng.permutation(600) % 2, rng.normal(size=600), rng.permutation(600) % 100
    columns = {"code": related, "condition": np.array(["a", "b"])[related], "length": length}
    columns |= {"item": [f"item {n}" for n in item], "chance": rng.normal(size=600)}
    columns["y"] = 1.5 * related + 0.6 * length + 0.7 * rng.normal(size=100)[item] + rng.normal(size=600)
    study = md.ingest(md.from_array(noise(600, 2), columns, 100), path)
    found = md.audit(study, "y").findings
    assert {name for name in columns if f"'{name}' (" in " ".join(found)} == {
        "code",
        "condition",
        "length",
        "item",
    }
    assert target_findings(study, {"01": study.subjects["01"].trials}, "y") == [
        f for f in found if "Where" not in f
    ]


def test_rank_associations_are_scipys_and_rare_on_noise():
    rng = np.random.default_rng(0)
    target, numbers, classes = (pd.Series(rng.integers(0, top, 60)) for top in (30, 9, 3))
    rho, p = stats.spearmanr(target, numbers)
    np.testing.assert_allclose(rank_association(target, numbers), (abs(rho), p))
    expected = stats.kruskal(*(values for _, values in target.groupby(classes))).pvalue
    assert rank_association(target, classes.astype(str))[1] == pytest.approx(expected)
    shuffled = (pd.Series(rng.permutation(target)) for _ in range(200))
    assert sum(rank_association(values, classes.astype(str))[1] < 0.05 for values in shuffled) <= 18
