"""A file's lines as lists of cells: CSV, TSV and workbooks."""

import csv
import io
from collections import Counter
from itertools import chain
from pathlib import Path

from megdask.errors import InputError

MAX_BYTES = 32 * 2**20
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
Lines = list[tuple[int, list]]


class EmptyTable(InputError):
    """A file without rows, which is a fault in most places."""


def read_cells(path: Path, encoding: str | None, bids: bool, errors: str) -> tuple[Lines, str]:
    """Each line's number and cells, and the separator."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a table. Is it one?")
    if path.suffix.lower() in WORKBOOKS:
        return list(enumerate(_first_sheet(path), 1)), ""
    content = _text(path, encoding, errors)
    if '"' in content and _quotes_are_text(content, bids):
        return list(enumerate((line.split("\t") for line in content.split("\n")), 1)), "\t"
    separator = max("\t;,", key=lambda separator: _regularity(content, separator))
    reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, cells) for cells in reader], separator
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from None


def _text(path: Path, encoding: str | None, errors: str) -> str:
    try:
        return path.read_text(encoding or "utf-8", errors).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Give its `encoding` (E-Prime's is utf-16), which may "
            "differ by table, as in --encoding trials=utf-16 or bids=cp1252. "
            "Or save it as 'CSV UTF-8' or as a workbook."
        ) from None


def _quotes_are_text(content: str, bids: bool) -> bool:
    """Whether tabs alone make a table, and its writer did not use quotation marks to wrap cells."""
    lines = [line for line in content.split("\n") if "\t" in line]
    if len({line.count("\t") for line in lines}) != 1 or len(lines) < 2 or '"' in lines[0]:
        return False
    try:
        rows = list(csv.reader(io.StringIO(content), delimiter="\t", strict=True))
    except csv.Error:
        return True
    swallows_rows = any("\t" in cell and "\n" in cell for row in rows for cell in row)
    return swallows_rows or (bids and '""' not in content)


def _regularity(content: str, separator: str) -> int:
    """How many of the first lines this separator cuts into equally many cells."""
    sample = io.StringIO(content[: csv.field_size_limit()])
    widths = Counter(len(cells) for cells in csv.reader(sample, delimiter=separator) if len(cells) > 1)
    return max(widths.values(), default=0)


def _first_sheet(path: Path) -> list[list]:
    """The first sheet that is more than a title page."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = (workbook.get_sheet_by_name(n, load_merged_cells=False) for n in workbook.sheet_names)
            first = next(sheets)
            tables = (sheet for sheet in chain([first], sheets) if min(sheet.height, sheet.width) > 1)
            return next(tables, first).to_python(skip_empty_area=False)
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again.") from None
