"""What a report takes from the study: where it is, and when its words appear."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from megdask.analyses.selection import select_trials
from megdask.errors import InputError
from megdask.report import Place
from megdask.study.store import Study, open_study


def find_study(store: Path, origins: Iterable[Mapping[str, Any]], given: Place | None) -> Study | None:
    """The given study, the recorded one, or one beside the store; only ever with the results' fingerprint."""
    origins = list(origins)
    fingerprints = {origin.get("study_fingerprint") for origin in origins}
    if given is not None:
        study = open_study(given)
        if origins and study.fingerprint not in fingerprints:
            raise InputError(f"These results were not made from {study.path} as it is now. Give their study.")
        return study
    recorded = [store / origin["study"] for origin in origins if "study" in origin]
    for path in dict.fromkeys([*recorded, *sorted(store.parent.glob("*.zarr"))]):
        with suppress(InputError, OSError):
            if (study := open_study(path)).fingerprint in fingerprints:
                return study
    return None


def word_onsets(study: Study, spec: Mapping[str, Any]) -> dict[str, float]:
    """The columns named `..._onset` that give one time, after `align`, for all of an analysis's trials."""
    if spec.get("words") or spec.get("test"):
        return {}
    tables = select_trials(study.subjects.values(), spec["where"], filter(None, [spec.get("target")]))
    trials = pd.concat(tables.values())
    onsets = trials.filter(regex="_onset$").select_dtypes("number")
    if spec["align"]:
        onsets = onsets.sub(pd.to_numeric(trials[spec["align"]]).to_numpy(), axis=0)
    found: dict[float, str] = {}
    for name, times in onsets.round(6).items():
        if times.nunique(dropna=False) == 1 and times.notna().all() and name != spec["align"]:
            found.setdefault(times.iloc[0], str(name).removesuffix("_onset"))
    return {name: time for time, name in found.items()}
