"""Validation that every spec shares: one clear message for the first fault."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from megdask.errors import InputError, counted, listing, unknown

NULLS = ("null", "Null", "NULL", "~", "")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
_WANTED = {
    "list": "a list, as in [a, b]",
    "tuple": "a list, as in [a, b]",
    "dict": "names with values, as in {name: value}",
    "string": "one name or text",
    "path": "a path",
    "int": "a whole number",
    "float": "a number, without a unit",
    "finite": "a finite number",
    "bool": "true or false",
}
"""The first word of pydantic's name for a fault -> what to give instead."""


def _as_list(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _beside_job(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path()) / path.expanduser()).absolute()


OneOrMore = BeforeValidator(_as_list)
JobPath = Annotated[Path, AfterValidator(_beside_job)]


class Spec(BaseModel):
    """A group of keys.

    Files are read with every scalar as text, so that `no`, `01` and `null` can be labels. A key's type
    decides what its text means.
    """

    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @classmethod
    def expand(cls, short: Any) -> Any:
        """The keys that a short form, such as a bare name, stands for."""
        return short

    @classmethod
    def unknown_key(cls, key: object) -> InputError:
        return unknown("key", key, cls.model_fields, most=len(cls.model_fields))

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping | cls):
            given = cls.expand(given)
        if isinstance(given, cls):
            return given
        if not isinstance(given, Mapping):
            example, names = next(iter(cls.model_fields)), listing(cls.model_fields, len(cls.model_fields))
            raise ValueError(f"got {given!r:.80}. Give keys, as in {{{example}: ...}}. Choices: {names}.")
        keys = dict(given)
        for key, value in given.items():
            field = cls.model_fields.get(key)
            if field is None and cls.model_config.get("extra") != "allow":
                raise cls.unknown_key(key)
            if (
                field
                and isinstance(value, str)
                and value in NULLS
                and type(None) in get_args(field.annotation)
            ):
                keys[key] = None
        return keys

    @classmethod
    def parse(cls, given: Any, folder: Path = Path()) -> Self:
        """Validate, reading paths relative to `folder`."""
        try:
            return cls.model_validate(given, context={"folder": folder})
        except ValidationError as error:
            raise InputError(_describe(error)) from None


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    place, context = first["loc"], first.get("ctx", {})
    # Positions in lists, and pydantic's names for the members of a union, are no part of a key.
    parts = [part for part in place if isinstance(part, str) and "[" not in part]
    key = ".".join(part for part in parts if part not in ("str", "bool", "int", "float"))
    if first["type"] == "missing" and isinstance(place[-1], int):
        return f"{key}: got {first['input']!r:.80}. Give more values."
    if first["type"] == "missing":
        return f"The key {key!r} is required; add it."
    if first["type"] == "value_error":
        return f"{key}: {context['error']}" if key else str(context["error"])
    if first["type"] == "literal_error":
        choices = str(context["expected"]).replace(" or ", ", ").replace("'", "").split(", ")
        return str(unknown(key, first["input"], choices))
    return f"{key or 'Keys'}: got {first['input']!r:.80}. {_advice(first['type'], context, first['msg'])}."


def _advice(fault: str, context: Mapping[str, Any], message: str) -> str:
    if fault == "too_short":
        return f"Give at least {counted(context['min_length'], 'value')}"
    if fault == "too_long":
        return f"Give at most {counted(context['max_length'], 'value')}"
    word, _, how = fault.partition("_")
    if word in _WANTED and how in ("type", "parsing", "from_float", "number"):
        return f"Give {_WANTED[word]}"
    return message.replace("Input should be", "It must be")


def refuse(fault: object, message: str) -> None:
    """For a validator's rules, each a condition and what the user is told if it holds."""
    if fault:
        raise ValueError(message)


def is_table_path(given: Any) -> bool:
    """Whether a short form names a table's file, and not a column."""
    return isinstance(given, Path) or (isinstance(given, str) and given.lower().endswith(_TABLE_SUFFIXES))
