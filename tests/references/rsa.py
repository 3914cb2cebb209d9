"""RSA the slow and obvious way, with SciPy and rsatoolbox."""

import itertools

import numpy as np
from rsatoolbox.data import Dataset
from rsatoolbox.rdm import calc_rdm, calc_rdm_unbalanced
from rsatoolbox.rdm import compare as toolbox_compare
from scipy import stats
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import pdist, squareform
from sklearn.covariance import ledoit_wolf

TOOLBOX_NAMES = {
    "spearman": "spearman",
    "pearson": "corr",
    "kendall": "kendall",
    "tau_a": "tau-a",
    "rho_a": "rho-a",
}


def similarity(first, second, method="spearman"):
    if method in ("tau_a", "rho_a"):
        return toolbox_compare(first, second, TOOLBOX_NAMES[method]).item()
    function = {"spearman": stats.spearmanr, "pearson": stats.pearsonr, "kendall": stats.kendalltau}[method]
    return function(first, second).statistic


def repetition_of(stimuli):
    codes = np.unique(stimuli, return_inverse=True)[1]
    return np.tril(codes[:, None] == codes, -1).sum(1)


def scale_by_type(data, types):
    """`data` is (trial, channel, time)."""
    data, types = data.astype(float), np.asarray(types)
    variances = data.var(axis=(0, 2))
    return data / np.sqrt([variances[types == kind].mean() for kind in types])[:, None]


def whitened(data, stimuli, chosen):
    """(trial, channel, time) -> some features, free of their noise correlation: channels, or an operator."""
    data = data.astype(float)
    operator = np.eye(data.shape[1])[chosen] if np.ndim(chosen) == 1 else chosen
    noise = np.hstack(
        [trial - data[stimuli == name].mean(0) for trial, name in zip(data, stimuli, strict=True)]
    ).T
    spreads, freedom = noise.std(0), 1 - len(set(stimuli)) / len(stimuli)
    covariance = ledoit_wolf(noise / spreads, assume_centered=True)[0] * np.outer(spreads, spreads) / freedom
    operator = operator / np.sqrt(np.diag(operator @ covariance @ operator.T))[:, None]
    return fractional_matrix_power(operator @ covariance @ operator.T, -0.5) @ operator @ data


def rdm(trials, stimuli, distance, folds=None):
    """Of (trial, feature), with the stimuli in sorted order."""
    names, codes = np.unique(stimuli, return_inverse=True)
    if distance != "crossnobis":
        return pdist([trials[stimuli == name].mean(0) for name in names], distance)
    folds, order = repetition_of(stimuli) if folds is None else folds, np.argsort(codes, kind="stable")
    dataset = Dataset(
        trials[order].astype(float), obs_descriptors={"code": codes[order], "fold": folds[order]}
    )
    calculate = calc_rdm_unbalanced if np.ptp(np.bincount(codes)) else calc_rdm
    return calculate(dataset, "crossnobis", "code", cv_descriptor="fold").get_vectors()[0]


def splits(repetitions):
    """Each split's first half, once."""
    halves = itertools.combinations(range(repetitions), repetitions // 2)
    return [half for half in halves if repetitions % 2 or 0 in half]


def ceiling(subjects, distance, method, model, chosen):
    """Lower bound, upper bound and `score_half` of subjects (trials, stimuli), over the chosen splits."""
    whole, found = np.mean([rdm(*subject, distance) for subject in subjects], axis=0), []
    for half in chosen:
        first, second = (
            np.mean([half_rdm(*s, distance, half, side) for s in subjects], 0) for side in (0, 1)
        )
        against = [
            np.mean([similarity(h, other, method) for h in (first, second)]) for other in (whole, model)
        ]
        found.append([similarity(first, second, method), *against])
    return np.mean(found, axis=0)


def half_rdm(trials, stimuli, distance, half, side):
    folds = repetition_of(stimuli)
    kept = np.isin(folds, half) == side
    return rdm(trials[kept], stimuli[kept], distance, folds[kept])


def permuted(model, order):
    return squareform(squareform(model)[np.ix_(order, order)])


def residuals(values, regressors):
    design = np.column_stack([np.ones(len(values)), *regressors])
    return values - design @ np.linalg.lstsq(design, values)[0]


def partial(data, model, others, method):
    rank = stats.rankdata if method == "spearman" else np.asarray
    others = [rank(other) for other in others]
    return stats.pearsonr(residuals(rank(data), others), residuals(rank(model), others)).statistic


def partial_test(data, model, others):
    """The whitened residuals of squared distances and of the model, at length 1, and their statistic.

    With explicit regressors in place of the normal equations, and actual points for the other models.
    """
    members = pdist_members(stimuli := len(squareform(model)))
    centring = np.eye(stimuli) - 1 / stimuli
    curves = [other**power for other in others for power in (1, 2, 3)]
    curves += [pdist(points_of(other), "sqeuclidean") for other in others]
    design = np.array([products_of(term / np.linalg.norm(term)) for term in (*members, *curves)])
    both = np.array([products_of(data / np.linalg.norm(data)), products_of(model)])
    left = [products_of(residuals(data / np.linalg.norm(data), [*members, *curves]))]
    for _ in range(3):
        variances, axes = np.linalg.eigh(both[0] - left[0])
        variances = variances.clip(0) + max(np.median(abs(np.linalg.eigvalsh(left[0]))), -variances[0])
        root = centring @ axes / np.sqrt(variances) @ axes.T
        white_design, white = (
            (root @ squares @ root).reshape(len(squares), -1) for squares in (design, both)
        )
        left = both - np.tensordot(np.linalg.lstsq(white_design.T, white.T, 1e-9)[0].T, design, 1)
    white = root @ left @ root
    errors, weights = (square / np.linalg.norm(square) for square in axes.T @ white @ axes)
    errors, weights = (errors - np.sum(errors * weights) * weights) ** 2, weights**2
    ratio = max(np.sum(errors * weights), weights.sum(1) @ errors @ weights.sum(1)) * (stimuli - 1) ** 2
    share = 1 - (np.linalg.matrix_rank(curves) + 3) / (len(model) - stimuli)
    pairs = [residuals(squareform(square, checks=False), members) for square in white]
    r = stats.pearsonr(*pairs).statistic
    t = r / np.sqrt(1 - r**2) * np.sqrt(share / 1.25 / max(ratio, 1))
    return *(side / np.linalg.norm(side) for side in pairs), min(r, t / np.hypot(1, t))


def products_of(squared):
    centring = np.eye(count := len(squareform(squared))) - 1 / count
    return -centring @ squareform(squared) @ centring / 2


def points_of(rdm):
    """Classical scaling, to a root-mean-square radius of 1."""
    variances, axes = np.linalg.eigh(products_of(np.asarray(rdm) ** 2))
    kept = variances > 1e-9
    return axes[:, kept] * np.sqrt(len(axes) * variances[kept] / variances[kept].sum())


def pdist_members(stimuli):
    """(stimulus, pair): 1 where the pair includes the stimulus."""
    return np.array([pdist(row[:, None]) for row in np.eye(stimuli)])
