"""Writing NetCDF so that a full disk is an error like any other."""

import io
from pathlib import Path
from typing import Any

import xarray as xr


def append_netcdf(dataset: xr.Dataset, path: Path, group: str | None) -> None:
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
