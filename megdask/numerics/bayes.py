"""The JZS Bayes factor of a t statistic (Rouder et al. 2009), with a Cauchy prior that may be cut to a range.

Given the noncentrality k = effect * sqrt(size), the likelihood of t over that of no effect is

    (1 + t^2 / df)^((df + 1) / 2) * E[exp(-(k - t W / sqrt(df))^2 / 2)],  with W ~ chi(df + 1).

The mean over W and the one over the prior are sums over nodes, in logarithms, so that no tail underflows.
"""

from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

SCALE = np.sqrt(0.5)
_LARGEST_LOG = 700.0  # float64 ends soon after
_REACH = 9.0  # a normal density is negligible this many deviations from its peak
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)
_TABLE_STEP = 0.04  # in asinh(t)


def bayes_factors(t: np.ndarray, freedom: int, size: float, effects: tuple[float, float]) -> np.ndarray:
    """The evidence for an effect within `effects` over that for none. `size` is t's effective sample size."""
    spread = np.arcsinh(t, dtype=float)
    table = np.arange(spread.min() // _TABLE_STEP - 4, spread.max() // _TABLE_STEP + 6) * _TABLE_STEP
    logs = [_log_bayes_factor(value, freedom, size, effects) for value in np.sinh(table)]
    return np.exp(np.minimum(CubicSpline(table, logs)(spread), _LARGEST_LOG))


@lru_cache(maxsize=2**14)  # the families of one contrast ask for the same nodes
def _log_bayes_factor(t: float, freedom: int, size: float, effects: tuple[float, float]) -> float:
    inflation = np.log1p(t * t / freedom)
    chi, log_weights = _chi_nodes(freedom + 1, inflation / 2)
    bounds = effects[0] * np.sqrt(size), effects[1] * np.sqrt(size)
    likelihoods = _log_prior_mean(t * chi / np.sqrt(freedom), SCALE * np.sqrt(size), *bounds)
    return (freedom + 1) / 2 * inflation + logsumexp(likelihoods + log_weights)


def _chi_nodes(freedom: int, shift: float) -> tuple[np.ndarray, np.ndarray]:
    """Even in log W. Where the prior excludes t's side, what counts lies lower by up to `shift`."""
    width = 1 / np.sqrt(2 * freedom)
    logs = np.arange(-shift - _REACH * width - 20 / freedom - 1, _REACH * width, min(0.7 * width, 0.15))
    chi = np.sqrt(freedom) * np.exp(logs)
    log_density = freedom * logs - chi**2 / 2
    return chi, log_density - logsumexp(log_density)


def _log_prior_mean(centres: np.ndarray, scale: float, low: float, high: float) -> np.ndarray:
    """log E[exp(-(k - centre)^2 / 2)] for k from a Cauchy distribution that is cut to [low, high]."""
    reach = np.hypot(centres - np.clip(centres, low, high), _REACH)
    start, stop = np.maximum(low, centres - reach)[:, None], np.minimum(high, centres + reach)[:, None]
    k = (start + stop) / 2 + (stop - start) / 2 * _NODES
    density = scale / (scale**2 + k**2) / (np.arctan(high / scale) - np.arctan(low / scale))
    return logsumexp(-((k - centres[:, None]) ** 2) / 2, axis=1, b=density * (stop - start) / 2 * _WEIGHTS)
