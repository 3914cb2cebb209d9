"""The line search that both solvers use."""

from typing import Any

import numpy as np

from megdask.numerics.jit import inline


@inline
def next_step(step: Any, slope: Any, curvature: Any, low: Any, high: Any) -> tuple[Any, Any, Any]:
    """A Newton step on the slope, kept within (low, high), and the new bracket. In either precision."""
    low, high = (step, high) if slope < 0 else (low, step)
    newton = step - slope / curvature
    if high == np.inf:
        # Newton's step falls short on an exponential tail, so go at least half as far again.
        return min(max(newton, np.float32(1.5) * step), np.float32(8) * step), low, high
    return (newton if low < newton < high else np.float32(0.5) * (low + high)), low, high
