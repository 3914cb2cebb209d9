"""Results for other programs: a tidy CSV table, or NetCDF."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from megdask.errors import InputError, unknown
from megdask.results.clusters import clusters
from megdask.results.curves import need
from megdask.results.files import partial_path
from megdask.results.netcdf import write_netcdf
from megdask.results.reading import Results
from megdask.results.subjects import DROPPED, of_selected_subjects
from megdask.results.summary import peaks
from megdask.results.tidy import write_csv, write_table


def export(
    results: xr.Dataset | Mapping[str, xr.Dataset] | pd.DataFrame | str | Path,
    path: str | Path,
    variables: Sequence[str] = (),
    overwrite: bool = False,
) -> Path:
    """Write results as a tidy CSV table or as NetCDF.

    Parameters
    ----------
    results : xarray.Dataset, mapping of name to xarray.Dataset, path, or DataFrame
        One result, several, or a result store; or for CSV a table of `peaks` or `clusters`. A selection of
        subjects is written without what was computed from all of them.
    path : path
        Ends in `.csv` or `.nc`. In NetCDF, each of several analyses is a group.
    variables : list of str, optional
        By default all for NetCDF, and for CSV `score` and any contrasts, with all on their dimensions.
    overwrite : bool
        Replace the file if it exists.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.export(md.decode(study, target="verb"), "verb.csv").name
    'verb.csv'
    """
    path, variables = Path(path).expanduser(), [variables] if isinstance(variables, str) else variables
    write = {".csv": write_csv, ".nc": write_netcdf}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"Cannot export to {path}. End the name in .csv or .nc.")
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(
            f"{path} exists. Choose another name, or replace a file with --overwrite (overwrite=True)."
        )
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}. Make it first.")
    partial = partial_path(path)
    try:
        if isinstance(results, pd.DataFrame):
            write_table(results, path.suffix, partial)
        else:
            write(_named(results, variables), variables, partial)
        partial.replace(path)
    except OSError as error:
        raise OSError(
            error.errno, f"Cannot write {path}: {error.strerror or error}. Nothing was exported."
        ) from None
    finally:
        partial.unlink(missing_ok=True)
    return path


def tabulate(results: Results, table: str) -> pd.DataFrame:
    tables = {"peaks": peaks, "clusters": clusters}
    if table not in tables:
        raise unknown("table", table, tables)
    return tables[table](results)


def _named(results: Any, variables: Sequence[str]) -> Mapping[str, xr.Dataset]:
    if isinstance(results, xr.Dataset):
        results = {results.attrs.get("kind", "result"): results}
    named = results if isinstance(results, Mapping) else Results(results)
    if not named:
        raise InputError("There are no results to export. Run a job first.")
    if isinstance(named, Results):
        return named
    return {name: _selected(result, variables) for name, result in named.items()}


def _selected(result: xr.Dataset, variables: Sequence[str]) -> xr.Dataset:
    result = of_selected_subjects(result)
    for name in set(variables) & set(result.attrs.get(DROPPED, ())):
        need(result, name, "all subjects")
    return result
