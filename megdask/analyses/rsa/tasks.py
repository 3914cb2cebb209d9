"""What the tasks of an RSA compute."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from megdask.numerics.resampling import shuffles
from megdask.numerics.rsa.ceilings import split_half_ceiling, subject_ceiling
from megdask.numerics.rsa.compare import compare, encode, similarity
from megdask.numerics.rsa.mantel import mantel_null
from megdask.numerics.rsa.partial import partial_correlations, partial_null, partial_statistics
from megdask.plan.stages import Cost, Region, Workspace

Arrays = dict[str, np.ndarray]


class Source(Protocol):
    """Where the subjects' RDMs come from; see `Recordings`."""

    @property
    def halves(self) -> int: ...

    @property
    def cost(self) -> Cost: ...

    def rdms(
        self, workspace: Workspace, roi: int, windows: slice
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]: ...


@dataclass(frozen=True)
class Comparison:
    """`cells` has each stimulus's group for `permute_within`, and `contrasts` pairs of model numbers."""

    models: np.ndarray
    method: str
    average: bool
    partial: bool
    ceiling: bool
    contrasts: np.ndarray
    cells: np.ndarray
    seed: int

    @property
    def compared(self) -> str:
        """The variable that the models are compared with."""
        return "mean_rdm" if self.average else "rdm"


def fit(how: Comparison, source: Source, workspace: Workspace, region: Region) -> Arrays:
    """The RDMs, scores and ceilings of some windows and ROIs."""
    rois = region.get("roi", slice(0, 1))
    parts = [
        _fit_roi(how, source.rdms(workspace, roi, region["time"])) for roi in range(rois.start, rois.stop)
    ]
    if "roi" not in region:
        return parts[0]
    return {name: np.stack([part[name] for part in parts], -3 if "rdm" in name else -2) for name in parts[0]}


def _fit_roi(how: Comparison, windows: Iterator[tuple[np.ndarray, np.ndarray]]) -> Arrays:
    encoded, kept = encode(how.models, how.method), []
    ceilings: list[tuple] = []
    for rdms, halves in windows:
        kept.append(rdms)
        if how.ceiling and how.average:
            ceilings.append(split_half_ceiling(halves, rdms.mean(0), encoded, how.method))
        elif how.ceiling:
            ceilings.append(subject_ceiling(rdms, how.method))
    names = ("ceiling_lower", "ceiling_upper", "score_half")
    results = {
        name: np.stack(values, -1) for name, values in zip(names, zip(*ceilings, strict=True), strict=False)
    }
    results["rdm"] = np.stack(kept, 1)
    results["mean_rdm"] = results["rdm"].mean(0)
    results |= _scores(how, results[how.compared])
    if len(how.contrasts):
        scores = _correlations(results["rdm"], how.models, how.method)
        results["subject_difference"] = scores[how.contrasts[:, 0]] - scores[how.contrasts[:, 1]]
        results["difference"] = results["subject_difference"].mean(1)
    return results


def _correlations(rdms: np.ndarray, models: np.ndarray, method: str) -> np.ndarray:
    return compare(_rows(rdms), models, method).T.reshape(-1, *rdms.shape[:-1])


def _scores(how: Comparison, rdms: np.ndarray) -> Arrays:
    models = how.models
    if not how.partial:
        return {"score": _correlations(rdms, models, how.method)}
    shape = (len(models), *rdms.shape[:-1])
    return {
        "score": partial_correlations(_rows(rdms), models, how.method).reshape(shape),
        "partial_statistic": partial_statistics(_rows(rdms), models).reshape(shape),
    }


def _rows(rdms: np.ndarray) -> np.ndarray:
    return rdms.reshape(-1, rdms.shape[-1])


def permute(how: Comparison, workspace: Workspace, region: Region) -> Arrays:
    """The Mantel null. One permutation serves all models, subjects, ROIs and windows."""
    rdms, models = workspace.read(how.compared, region), how.models
    orders = shuffles(
        how.cells, (how.seed, 3), range(region["permutation"].start, region["permutation"].stop)
    )
    if how.partial:
        null = partial_null(_rows(rdms), models, orders)
    else:
        null = mantel_null(_rows(rdms), models, orders, how.method)
    return {"null": null.reshape(len(orders), len(models), *rdms.shape[:-1])}


def with_mean_score(test: Callable, workspace: Workspace, region: Region) -> Arrays:
    """The group's partial test, with `group_score` the mean of `score` and not of what is tested."""
    return {**test(workspace, region), "group_score": workspace.read("score", region).mean(1)}


def flip_signs(seed: int, workspace: Workspace, region: Region) -> Arrays:
    """The null of equally good models: each subject's difference is as likely to have the other sign."""
    differences, drawn = workspace.read("subject_difference", region).astype(float), region["permutation"]
    subjects = differences.shape[1]
    stream = np.random.Generator(np.random.PCG64((seed, 4)).advance(drawn.start * subjects))
    signs = np.where(stream.random((drawn.stop - drawn.start, subjects)) < 0.5, -1, 1)
    return {"difference_null": np.tensordot(signs, differences, (1, 1)) / subjects}


def compare_times(how: Comparison, workspace: Workspace, region: Region) -> Arrays:
    """Each window's RDM against every other's."""
    first = encode(workspace.read(how.compared, region), how.method)
    second = encode(workspace.read(how.compared, {**region, "time": region["test_time"]}), how.method)
    alike = similarity(
        first.reshape(-1, *first.shape[-2:]), second.reshape(-1, *second.shape[-2:]), how.method
    )
    return {"time_similarity": alike.reshape(*first.shape[:-1], -1)}
