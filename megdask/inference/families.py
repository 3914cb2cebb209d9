"""The test of each family of cells against its null."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from megdask.inference.tiles import tiles, within
from megdask.numerics.clusters import Neighbours, cluster_mass, tfce
from megdask.numerics.significance import Enhance, Tile, permutation_test
from megdask.plan.axes import axis, family_dims, neighbour_dims
from megdask.plan.cells import each_cell
from megdask.plan.stages import Arrays, Region, Workspace


@dataclass(frozen=True)
class Inference:
    """What to test and how; see `inference_stages`."""

    sizes: Mapping[str, int]
    neighbours: Neighbours
    permutations: int
    correction: str
    alpha: float
    group_test: str
    expected: xr.Variable | str
    observed: str
    null: str
    prefix: str
    robust: str | None
    group_is_testable: bool = True
    subjects_are_independent: bool = True

    @property
    def enhancers(self) -> dict[str, Enhance]:
        wanted = {
            "cluster": (cluster_mass, neighbour_dims(self.sizes) or self.correction == "cluster"),
            "tfce": (tfce, self.correction == "tfce"),
        }
        return {
            name: partial(enhance, neighbours=self.neighbours)
            for name, (enhance, used) in wanted.items()
            if used
        }

    def complete(self, region: Region) -> dict[str, slice]:
        """The region with a range for every dimension of the score."""
        return {dim: region.get(dim, slice(0, size)) for dim, size in self.sizes.items()}

    def named(self, results: Arrays) -> Arrays:
        return {self.prefix + name: values for name, values in results.items()}

    def significant(self, results: Arrays) -> np.ndarray:
        return results[f"p_{self.correction}"] <= self.alpha


def subject_results(inference: Inference, workspace: Workspace, region: Region) -> Arrays:
    """The test of each subject, or of the concatenated or averaged subjects."""
    region = inference.complete(region)
    scores = workspace.read(inference.observed, region)
    if not inference.permutations:
        chance = np.where(np.isnan(scores), np.nan, _expected(inference, workspace, region))
        return inference.named({"chance": chance.astype(np.float32)})
    read, chunks = partial(workspace.read, inference.null), workspace.chunks(inference.null)
    results = family_tests(inference, region, scores, read, chunks)
    results["significant"] = inference.significant(results)
    if inference.robust:
        results["significant"] &= _folds_above(inference.robust, workspace, region, results["chance"])
    return inference.named(results)


def _expected(inference: Inference, workspace: Workspace, region: Region) -> np.ndarray:
    if isinstance(inference.expected, str):
        return workspace.read(inference.expected, region)
    return inference.expected.set_dims(inference.sizes).transpose(*region).isel(region).values


def family_tests(
    inference: Inference,
    region: Region,
    scores: np.ndarray,
    read: Callable[[Region], np.ndarray],
    chunks: Mapping[str, int],
) -> Arrays:
    """`chance`, the p-values and `cluster_mass` of a region. `read` gives a part of its null."""
    between_maps = tuple(dim for dim in family_dims(region) if not axis(dim).neighbours)

    def pieces(family: Region) -> Iterator[tuple[Tile, np.ndarray]]:
        drawn = {"permutation": slice(0, inference.permutations), **family}
        for tile in tiles(drawn, chunks, (*between_maps, "permutation")):
            yield within(drawn, tile), read(tile)

    results: Arrays = {}
    for family in each_cell(region, (dim for dim in region if not axis(dim).family)):
        cells = within(region, family)
        found = permutation_test(
            scores[cells], partial(pieces, family), inference.permutations, inference.enhancers
        )
        for name, values in found.items():
            if name not in results:
                results[name] = np.empty(scores.shape, values.dtype)
            results[name][cells] = values
    results.pop("tfce", None)
    if "cluster" in results:
        results["cluster_mass"] = results.pop("cluster")
    return results


def _folds_above(folds: str, workspace: Workspace, region: Region, chance: np.ndarray) -> np.ndarray:
    """Whether every subject fold beats chance. Under generalization, at the paired test window."""
    worst = workspace.read(folds, {dim: at for dim, at in region.items() if dim != "test_time"}).min(axis=0)
    if "test_time" not in region:
        return worst > chance
    return (worst > chance.diagonal(axis1=-2, axis2=-1))[..., None]
