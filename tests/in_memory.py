"""Run a plan without the runtime: the noise tests run thousands, and need no store."""

import itertools
import tempfile
from pathlib import Path

import numpy as np


class Memory:
    def __init__(self, labels, folder):
        self.result, self.folder = labels.copy(), folder

    def path(self, key):
        return self.folder / key

    def read(self, variable, region):
        return self.result[variable].isel(region, missing_dims="ignore").values.copy()

    def chunks(self, variable):
        return dict(self.result[variable].sizes)

    def prepare(self, preparations):
        for preparation in preparations:
            if not self.path(preparation.key).exists():
                self.prepare(preparation.inputs)
                preparation.write(self, self.path(preparation.key))


def evaluate(plan, block=None):
    """The plan's result, with each splittable dimension cut into lengths of `block` (by default whole)."""
    with tempfile.TemporaryDirectory() as folder:
        memory = Memory(plan.labels, Path(folder))
        sizes = plan.labels.sizes
        for stage in plan.stages:
            memory.prepare(stage.inputs)
            arrays = {
                name: np.zeros([sizes[dim] for dim in variable.dims], variable.dtype)
                for name, variable in stage.writes.items()
            }
            for cuts in itertools.product(*(_cuts(sizes[dim], block or sizes[dim]) for dim in stage.split)):
                region = dict(zip(stage.split, cuts, strict=True))
                parts = stage.compute(memory, region)
                for name, variable in stage.writes.items():
                    index = tuple(region.get(dim, slice(None)) for dim in variable.dims)
                    assert parts[name].shape == arrays[name][index].shape, name
                    arrays[name][index] = parts[name]
            for name, variable in stage.writes.items():
                memory.result[name] = variable.dims, arrays[name], dict(variable.attrs)
        return memory.result


def _cuts(size, block):
    return [slice(start, min(start + block, size)) for start in range(0, size, block)]
