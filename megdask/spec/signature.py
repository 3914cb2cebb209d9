"""Show a spec's keys in the signature and the docstring of the function that takes them."""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo

from megdask.spec.base import Spec

Function = TypeVar("Function", bound=Callable[..., Any])
_PLACEHOLDER = "**keys\n"


def takes_keys(*specs: type[Spec]) -> Callable[[Function], Function]:
    """`help()` and tab completion then list every key. The docstring marks their place with `**keys`."""
    fields = {key: field for spec in specs for key, field in spec.model_fields.items() if key != "kind"}

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        named = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        keys = [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=_default(field))
            for key, field in fields.items()
        ]
        function.__signature__ = signature.replace(parameters=named + keys)  # type: ignore[attr-defined]
        described = "".join(_entry(key, field) for key, field in fields.items())
        function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace(_PLACEHOLDER, described)
        return function

    return decorate


def _default(field: FieldInfo) -> Any:
    if field.is_required():
        return inspect.Parameter.empty
    value = field.get_default(call_default_factory=True)
    return {} if isinstance(value, Spec) else value


def _entry(key: str, field: FieldInfo) -> str:
    paragraphs = [meaning(field), *(f"- `{name}`: {meaning(inner)}" for name, inner in nested_keys(field))]
    lines = [textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ") for text in paragraphs]
    return "\n".join([key, *lines]) + "\n"


def meaning(field: FieldInfo) -> str:
    """A key's description, with its choices where that does not name them all."""
    text, values = " ".join((field.description or "").split()), _choices(field.annotation)
    if all(f"`{value}`" in text for value in values):
        return text
    return f"{text} Values: {', '.join(f'`{value}`' for value in values)}."


def nested_keys(field: FieldInfo) -> Iterator[tuple[str, FieldInfo]]:
    """The keys within a key, at any depth, by their dotted names."""
    if spec := nested_spec(field.annotation):
        for key, inner in spec.model_fields.items():
            yield key, inner
            yield from ((f"{key}.{name}", deeper) for name, deeper in nested_keys(inner))


def nested_spec(annotation: Any) -> type[Spec] | None:
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        return annotation
    return next(filter(None, map(nested_spec, get_args(annotation))), None)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [
            str(value).lower() if isinstance(value, bool) else str(value) for value in get_args(annotation)
        ]
    return [value for part in get_args(annotation) for value in _choices(part)]
