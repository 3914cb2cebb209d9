"""The table of an analysis's peaks and significant spans, and that of its clusters."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from megdask.results.caveats import span_caveat
from megdask.results.clusters import cited_clusters, span_text
from megdask.results.curves import is_contrast
from megdask.results.summary import labels_of, peaks

_ROWS = 100
_SPANS = 6


def peak_table(parts: Sequence[xr.Dataset], group: bool = True) -> dict[str, Any]:
    """`header`, `rows` of text, how many lower-scoring rows are `left_out`, and `caveats`."""
    found = [(part, row) for part in parts for row in peaks(part, group).to_dict("records")]
    shown = sorted(found, key=lambda pair: _rank(*pair))[:_ROWS] if len(found) > _ROWS else found
    rows = [(_labels(part, labels_of(row)), _figures(row)) for part, row in shown]
    caveats = dict.fromkeys(text for part, row in shown if row["spans"] for text in span_caveat(part))
    return _table(rows) | {"left_out": len(found) - len(shown), "source": "peaks", "caveats": list(caveats)}


def cluster_table(parts: Sequence[xr.Dataset], group: bool = True) -> dict[str, Any]:
    """As `peak_table`. It has rows only where clusters were the test."""
    found = [(part, *pair) for part in parts for pair in cited_clusters(part, group)]
    rows = [(_labels(part, labels), _cluster_figures(cluster)) for part, labels, cluster in found[:_ROWS]]
    return _table(rows) | {"left_out": len(found) - len(rows), "source": "clusters"}


def _table(rows: Sequence[tuple[dict, dict]]) -> dict[str, Any]:
    """From each row's labels and figures. Empty columns are left out."""
    table = pd.concat([pd.DataFrame(side) for side in zip(*rows, strict=True)] or [pd.DataFrame()], axis=1)
    return as_table(table.loc[:, table.notna().any()].fillna(""))


def _cluster_figures(cluster: dict[Any, Any]) -> dict[str, str]:
    return {
        "cluster": span_text(cluster),
        "cells": f"{cluster['extent']:,}",
        "mass": f"{cluster['mass']:.1f}",
        "cluster p": f"{cluster['p']:.3g}",
        "significant": "yes" if cluster["significant"] else "no",
    }


def as_table(frame: pd.DataFrame) -> dict[str, Any]:
    return {"header": list(frame), "rows": frame.values.tolist()}


def _rank(part: xr.Dataset, row: dict[Any, Any]) -> tuple[bool, float]:
    """A contrast is smaller than the scores that it compares, and would be the first to be left out."""
    return "contrast" not in labels_of(row), -abs(row["peak"]) if is_contrast(part) else -row["peak"]


def _labels(part: xr.Dataset, labels: dict[Any, Any]) -> dict[str, Any]:
    return {key: str(value) for key, value in (part.attrs.get("combination", {}) | labels).items()}


def _figures(row: Mapping[Any, Any]) -> dict[str, str | None]:
    timed, has_interval = not pd.isna(row["time"]), not pd.isna(row.get("low"))
    return {
        "peak" if timed else "score": _number(row["peak"], ".3f"),
        "at (s)": _number(row["time"], ".3f"),
        "tested at (s)": _number(row.get("test_time"), ".3f"),
        "interval": f"{row['low']:.3f} to {row['high']:.3f}" if has_interval else None,
        "chance": None if has_interval else _number(row["chance"], ".3f"),
        "corrected p": _number(row["p"], ".3g"),
        "Bayes factor": _number(row.get("bayes_factor"), ".3g"),
        "significant (s)" if timed else "significant": _significant(row),
    }


def _number(value: Any, form: str) -> str | None:
    return None if pd.isna(value) else format(value, form)


def _significant(row: Mapping[Any, Any]) -> str | None:
    if row["significant"] is None:
        return None
    spans = [f"{first:.3f}" + f" to {last:.3f}" * (last > first) for first, last in row["spans"]]
    more = f"; and {len(spans) - _SPANS} more" * (len(spans) > _SPANS)
    if not spans:
        return "yes" if row["significant"] else "no"
    return "; ".join(spans[:_SPANS]) + more + ("" if row["significant"] else " (not at the peak)")
