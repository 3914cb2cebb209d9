"""The one error that bad input raises, and the wording that its messages share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the fix."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote the first few values, and count the rest."""
    quoted = [repr(str(value)) for value in values]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun: 1 trial, 2 trials."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def unknown(what: str, value: object, choices: Iterable[object], most: int = 30) -> InputError:
    """The error for a name that is not among the choices, with the nearest spelling."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(value).casefold(), names, n=1)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    return InputError(
        f"Unknown {what} {str(value)!r}.{hint} Choices: {listing(names.values(), most) or 'none'}."
    )
