"""What the tasks of the statistics compute, one family at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import xarray as xr

from megdask.inference.tiles import tiles
from megdask.numerics.clusters import cluster_mass, tfce
from megdask.numerics.group import prevalence, signed_ranks, subject_mean
from megdask.numerics.significance import Enhance, Tile, permutation_test
from megdask.plan.stages import Region, Workspace

NEIGHBOURS = ("time", "test_time")
FAMILY = ("roi", "pair", "n_states", *NEIGHBOURS)

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Inference:
    """What to test and how; see `inference_stages`."""

    sizes: Mapping[str, int]
    permutations: int
    correction: str
    alpha: float
    nominal: xr.Variable
    observed: str
    null: str
    prefix: str
    robust: str | None
    diagonal: tuple[int, ...]

    @property
    def enhancers(self) -> dict[str, Enhance]:
        clusters = "time" in self.sizes or self.correction == "cluster"
        chosen = {"p_cluster": cluster_mass} if clusters else {}
        return chosen | ({"p_tfce": tfce} if self.correction == "tfce" else {})

    def complete(self, region: Region) -> dict[str, slice]:
        """The region with a range for every dimension of the score."""
        return {dim: region.get(dim, slice(0, size)) for dim, size in self.sizes.items()}

    def named(self, results: Arrays) -> Arrays:
        return {self.prefix + name: values for name, values in results.items()}


def own_results(inference: Inference, workspace: Workspace, region: Region) -> Arrays:
    """The test of each subject, or of the concatenated or averaged subjects."""
    region = inference.complete(region)
    scores = workspace.read(inference.observed, region)
    if not inference.permutations:
        nominal = inference.nominal.set_dims(inference.sizes).transpose(*region).isel(region).values
        return inference.named({"chance": np.where(np.isnan(scores), np.nan, nominal).astype(np.float32)})
    read, chunks = partial(workspace.read, inference.null), workspace.chunks(inference.null)
    results = _test(inference, region, scores, read, chunks)
    if inference.robust:
        results["significant"] &= _folds_above(inference, workspace, region, results["chance"])
    return inference.named(results)


def group_results(inference: Inference, workspace: Workspace, region: Region) -> Arrays:
    """The mean over subjects and its test, the signed-rank test and the prevalence."""
    everyone = inference.complete(region)
    axis = list(everyone).index("subject")

    def by_subject(variable: str) -> np.ndarray:
        return np.moveaxis(workspace.read(variable, everyone), axis, 0)

    scores = by_subject(inference.observed)
    results = {"score": subject_mean(scores).astype(np.float32)}
    if not inference.permutations:
        return inference.named({"group_score": results["score"]})
    region = {dim: part for dim, part in everyone.items() if dim != "subject"}
    read = partial(_mean_null, inference, workspace, region, ~np.isnan(scores))
    results |= _test(inference, region, results["score"], read, workspace.chunks(inference.null))
    results = {f"group_{name}": values for name, values in results.items()}
    chance, p = by_subject(f"{inference.prefix}chance"), by_subject(f"{inference.prefix}p")
    results["wilcoxon_p"] = _wilcoxon(inference, workspace, region, scores, chance)
    results["prevalence"] = prevalence(p, inference.alpha).astype(np.float32)
    return inference.named(results)


def _test(
    inference: Inference,
    region: Region,
    scores: np.ndarray,
    read: Callable[[Region], np.ndarray],
    chunks: Mapping[str, int],
) -> Arrays:
    # New axes make every map two-dimensional.
    maps = (..., *[None] * sum(dim not in region for dim in NEIGHBOURS))

    def pieces(family: Region) -> Iterator[tuple[Tile, np.ndarray]]:
        drawn = {"permutation": slice(0, inference.permutations), **family}
        for tile in tiles(drawn, chunks, ("roi", "pair", "n_states", "permutation")):
            yield _within(drawn, tile), read(tile)[maps]

    results: Arrays = {}
    for family in _families(region):
        cells = _within(region, family)
        found = permutation_test(
            scores[cells][maps], partial(pieces, family), inference.permutations, inference.enhancers
        )
        for name, values in found.items():
            if name not in results:
                results[name] = np.empty(scores.shape, values.dtype)
            results[name][cells][maps] = values
    return results | {"significant": results[f"p_{inference.correction}"] <= inference.alpha}


def _families(region: Region) -> Iterator[dict[str, slice]]:
    choices = [[part] if dim in FAMILY else _singly(part) for dim, part in region.items()]
    return (dict(zip(region, parts, strict=True)) for parts in product(*choices))


def _singly(part: slice) -> list[slice]:
    return [slice(index, index + 1) for index in range(part.start, part.stop)]


def _within(outer: Region, inner: Region) -> Tile:
    """Where `inner` lies in an array that holds `outer`."""
    return tuple(slice(inner[dim].start - at.start, inner[dim].stop - at.start) for dim, at in outer.items())


def _mean_null(
    inference: Inference, workspace: Workspace, region: Region, present: np.ndarray, tile: Region
) -> np.ndarray:
    """Each permutation's mean over the subjects who have an observed score, read subject by subject."""
    present = present[:, *_within(region, tile)]
    total = np.zeros([part.stop - part.start for part in tile.values()])
    for subject, has in zip(_singly(slice(0, len(present))), present, strict=True):
        null = workspace.read(inference.null, {**tile, "subject": subject}).reshape(total.shape)
        total += null if has.all() else np.where(has, null, 0)
    total /= np.where(present.any(axis=0), present.sum(axis=0), np.nan)
    return total.astype(np.float32)


def _wilcoxon(
    inference: Inference, workspace: Workspace, region: Region, scores: np.ndarray, chance: np.ndarray
) -> np.ndarray:
    """Rank the subjects' distances from chance, in the observed labelling and in each permutation alike."""
    count = inference.permutations
    centre = (chance.astype(np.float64) * count + scores) / (count + 1)
    observed = signed_ranks(scores[None], centre)[0]
    reached = np.ones(observed.shape, np.int64)
    drawn = {"permutation": slice(0, count), **inference.complete(region)}
    for tile in tiles(drawn, workspace.chunks(inference.null), (*region, "permutation")):
        cells = _within(region, tile)
        null = np.moveaxis(workspace.read(inference.null, tile), list(drawn).index("subject"), 1)
        reached[cells] += (signed_ranks(null, centre[:, *cells]) >= observed[cells]).sum(axis=0)
    present = ~np.isnan(scores)
    tested = present.any(axis=0) & ~np.isnan(centre).any(axis=0, where=present)
    return np.where(tested, reached / (count + 1), np.nan)


def _folds_above(
    inference: Inference, workspace: Workspace, region: Region, chance: np.ndarray
) -> np.ndarray:
    """Whether every subject fold beats chance; under generalization, at each training time."""
    assert inference.robust
    folds = workspace.read(inference.robust, {dim: at for dim, at in region.items() if dim != "test_time"})
    if "test_time" in region:
        folds, chance = folds[..., None], chance[..., range(chance.shape[-2]), inference.diagonal, None]
    return folds.min(axis=0) > chance
