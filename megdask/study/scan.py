"""What is learnt of a recording in the one pass that writes it."""

import hashlib

import numpy as np

from megdask.errors import InputError, listing
from megdask.study.sensors import Sensors, amended, types_by_name

_STEPWISE = 0.25
"""A trigger channel changes its value at no more than this share of its samples."""


class Scan:
    """Digests the trials, refuses NaN among the features, and spots triggers that pass for data."""

    def __init__(self, subject: str, sensors: Sensors) -> None:
        self.subject, self.names = subject, np.array(sensors.names)
        self.by_name = types_by_name(sensors)
        self.good = amended(sensors, self.by_name, ()).good
        if not self.good.any():
            raise InputError(
                f"Subject {subject!r} has no good MEG or EEG channel; its types are "
                f"{listing(dict.fromkeys(sensors.types))}. Give the types in `channel_types`."
            )
        self.finite = np.ones(len(self.names), bool)
        self.stepwise = self.good & ~np.isin(self.names, list(sensors.stated))
        self.varies = np.zeros(len(self.names), bool)
        self._digests: list[bytes] = []

    def add(self, block: np.ndarray) -> None:
        """Take in the next (trial, channel, time) block."""
        finite = np.isfinite(block).all(axis=2)
        if (faults := ~finite & self.good).any():
            trial = int(faults.any(axis=1).argmax())
            raise InputError(
                f"Subject {self.subject!r} has NaN or infinite values, first in trial "
                f"{len(self._digests) + trial} (counting from 0) on {listing(self.names[faults[trial]])}. "
                "Drop those trials, or mark the channels as bad, and ingest again."
            )
        self.finite &= finite.all(axis=0)
        if not self._digests:
            self._first = block[0, :, :1].copy()
        self._digests += [hashlib.sha256(trial).digest()[:8] for trial in block]
        suspects = np.flatnonzero(self.stepwise)
        values = block[:, suspects]
        steps = (values[..., 1:] != values[..., :-1]).sum(axis=(0, 2))
        self.stepwise[suspects] = steps <= _STEPWISE * len(block) * (block.shape[2] - 1)
        self.varies[suspects] |= (values != self._first[suspects]).any(axis=(0, 2))

    def digests(self) -> np.ndarray:
        return np.frombuffer(b"".join(self._digests), "<i8")

    def retyped(self) -> dict[str, str]:
        """The true types of supposed data channels. Steps mean a trigger only if most channels lack them."""
        triggers = self.stepwise & self.varies
        if triggers.sum() > (self.good & ~self.stepwise).sum():
            return self.by_name
        return self.by_name | dict.fromkeys(self.names[triggers].tolist(), "stim")
