"""The power of a sum is no sum of powers, so some signals are measured on every source."""

import numpy as np

from megdask.features.places import Space
from megdask.features.searchlight import Patches
from megdask.numerics.slices import end_to_end
from megdask.study.handles import Sources


def whole_operator(sources: Sources | Patches) -> np.ndarray:
    """(course, channel). A source of free orientation has three courses."""
    if isinstance(sources, Patches):
        kernel = sources.cortex.read("kernel")
        return kernel.reshape(-1, kernel.shape[-1])
    return np.vstack([sources.operator(region) for region in sources.regions])


def source_courses(sources: Sources | Patches) -> Space:
    """The space whose channels are the rows of `whole_operator`."""
    if isinstance(sources, Patches):
        shape = sources.cortex.read("kernel").shape[:-1]
        rows = np.arange(np.prod(shape)).reshape(shape)
        return Space(
            rows.ravel(), {centre: rows[members].ravel() for centre, members in sources.members.items()}
        )
    courses = np.arange(sum(sources.sizes))
    spans = zip(sources.regions, end_to_end(sources.sizes), strict=True)
    return Space(courses, {region: courses[span] for region, span in spans})
