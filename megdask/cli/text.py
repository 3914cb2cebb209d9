"""What the job commands print: plain lines, so that users' labels stay text."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import pandas as pd

from megdask.runtime.reading import Results
from megdask.runtime.summary import COLUMNS, peaks

_ROWS = 12
_SPANS = 4


def summary(results: Results) -> Iterator[str]:
    """Each analysis's peaks, significant spans and notes."""
    for name in results:
        rows, notes = [], {}
        for dataset in islice(results.combinations(name, without=("null", "decision", "rdm")), _ROWS + 1):
            swept = dataset.attrs.get("combination", {})
            table = peaks(dataset).sort_values("peak", ascending=False)
            rows += [_peak(swept, row) for row in table.to_dict("records")]
            notes |= dict.fromkeys(dataset.attrs["notes"])
        yield name
        yield from (f"  {row}" for row in rows[:_ROWS])
        if len(rows) > _ROWS:
            yield "  ... and more: md.peaks(result) has them all."
        yield from (f"  Note: {note}" for note in notes)


def _peak(swept: Mapping[str, Any], row: Mapping[Any, Any]) -> str:
    labels = [f"{key}={value}" for key, value in swept.items()]
    labels += [
        v if key in ("metric", "model") else f"{key} {v}" for key, v in row.items() if key not in COLUMNS
    ]
    timed = not pd.isna(row["time"])
    text = f"peak {row['peak']:.4f} at {row['time']:.3f} s" if timed else f"{row['peak']:.4f}"
    if not pd.isna(row["chance"]):
        text += f" (chance {row['chance']:.3f}" + (
            ")" if pd.isna(row["p"]) else f", corrected p {row['p']:.3g})"
        )
    if row["significant"] is not None:
        spans = [f"{first:.3f} to {last:.3f} s" for first, last in row["spans"]]
        more = f" and {len(spans) - _SPANS} more spans" if len(spans) > _SPANS else ""
        text += (
            f"; significant {', '.join(spans[:_SPANS])}{more}" if row["significant"] else "; not significant"
        )
    return f"{', '.join(labels)}: {text}".rstrip()
