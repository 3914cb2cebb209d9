"""What `where` may ask of a column: values, a range, or values to leave out."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import PlainValidator, TypeAdapter, model_validator

from megdask.errors import unknown
from megdask.spec.base import OneOrMore, Spec

Values = Annotated[list[str | bool | int | float], OneOrMore]
_VALUES: TypeAdapter[list] = TypeAdapter(Values)


class _Limits(Spec):
    min: float | None = None
    max: float | None = None
    excluded: Values | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.min is None and self.max is None and self.excluded is None:
            raise ValueError("give 'min', 'max' or 'not', as in {min: 0.2, max: 1.4}.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min:g} lies above max {self.max:g}. Swap them.")
        return self


def _condition(given: Any) -> list | dict[str, Any]:
    """Plain lists and dicts, so that a result's stored spec selects the same trials."""
    if not isinstance(given, Mapping):
        return _VALUES.validate_python(given)
    fields = {"min": "min", "max": "max", "not": "excluded"}
    for key in given:
        if key not in fields:
            raise unknown("key", key, fields)
    limits = _Limits.model_validate({fields[key]: value for key, value in given.items()})
    return {key: value for key, field in fields.items() if (value := getattr(limits, field)) is not None}


Condition = Annotated[list | dict[str, Any], PlainValidator(_condition)]
Where = dict[str, Condition]
