"""Slow, obvious sequence models: scikit-learn, SciPy, and every path written out."""

import itertools

import numpy as np
from scipy.special import gammaln
from scipy.stats import norm
from sklearn.mixture import GaussianMixture


def gaussians(x, states, n_states, floor):
    x = x.astype(float)
    groups = [x[states.ravel() == state] for state in range(n_states)]
    return np.array([g.mean(axis=0) for g in groups]), np.array([g.var(axis=0) + floor for g in groups])


def density(x, means, variances):
    return norm.logpdf(x[:, None], means, np.sqrt(variances)).sum(axis=-1)


def mixture_from(x, start, n_states, floor, **settings):
    """scikit-learn's diagonal mixture, unfitted, starting from the states `start`."""
    means, variances = gaussians(x, start, n_states, floor)
    return GaussianMixture(
        n_states,
        covariance_type="diag",
        reg_covar=floor,
        weights_init=np.bincount(start.ravel()) / start.size,
        means_init=means.astype(x.dtype),
        precisions_init=(1 / variances).astype(x.dtype),
        **settings,
    )


def every_path(log_density, initial, transition):
    """Each path of states through one sentence, and its joint log probability with the words."""
    words, n_states = log_density.shape
    paths = np.array(list(itertools.product(range(n_states), repeat=words)))
    with np.errstate(divide="ignore"):
        prior = np.log(initial[paths[:, 0]] * transition[paths[:, :-1], paths[:, 1:]].prod(axis=1))
    return paths, prior + log_density[np.arange(words), paths].sum(axis=1)


def held_out_states(train, test, states, floor, hmm):
    """Refit without each sentence. `train` and `test` are (sentence, word, feature)."""
    n_states, decoded = states.max() + 1, []
    for out in range(len(states)):
        rest = np.delete(states, out, axis=0)
        fitted = gaussians(np.delete(train, out, axis=0).reshape(rest.size, -1), rest, n_states, floor)
        scores = density(test[out], *fitted)
        steps = np.zeros((n_states, n_states))
        np.add.at(steps, (rest[:, :-1], rest[:, 1:]), 1)
        steps[~steps.any(axis=1)] = 1
        initial = np.bincount(rest[:, 0], minlength=n_states) / len(rest)
        paths, joint = every_path(scores, initial, steps / steps.sum(axis=1, keepdims=True))
        decoded.append(paths[joint.argmax()] if hmm else scores.argmax(axis=1))
    return np.array(decoded)


def log_evidence(x, states, n_states, floor, prior):
    """log p(words, states) up to a constant, with the parameters integrated out under conjugate priors."""
    steps = np.zeros((n_states + 1, n_states))
    np.add.at(steps, (np.c_[np.full(len(states), -1), states[:, :-1]], states), 1)
    total = gammaln(steps + 1).sum() - gammaln(steps.sum(axis=1) + n_states).sum()
    for state in range(n_states):
        own = x[states.ravel() == state].astype(float)
        n = len(own) + prior
        rate = (prior * x.var(axis=0) + n * floor + (own**2).sum(axis=0) - own.sum(axis=0) ** 2 / n) / 2
        total += np.sum(gammaln(n / 2) - n / 2 * np.log(rate) - np.log(n) / 2)
    return total


def cgp_objective(y, a, c, sparsity):
    y, a = y.astype(float), a.astype(float)
    second = c[0] * np.eye(len(a)) + c[1] * a + c[2] * a @ a
    error = y[:, 2:] - a @ y[:, 1:-1] - second @ y[:, :-2]
    return (error**2).sum(axis=0).mean() + sparsity * np.abs(a).sum()
