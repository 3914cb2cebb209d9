"""Numbers as people type them, and as float32 blurs them."""

import re

import numpy as np

from megdask.errors import InputError

# `01` and runs of more than 15 digits are identifiers.
NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,14})([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}")
# As people write them: with marks for thousands, or a sign such as % or $.
NUMBER_LIKE = re.compile(r"\W*[0-9]([0-9.,'\u2019\s]*[0-9])?([eE][+-]?[0-9]+)?\W*")
NO_NUMBER = {"", "na", "n/a", "#n/a", "nan"}
_DECIMALS_IN_FIF = 10


def has_unclear_commas(cells: list[str], separator: str) -> bool:
    commas = [cell for cell in cells if "," in cell]
    return bool(commas) and separator != ";" and all(map(_THOUSANDS.fullmatch, commas))


def as_numbers(cells: list[str], separator: str, where: str) -> np.ndarray | None:
    given = {cell for cell in cells if cell.lower() not in NO_NUMBER}
    commas = [cell for cell in given if "," in cell]
    if not given or not all(map(NUMBER.fullmatch, given)) or (commas and any("." in c for c in given)):
        return None
    if has_unclear_commas(cells, separator):
        raise InputError(
            f"{where}: the comma in {min(commas)!r} may mark decimals or thousands. "
            "Write decimals with a point, and thousands with no mark."
        )
    values = np.array([float(cell.replace(",", ".")) if cell in given else np.nan for cell in cells])
    return values.astype(int) if all(cell.lstrip("+-").isdigit() for cell in cells) else values


def as_typed(values: np.ndarray) -> np.ndarray:
    """A float32 0.1 widens to 0.10000000149011612, which MNE saves as 0.1000000015.

    A column in which every number is such a trace of a short one gets the short ones back.
    """
    distinct, places = np.unique(values, return_inverse=True)
    if not all(map(_is_short, distinct[np.isfinite(distinct)].tolist())):
        return values
    return np.array([_shortened(value) for value in distinct])[places]


def _shortened(value: float) -> float:
    """To the six digits that a float32 always holds."""
    return float(f"{value:.6g}")


def _is_short(value: float) -> bool:
    with np.errstate(over="ignore"):
        widened = float(np.float32(_shortened(value)))
    return value in (_shortened(value), widened, round(widened, _DECIMALS_IN_FIF))
