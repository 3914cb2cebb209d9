"""Results as a tidy CSV table: a row for each cell, and a column for each label and variable."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.errors import InputError
from megdask.plan.axes import axis
from megdask.results.combine import swept_dim
from megdask.results.curves import check_variables
from megdask.results.reading import Results

_ROWS = 500_000
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)(\s*[=+@-]|[\t\r\n])")


def write_table(table: pd.DataFrame, suffix: str, path: Path) -> None:
    """One number or text in each cell: the spans get columns of their own, and lists are joined."""
    if suffix.lower() != ".csv":
        raise InputError("A table is exported as CSV. End the name in .csv.")
    if "spans" in table:
        table = table.drop(columns="spans").join(pd.DataFrame(map(_span_columns, table.spans), table.index))
    table = table.map(lambda value: _text("; ".join(map(str, value)) if isinstance(value, list) else value))
    table.rename(columns=_text).to_csv(path, index=False, float_format=_rounded)


def _span_columns(spans: Sequence[tuple[float, float]]) -> dict[str, float]:
    return {
        f"{end}_{number}": time
        for number, span in enumerate(spans, 1)
        for end, time in zip(("start", "stop"), span, strict=True)
    }


def _rounded(number: float) -> str:
    """Six digits are all that float32 has, and nine decimals make a time that is nearly zero 0."""
    return f"{round(number, 9) + 0.0:.6g}"


def write_csv(results: Mapping[str, xr.Dataset], variables: Sequence[str], path: Path) -> None:
    labels: dict[Any, None] = {"analysis": None}
    values: dict[Any, None] = {}
    known: set[Any] = set()
    for part in _parts(results):
        for table in _tables(part, variables):
            labels, values = labels | dict.fromkeys(table.coords), values | dict.fromkeys(table.data_vars)
        known |= set(part.data_vars)
    check_variables(variables, known)
    columns = list(labels | values)
    with path.open("w", encoding="utf-8", newline="") as file:
        pd.DataFrame(columns=[_text(column) for column in columns]).to_csv(file, index=False)
        for table in (table for part in _parts(results) for table in _tables(part, variables)):
            for rows in _rows(table):
                rows.reindex(columns=columns).to_csv(file, index=False, header=False)


def _parts(results: Mapping[str, xr.Dataset]) -> Iterator[xr.Dataset]:
    """A store's sweep comes combination by combination, so that no row is mere padding."""
    for name in results:
        for part in results.combinations(name) if isinstance(results, Results) else [results[name]]:
            swept = part.attrs.get("combination", {})
            labels = {swept_dim(key, part.variables): value for key, value in swept.items()}
            if not part.attrs.get("complete", True):
                labels["unfinished"] = True
            yield part.assign_coords({"analysis": name, **labels})


def _tables(part: xr.Dataset, variables: Sequence[str]) -> Iterator[xr.Dataset]:
    """By default, the rows of the differences and unique shares follow those of the scores."""
    measures = [] if variables else [name for name in ("score", "difference", "unique") if name in part]
    if not measures or "score" in measures:
        yield _table(part, variables)
    for measure in (name for name in measures if name != "score"):
        dims = set(part[measure].dims)
        alike = [str(name) for name in part if dims - {"subject"} <= set(part[name].dims) <= dims]
        yield _table(part, [measure, *alike])


def _table(part: xr.Dataset, variables: Sequence[str]) -> xr.Dataset:
    """The variables that make one table: those on the dimensions of the largest."""
    chosen = [name for name in variables or ["score"] if name in part]
    if not (chosen or variables):
        chosen = [str(name) for name in part.data_vars]
    dims = max((part[name].dims for name in chosen), key=len, default=())
    fitting = [name for name in part.data_vars if set(part[name].dims) <= set(dims)]
    for name in set(chosen) - set(fitting):
        raise InputError(f"{name!r} has other dimensions than the other variables. Export it by itself.")
    table = part[list(dict.fromkeys(chosen + ([] if variables else fitting)))]
    table = table.drop_vars([axis(dim).neighbour_coordinate for dim in dims], errors="ignore")
    return table.drop_vars(list(dims), errors="ignore").assign_coords(
        {dim: part[dim].variable for dim in dims}
    )


def _rows(table: xr.Dataset) -> Iterator[pd.DataFrame]:
    if not table.data_vars:
        return
    largest = max(table.data_vars.values(), key=lambda variable: variable.ndim)
    if not largest.dims:
        yield from _rows(table.expand_dims("row"))
        return
    first, length = largest.dims[0], largest.shape[0]
    step = max(1, _ROWS * length // max(largest.size, 1))
    table = table.assign_coords({name: _texts(coord.variable) for name, coord in table.coords.items()})
    table = table.assign({name: _texts(variable.variable) for name, variable in table.data_vars.items()})
    for start in range(0, length, step):
        yield table.isel({first: slice(start, start + step)}).to_dataframe(largest.dims).reset_index()


def _texts(variable: xr.Variable) -> xr.Variable:
    if variable.dtype.kind not in "OU":
        return variable
    return xr.Variable(variable.dims, np.vectorize(_text, [object])(variable.values))


def _text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
