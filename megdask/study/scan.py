"""What is learnt of a recording in the one pass that writes it."""

import hashlib

import numpy as np

from megdask.errors import InputError, listing
from megdask.study.sensors import Sensors, amended, types_by_name

_STEPWISE = 0.25
"""A trigger channel changes its value at no more than this share of its samples."""


class Steps:
    """Spots triggers that pass for data: they move in steps, where most channels do not."""

    def __init__(self, sensors: Sensors) -> None:
        self.names, self.good = np.array(sensors.names), sensors.good
        self.suspects = self.good & ~np.isin(self.names, list(sensors.stated))
        self._varies = np.zeros(len(self.names), bool)
        self._first: np.ndarray | None = None

    def add(self, block: np.ndarray) -> None:
        """Take in the next (trial, channel, time) block."""
        if self._first is None:
            self._first = block[0, :, :1].copy()
        suspects = np.flatnonzero(self.suspects)
        values = block[:, suspects]
        steps = (values[..., 1:] != values[..., :-1]).sum(axis=(0, 2))
        self.suspects[suspects] = steps <= _STEPWISE * len(block) * (block.shape[2] - 1)
        self._varies[suspects] |= (values != self._first[suspects]).any(axis=(0, 2))

    def triggers(self) -> list[str]:
        triggers = self.suspects & self._varies
        are_few = triggers.sum() <= (self.good & ~self.suspects).sum()
        return self.names[triggers].tolist() if are_few else []


class Scan:
    """Digests the trials, refuses NaN among the features, and spots triggers that pass for data."""

    def __init__(self, subject: str, sensors: Sensors) -> None:
        self.subject, self.names = subject, np.array(sensors.names)
        self.by_name = types_by_name(sensors)
        self.steps = Steps(amended(sensors, self.by_name, ()))
        self.good = self.steps.good
        if not self.good.any():
            raise InputError(
                f"Subject {subject!r} has no good MEG or EEG channel; its types are "
                f"{listing(dict.fromkeys(sensors.types))}. Give the types in `channel_types`."
            )
        self.finite = np.ones(len(self.names), bool)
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
        self._digests += [hashlib.sha256(trial).digest()[:8] for trial in block]
        self.steps.add(block)

    def digests(self) -> np.ndarray:
        return np.frombuffer(b"".join(self._digests), "<i8")

    def retyped(self) -> dict[str, str]:
        """The true types of supposed data channels."""
        return self.by_name | dict.fromkeys(self.steps.triggers(), "stim")
