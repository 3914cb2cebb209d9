"""A result's clusters as a table: their span, mass and p are what a paper cites."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from megdask.errors import InputError
from megdask.inference.neighbours import find_neighbours
from megdask.numerics.clusters import THRESHOLD, Neighbours, cluster_numbers
from megdask.plan.axes import axis, neighbour_dims
from megdask.results.curves import OneOrNamed, score_views
from megdask.results.reading import Results
from megdask.results.subjects import DROPPED
from megdask.results.summary import Row, as_frame, each_map
from megdask.results.sweeps import spec_of

FIGURES = ("extent", "mass", "p", "significant")


def clusters(result: OneOrNamed, group: bool = True) -> pd.DataFrame:
    """Tabulate the clusters of a permutation test or a contrast, significant or not.

    Parameters
    ----------
    result : xarray.Dataset, or mapping of name to xarray.Dataset
        The result of any analysis, swept or not. Of a selection of times or places, the part of each
        cluster that lies in it is given, with the p of the whole.
    group : bool
        Where there are several subjects, tabulate the clusters of their mean in place of each one's.

    Returns
    -------
    pandas.DataFrame
        A row per cluster, the heaviest of each map first, with the labels of `peaks`. `start` and `stop` are
        its first and last window centre; `test_time_start`, `frequency_stop` and so on bound it along other
        dimensions; and `centre` or `channel` lists its places. Then come its `extent` in cells, its `mass`,
        its family-wise `p`, and whether it is `significant`.

    Examples
    --------
    >>> import megdask as md
    >>> effect = {"column": "voice", "times": [0.2, 0.4], "strength": 2}
    >>> study = md.simulate("study.zarr", subjects=1, sensors=12, sfreq=10, times=[0, 1], effects=[effect])
    >>> table = md.clusters(md.decode(study, target="voice", permutations=99, correction="cluster"))
    >>> table.loc[0, ["start", "stop", "p"]].astype(float).tolist()
    [0.2, 0.4, 0.01]
    """
    views = list(score_views(result, group))
    if not any("p_cluster" in view for _, view in views):
        raise InputError(_why_untested(views[0][1]))
    return _table(views)


def cited_clusters(part: xr.Dataset, group: bool = True) -> list[tuple[Row, Row]]:
    """The labels and figures of the significant clusters, or else the heaviest, if clusters were the test."""
    if spec_of(part).get("correction") != "cluster":
        return []
    found = [pair for _, view in score_views(part, group) for pair in _clusters(view)]
    found.sort(key=lambda pair: (pair[1]["p"], -abs(pair[1]["mass"])))
    return [pair for pair in found if pair[1]["significant"]] or found[:1]


def unneeded_nulls(results: Results, name: str) -> tuple[str, ...]:
    """The nulls that a table of this analysis need not read: all, where the clusters' masses are stored."""
    lacks_masses = any(
        (group / "p_cluster").exists() and not (group / "cluster_mass").exists()
        for group in results.groups(name)
    )
    return () if lacks_masses else ("null", "difference_null", "regression_null", "unique_null")


def _why_untested(view: xr.Dataset) -> str:
    if any("p_cluster" in name for name in view.attrs.get(DROPPED, ())):
        return (
            "The group's clusters were tested on all subjects, and only some are selected. Test these with "
            "md.retest(result, subjects=[...]), or list each one's clusters with group=False."
        )
    return "This result has no cluster test. It needs 'permutations', and windows or 'correction: cluster'."


def _table(views: Sequence[tuple[dict, xr.Dataset]]) -> pd.DataFrame:
    found = [(outer | labels, figures) for outer, view in views for labels, figures in _clusters(view)]
    places = dict.fromkeys(key for _, figures in found for key in figures if key not in FIGURES)
    columns = dict.fromkeys(["start", "stop", *places, *FIGURES])
    table = as_frame([labels | figures for labels, figures in found], list(columns))
    return table.astype({"significant": bool})


def _clusters(view: xr.Dataset) -> Iterator[tuple[Row, Row]]:
    if "p_cluster" not in view:
        return
    dims = neighbour_dims(view.score.dims)
    neighbours = find_neighbours(view, dims)
    coords = {dim: view[dim].values for dim in dims}
    if "cluster_mass" not in view:
        view = view.assign(z=_z(view))
    for labels, cells in each_map(view.drop_vars("null", errors="ignore"), dims):
        found = [
            _bounds(members, coords) | _figures(members, cells, spec_of(view))
            for members in _connected(_marks(cells), neighbours)
        ]
        yield from ((labels, figures) for figures in sorted(found, key=lambda row: -abs(row["mass"])))


def _z(view: xr.Dataset) -> xr.DataArray:
    """A result of format 1 stores no mass. Its z pools the null with the observed score, as its test did."""
    if "null" not in view:
        raise InputError("The clusters' masses are found from this result's 'null'. Keep that variable.")
    observed, null = view.get("partial_statistic", view.score).astype(float), view.null.astype(float)
    deviations, count = null - observed, null.sizes["permutation"] + 1
    shift = deviations.sum("permutation", skipna=False) / count
    variance = (deviations**2).sum("permutation", skipna=False) / count - shift**2
    return (-shift / np.sqrt(variance.where(variance > 0))).compute()


def _marks(cells: Mapping[Hashable, np.ndarray]) -> np.ndarray:
    """A number that the cells of one cluster share, and zero outside clusters."""
    marks = cells["cluster_mass"] if "cluster_mass" in cells else cells["z"] > THRESHOLD
    return np.where(np.isnan(cells["p_cluster"]), 0, np.nan_to_num(marks))


def _connected(marks: np.ndarray, neighbours: Neighbours) -> list[np.ndarray]:
    """Each cluster's flat positions. Two that a selection puts side by side differ in their marks."""
    inside = np.flatnonzero(marks)
    numbers = cluster_numbers(marks != 0, neighbours).flat[inside]
    groups = pd.Series(inside).groupby([numbers, marks.flat[inside].astype(float)]).indices
    return [inside[members] for members in groups.values()]


def _bounds(members: np.ndarray, coords: Mapping[str, np.ndarray]) -> Row:
    shape = [len(labels) for labels in coords.values()]
    row: Row = {}
    for dim, positions in zip(coords, np.unravel_index(members, shape) if shape else (), strict=True):
        labels = coords[dim][np.unique(positions)].tolist()
        if axis(dim).neighbours == "listed":
            row[dim] = labels
        else:
            prefix = "" if dim == "time" else f"{dim}_"
            row |= {f"{prefix}start": labels[0], f"{prefix}stop": labels[-1]}
    return row


def _figures(members: np.ndarray, cells: Mapping[Hashable, np.ndarray], spec: Mapping) -> Row:
    inside = {name: values.flat[members] for name, values in cells.items()}
    mass = inside["cluster_mass"][0] if "cluster_mass" in inside else inside["z"].sum()
    p = inside["p_cluster"].min()
    # `significant` may ask for more than a small p, such as every subject fold above chance.
    by_clusters = spec.get("correction") == "cluster" and "significant" in inside
    significant = inside["significant"].any() if by_clusters else p <= spec.get("alpha", 0.05)
    return {"extent": len(members), "mass": float(mass), "p": float(p), "significant": bool(significant)}


def span_text(figures: Row) -> str:
    """Where a cluster lies, in words."""
    parts = []
    for key, value in figures.items():
        if isinstance(value, list):
            parts.append(f"{key} {value[0]}" if len(value) == 1 else f"{len(value):,} {key}s")
        elif str(key).endswith("start"):
            dim = str(key).removesuffix("start").rstrip("_") or "time"
            parts.append(_range_text(dim, value, figures[str(key).removesuffix("start") + "stop"]))
    return ", ".join(parts)


def _range_text(dim: str, first: object, last: object) -> str:
    if dim.endswith("time"):
        return "tested at " * (dim != "time") + f"{first:.3f} to {last:.3f} s"
    ends = [f"{end:g}" if isinstance(end, float) else str(end) for end in (first, last)]
    return f"{dim} {' to '.join(dict.fromkeys(ends))}"
