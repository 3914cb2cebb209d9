"""Linear discriminant analysis on a stack; `numerics.discriminant` defines it."""

import numpy as np

from megdask.numerics.jit import kernel, part
from megdask.numerics.lane_algebra import add_multiple, dot, factor, row_products, solve
from megdask.numerics.lanes import (
    WIDTH,
    Lanes,
    aligned,
    any_lane,
    as_lanes,
    full,
    maximum,
    minimum,
    sqrt,
    where,
    zeros,
)
from megdask.numerics.stacked.stack import Stack, has_new_members, ones, read_samples

_STIFFEST = 5e3  # the covariance's trace in units of its diagonal part, by which rounding is magnified
_LEAST_VARIANCE = 1e-6  # below it, rounding spoils a class's deviations


@kernel
def fit(
    stack: Stack, members: np.ndarray, labels: np.ndarray, classes: int, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """See `solvers._run`. A penalty is the shrinkage, and NaN is Ledoit-Wolf."""
    train, rows, features = stack.train, stack.rows.shape[1], stack.columns.shape[1]
    outputs, size = classes if classes > 2 else 1, min(train, features)
    decisions = np.empty((len(penalties), rows - train, outputs, len(members), WIDTH), np.float32)
    solved = np.ones(members.shape, np.float32)
    room, root, system = aligned(rows, features), zeros(train, features), zeros(size, size)
    samples, belongs = as_lanes(room), zeros(classes, train)
    for batch in range(len(members)):
        if has_new_members(members, batch):
            read_samples(stack, members[batch], room)
        for code in range(classes):
            for i in range(train):
                belongs[code, i] = as_lanes(labels)[i, batch] == code
        means, variances, sound = _class_moments(samples[:train], belongs)
        for step in range(len(penalties)):
            shrinkage = as_lanes(penalties)[step, batch]
            weight, scale = _covariance(samples, belongs, means, variances, shrinkage, root, system)
            sound *= _factor_covariance(samples, belongs, means, weight, scale, root, system)
            for output in range(outputs):
                found = as_lanes(decisions)[step, :, output, batch]
                _decide(samples[train:], means, output, scale, root, system, found)
        as_lanes(solved)[batch] = sound
    return decisions, solved


@part
def _class_moments(samples: Lanes, belongs: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """(class, feature) means and variances, and the lanes that have every class, clear of rounding."""
    classes, features, sound = len(belongs), samples.shape[1], full(1)
    means, variances = zeros(classes, features), zeros(classes, features)
    for code in range(classes):
        count, mean, variance = dot(belongs[code], belongs[code]), means[code], variances[code]
        for i in range(len(samples)):
            if any_lane(belongs[code, i]):
                add_multiple(mean, belongs[code, i] / count, samples[i])
        for i in range(len(samples)):
            share = belongs[code, i] / count
            if any_lane(share):
                for j in range(features):
                    variance[j] += share * (samples[i, j] - mean[j]) * (samples[i, j] - mean[j])
        sound *= count > 0
        for j in range(features):
            sound *= (variance[j] == 0) + (variance[j] > _LEAST_VARIANCE)
    return means, variances, sound


@part
def _residuals(samples: Lanes, belongs: Lanes, means: Lanes, scales: Lanes, out: Lanes) -> None:
    """Each training sample less its class's mean, times its class's (class, feature) `scales`."""
    for i in range(len(out)):
        for code in range(len(belongs)):
            member = belongs[code, i]
            if any_lane(member):
                for j in range(out.shape[1]):
                    out[i, j] = where(member, (samples[i, j] - means[code, j]) * scales[code, j], out[i, j])


@part
def _covariance(
    samples: Lanes,
    belongs: Lanes,
    means: Lanes,
    variances: Lanes,
    shrinkage: Lanes,
    z: Lanes,
    products: Lanes,
) -> tuple[Lanes, Lanes]:
    """Each class's weight in the covariance, and the inverse root of its diagonal part."""
    (classes, features), fixed = means.shape, shrinkage >= 0
    weight, diagonal = zeros(1, classes)[0], zeros(1, features)[0]
    estimates = (
        _ledoit_wolf(samples, belongs, means, variances, z, products) if any_lane(1 - fixed) else weight
    )
    for code in range(classes):
        variance, total, varying = variances[code], full(0), full(0)
        for j in range(features):
            total, varying = total + variance[j], varying + (variance[j] > 0)
        amount = where(fixed, shrinkage, estimates[code])
        for j in range(features):
            target = where(fixed, total, where(variance[j] > 0, variance[j], 1) * varying)
            diagonal[j] += amount * target * (1 / (classes * features))
        weight[code] = (1 - amount) / (classes * dot(belongs[code], belongs[code]))
    for j in range(features):
        diagonal[j] = 1 / sqrt(diagonal[j])
    return weight, diagonal


@part
def _ledoit_wolf(
    samples: Lanes, belongs: Lanes, means: Lanes, variances: Lanes, z: Lanes, products: Lanes
) -> Lanes:
    """Each class's shrinkage. `z` and `products` are room to work in."""
    (train, features), classes = z.shape, len(belongs)
    scales, amounts = zeros(classes, features), zeros(1, classes)[0]
    for code in range(classes):
        for j in range(features):
            scales[code, j] = where(variances[code, j] > 0, 1 / sqrt(variances[code, j]), 0)
    _residuals(samples, belongs, means, scales, z)
    lengths, wide = zeros(1, train)[0], train <= features
    for i in range(train):
        lengths[i] = dot(z[i], z[i])
    if wide:
        row_products(z, ones(features), products)
    for code in range(classes):
        member, fourth, frobenius = belongs[code], full(0), full(0)
        if not wide:
            row_products(z.T, member, products)
        for i in range(len(products)):
            for j in range(i + 1):
                both = member[i] * member[j] if wide else full(1)
                frobenius += (1 + (j < i)) * both * products[i, j] * products[i, j]
        for i in range(train):
            fourth += member[i] * lengths[i] * lengths[i]
        count = dot(member, member)
        frobenius, trace = frobenius / (count * count), dot(member, lengths) / count
        noise, distance = (fourth / count - frobenius) / count, frobenius - trace * trace / features
        amounts[code] = where((distance > 0) * (count > 2), minimum(maximum(noise / distance, 0), 1), 0)
    return amounts


@part
def _factor_covariance(
    samples: Lanes, belongs: Lanes, means: Lanes, weight: Lanes, scale: Lanes, root: Lanes, system: Lanes
) -> Lanes:
    """In units of `scale` it is 1 + root' root. Factor that or 1 + root root', and give the sound lanes."""
    (train, features), scales, trace = root.shape, zeros(*means.shape), full(0)
    for code in range(len(means)):
        add_multiple(scales[code], sqrt(weight[code]), scale)
    _residuals(samples, belongs, means, scales, root)
    if train <= features:
        row_products(root, ones(features), system)
    else:
        row_products(root.T, ones(train), system)
    for j in range(len(system)):
        trace += system[j, j]
        system[j, j] += 1
    factor(system)
    return trace <= _STIFFEST


@part
def _decide(
    test: Lanes, means: Lanes, output: int, scale: Lanes, root: Lanes, lower: Lanes, out: Lanes
) -> None:
    (train, features), classes = root.shape, len(means)
    weights, middle = zeros(2, features)
    for j in range(features):
        weights[j] = (means[1, j] - means[0, j] if classes == 2 else means[output, j]) * scale[j]
        middle[j] = (means[1, j] + means[0, j] if classes == 2 else means[output, j]) * 0.5
    if train <= features:
        _solve_wide(root, lower, weights)
    else:
        solve(lower, weights)
    for j in range(features):
        weights[j] *= scale[j]
    offset = dot(middle, weights) + (np.log(classes) if classes > 2 else 0.0)
    for i in range(len(test)):
        out[i] = dot(test[i], weights) - offset


@part
def _solve_wide(root: Lanes, lower: Lanes, x: Lanes) -> None:
    """Turn `x` into inverse(1 + root' root) x, which by Woodbury's identity is x - root' duals.

    That difference cancels digits, which a second turn restores: at the solution, root x equals the duals.
    """
    duals, further = zeros(2, len(root))
    for _ in range(2):
        for i in range(len(root)):
            further[i] = dot(root[i], x) - duals[i]
        solve(lower, further)
        for i in range(len(root)):
            duals[i] += further[i]
            add_multiple(x, 0 - further[i], root[i])
