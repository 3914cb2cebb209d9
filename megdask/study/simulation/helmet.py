"""The Neuromag sensors of a simulated study, their noise, and a stand-in for a source operator."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from megdask.errors import unknown
from megdask.study.sensors import Sensors, from_info, unspaced

RANK = 70
"""That of Neuromag recordings after signal space separation."""
NOISE = {"mag": 2e-13, "grad": 5e-12}
"""Standard deviations in T and T/m."""
_LOBES = {
    "temporal": "superiortemporal",
    "occipital": "lateraloccipital",
    "parietal": "superiorparietal",
    "frontal": "rostralmiddlefrontal",
}
REGIONS = {f"{side}-{lobe}": f"{_LOBES[lobe]}-{side[0]}h" for lobe in _LOBES for side in ("left", "right")}
"""MNE's sensor regions, each with a region of the aparc atlas that lies below it."""


class Helmet(NamedTuple):
    sensors: Sensors
    regions: np.ndarray
    """Each sensor's region."""

    @property
    def units(self) -> np.ndarray:
        return np.array([NOISE[kind] for kind in self.sensors.types])

    def pick(self, names: Sequence[str] | None) -> np.ndarray:
        """A mask of the sensors with these names or in these regions."""
        if names is None:
            return np.ones(len(self.regions), bool)
        for name in names:
            if name.lower() not in REGIONS and name not in self.sensors.names:
                raise unknown("sensor or region", name, [*REGIONS, *self.sensors.names])
        return np.isin(self.regions, [name.lower() for name in names]) | np.isin(self.sensors.names, names)


@cache
def neuromag(count: int) -> Helmet:
    """`count` of the 306 sensors, spread over the regions and the sensor types."""
    import mne

    info = mne.channels.read_meg_canonical_info("neuromag", verbose="error")
    names = np.array([unspaced(name) for name in info.ch_names])
    regions, turns = np.empty(len(names), object), np.zeros(len(names))
    for number, region in enumerate(REGIONS):
        selection = mne.read_vectorview_selection(region.capitalize(), verbose="error")
        members = np.flatnonzero(np.isin(names, [unspaced(name) for name in selection]))
        regions[members] = region
        turns[members] = np.random.default_rng(number).permutation(len(members))
    picks = np.sort(np.argsort(turns, kind="stable")[:count])
    return Helmet(from_info(mne.pick_info(info, picks, verbose="error")), regions[picks].astype(str))


def mixing(helmet: Helmet, rng: np.random.Generator) -> np.ndarray:
    """A (sensor, component) matrix that turns white noise into correlated noise of unit variance.

    Its columns span smooth fields that each stay within a region. A field cut to some regions therefore lies
    in the noise's span, where a decoder cannot find it free of noise.
    """
    regions, rank = np.unique(helmet.regions), min(RANK, len(helmet.regions))
    shares = np.diff(np.round(np.cumsum([0, *((helmet.regions == r).mean() for r in regions)]) * rank))
    fields = [_fields(helmet, helmet.regions == r, int(n), rng) for r, n in zip(regions, shares, strict=True)]
    rotation = np.linalg.qr(rng.standard_normal((rank, rank)))[0]
    matrix = np.hstack(fields) @ rotation / np.sqrt(np.arange(rank) + 3)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _fields(helmet: Helmet, inside: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    positions = helmet.sensors.locations[inside, :3]
    coil = np.array([name[-1] for name in helmet.sensors.names])[inside]
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    smoothing = np.exp(-((distances / 0.04) ** 2)) * (coil[:, None] == coil)
    fields = np.zeros((len(inside), count))
    fields[inside] = np.linalg.qr(smoothing @ rng.standard_normal((len(positions), count)))[0]
    return fields


def operators(helmet: Helmet, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Six made-up sources per region, of about 10 nA m, which mix the sensors above it."""
    return {
        label: rng.standard_normal((6, len(inside))) * inside / helmet.units * 1e-8 / np.sqrt(inside.sum())
        for region, label in REGIONS.items()
        if (inside := helmet.regions == region).any()
    }
