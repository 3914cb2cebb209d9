"""RSA the slow and obvious way, with SciPy and rsatoolbox."""

import itertools

import numpy as np
from rsatoolbox.data import Dataset
from rsatoolbox.rdm import calc_rdm, calc_rdm_unbalanced
from rsatoolbox.rdm import compare as toolbox_compare
from scipy import stats
from scipy.spatial.distance import pdist, squareform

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


def unexplained(data, model, others):
    """Both beside the main effects and the curves of the other models, at length 1; and the share left."""
    members = pdist_members(len(squareform(model)))
    curves = [other**power for other in others for power in (1, 2, 3)]
    curves += [shape for other in others for shape in recorded_shapes(other)]
    both = [residuals(values, [*members, *curves]) for values in (data, model)]
    share = 1 - (len(curves) + 1) / (len(model) - len(members))
    return *(left / np.linalg.norm(left) for left in both), share


def recorded_shapes(model):
    """From actual points: those of classical scaling, each with noise along an axis of its own."""
    centring = np.eye(count := len(squareform(model))) - 1 / count
    variances, axes = np.linalg.eigh(-centring @ squareform(model) ** 2 @ centring)
    points = axes * np.sqrt(variances.clip(0) / variances.clip(0).mean())
    noisy = np.hstack([points, np.eye(count)])
    common = pdist(noisy, lambda a, b: 1 / np.linalg.norm(a) / np.linalg.norm(b))
    return pdist(noisy, "cosine"), common, pdist(noisy)


def partial_statistic(data, model, share):
    r, members = data @ model, pdist_members(len(squareform(model)))
    variance = np.sum((members @ (model * (data - r * model))) ** 2) - np.sum((model * data) ** 2)
    excess = max(len(data) * variance + r**2 - 1, 0) * (1 + 24 / len(members))
    return min(r, r * np.sqrt(share / (1 + excess)))


def pdist_members(stimuli):
    """(stimulus, pair): 1 where the pair includes the stimulus."""
    return np.array([pdist(row[:, None]) for row in np.eye(stimuli)])
