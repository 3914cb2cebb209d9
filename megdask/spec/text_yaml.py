"""YAML in which every scalar stays text, nothing is evaluated, and sizes are bounded."""

from pathlib import Path
from typing import Any

import yaml

from megdask.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000
"""An alias counts as all that it stands for."""

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path) -> Any:
    """The file's mappings, lists and text. A key's type decides later what its text means."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit. Is it the right file?")
    try:
        _check_limits(text)
        node = yaml.compose(text, _Loader)
        return None if node is None else _plain(node, 0)
    except (yaml.YAMLError, InputError) as error:
        fault = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise InputError(f"{path} is not usable YAML: {_tab(error, text) or fault}") from None


def _tab(error: Exception, text: bytes) -> str | None:
    """The parser calls a tab a character that cannot start any token, or blames what follows it."""
    mark = getattr(error, "problem_mark", None)
    line = b"".join(text.splitlines()[mark.line : mark.line + 1]) if mark else b""
    if mark and (b"\t" in line.removesuffix(line.lstrip()) or line[mark.column :].startswith(b"\t")):
        return f"line {mark.line + 1} has a tab. Use spaces in its place."
    return None


def _check_limits(text: bytes) -> None:
    """Walk the events, before anything is built: a deep file would overflow the stack."""
    values, anchors, opened = 0, {}, []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchors[anchor] = values - before
        if isinstance(event, yaml.AliasEvent):
            if event.anchor in dict(opened):
                raise _fault(event, f"the alias *{event.anchor} contains itself")
            values += anchors.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 1 + len(event.value) // 100
            values += anchors[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            values += 1
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise _fault(event, "tags are not evaluated; remove it, or put the text in quotes")
        _check_depth(event, len(opened))
        if values > MAX_VALUES:
            raise _fault(event, f"over {MAX_VALUES:,} values with aliases expanded, the limit; split the job")


def _check_depth(where: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _fault(where, f"nested deeper than {MAX_DEPTH} levels, the limit; check brackets and aliases")


def _plain(node: yaml.Node, depth: int) -> Any:
    _check_depth(node, depth)
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, depth + 1) for item in node.value]
    keys = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be plain text")
        if key.value in keys:
            raise _fault(key, f"the key {key.value!r} appears twice; remove one")
        keys[key.value] = _plain(value, depth + 1)
    merged = keys.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        if not isinstance(other, dict):
            raise _fault(node, "'<<' merges mappings only")
        keys = other | keys
    return keys


def _fault(where: Any, message: str) -> InputError:
    return InputError(f"line {where.start_mark.line + 1}: {message}.")
