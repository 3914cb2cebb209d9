"""Labels that follow the order of the recording get folds and a null that slow drift cannot fool."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

import megdask as md
from megdask.design.assembly import assemble
from megdask.design.gathering import gather
from megdask.design.options import Options, Target, Vectors
from megdask.numerics.order import _share_contrasts, change_points
from megdask.spec.design import CrossValidatedSpec
from tests.analyses.decode import drift
from tests.analyses.decode.designs import decoded, plan_of, study_of
from tests.analyses.decode.drift import layout_of
from tests.noise import assert_holds_level

QUICK = [
    drift.case(drift.fixed, 4, 2, trials=48, drift=0.7),
    drift.case(drift.swapped_shares, 1, trials=60, drift=0.95),
    drift.case(drift.other_classes_later, 1, trials=80, drift=0.98),
    drift.case(drift.numeric, 0.7, trials=60, drift=0.9),
    drift.case(drift.shuffled, 2, 2, trials=48, drift=0.9, stimuli=12),
]


@pytest.mark.parametrize("case", QUICK, ids=lambda case: case.name)
def test_p_holds_its_level_and_finds_an_effect(case, tmp_path):
    found, p_values = [], drift.p_values if case.stimuli else drift.quick_p_values

    def draw(seed):
        found.append(p_values(case, tmp_path, seed)[-1])
        return found[-1][: drift.NOISE_WINDOWS]

    assert_holds_level(draw, case.name, at_least=0)
    assert np.mean(np.array(found)[:, drift.NOISE_WINDOWS :] <= 0.05) > 0.25


@pytest.mark.parametrize("case", QUICK[2:4], ids=lambda case: case.name)
def test_the_quick_fits_of_the_grid_give_the_same_p(case, tmp_path):
    np.testing.assert_allclose(drift.quick_p_values(case, None, 0), drift.p_values(case, tmp_path, 0))


def test_a_random_order_is_never_refused_and_seldom_suspected():
    rng, suspected = np.random.default_rng(0), []
    for turn in range(200):
        shares = [[1, 1], [1, 9], [1, 1, 1, 1], [1] * 10][turn % 4]
        labels = np.repeat(range(len(shares)), np.multiply(shares, rng.integers(6, 20)))
        keys = [{}, {"cv": "leave-one-out"}, {"cv": {"repeats": 2}}, {"groups": 2, "cv": 3}, {}][turn % 5]
        order = rng.permutation(len(labels) * (3 if turn % 5 == 4 else 1)) % len(labels)
        layout = layout_of(labels[order], order if turn % 5 == 4 else None, **keys)
        suspected.append(any("order" in revision.what for revision in layout.revisions))
    assert 0 < np.mean(suspected) < 0.08


@given(length=st.integers(4, 20), classes=st.integers(2, 4), seed=st.integers(0, 99))
def test_folds_keep_runs_whole_and_the_null_keeps_runs_and_counts(length, classes, seed):
    labels = drift.fixed(length, classes, np.random.default_rng(seed), length * classes * 6)
    design = layout_of(labels, seed=seed).assemblies[0].design
    folds, permuted = design.folds(design.scheme.partition)[0], design.labellings(range(9))[0]
    assert (np.diff(labels)[np.diff(folds) != 0] != 0).all()
    for other in permuted.T:
        assert np.bincount(folds * classes + other).tolist() == np.bincount(folds * classes + labels).tolist()
        assert np.count_nonzero(np.diff(other)) <= np.count_nonzero(np.diff(labels)) + 5
    np.testing.assert_array_equal(permuted[:, 3:5], design.labellings(range(3, 5))[0])


def test_a_pair_of_classes_keeps_its_own_runs():
    design = layout_of(np.arange(240) // 10 % 4).assemblies[0].design.between(1, 3)
    permuted = design.labellings(range(20))[0]
    assert (permuted.sum(0) == 60).all() and np.count_nonzero(np.diff(permuted, axis=0), axis=0).max() <= 16


def test_repeats_of_an_autocorrelated_target_stay_contiguous():
    layout = layout_of(drift.numeric(0.9, np.random.default_rng(0), 100), cv={"repeats": 4})
    folds = [partition.folds for partition in layout.assemblies[0].design.scheme.repeated]
    assert len(np.unique(folds, axis=0)) == 4 and np.count_nonzero(np.diff(folds), axis=1).max() == 5
    assert "circularly" in layout.attrs["null"]


@given(seed=st.integers(0, 99), classes=st.integers(2, 5))
def test_share_contrasts_are_scipys(seed, classes):
    labels = np.random.default_rng(seed).permutation(np.arange(30) % classes)
    counts = [np.bincount(part, minlength=classes) for part in (labels[:11], labels[11:])]
    expected = min(chi2_contingency(counts, False, power).statistic for power in (1, 0))
    assert _share_contrasts(labels)[10] == pytest.approx(expected, abs=1e-9)


def test_changing_shares_are_told_from_long_runs():
    labels = drift.other_classes_later(1, np.random.default_rng(0), 100)
    assert [cut for cut, _ in change_points(labels, False, 1e-3)] == [50]
    assert change_points(np.arange(120) // 20 % 2, False, 1e-3) == []


def test_what_no_null_can_mend_is_refused():
    rng = np.random.default_rng(0)
    blocked, changing = np.arange(240) // 8 % 2, drift.swapped_shares(1, rng, 400)
    with pytest.raises(md.InputError, match=r"stimuli come back.*stimulus: null"):
        layout_of(blocked, blocked * 8 + rng.integers(8, size=240))
    with pytest.raises(md.InputError, match="permute_within"):
        layout_of(changing, changing * 10 + rng.integers(10, size=400), equalize=False)
    with pytest.raises(md.InputError, match="only 2: too few runs"):
        layout_of(np.arange(80) // 20 % 2)


@pytest.mark.parametrize("keys", [{}, {"cv": "leave-one-out"}, {"cv": 3}])
def test_without_permutations_every_order_gets_a_score(keys):
    rng, blocked = np.random.default_rng(0), np.arange(240) // 8 % 2
    designs = [
        (blocked, blocked * 8 + rng.integers(8, size=240)),
        (blocked, rng.integers(8, size=240)),
        (drift.numeric(0.9, rng, 240), rng.integers(24, size=240)),
        (np.arange(240) // 80, None),
        (np.arange(240) // 80.0, None),
    ]
    for labels, stimuli in designs:
        assert layout_of(labels, stimuli, permutations=0, **keys).assemblies


def seen_once(rng, order):
    """Three subjects see the same 60 stimuli, and each has lost two."""
    recordings = {}
    for name in "abc":
        index = np.delete(order(), rng.choice(60, 2, replace=False))
        table = pd.DataFrame({"stimulus": index, "y": index // 6 % 2, "run": np.arange(58) // 20})
        recordings[name] = rng.normal(size=(58, 3, 1)), table
    return recordings


def test_subjects_share_shifts_where_they_share_the_order(tmp_path):
    result = decoded(
        study_of(tmp_path, seen_once(np.random.default_rng(0), lambda: np.arange(60))), permutations=9
    )
    assert "circularly" in result.attrs["null"] and result.attrs["null"].endswith("alike in all subjects.")
    assert result.attrs["shared_permutations"] and result["group_p"].notnull().all()


@pytest.mark.parametrize("cause", ["different values of 'run'", "each one's own order"])
def test_there_is_no_group_test_where_shared_stimuli_cannot_move_together(tmp_path, cause):
    rng = np.random.default_rng(1)

    def in_runs():
        by_class = [
            rng.permutation(np.flatnonzero(np.arange(60) // 6 % 2 == y)).reshape(5, 6) for y in (0, 1)
        ]
        return np.stack(by_class, axis=1).ravel()

    by_run = "'run'" in cause
    study = study_of(tmp_path, seen_once(rng, (lambda: rng.permutation(60)) if by_run else in_runs))
    keys = {"model": "ridge", "permutations": 9, "cv": {"column": "run"} if by_run else {}}
    result = decoded(study, **keys)
    assert result.attrs["shared_stimuli"] and not result.attrs["shared_permutations"]
    assert any(cause in note for note in result.attrs["notes"]) and result["p"].notnull().all()
    assert result[["group_p", "group_p_max", "wilcoxon_p"]].to_dataarray().isnull().all()
    assert (
        not result["group_significant"].any() and decoded(study, **keys, stimulus=None)["group_p"].notnull()
    )
    with pytest.raises(md.InputError, match=cause):
        plan_of(study, **keys, subjects="across")


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_rows_of_predictors_move_whole_and_within_strata(tmp_path, correlation):
    rng = np.random.default_rng(3)
    sets = [rng.normal(size=(80, 300)), drift.numeric(correlation, rng, 80)[:, None]]
    study = study_of(tmp_path, {"a": (rng.normal(size=(80, 2, 1)), {"row": np.arange(80)})})
    options = Options(
        CrossValidatedSpec.parse({"kind": "encode", "permutations": 5}),
        Target(vectors=lambda table: Vectors(sets, table["row"].to_numpy(int))),
        strata=lambda table: table["row"].to_numpy(int) % 2,
    )
    rows = assemble(gather(options, study, [])[0], options, []).assemblies[0].design.labellings(range(5))[0]
    assert (np.arange(80) == np.sort(rows, axis=0).T).all()
    if correlation:
        assert np.isin(np.diff(rows, axis=0) % 80, [1, 79]).all()
    else:
        assert (np.arange(80) % 2 == rows.T % 2).all() and (np.arange(80) != rows.T).any()
