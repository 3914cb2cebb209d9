"""A job file: a study, an output, and named analyses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from megdask.errors import InputError, unknown
from megdask.spec.base import JobPath, Spec
from megdask.spec.sweep import KINDS, Analysis, check_combinations, parse_analysis, spec_class
from megdask.spec.text_yaml import read_yaml

_MERGED = ("window", "where")


class JobFile(Spec):
    """The keys of a job file."""

    study: JobPath | None = None
    """The study. Paths are relative to the job file."""
    output: JobPath | None = None
    """The result store; by default `results.zarr` beside the job file."""
    defaults: dict[str, Any] | None = None
    """Keys for every analysis that does not set them itself."""
    analyses: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    """`{name: keys}`."""


@dataclass(frozen=True)
class Job:
    study: Path
    output: Path
    analyses: tuple[Analysis, ...]


def load_job(
    source: str | Path | Mapping[str, Any],
    study: str | Path | None = None,
    output: str | Path | None = None,
    only: Sequence[str] = (),
) -> Job:
    """Validate a job file, or a mapping of the same keys. The other arguments override it."""
    if isinstance(source, Mapping):
        folder, keys = Path.cwd(), source
    else:
        folder, keys = Path(source).expanduser().absolute().parent, read_yaml(Path(source).expanduser())
    if not isinstance(keys, Mapping):
        raise InputError(f"{source} is no job file: it needs the keys 'study', 'output' and 'analyses'.")
    file = JobFile.parse(keys, folder)
    study = study or file.study
    if study is None:
        raise InputError("The key 'study' is required; add it.")
    for name in set(only) - set(file.analyses):
        raise unknown("analysis", name, file.analyses)
    analyses = _chosen(_analyses(file, folder), only)
    output = output or file.output or folder / "results.zarr"
    return Job(Path(study).expanduser().absolute(), Path(output).expanduser().absolute(), analyses)


def _chosen(analyses: Sequence[Analysis], only: Sequence[str]) -> tuple[Analysis, ...]:
    """Those that `only` names, or all; and those that they are made from."""
    chosen = {analysis.name for analysis in analyses if not only or analysis.name in only}
    needed = {name for analysis in analyses if analysis.name in chosen for name in analysis.needs}
    return tuple(
        replace(analysis, only_needed=analysis.name not in chosen)
        for analysis in analyses
        if analysis.name in chosen | needed
    )


def _analyses(file: JobFile, folder: Path) -> list[Analysis]:
    analyses: dict[str, Analysis] = {}
    count = 0
    for name, keys in file.analyses.items():
        try:
            analysis = parse_analysis(name, _with_defaults(keys, file.defaults or {}), folder)
            for side in set(analysis.needs) - set(file.analyses):
                raise unknown("analysis in 'of'", side, file.analyses)
        except InputError as error:
            raise InputError(f"Analysis {name!r:.120}: {error}") from None
        if analyses.setdefault(name.casefold(), analysis) is not analysis:
            raise InputError(f"Two analyses are called {name!r}, apart from case; rename one.")
        count += len(analysis.specs)
        check_combinations(count)
    return list(analyses.values())


def _with_defaults(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    fields = spec_class(given.get("kind", defaults.get("kind", "decode"))).model_fields
    keys = {}
    for key, value in defaults.items():
        if "." in key:
            raise InputError(f"Write the default {key!r} as a nested key, such as window: {{width: 0.1}}.")
        if key in fields or not any(key in spec_class(kind).model_fields for kind in KINDS):
            keys[key] = value
    for key, value in given.items():
        merge = key in _MERGED and isinstance(value, Mapping) and isinstance(keys.get(key), Mapping)
        keys[key] = {**keys[key], **value} if merge and value else value
    return keys
