"""Normal and gamma draws that vectorise. A Gibbs sweep needs millions, which one by one outweigh the rest.

Draw j of a stream is a function of the stream's key and j alone (SplitMix64), so no state links the draws.
"""

from typing import Any

import numba
import numpy as np
from numpy import float32, int32, uint64

from megdask.numerics.jit import kernel

# A loop vectorises only if what it calls is written into it.
inlined = numba.njit(inline="always")


@inlined
def log(value: float) -> Any:
    """The log of a positive float32: e log 2 + 2 atanh((m - 1) / (m + 1)), for m 2^e with m near 1."""
    bits = float32(value).view(int32)
    exponent = int32(bits - 0x3F3504F3) >> 23
    mantissa = int32(bits - (exponent << 23)).view(float32)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    z = s * s
    series = float32(2) + z * (float32(2 / 3) + z * (float32(2 / 5) + z * float32(2 / 7)))
    return float32(int32(exponent)) * float32(0.6931471805599453) + s * series


@inlined
def _uniform(key: Any, index: int) -> tuple[Any, Any]:
    """Two numbers in (0, 1)."""
    z = uint64(key) + uint64(index) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    z ^= z >> uint64(31)
    high, low = int32(z >> uint64(40) | uint64(1)), int32(z & uint64(0xFFFFFF) | uint64(1))
    return float32(high) * float32(2.0**-24), float32(low) * float32(2.0**-24)


@inlined
def _normal(key: Any, index: int) -> Any:
    """Box and Muller's transform, with the sine by its series on (-pi / 2, pi / 2)."""
    u, v = _uniform(key, index)
    angle = (v - float32(0.5)) * float32(np.pi)
    z = angle * angle
    tail = float32(-1 / 5040) + z * (float32(1 / 362880) + z * float32(-1 / 39916800))
    sine = angle * (float32(1) + z * (float32(-1 / 6) + z * (float32(1 / 120) + z * tail)))
    return np.sqrt(float32(-2) * log(u)) * sine


@inlined
def _try_gamma(key: Any, index: int, shape: float) -> Any:
    """One proposal of Marsaglia and Tsang's method; not positive if it is rejected."""
    d = float32(shape) - float32(1 / 3)
    z = _normal(key, 2 * index)
    root = float32(1) + z / np.sqrt(float32(9) * d)
    cube = root * root * root
    bound = z * z * float32(0.5) + d * (float32(1) - cube + log(abs(cube)))
    return d * cube if log(_uniform(key, 2 * index + 1)[0]) < bound else float32(0)


@kernel
def fill_normal(out: np.ndarray, rng: np.random.Generator) -> None:
    key = rng.integers(0, 2**63 - 1)
    for j in range(len(out)):
        out[j] = _normal(key, j)


@kernel
def fill_gamma(out: np.ndarray, shape: float, rng: np.random.Generator) -> None:
    """Draws of unit scale, for a shape of at least 1."""
    key = rng.integers(0, 2**63 - 1)
    for j in range(len(out)):
        out[j] = _try_gamma(key, j, shape)
    for j in range(len(out)):
        if out[j] <= 0:
            out[j] = rng.standard_gamma(shape)
