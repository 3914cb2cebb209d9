"""Simulated trials in units of the noise: background activity plus planted responses."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from megdask.errors import InputError, listing
from megdask.spec.simulation import Effect
from megdask.study.simulation.design import column

CGP_COEFFICIENTS = (-0.2, 0.1, 0.1)
_BURN_IN = 30


def stream(seed: int, *names: object) -> np.random.Generator:
    """Random numbers for one purpose, so that changing one setting leaves the other draws alone."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])


class Response(NamedTuple):
    """What subjects share of an effect. Each gives it patterns of their own."""

    code: str
    positions: np.ndarray
    """(stimulus, axis): distances between rows are those between the stimuli's patterns."""
    courses: np.ndarray
    """(stimulus, time)."""
    sensors: np.ndarray
    frequency: float | None = None

    def patterns(self, mixing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(stimulus, sensor), along axes that are orthogonal where the noise's rank allows."""
        axes = mixing[self.sensors] @ rng.standard_normal((mixing.shape[1], self.positions.shape[1]))
        left, spread, right = np.linalg.svd(axes, full_matrices=False)
        axes = (left * (spread > 1e-9 * spread[0])) @ right
        patterns = np.zeros((len(self.positions), len(mixing)))
        patterns[:, self.sensors] = self.positions @ (axes / np.sqrt(np.mean(axes**2))).T
        return patterns


def positions(effect: Effect, effects: Sequence[Effect], table: pd.DataFrame) -> np.ndarray:
    values = column(table, effect.column)
    if effect.geometry is not None:
        return _embed(pd.DataFrame(effect.geometry), values)
    if values.dtype.kind in "iuf":
        # A pattern and its negative have the same power, so an oscillation grows from the least value.
        origin = values.min() if effect.frequency else values.mean()
        return ((values - origin) / (values.std(ddof=0) or 1)).fillna(0).to_numpy()[:, None]
    kin = [e.column for e in effects if (e.code or e.column) == (effect.code or effect.column)]
    levels = pd.concat([column(table, name) for name in kin]).dropna().unique()
    return np.column_stack([values.isin([level]) for level in levels]).astype(float)


def _embed(distances: pd.DataFrame, values: pd.Series) -> np.ndarray:
    """Classical scaling: points with these distances, if any exist, at a root-mean-square radius of 1."""
    levels = pd.Index(values.dropna().unique())
    if len(missing := levels.difference(distances.index.intersection(distances.columns))):
        raise InputError(f"The geometry lacks {listing(missing)}. Label its rows and columns with them.")
    centring = np.eye(len(levels)) - 1 / len(levels)
    squared = distances.loc[levels, levels].to_numpy(float) ** 2
    if not np.isfinite(squared).all() or not squared.any():
        raise InputError("A geometry needs finite distances that are not all zero.")
    variances, axes = np.linalg.eigh(-centring @ squared @ centring / 2)
    real = variances > 1e-9 * variances[-1]
    points = axes[:, real] * np.sqrt(variances[real] * len(levels) / variances[real].sum())
    return pd.DataFrame(points, levels).reindex(values).fillna(0).to_numpy()


def courses(effect: Effect, table: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """An arch from half the strength at the span's ends to all of it in the middle."""
    onsets = column(table, effect.align).to_numpy() if effect.align else np.zeros(len(table))
    if onsets.dtype.kind not in "iuf":
        raise InputError(f"An effect is aligned to {effect.align!r}, which must hold times in seconds.")
    start, stop = effect.times
    phase = (times - onsets[:, None] - start + 1e-9) / (stop - start + 2e-9)
    return np.where((phase >= 0) & (phase <= 1), effect.strength * (1 + np.sin(np.pi * phase)) / 2, 0)


def carriers(responses: Sequence[Response], times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One trial's (response, time) factors of the courses: ones, or a wave with a mean square of 1."""
    factors = np.ones((len(responses), len(times)), np.float32)
    for factor, response in zip(factors, responses, strict=True):
        if response.frequency:
            factor[:] = np.sqrt(2) * np.cos(2 * np.pi * (response.frequency * times + rng.random()))
    return factors


def coloured_noise(count: int, length: int, sfreq: float, rng: np.random.Generator) -> np.ndarray:
    """(count, length) of unit variance, whose power falls as 1/f^2 above 10 Hz."""
    padded = 128 * (length // 128 + 2) if length > 128 else 2 * length
    gain = 1 / np.hypot(1, np.fft.fftfreq(padded, 1 / sfreq) / 10)
    gain = (gain / np.sqrt(np.mean(gain**2)))[: padded // 2 + 1].astype(np.float32)
    white = rng.standard_normal((count, padded), np.float32)
    return np.fft.irfft(np.fft.rfft(white) * gain, padded)[:, :length]


def draw_network(types: Sequence[str], inputs: int, rng: np.random.Generator) -> np.ndarray:
    """A[i, j] is the influence of sensor j on i, of one type so that A has no unit.

    Absolute row sums of at most 0.65 keep the process stable, as 0.65 + 0.2 + 0.1 * 0.65 + 0.1 * 0.65^2 < 1.
    """
    sensor_types = np.array(types)
    network = np.zeros((len(sensor_types), len(sensor_types)))
    for target, kind in enumerate(sensor_types):
        others = np.setdiff1d(np.flatnonzero(sensor_types == kind), target)
        drivers = rng.permutation(others)[:inputs]
        network[target, drivers] = rng.choice([-0.65, 0.65], len(drivers)) / inputs
    return network


class GraphProcess:
    """y(t) = A y(t-1) + (c0 I + c1 A + c2 A^2) y(t-2) + white noise."""

    def __init__(self, network: np.ndarray) -> None:
        from scipy.sparse import csr_array

        second = sum(c * np.linalg.matrix_power(network, power) for power, c in enumerate(CGP_COEFFICIENTS))
        self.lags = csr_array(np.hstack([second, network]))

    def draw(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """(sensor, length)."""
        y = rng.standard_normal((_BURN_IN + length, self.lags.shape[0]))
        for t in range(2, len(y)):
            y[t] += self.lags @ y[t - 2 : t].ravel()
        return y[_BURN_IN:].T.astype(np.float32)
