"""A paired cluster test of generalization matrices, against MNE's."""

import mne
import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import megdask as md
from benchmarks.harness import Row, measured, peak_gib, ratio, timed

WINDOWS, FLIPS, PEER_FLIPS = 100, 10_000, 1000


def sides(subjects):
    """Simulated scores, smooth over both times, with a patch in which the first side is higher."""
    noise = np.random.default_rng(0).normal(size=(2, subjects, WINDOWS, WINDOWS))
    scores = 0.5 + 0.3 * gaussian_filter(noise, (0, 0, 2, 2))
    scores[0, :, 30:50, 30:50] += 0.04
    times = np.arange(WINDOWS) / 100
    return [
        xr.DataArray(side, {"time": times, "test_time": times}, ("subject", "time", "test_time"))
        for side in scores
    ]


def contrast(subjects):
    return md.contrast(*sides(subjects), permutations=FLIPS)


def peer(differences, flips):
    return mne.stats.permutation_cluster_1samp_test(differences, n_permutations=flips, verbose="error")


def disagreement(differences, found):
    """Of t and the masses, over their range; and of p, on as few subjects as let both take every flip."""
    t, clusters, _, _ = peer(differences, 2)
    masses = np.zeros_like(t)
    for cells in clusters:
        masses[cells] = t[cells].sum()
    _, clusters, p_values, _ = peer(differences[:10], FLIPS)
    exact = md.contrast(*(side[:10] for side in sides(len(differences)))).p_cluster.values
    errors = [abs(exact[cells] - p).max() for cells, p in zip(clusters, p_values, strict=True)]
    errors += [abs(found.t.values - t).max() / np.ptp(t)]
    return max(*errors, abs(found.cluster_mass.values - masses).max() / np.ptp(masses))


def rows():
    a, b = sides(30)
    differences = (a - b).values
    ours, found = measured(lambda: md.contrast(a, b, permutations=FLIPS))
    peer(differences, 2)  # MNE compiles kernels too
    seconds, _ = timed(lambda: peer(differences, PEER_FLIPS))
    name = f"contrast: 30 subjects, 100 x 100 cells, {FLIPS:,} flips (MNE timed on {PEER_FLIPS:,})"
    error = disagreement(differences, found)
    yield ratio(name, seconds * FLIPS / PEER_FLIPS, ours, must=10, goal=50, error=error)
    yield Row("contrast of 100 subjects: memory", peak_gib(contrast, 100), "GiB", must=2, at_most=True)
