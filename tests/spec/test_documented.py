"""The manual's key tables are made from the specs. `python tests/spec/test_documented.py` renews them."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from megdask.spec.analysis import AnalysisSpec
from megdask.spec.base import Spec
from megdask.spec.job import JobFile
from megdask.spec.sweep import KINDS, spec_class

PAGE = Path(__file__).parents[2] / "docs" / "jobs.md"
MARK = "<!-- The rest is generated: python tests/spec/test_documented.py -->\n"


def nested(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        return annotation
    return next(filter(None, map(nested, get_args(annotation))), None)


def choices(annotation):
    if get_origin(annotation) is Literal:
        return [json.dumps(choice).strip('"') for choice in get_args(annotation)]
    return [choice for part in get_args(annotation) for choice in choices(part)]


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
            meaning = " ".join(field.description.split()).replace("|", "\\|")
            if any(f"`{choice}`" not in meaning for choice in choices(field.annotation)):
                meaning += f" Values: {', '.join(f'`{choice}`' for choice in choices(field.annotation))}."
            yield f"| `{prefix}{key}` | {meaning} | {default(field)} |"
            if inner := nested(field.annotation):
                each = {dict: ".NAME"}.get(
                    get_origin(field.annotation), "[]" if "list[" in str(field.annotation) else ""
                )
                yield from rows(inner, f"{prefix}{key}{each}.")


def tables():
    sections = {"The file": rows(JobFile), "Every kind": rows(AnalysisSpec)}
    sections |= {f"`kind: {kind}`": rows(spec_class(kind), "", AnalysisSpec.model_fields) for kind in KINDS}
    head = "| key | meaning | default |\n|---|---|---|\n"
    return "".join(f"\n### {title}\n\n{head}" + "\n".join(lines) + "\n" for title, lines in sections.items())


def test_every_key_is_in_the_manual():
    assert PAGE.read_text().partition(MARK)[2] == tables(), "run python tests/spec/test_documented.py"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + tables())
