import numpy as np
import pandas as pd
import pytest
import xarray as xr

import megdask as md
from tests.analyses.contrast.scores import by_subject, labelled, noise, result

A, B = (labelled(values) for values in noise(np.random.default_rng(0), 2, 10, 12))
TWO, AGE = by_subject("xy" * 5), by_subject(range(20, 30))
NULL = noise(np.random.default_rng(1), 10, 10, 12)


def shared(score):
    return result(score).assign_attrs(shared_stimuli=True)


@pytest.mark.parametrize(
    ("sides", "keys", "message"),
    [
        ((A, B[1:]), {}, "Only 'a' has the subjects '00'"),
        ((A, B[:, 1:]), {}, "differ in time: 12 from 0 to 0.22 against 11 from 0.02 to 0.22"),
        ((A, B.assign_coords(time=B.time + 0.01)), {}, "same 'times' and 'window'"),
        (
            (A.assign_coords(metric="auc"), B.assign_coords(metric="f1")),
            {},
            "different metrics, 'auc' and 'f1'",
        ),
        ((A, B.expand_dims(roi=["left"])), {}, "Only one side has the dimension 'roi'"),
        ((A[0], B[0]), {}, "no dimension 'subject'"),
        ((A.values, B.values), {}, "got ndarray"),
        ((A,), {}, "chance=0.5"),
        ((result(A), B), {}, "chance=0.5"),
        ((A * np.nan, B), {}, "all missing"),
        ((A[:5], B[:5]), {}, "no p can be below 0.0625.*at least 6 subjects"),
        ((A[:4], B[:4]), {"tail": "less"}, "at least 5 subjects"),
        ((A[:6],), {"groups": TWO}, "no p can be below 0.1"),
        ((A, B), {"permutations": 10}, "at least 19"),
        ((A, B), {"tale": "less"}, "Did you mean 'tail'"),
        ((A, B), {"tail": "less", "effect_range": [0.5, None]}, "leaves no effect"),
        ((A, B), {"times": [3, 4]}, "No window is centred"),
        ((A,), {"groups": by_subject("x" + "y" * 9)}, "The group 'x' has only 1 subject"),
        ((A,), {"groups": by_subject("xyzxyzxyzx")}, "Pick two with 'levels'"),
        ((A,), {"groups": TWO, "levels": ["x", "z"]}, "Unknown group"),
        ((A,), {"groups": "diagnosis"}, "no study was found"),
        ((A,), {"groups": TWO, "covariate": AGE}, "not both"),
        ((A,), {"covariate": AGE | {"03": np.nan}}, "no value for 1 subject: '03'"),
        ((A,), {"covariate": by_subject(range(8))}, "no value for 2 subjects"),
        ((A,), {"covariate": TWO}, "is 'x', which is no number"),
        ((A,), {"covariate": by_subject([3] * 10)}, "one that varies"),
        ((A.copy(data=A[[0, 0, *range(2, 10)]].values), B), {}, "'00' and '01' have the same recording"),
        ((A[[0, 0, *range(2, 10)]],), {"chance": 0}, "'00' twice"),
        ((result(A, subjects="across"), result(B)), {}, "share their training data"),
        ((result(A, subjects="concatenate"),), {}, "pools its subjects"),
        ((result(A).assign_attrs(complete=False),), {}, "unfinished"),
        ((result(A, trials=60), result(B, trials=120)), {}, "'trials_per_class: 60'"),
        ((result(A, trials=[30, 40] * 5),), {"groups": TWO}, "'x' has 30 trials per class, and 'y' has 40"),
        (
            (result(A, trials=range(30, 40)),),
            {"covariate": AGE},
            "go with the covariate.*'trials_per_class: 30'",
        ),
        ((shared(A), shared(B)), {}, "no null.*'stimuli: fixed'"),
        ((result(A, NULL).assign_attrs(shared_permutations=False),), {}, "cannot permute"),
        ((result(A, NULL), result(B, NULL)), {}, "only 10 permutations"),
        ((result(A, np.vstack([NULL] * 2), partial=True),), {}, "no null of its score"),
    ],
)
def test_a_contrast_that_cannot_be_right_is_refused(sides, keys, message):
    with pytest.raises(md.InputError, match=message):
        md.contrast(*sides, **keys)


def test_what_mends_a_refusal_is_accepted():
    md.contrast(result(A, trials=60), result(B, trials=65))
    md.contrast(shared(A), shared(B), stimuli="fixed")
    md.contrast(shared(A), groups=TWO)
    md.contrast(result(A, trials=[30, 40] * 5), covariate=pd.Series(AGE), permutations=99)
    picked = md.contrast(A, groups=by_subject("xyzxyzxyxy"), levels=["y", "x"])
    xr.testing.assert_allclose(
        picked.difference, A[[1, 4, 7, 9]].mean("subject") - A[[0, 3, 6, 8]].mean("subject")
    )
    assert picked.attrs["title"] == "y - x" and picked.attrs["notes"] == [
        "Left out 2 subjects of other groups."
    ]


def test_a_selection_of_a_contrasts_subjects_has_no_test():
    with pytest.raises(md.InputError, match="only some are selected"):
        md.peaks(md.contrast(A, B).isel(subject=slice(6)))


def test_a_contrast_is_retested_from_its_p_values():
    found = md.contrast(A + 1, B)
    again = md.retest(found, alpha=0.2, correction="max")
    xr.testing.assert_equal(again, md.contrast(A + 1, B, alpha=0.2, correction="max"))
    assert not again.significant.equals(found.significant)
    with pytest.raises(md.InputError, match=r"call md\.contrast again"):
        md.retest(found, correction="tfce")
