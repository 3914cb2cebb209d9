"""The manual's key tables are made from the specs. `python tests/spec/test_documented.py` renews them."""

import inspect
import json
from importlib.metadata import version
from pathlib import Path
from typing import get_origin

import pytest
from pydantic_core import to_jsonable_python

import megdask as md
from megdask.spec.analysis import AnalysisSpec
from megdask.spec.base import Spec
from megdask.spec.design import CrossValidatedSpec
from megdask.spec.job import JobFile
from megdask.spec.signal import SignalKeys
from megdask.spec.signature import meaning, nested_spec
from megdask.spec.sweep import KINDS, spec_class

PAGE = Path(__file__).parents[2] / "docs" / "keys.md"
MARK = "<!-- The rest is generated: python tests/spec/test_documented.py -->\n"


def default(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Spec) or value in (None, {}, []):
        return ""
    return f"`{json.dumps(to_jsonable_python(value))}`".replace('"', "")


def rows(cls, prefix="", inherited=()):
    for key, field in cls.model_fields.items():
        assert field.description, f"{cls.__name__}.{key} has no docstring"
        if key != "kind" and (key not in inherited or field.description != inherited[key].description):
            text = meaning(field).replace("|", "\\|")
            yield f"| `{prefix}{key}` | {text} | {default(field)} |"
            if inner := nested_spec(field.annotation):
                each = {dict: ".NAME"}.get(
                    get_origin(field.annotation), "[]" if "list[" in str(field.annotation) else ""
                )
                yield from rows(inner, f"{prefix}{key}{each}.")


def tables():
    sections = {
        "The file": rows(JobFile),
        "Every kind but `contrast`": rows(AnalysisSpec),
        "`decode`, `encode` and `rsa`": rows(SignalKeys),
        "`decode` and `encode`": rows(CrossValidatedSpec, "", AnalysisSpec.model_fields),
    }
    common = CrossValidatedSpec.model_fields | SignalKeys.model_fields
    sections |= {
        f"`kind: {kind}`": rows(spec_class(kind), "", () if kind == "contrast" else common) for kind in KINDS
    }
    head = "| key | meaning | default |\n|---|---|---|\n"
    return "".join(f"\n## {title}\n\n{head}" + "\n".join(lines) + "\n" for title, lines in sections.items())


def test_every_key_is_in_the_manual():
    assert PAGE.read_text().partition(MARK)[2] == tables(), "run python tests/spec/test_documented.py"


@pytest.mark.parametrize("kind", KINDS)
def test_help_and_completion_show_every_key(kind):
    verb = getattr(md, kind)
    text, parameters = " ".join(verb.__doc__.split()), inspect.signature(verb).parameters
    for key, field in spec_class(kind).model_fields.items():
        if key not in ("kind", "of"):
            assert key in parameters
            assert meaning(field)[:30] in text


def test_the_version_is_the_installed_one():
    assert md.__version__ == version("megdask")


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + tables())
