"""The few steps that epochs go through, all of them MNE's, and what became of each event."""

from typing import Any, NamedTuple

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, unknown
from megdask.spec.ingest import IngestSpec
from megdask.study import history
from megdask.study.readers.channels import is_average_reference


class Trials(NamedTuple):
    """A run's events, each with its condition and its fate, and the epochs of some of them."""

    epochs: "mne.BaseEpochs | None"
    rows: np.ndarray
    """Each epoch's row among the events."""
    events: pd.DataFrame
    conditions: pd.Series
    fates: pd.Series


def finish(trials: Trials, spec: IngestSpec) -> Trials:
    """Reference, reject and resample."""
    epochs = trials.epochs
    assert epochs is not None
    if spec.reference:
        epochs.load_data().set_eeg_reference(_reference_channels(epochs.info, spec.reference))
    before = epochs.selection.copy()
    epochs.drop_bad(reject=spec.reject or "existing")
    stays = np.isin(before, epochs.selection)
    fates = trials.fates.copy()
    fates[fates.index.isin(trials.rows[~stays]) & (fates == history.STORED)] = history.AMPLITUDE
    if spec.resample and len(epochs):
        epochs.load_data().resample(spec.resample)
    return trials._replace(rows=trials.rows[stays], fates=fates)


def _reference_channels(info: mne.Info, reference: list[str]) -> str | list[str]:
    if reference == ["average"]:
        return "average"
    for name in reference:
        if name not in info.ch_names:
            raise unknown("reference channel", name, ["average", *info.ch_names])
        if name in info["bads"]:
            raise InputError(f"The reference channel {name!r} is marked as bad. Choose another.")
    return reference


def steps_applied(
    projectors: list[mne.Projection], wrongly_averaged: list[str], spec: IngestSpec
) -> dict[str, Any]:
    """For the study's history. `projectors` are those that had not been applied before."""
    steps = spec.model_dump(mode="json", include={"filter", "epoch", "baseline", "reject", "resample"})
    averaged = wrongly_averaged or any(map(is_average_reference, projectors)) or spec.reference == ["average"]
    named = spec.reference if spec.reference != ["average"] else None
    steps["reference"] = named or ("average" if averaged else None)
    steps["projectors"] = [p["desc"] for p in projectors if not is_average_reference(p)]
    return {step: value for step, value in steps.items() if value}
