"""The fewest and the most subjects, stimuli and models."""

import math

import pandas as pd

from megdask.errors import InputError, listing
from megdask.spec.rsa import RsaSpec

MAX_STIMULI = 3_000
MAX_DISTANCES = 2**27
"""In one window's RDMs of all subjects, or in all models. A worker holds a few copies."""
FEWEST_TO_RESAMPLE = 8


def check_stimuli(labels: pd.Index) -> None:
    if not 3 <= len(labels) <= MAX_STIMULI:
        raise InputError(
            f"RSA compares 3 to {MAX_STIMULI:,} stimuli, but there are {len(labels):,} "
            f"({listing(labels, 3)}). Change 'where', or name another column in 'stimulus'."
        )


def check_sizes(spec: RsaSpec, subjects: int, stimuli: int) -> None:
    if subjects < 2 and spec.noise_ceiling and spec.subjects == "separate":
        raise InputError(
            "The noise ceiling of 'subjects: separate' leaves one subject out, but there is only one. "
            "Use 'subjects: average', or set 'noise_ceiling: false'."
        )
    if subjects < 2 and spec.contrasts:
        raise InputError("'contrasts' are tested across subjects, but there is only one. Remove them.")
    for key in ("regression", "intervals"):
        if getattr(spec, key) and stimuli < FEWEST_TO_RESAMPLE:
            raise InputError(
                f"'{key}' needs {FEWEST_TO_RESAMPLE} stimuli, but there are {stimuli}. Remove it."
            )
    most = MAX_DISTANCES // math.comb(stimuli, 2)
    for noun, count in {"subjects": subjects, "models": len(spec.models)}.items():
        if count > most:
            raise InputError(
                f"With {stimuli:,} stimuli, RSA takes up to {most} {noun}, but there are {count}. "
                f"Choose fewer stimuli or {noun}."
            )
