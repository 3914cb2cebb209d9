"""Second thoughts on a contrast."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from megdask.errors import InputError
from megdask.results.curves import with_scores


def retest_contrast(
    result: xr.Dataset, keys: Mapping[str, Any], subjects: Sequence[str] | None
) -> xr.Dataset:
    """A contrast keeps no null, but it has the p-values of every correction except TFCE."""
    with_scores(result)  # refuses a selection of subjects
    spec = result.attrs["spec"] | dict(keys)
    p = f"p_{spec.get('correction')}"
    if subjects is not None or "group_test" in keys or p not in result or "alpha" not in spec:
        raise InputError(
            "A contrast can be retested only with another 'alpha', or a 'correction' whose p it holds. For "
            "anything else call md.contrast again, which fits nothing."
        )
    significant = (result[p] <= spec["alpha"]).assign_attrs(long_name=f"{p} <= {spec['alpha']}.")
    return result.assign(significant=significant).assign_attrs(spec=spec)
