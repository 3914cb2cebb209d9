"""What the subjects show together."""

from functools import partial

import numpy as np

from megdask.inference.families import Inference, family_tests
from megdask.inference.tiles import tiles, within
from megdask.numerics.group import consistency, prevalence, signed_ranks, subject_mean
from megdask.numerics.significance import Z_TIE
from megdask.plan.stages import Arrays, Region, Workspace, lengths_of

FEWEST_TO_AGREE = 4
"""With fewer subjects, even the most consistent effect could not be told from chance."""


def group_results(inference: Inference, workspace: Workspace, region: Region) -> Arrays:
    """The mean over subjects and its test, the tests of their agreement, and the prevalence."""
    everyone = inference.complete(region)

    def by_subject(variable: str) -> np.ndarray:
        return np.moveaxis(workspace.read(variable, everyone), list(everyone).index("subject"), 0)

    scores = by_subject(inference.observed)
    mean = subject_mean(scores).astype(np.float32)
    if not inference.permutations:
        return inference.named({"group_score": mean})
    region = {dim: part for dim, part in everyone.items() if dim != "subject"}
    read = partial(_mean_null, inference, workspace, region, ~np.isnan(scores))
    tests = family_tests(inference, region, mean, read, workspace.chunks(inference.null))
    agreement = _agreement(inference, workspace, region, scores, by_subject(f"{inference.prefix}chance"))
    if inference.group_test == "consistent":
        tests |= _no_smaller_than(agreement["consistency_p"], tests)
    if not inference.group_is_testable:
        tests, agreement = _without_p(tests), _without_p(agreement)
    tests |= {"score": mean, "significant": inference.significant(tests)}
    share = prevalence(by_subject(f"{inference.prefix}p"), inference.alpha).astype(np.float32)
    share = share if inference.subjects_are_independent else np.full_like(share, np.nan)
    results = {f"group_{name}": values for name, values in tests.items()}
    return inference.named(results | agreement | {"prevalence": share})


def _without_p(tests: Arrays) -> Arrays:
    return {name: values * np.nan if "p" in name.split("_") else values for name, values in tests.items()}


def _no_smaller_than(floor: np.ndarray, tests: Arrays) -> Arrays:
    """The p-values, each raised to the floor where there is one."""
    p_values = {name: p for name, p in tests.items() if name == "p" or name.startswith("p_")}
    return {name: np.where(floor > p, floor, p) for name, p in p_values.items()}


def _mean_null(
    inference: Inference, workspace: Workspace, region: Region, present: np.ndarray, tile: Region
) -> np.ndarray:
    """Each permutation's mean over the subjects who have an observed score, read subject by subject."""
    present = present[:, *within(region, tile)]
    total = np.zeros(list(lengths_of(tile).values()))
    for subject, has_score in enumerate(present):
        null = workspace.read(inference.null, {**tile, "subject": slice(subject, subject + 1)})
        null = null.reshape(total.shape)
        total += null if has_score.all() else np.where(has_score, null, 0)
    total /= np.where(present.any(axis=0), present.sum(axis=0), np.nan)
    return total.astype(np.float32)


def _agreement(
    inference: Inference, workspace: Workspace, region: Region, scores: np.ndarray, chance: np.ndarray
) -> Arrays:
    """The p of the subjects' signed ranks and of their t, taken alike of each permutation."""
    count = inference.permutations
    centre = (chance.astype(np.float64) * count + scores) / (count + 1)
    statistics = {"wilcoxon_p": (signed_ranks, 1), "consistency_p": (consistency, FEWEST_TO_AGREE)}
    bars = {name: statistic(scores[None], centre)[0] - Z_TIE for name, (statistic, _) in statistics.items()}
    reached = {name: np.ones(scores.shape[1:], np.int64) for name in statistics}
    drawn = {"permutation": slice(0, count), **inference.complete(region)}
    for tile in tiles(drawn, workspace.chunks(inference.null), (*region, "permutation")):
        cells = within(region, tile)
        null = np.moveaxis(workspace.read(inference.null, tile), list(drawn).index("subject"), 1)
        null = np.ascontiguousarray(null)
        for name, (statistic, _) in statistics.items():
            reached[name][cells] += (statistic(null, centre[:, *cells]) >= bars[name][cells]).sum(axis=0)
    present = ~np.isnan(scores)
    whole_null = ~np.isnan(centre).any(axis=0, where=present)
    return {
        name: np.where(whole_null & (present.sum(axis=0) >= fewest), reached[name] / (count + 1), np.nan)
        for name, (_, fewest) in statistics.items()
    }
