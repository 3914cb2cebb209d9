"""MATLAB's values as pymatreader gives them."""

from typing import Any

import numpy as np

from megdask.study.names import label


def scalar(value: Any) -> Any:
    """MATLAB's empty field is a missing value."""
    if isinstance(value, str | int | float | np.number):
        return value
    values = np.ravel(np.array(value, object))
    return None if not len(values) else values[0] if len(values) == 1 else " ".join(map(label, values))


def as_list(values: Any) -> list:
    """A cell array of one text is read as that text."""
    return [values] if isinstance(values, str) else list(values)
