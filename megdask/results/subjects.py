"""What still holds of a result after some of its subjects are selected."""

import re

import numpy as np
import xarray as xr

from megdask.results.combine import ALL
from megdask.results.sweeps import spec_of

ANALYSED = "analysed_subjects"
"""The attribute that lists the subjects whom a result had when it was opened."""
DROPPED = "dropped_with_subjects"
"""The attribute that lists the variables that a selection of subjects has lost."""
_OF_THE_GROUP = re.compile(
    r"(\w+_)?(group_\w+|wilcoxon_p|consistency_p|prevalence)|difference\w*|ceiling_\w+|mean_rdm"
)
_OF_EACH_SUBJECT = ("rdm", "pattern", "weight", "intercept", "subject_difference")
_OF_NO_SUBJECT = ("model_rdm", "model_correlation", "fold", "seconds")
_ROUNDING = 1e-5


def of_selected_subjects(result: xr.Dataset) -> xr.Dataset:
    """A selection of subjects loses every variable that was computed from all of them together."""
    if not (_has_other_subjects(result) or _has_other_means(result)):
        return result
    names = list(map(str, result.data_vars))
    if _pools_subjects(result):
        stale = [name for name in names if name not in (*_OF_EACH_SUBJECT, *_OF_NO_SUBJECT)]
        stale += ["weight"] if "standard_weight" in stale else []  # an RSA's is of the mean RDM
    else:
        stale = [name for name in names if _OF_THE_GROUP.fullmatch(name)]
    return result.drop_vars(stale).assign_attrs({DROPPED: [*result.attrs.get(DROPPED, []), *stale]})


def _pools_subjects(result: xr.Dataset) -> bool:
    """Whether `score` and its test belong to no single subject."""
    spec = spec_of(result)
    pooled = spec.get("subjects") in ("average", "concatenate") and "measure" not in result.attrs
    return pooled or spec.get("kind") == "contrast"


def _has_other_subjects(result: xr.Dataset) -> bool:
    if "subject" not in result.coords or ANALYSED not in result.attrs:
        return False
    subjects = [name for name in np.atleast_1d(result.subject).tolist() if name != ALL]
    return bool(subjects) and sorted(subjects) != sorted(result.attrs[ANALYSED])


def _has_other_means(result: xr.Dataset) -> bool:
    """This also tells a subject who was masked, and a selection of a store that xarray opened by itself."""
    for name in ("score", "chance"):
        if name in result and f"group_{name}" in result:
            mean, stored = subject_mean(result[[name]])[name], result[f"group_{name}"]
            if (abs(mean - stored) > _ROUNDING * (1 + abs(stored))).any():
                return True
    return False


def subject_mean(view: xr.Dataset) -> xr.Dataset:
    """The mean over the subjects who have each cell. While a run goes on, it waits for all of them."""
    if "subject" not in view.dims:
        return view
    return view.mean("subject", skipna=view.attrs.get("complete", True), keep_attrs=True)
