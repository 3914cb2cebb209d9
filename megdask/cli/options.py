"""From the text of options, such as NAME=VALUE, to the arguments of the Python functions."""

import re
from typing import Any

from megdask.errors import InputError


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError(f"Expected NAME=VALUE, but got {text!r}.")
    return name, value


def grouped(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return groups


def typed(values: list[str]) -> list:
    """Numbers, as in a table's column."""
    from megdask.study.numerals import NUMBER, as_numbers

    are_numbers = all(NUMBER.fullmatch(value) and "," not in value for value in values)
    numbers = as_numbers(values, "", "--column") if are_numbers else None
    return values if numbers is None else numbers.tolist()


def per_file(values: list, files: list[tuple[str, str]]) -> Any:
    """One value for all, or each file's, in the order that grouping the files by subject gives them."""
    if len(values) != len(files) or len(values) == 1:
        return values[0] if len(values) == 1 else values
    by_subject = grouped([(subject, value) for (subject, _), value in zip(files, values, strict=True)])
    return [value for group in by_subject.values() for value in group]


def conditions(events: list[str]) -> dict[str, list[str]]:
    """`face=5,6` is short for `face=5` and `face=6`."""
    pairs = []
    for name, choice in (pair(text) if "=" in text else (text, text) for text in events):
        is_list = name != choice and re.fullmatch(r"\d+(,\d+)+", choice)
        pairs += [(name, one) for one in (choice.split(",") if is_list else [choice])]
    return grouped(pairs)


def bits(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise InputError(f"--trigger-mask got {text!r}. Give a whole number, such as 255 or 0xFF.") from None


def table_options(encoding: list[str] | None, trial_rows: list[str] | None) -> dict[str, Any]:
    for_all = encoding and len(encoding) == 1 and "=" not in encoding[0]
    filled: dict[str, list[str]] = {text: [] for text in trial_rows or () if "=" not in text}
    return {
        "encoding": encoding[0] if encoding and for_all else dict(map(pair, encoding or ())),
        "trial_rows": filled | grouped([pair(text) for text in trial_rows or () if "=" in text]),
    }
