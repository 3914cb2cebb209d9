"""The table of an analysis's peaks and significant spans."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from megdask.runtime.summary import COLUMNS, peaks

_ROWS = 100
_SPANS = 6


def peak_table(parts: Sequence[xr.Dataset]) -> dict[str, Any]:
    """`header`, `rows` of text, and how many lower-scoring rows are `left_out`."""
    found = [(part, row) for part in parts for row in peaks(part).to_dict("records")]
    shown = sorted(found, key=lambda own: -own[1]["peak"])[:_ROWS] if len(found) > _ROWS else found
    table = pd.DataFrame([_labels(part, row) | _figures(row) for part, row in shown])
    table = table.loc[:, table.notna().any()].fillna("")
    return {"header": list(table), "rows": table.values.tolist(), "left_out": len(found) - len(shown)}


def _labels(part: xr.Dataset, row: Mapping[Any, Any]) -> dict[str, Any]:
    labels = part.attrs.get("combination", {}) | {
        key: value for key, value in row.items() if key not in COLUMNS
    }
    if "pair" in row:
        labels["pair"] = " vs ".join(part[f"stimulus_{side}"].values[row["pair"]] for side in "ab")
    return {key: str(value) for key, value in labels.items()}


def _figures(row: Mapping[Any, Any]) -> dict[str, str | None]:
    timed = not pd.isna(row["time"])
    return {
        "peak" if timed else "score": _number(row["peak"], ".3f"),
        "at (s)": _number(row["time"], ".3f"),
        "chance": _number(row["chance"], ".3f"),
        "corrected p": _number(row["p"], ".3g"),
        "significant (s)" if timed else "significant": _significant(row),
    }


def _number(value: float, form: str) -> str | None:
    return None if pd.isna(value) else format(value, form)


def _significant(row: Mapping[Any, Any]) -> str | None:
    if row["significant"] is None:
        return None
    spans = [f"{first:.3f}" + f" to {last:.3f}" * (last > first) for first, last in row["spans"]]
    more = f"; and {len(spans) - _SPANS} more" * (len(spans) > _SPANS)
    return "; ".join(spans[:_SPANS]) + more or ("yes" if row["significant"] else "no")
