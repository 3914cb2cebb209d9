"""Building models, and refusing what cannot be used."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import megdask as md
from megdask.analyses.rsa.models import build_models
from megdask.analyses.rsa.planning import plan
from megdask.features.stimuli import Stimuli
from megdask.spec.rsa import RsaSpec
from tests.analyses.rsa.designs import JOBS, MODELS, NAMES, SENTENCE_MODELS, rsa, small_study, square

GLOVE = JOBS / "glove.6B.50d.excerpt.txt"
TABLE = square(np.arange(15.0) % 4 + 0.5)


def planned(study, **keys):
    return plan(RsaSpec.parse({"models": MODELS} | keys), study)


def built(study, model):
    return planned(study, models={"m": model}).labels.model_rdm.values[0]


def test_known_answers_of_the_shipped_models(sentences):
    tau = planned(sentences, models=SENTENCE_MODELS, compare="kendall").labels.model_correlation
    rho = planned(sentences, models=SENTENCE_MODELS).labels.model_correlation
    assert round(tau.loc["syntax", "length"].item(), 4) == 0.1801
    assert round(rho.loc["bag_of_words", "hierarchical"].item(), 4) == 0.4982


def test_columns(even):
    sizes, kinds = np.array([[1, 2, 4, 5, 7, 11.5]]).T, np.array([[0, 1, 0, 1, 2, 2]]).T
    assert_allclose(built(even[0], "size"), pdist(sizes))
    assert_allclose(built(even[0], "kind"), pdist(kinds, "hamming"))
    both = built(even[0], {"columns": ["size", "kind"], "metric": "hamming"})
    assert_allclose(both, pdist(np.hstack([sizes, kinds]), "hamming"))


@pytest.mark.parametrize("form", ["frame", "csv", "xlsx", "triangle"])
def test_a_table_is_matched_by_label(even, tmp_path, form):
    table = TABLE.where(np.tri(6, k=-1, dtype=bool)) if form == "triangle" else TABLE
    table = table.reindex(index=list("fzcadbe"), columns=list("becazfd"))
    if form in ("csv", "xlsx"):
        (table.to_csv if form == "csv" else table.to_excel)(table := tmp_path / f"model.{form}")
    keys = {"permutations": 10, "times": [0, 0.1]}
    xr.testing.assert_equal(
        rsa(even[0], models={"m": table}, **keys), rsa(even[0], models={"m": TABLE}, **keys)
    )


def test_the_spec_survives_json_and_the_identity_follows_the_model(even):
    spec = RsaSpec.parse({"models": {"table": TABLE, "words": {"words": "kind", "vectors": GLOVE}}})
    assert RsaSpec.parse(json.loads(spec.model_dump_json())) == spec
    assert planned(even[0], models={"m": TABLE}).identity != planned(even[0], models={"m": TABLE**2}).identity


def test_word2vec_form_is_read_no_further_than_needed(sentences, tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_bytes(b"20 50\r\n\xff 1\r\n" + GLOVE.read_bytes().replace(b"\n", b" \r\n") + b"kicked broken")
    model = {"words": ["agent", "verb"]}
    assert_array_equal(
        built(sentences, model | {"vectors": path}), built(sentences, model | {"vectors": GLOVE})
    )


def changed(row, column, value):
    table = TABLE.copy()
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TABLE.drop(index="c", columns="c"), "'m'.*no row for the stimuli 'c'"),
        (pd.concat([TABLE, TABLE.loc[["b"]]]), "'m'.*more than one row 'b'"),
        (changed("b", "e", 9), "'m'.*not symmetric: 'b' and 'e'"),
        (changed(["a", "d"], ["a", "d"], np.nan), "no distance between 'a' and 'd'"),
        (square(np.ones(15)), "'m' is constant"),
        (1 - TABLE / 4, "seems to hold similarities"),
        (TABLE.to_numpy(), "no labels"),
        ("sise", "Did you mean 'size'"),
        ("response", "'response' differs between the trials of stimulus 'a'"),
        (["size", "kind"], "categories in 'kind'"),
        ("absent.csv", "does not exist"),
        ({"words": "kind", "vectors": GLOVE}, "no vector for 'x', 'y', 'z'"),
        ({"words": "kind"}, "'vectors'"),
        ({"columns": "size", "metric": "correlation"}, "no finite correlation distance"),
    ],
)
def test_bad_models_are_named(even, model, message):
    with pytest.raises(md.InputError, match=message):
        built(even[0], model)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"partial": True, "models": MODELS | {"twice": {"levels": {"kind": 2}}}},
            "'kind', 'twice' are collinear",
        ),
        ({"partial": True, "compare": "kendall"}, "'partial' needs"),
        ({"regression": True}, "'regression' needs 8 stimuli"),
        ({"intervals": True}, "'intervals' needs 8 stimuli"),
        ({"repetitions": 1}, "noise ceiling needs 2 repetitions.*'s0' has 1 of 'a'"),
        ({"repetitions": 1, "distance": "crossnobis", "noise_ceiling": False}, "crossnobis distance needs 2"),
        ({"repetitions": 3, "distance": "crossnobis"}, "noise ceiling needs 4"),
        ({"where": {"kind": "x"}}, "RSA compares 3 to"),
        ({"stimulus": None}, "matches subjects by stimulus"),
        ({"rois": {"two": ["A", "B"]}}, "too few features in the ROI 'two'"),
        ({"where": {"subject": "s0"}, "subjects": "separate"}, "only one"),
        ({"contrasts": [["size", "kin"]]}, "Did you mean 'kind'"),
        ({"permute_within": "size", "permutations": 5}, "none moves"),
    ],
)
def test_bad_keys_are_named(even, keys, message):
    with pytest.raises(md.InputError, match=message):
        planned(even[0], **keys)


def test_too_many_distances(even, monkeypatch):
    monkeypatch.setattr("megdask.analyses.rsa.limits.MAX_DISTANCES", 30)
    with pytest.raises(md.InputError, match="up to 2 subjects"):
        planned(even[0])


def test_a_subject_without_a_stimulus(tmp_path):
    with pytest.raises(md.InputError, match=f"'s1' has no trial of the stimuli '{NAMES[2]}'"):
        planned(small_study(tmp_path, [2, [2, 2, 0, 2, 2, 2]])[0])


@pytest.mark.parametrize(("last", "message"), [("z 1 nan", "line 3"), ("z 1", "differ in length")])
def test_broken_vectors(even, tmp_path, last, message):
    (tmp_path / "v.txt").write_text(f"x 1 2\ny 3 4\n{last}\n")
    with pytest.raises(md.InputError, match=message):
        built(even[0], {"words": "kind", "vectors": tmp_path / "v.txt"})


def from_column(cells, **keys):
    stimuli = pd.DataFrame({"stimulus": NAMES, "freq": cells.split("|")})
    spec = RsaSpec.parse({"models": {"f": {"columns": "freq", **keys}}})
    return build_models(spec, Stimuli(pd.Index(NAMES), stimuli.set_axis(NAMES)))[0]


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ("1200|1200|4500|7|8|#DIV/0!", "#DIV/0!"),
        ("1200|1200|4500|7|8|inf", "inf"),
        ("1,200.5|1,200.5|4,500.0|7.5|8|9", "1,200.5"),
        ("1.200,5|1.200,5|4.500|7,5|8|9", "1.200,5"),
        ("1 200|1 200|4 500|7 000|8 000|9 000", "1 200"),
        ("1.5|1.5|2,5|7|8|9", "2,5"),
        ("1200|1200|4500|7|8|9", "1200.*row of units"),
    ],
)
def test_numbers_that_became_text_are_categories_only_on_request(cells, named):
    with pytest.raises(md.InputError, match=f"'freq'.*'{named}.*metric: hamming"):
        from_column(cells)
    assert from_column(cells, metric="hamming").tolist() == [0] + [1] * 14


@pytest.mark.parametrize("cells", ["01|01|02|10|11|12", "a|a|b|c|1|2", "1|1|2|2|2|2"])
def test_identifiers_and_words_are_categories(cells):
    assert set(from_column(cells)) == {0, 1}
