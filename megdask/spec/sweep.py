"""One analysis as a user writes it, and the specs that its sweep stands for."""

import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from megdask.errors import InputError, unknown
from megdask.spec.analysis import AnalysisSpec
from megdask.spec.base import Spec
from megdask.spec.contrast import ContrastSpec
from megdask.spec.decode import DecodeSpec
from megdask.spec.encode import EncodeSpec
from megdask.spec.rsa import RsaSpec
from megdask.spec.sequence import SequenceSpec

KINDS: dict[str, Any] = {
    "decode": DecodeSpec,
    "encode": EncodeSpec,
    "rsa": RsaSpec,
    "sequence": SequenceSpec,
    "contrast": ContrastSpec,
}
MAX_COMBINATIONS = 5_000
MAX_NAME = 100

Label = str | float | bool


@dataclass(frozen=True)
class Analysis:
    """`specs` has one entry per combination of the `sweep`'s labels, the last key varying fastest."""

    name: str
    sweep: dict[str, list[Label]]
    specs: tuple[AnalysisSpec, ...]
    only_needed: bool = False
    """It runs because another needs it, and so is never overwritten."""

    @property
    def needs(self) -> list[str]:
        return needs_of(*self.specs)

    def combinations(self) -> list[dict[str, Label]]:
        return _product(self.sweep)


def spec_class(kind: object) -> type[AnalysisSpec]:
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    return KINDS[kind]


def parse_analysis(name: str, keys: Mapping[str, Any], folder: Path = Path()) -> Analysis:
    """Validate every combination of an analysis's keys."""
    _check_name(name)
    cls = spec_class(keys.get("kind", "decode"))
    sweep = _sweep(keys.get("sweep") or {})
    fixed = {key: value for key, value in keys.items() if key != "sweep"}
    _check_kind(keys.get("kind", "decode"), [*fixed, *sweep])
    specs = tuple(cls.parse(_nested(cls, fixed, values), folder) for values in _product(sweep))
    labels, step = {}, len(specs)
    for key, values in sweep.items():
        step //= len(values)
        labels[key] = [_label(value, _resolved(specs[i * step], key)) for i, value in enumerate(values)]
        if len(set(labels[key])) < len(values):
            raise InputError(f"The sweep of {key!r} lists a value twice; remove one.")
    return Analysis(name, labels, specs)


def _check_kind(kind: str, keys: list[str]) -> None:
    """A key of another kind means a forgotten `kind` more often than a slip of the pen."""
    for key in (key.partition(".")[0] for key in keys):
        owners = () if key in spec_class(kind).model_fields else KINDS
        if fitting := [f"'kind: {other}'" for other in owners if key in spec_class(other).model_fields]:
            raise InputError(
                f"Unknown key {key!r} for 'kind: {kind}'. It belongs to {' or '.join(fitting)}; "
                "choose that kind, or remove the key."
            )


def _check_name(name: str) -> None:
    """The name becomes a folder of the store, on any system."""
    usable = isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= MAX_NAME
    if not usable or set(name) & set("/\\") or name[0] in "._" or name.casefold() == "zarr.json":
        raise InputError(
            f"{name!r:.120} cannot name an analysis. Use 1 to {MAX_NAME} characters, without slashes, "
            "and start with neither '.' nor '_'."
        )


def _sweep(given: Any) -> dict[str, list[Any]]:
    if not isinstance(given, Mapping):
        raise InputError("'sweep' takes {key: [values]}, such as {window.width: [0.05, 0.1]}.")
    for key, values in given.items():
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise InputError(f"The sweep of {key!r} needs a list of values; got {values!r:.80}.")
        if key in ("kind", "sweep"):
            raise InputError(f"{key!r} cannot be swept; write separate analyses.")
    check_combinations(math.prod(len(values) for values in given.values()))
    return {str(key): v.tolist() if isinstance(v, np.ndarray) else list(v) for key, v in given.items()}


def check_combinations(count: int) -> None:
    if count > MAX_COMBINATIONS:
        raise InputError(
            f"More than {MAX_COMBINATIONS:,} analyses and sweep combinations, the limit of one job. "
            "Sweep fewer values, or split the job."
        )


def _product(sweep: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]


def _nested(cls: type[Spec], fixed: Mapping[str, Any], swept: Mapping[str, Any]) -> dict[str, Any]:
    """Apply dotted keys, wholes before their parts."""
    keys: dict[str, Any] = {}
    for given in (fixed, swept):
        for key in sorted(given, key=lambda key: key.count(".")):
            keys = _with(cls, keys, key, given[key])
    return keys


def _with(kind: Any, current: Any, dotted: str, value: Any) -> dict[str, Any]:
    """Set a part of `current`, whose type `kind` is a spec, a mapping, or a union with one of those."""
    choices = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    spec = next((choice for choice in choices if hasattr(choice, "expand")), None)
    if current is None:
        current = {}
    elif spec and not isinstance(current, Mapping):
        current = _spelled_out(spec, dotted, current)
    if not isinstance(current, Mapping):
        raise InputError(f"Cannot set {dotted!r} in {current!r:.80}, which has no parts.")
    head, _, rest = dotted.partition(".")
    # In a mapping, such as `where`, a dot may belong to the user's own name.
    if not rest or not (spec or (head in current and hasattr(_values_of(choices), "expand"))):
        return {**current, dotted: value}
    if spec and head not in spec.model_fields:
        raise spec.unknown_key(head)
    inner = spec.model_fields[head].annotation if spec else _values_of(choices)
    return {**current, head: _with(inner, current.get(head), rest, value)}


def _values_of(choices: tuple[Any, ...]) -> Any:
    return next((get_args(choice)[1] for choice in choices if get_origin(choice) is dict), None)


def _spelled_out(cls: Any, key: str, short: Any) -> Any:
    try:
        return cls.expand(short)
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None


def _resolved(spec: Any, dotted: str) -> Any:
    parts = dict(spec)
    head, _, rest = dotted.partition(".")
    return parts[dotted] if dotted in parts else _resolved(parts[head], rest)


def _label(given: Any, resolved: Any) -> Label:
    """A swept value's coordinate: a number or word where it is one, else the text of what was written."""
    if isinstance(resolved, list) and len(resolved) == 1:
        resolved = resolved[0]
    if isinstance(resolved, str | int | float):
        return resolved
    if isinstance(given, str) and given.isdigit():
        return int(given)
    return given if isinstance(given, int) else "null" if resolved is None else _written(given)


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_written(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_written(part) for part in value) + "]"
    return json.dumps(value) if value is None or isinstance(value, bool) else " ".join(str(value).split())


def needs_of(*specs: object) -> list[str]:
    """The names of the analyses that some specs read."""
    return list(dict.fromkeys(name for spec in specs for name in getattr(spec, "needs", ())))
