"""A run without an output: its folder lives as long as something refers to it."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Self

import xarray as xr

from megdask.results import reading
from megdask.results.arrays import StoredArray
from megdask.results.combine import combine
from megdask.runtime.batch import Batch


class TemporaryFolder:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="megdask-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __deepcopy__(self, _memo: dict) -> Self:
        return self


def read_temporary(batch: Batch, owner: object) -> xr.Dataset:
    """The labels are still in memory. A variable that stays on disk keeps the folder's `owner` alive."""
    datasets = []
    for result in batch.results:
        large = reading.LARGE / len(batch.results)
        variables = {
            name: reading.read_variable(StoredArray.open(result.folder / name), True, large, owner)
            for name in result.plan.variables
        }
        attrs = {key: value for key, value in result.attrs.items() if key != "study"}
        datasets.append(reading.with_attrs(result.plan.labels.assign(variables), attrs))
    dataset = combine(batch.analyses[0].sweep, datasets)
    dataset.encoding = reading.whereabouts(batch.root, batch.results[0].attrs)
    return dataset
