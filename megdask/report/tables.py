"""The table of an analysis's peaks and significant spans."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from megdask.results.summary import labels_of, peaks, span_caveat

_ROWS = 100
_SPANS = 6


def peak_table(parts: Sequence[xr.Dataset], group: bool = True) -> dict[str, Any]:
    """`header`, `rows` of text, how many lower-scoring rows are `left_out`, and `caveats`."""
    found = [(part, row) for part in parts for row in peaks(part, group).to_dict("records")]
    shown = sorted(found, key=lambda own: _rank(own[1]))[:_ROWS] if len(found) > _ROWS else found
    labels = pd.DataFrame([_labels(part, row) for part, row in shown])
    table = pd.concat([labels, pd.DataFrame([_figures(row) for _, row in shown])], axis=1)
    caveats = dict.fromkeys(text for part, row in shown if row["spans"] for text in span_caveat(part))
    return as_table(table.loc[:, table.notna().any()].fillna("")) | {
        "left_out": len(found) - len(shown),
        "caveats": list(caveats),
    }


def as_table(frame: pd.DataFrame) -> dict[str, Any]:
    return {"header": list(frame), "rows": frame.values.tolist()}


def _rank(row: dict[Any, Any]) -> tuple[bool, float]:
    """A contrast is smaller than the scores that it compares, and would be the first to be left out."""
    return "contrast" not in labels_of(row), -row["peak"]


def _labels(part: xr.Dataset, row: dict[Any, Any]) -> dict[str, Any]:
    return {key: str(value) for key, value in (part.attrs.get("combination", {}) | labels_of(row)).items()}


def _figures(row: Mapping[Any, Any]) -> dict[str, str | None]:
    timed = not pd.isna(row["time"])
    return {
        "peak" if timed else "score": _number(row["peak"], ".3f"),
        "at (s)": _number(row["time"], ".3f"),
        "tested at (s)": _number(row.get("test_time"), ".3f"),
        "chance": _number(row["chance"], ".3f"),
        "corrected p": _number(row["p"], ".3g"),
        "significant (s)" if timed else "significant": _significant(row),
    }


def _number(value: Any, form: str) -> str | None:
    return None if pd.isna(value) else format(value, form)


def _significant(row: Mapping[Any, Any]) -> str | None:
    if row["significant"] is None:
        return None
    spans = [f"{first:.3f}" + f" to {last:.3f}" * (last > first) for first, last in row["spans"]]
    more = f"; and {len(spans) - _SPANS} more" * (len(spans) > _SPANS)
    return "; ".join(spans[:_SPANS]) + more or ("yes" if row["significant"] else "no")
