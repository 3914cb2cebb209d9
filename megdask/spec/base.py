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

from megdask.errors import InputError, unknown

NULLS = ("null", "Null", "NULL", "~", "")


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

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping | cls):
            given = cls.expand(given)
        if not isinstance(given, Mapping):
            return given
        keys = dict(given)
        for key, value in given.items():
            field = cls.model_fields.get(key)
            if field is None and cls.model_config.get("extra") != "allow":
                raise unknown("key", key, cls.model_fields)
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
    key = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
    context = first.get("ctx", {})
    if first["type"] == "missing":
        return f"The key {key!r} is required; add it."
    if first["type"] == "value_error":
        return f"{key}: {context['error']}" if key else str(context["error"])
    if first["type"] == "literal_error":
        choices = str(context["expected"]).replace(" or ", ", ").replace("'", "").split(", ")
        return str(unknown(key, first["input"], choices))
    return f"{key or 'Keys'}: got {first['input']!r:.80}. {first['msg']}."
