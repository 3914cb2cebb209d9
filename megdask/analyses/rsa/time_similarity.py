"""The stage that compares each window's RDM with every other's."""

from collections.abc import Mapping
from functools import partial

from megdask.analyses.rsa.comparison import RANKING_SECONDS, Arrays, Comparison
from megdask.analyses.rsa.source import RdmReader, have_rdms
from megdask.plan.axes import separate_dims
from megdask.plan.cells import CellByCell
from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace


def time_stage(comparison: Comparison, reader: RdmReader) -> Stage:
    writes = {
        "time_similarity": Variable(
            (*reader.dims, "test_time"), "Correlation between the RDMs of two windows."
        )
    }
    compute = CellByCell(
        partial(_compare_times, comparison, reader), separate_dims(reader.dims), writes, reader.sizes
    )
    return reader.stage("compare times", writes, compute, partial(_cost, comparison))


def _compare_times(
    comparison: Comparison, reader: RdmReader, workspace: Workspace, cell: Region
) -> Arrays | None:
    first, second = (
        reader.load(workspace, {**cell, "time": cell[dim]}).reshape(-1, reader.sizes["pair"])
        for dim in ("time", "test_time")
    )
    return {"time_similarity": comparison.correlations(first, second).T} if have_rdms(first).all() else None


def _cost(comparison: Comparison, block: Mapping[str, int], rdms: int) -> Cost:
    cells, windows = rdms / block["time"], block["time"] + block["test_time"]
    products = block["time"] * block["test_time"]
    seconds = cells * block["pair"] * (RANKING_SECONDS * windows + comparison.product_seconds * products)
    return Cost(seconds, 40 * windows * block["pair"] + 16 * cells * products)
