"""Confirmation: the stored specs of an exploration, run on another study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from megdask.errors import InputError
from megdask.results.files import json_digest
from megdask.results.reading import Results
from megdask.runtime import provenance
from megdask.runtime.batch import Batch
from megdask.runtime.changes import with_new_keys
from megdask.runtime.driver import plan_batch
from megdask.runtime.needs import with_needs
from megdask.spec.analysis import AnalysisSpec
from megdask.spec.sweep import Analysis, spec_class
from megdask.study.store import Study
from megdask.study.zarr_io import read_attrs


def plan_confirmation(
    explored: Results, study: Study, output: Path, overwrite: bool, estimators: Sequence[Any] = ()
) -> Batch:
    """The stored specs have every default written out, so a later change of defaults cannot touch them."""
    root = output.expanduser().absolute()
    if root.resolve().is_relative_to(explored.path.resolve()):
        raise InputError(f"{root} holds the exploration, which must be kept. Choose another output.")
    if not explored:
        raise InputError(f"{explored.path} holds no analysis to confirm. Run the exploration first.")
    explored = Results(explored.path, with_needs(explored.path, list(explored)))
    stored = {name: [read_attrs(group) for group in explored.groups(name)] for name in explored}
    analyses = [
        Analysis(
            name,
            read_attrs(explored.path / name).get("sweep", {}),
            tuple(_restored(name, attrs, study, estimators) for attrs in stored[name]),
        )
        for name in explored
    ]
    batch = plan_batch(analyses, study, root, overwrite)
    for result, attrs in zip(batch.results, (a for name in explored for a in stored[name]), strict=True):
        keys = with_new_keys(attrs["spec"], result.spec)
        result.attrs["confirms"] = {
            "results": str(explored.path),
            "study_fingerprint": attrs["study_fingerprint"],
            "spec_digest": json_digest(attrs["spec"], attrs["files"]),
            "unchanged": (keys, attrs["files"]) == (result.attrs["spec"], result.attrs["files"]),
            "shared_subjects": provenance.count_shared_subjects(attrs, result.attrs),
        }
    batch.compare()
    return batch


def _restored(name: str, attrs: Mapping[str, Any], study: Study, estimators: Sequence[Any]) -> AnalysisSpec:
    recordings = [subject.recording_fingerprint for subject in study.subjects.values()]
    same_recordings = sorted(attrs.get("recording_fingerprints", ())) == sorted(recordings)
    if same_recordings or attrs["study_fingerprint"] in (study.fingerprint, ""):
        raise InputError(
            f"Analysis {name!r} was made from this same study, or from none. Give new recordings."
        )
    keys = attrs["spec"]
    model = keys.get("model")
    uses_code = isinstance(model, dict) and model.get("estimator")
    options = (
        [keys | {"model": model | {"estimator": given}} for given in estimators] if uses_code else [keys]
    )
    for option in options:
        spec = spec_class(keys["kind"]).parse(option)
        if spec.model_dump(mode="json") == with_new_keys(keys, spec):
            _check_files(name, spec, attrs["files"])
            return spec
    if uses_code:
        raise InputError(
            f"Analysis {name!r} used the estimator {uses_code}, and a store holds no code. "
            "Pass the same one from Python: md.confirm(..., estimator=...)."
        )
    raise InputError(
        f"Analysis {name!r} has other keys in this version. Use megdask {attrs['versions']['megdask']}."
    )


def _check_files(name: str, spec: AnalysisSpec, digests: Mapping[str, str]) -> None:
    for key, path in provenance.named_files(spec).items():
        if not path.is_file() or provenance.file_digest(path) != digests[key]:
            raise InputError(
                f"Analysis {name!r} reads {path}, which is gone or has changed since. Restore it."
            )
