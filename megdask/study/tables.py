"""Read tables as people save them: CSV, TSV and workbooks."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing, unknown
from megdask.study.cells import EmptyTable, read_cells
from megdask.study.names import find_column, label, labels
from megdask.study.numerals import (
    IDENTIFIER,
    NO_NUMBER,
    NUMBER,
    NUMBER_LIKE,
    as_numbers,
    as_typed,
    has_unclear_commas,
)

Table: TypeAlias = str | os.PathLike[str] | pd.DataFrame


class _Row(NamedTuple):
    line: int
    cells: list[str]


def why_not_numbers(values: pd.Series) -> str | None:
    """Of a text column that mostly holds numbers, what kept it text. None for words and for identifiers."""
    cells = labels(values.dropna()).tolist()
    numbers = [cell for cell in cells if NUMBER_LIKE.fullmatch(cell)]
    if not numbers or 2 * len(numbers) < len(cells) or any(map(IDENTIFIER.fullmatch, cells)):
        return None
    odd = [cell for cell in cells if not NUMBER.fullmatch(cell)] or [cell for cell in cells if "," in cell]
    if odd:
        return f"mostly holds numbers, but also {listing(dict.fromkeys(odd), 3)}"
    # Two values are as far apart as numbers as they are as categories.
    if len(set(cells)) > 2:
        return f"holds numbers such as {cells[0]!r} as text, as happens below a row of units"
    return None


def read_table(
    table: Table,
    text: Iterable[str] = (),
    encoding: str | None = None,
    rows: Mapping[str, Sequence[str]] | None = None,
    bids: bool = False,
    errors: str = "strict",
) -> pd.DataFrame:
    """A table with a header. A file's column names become lower case, and its empty cells missing values.

    A column is numeric if all its cells are numbers or marks such as `NA`, unless it is named in `text`.
    `rows` keeps those with one of these values in each column; with no values, those in which it is filled.
    In a table as in `bids`, `n/a` is missing, and quotation marks are text. `errors` is as in `open`.
    """
    missing = ("", "n/a") if bids else ("",)
    if isinstance(table, pd.DataFrame):
        frame = table.reset_index(drop=not any(table.index.names) or table.index.name in table.columns)
        _check_unique(list(map(str, frame.columns)), "The table", "column")
        frame = pd.DataFrame({str(name): _tidy(cells, missing) for name, cells in frame.items()}, frame.index)
        return _chosen_rows(frame, rows or {})
    path = _path(table)
    header, lines, separator = _grid(path, encoding, bids, errors)
    if all(NUMBER.fullmatch(name) for name in header if name):
        raise InputError(f"{path} starts with numbers ({listing(header, 4)}). Add a row of column names.")
    names = [name.lower() or "index" for name in header]
    if bids:  # there, `RT` and `rt` are two columns
        names = [name if names.count(name) == 1 else spelt for name, spelt in zip(names, header, strict=True)]
    _check_unique(names, path, "column")
    frame = _chosen_rows(
        pd.DataFrame([line.cells for line in lines], columns=names, dtype=object), rows or {}
    )
    as_text, columns = {name.lower() for name in text}, {}
    for name in names:
        cells = frame[name].tolist()
        is_text = name in as_text or (bids and has_unclear_commas(cells, separator))
        numbers = None if is_text else as_numbers(cells, separator, f"{path}, column {name!r}")
        words = [None if cell in missing else cell for cell in cells]
        columns[name] = pd.Series(words) if numbers is None else numbers
    return pd.DataFrame(columns)


def _chosen_rows(frame: pd.DataFrame, rows: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    for name, values in rows.items():
        column = find_column(frame.columns, name)
        if column is None:
            raise unknown("column for `trial_rows`", name, frame.columns)
        cells = labels(frame[column]).fillna("")
        frame = frame[cells.isin(map(label, values)) if values else cells != ""].reset_index(drop=True)
    return frame


def _tidy(column: pd.Series, missing: Sequence[str]) -> pd.Series:
    """Blank text is missing, and numbers are as they were typed."""
    if column.dtype.kind == "O":
        cells = [_tidy_cell(cell, missing) for cell in column.astype(object)]
        column = pd.Series(cells, column.index, object).infer_objects()
    if column.dtype.kind != "f":
        return column
    values = column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
    return pd.Series(
        values.astype(str).astype(float) if values.itemsize < 8 else as_typed(values), column.index
    )


def _tidy_cell(cell: object, missing: Sequence[str]) -> object:
    if isinstance(cell, np.float32 | np.float16):
        return float(str(cell))
    return None if isinstance(cell, str) and label(cell) in missing else cell


def read_square_table(table: Table) -> pd.DataFrame:
    """Numbers labelled by the header and by the first column, both as text. Empty cells are NaN."""
    if isinstance(table, pd.DataFrame):
        source, separator, header = "The table", "", ["", *map(label, table.columns)]
        body = [[label(name), *map(label, row)] for name, row in zip(table.index, table.values, strict=True)]
    else:
        source = str(table)
        header, rows, separator = _grid(_path(table))
        body = [row.cells for row in rows]
    names = [cells[0] for cells in body]
    if "" in names:
        raise InputError(
            f"{source} has no label in the first column of {counted(names.count(''), 'row')}. "
            "Name each row's stimulus there, as the header does for the columns."
        )
    rows_named, by_case = set(names), {name.lower(): name for name in names}
    header = [name if name in rows_named else by_case.get(name.lower(), name) for name in header]
    _check_unique(header[1:], source, "column")
    _check_unique(names, source, "row")
    numbers = as_numbers([cell for cells in body for cell in cells[1:]], separator, source)
    if numbers is None:
        faults = (
            f" Row {cells[0]!r}, column {name!r} holds {cell!r}."
            for cells in body
            for name, cell in zip(header[1:], cells[1:], strict=True)
            if cell.lower() not in NO_NUMBER and not NUMBER.fullmatch(cell)
        )
        raise InputError(f"{source} must hold numbers with one kind of decimal mark.{next(faults, '')}")
    return pd.DataFrame(numbers.reshape(len(body), -1).astype(float), names, header[1:])


def _path(table: object) -> Path:
    if not isinstance(table, str | os.PathLike):
        raise InputError(f"Got a {type(table).__name__} as a table. Give a DataFrame or a file's path.")
    return Path(table).expanduser()


def _check_unique(names: list[str], source: object, what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has more than one {what} {listing(repeated)}. Rename or remove the others."
        )


def _grid(
    path: Path, encoding: str | None = None, bids: bool = False, errors: str = "strict"
) -> tuple[list[str], list[_Row], str]:
    """The header, the rows below it cut to its named columns, and the separator."""
    lines, separator = read_cells(path, encoding, bids, errors)
    rows = [_Row(line, [label(cell) for cell in cells]) for line, cells in lines]
    rows = [row for row in rows if any(row.cells)]
    start = _header_place(rows)
    if len(rows) < start + 2:
        raise EmptyTable(f"{path} has no rows below a header. Check that it was saved completely.")
    header, body = rows[start].cells, rows[start + 1 :]
    first = min(index for row in rows[start:] for index, cell in enumerate(row.cells) if cell)
    kept = [index for index, name in enumerate(header) if name or index == first]
    for line, cells in body:
        stray = [cell for index, cell in enumerate(cells) if cell and not _is_kept(index, first, header)]
        if stray or len(cells) <= kept[-1]:
            fault = (
                f"{stray[0]!r} under no column name" if stray else f"only {len(cells)} of {len(kept)} cells"
            )
            raise InputError(
                f"{path}, line {line} has {fault}; the header is line {rows[start].line}. "
                "Complete or remove it, and quote cells that hold the separator."
            )
    body = [_Row(line, [cells[index] for index in kept]) for line, cells in body]
    return [header[index] for index in kept], body, separator


def _is_kept(index: int, first: int, header: list[str]) -> bool:
    return index == first or (index < len(header) and header[index] != "")


def _header_place(rows: list[_Row]) -> int:
    """The first row that names every well-filled column but the first, which may hold row labels."""
    filled = [{index for index, cell in enumerate(row.cells) if cell} for row in rows]
    counts = Counter(index for columns in filled for index in columns)
    needed = set(sorted(index for index, count in counts.items() if 2 * count >= len(rows))[1:])
    return next((place for place, columns in enumerate(filled) if needed <= columns), 0)
