"""Results as NetCDF, written so that a full disk is an error like any other."""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from megdask.results.curves import check_variables


def write_netcdf(results: Mapping[str, xr.Dataset], variables: Sequence[str], path: Path) -> None:
    check_variables(variables, {name for dataset in results.values() for name in dataset.data_vars})
    for name, dataset in results.items():
        plain = dataset[[key for key in dataset.data_vars if key in (variables or dataset)]].copy()
        plain = plain.assign_coords({k: v.astype(str) for k, v in plain.coords.items() if v.dtype == object})
        described: list[Any] = [plain, *plain.variables.values()]
        for part in described:
            part.attrs = {key: _attribute(value) for key, value in part.attrs.items()}
        group = name if len(results) > 1 else None
        _append(plain, path, group)


def _attribute(value: Any) -> Any:
    """NetCDF has no nested or boolean attributes."""
    return json.dumps(value) if value is None or isinstance(value, dict | list | bool) else value


def _append(dataset: xr.Dataset, path: Path, group: str | None) -> None:
    """Write a Dataset, or add it as a group to a file that exists."""
    mode = "a" if path.exists() else "w"
    with _PatientFile(path, "r+" if path.exists() else "w+") as file:
        try:
            dataset.to_netcdf(file, mode, group=group, engine="h5netcdf")  # type: ignore[call-overload]
        finally:
            if file.error:
                raise file.error


class _PatientFile(io.FileIO):
    """Keeps a failed write's error for later: HDF5 cannot close a file after one, and crashes at exit."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        left = whole = memoryview(content).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return self.tell()
