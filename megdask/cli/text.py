"""What the job commands print: plain lines, so that users' labels stay text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import pandas as pd
import xarray as xr
from rich.filesize import decimal

from megdask.errors import counted
from megdask.results.caveats import confirmation_notes, group_caveat, span_caveat
from megdask.results.clusters import cited_clusters, span_text, unneeded_nulls
from megdask.results.curves import is_contrast
from megdask.results.reading import Results
from megdask.results.summary import labels_of, peaks
from megdask.runtime.estimate import Estimate, Share
from megdask.runtime.memory import PROCESS_BYTES
from megdask.runtime.progress import describe, describe_usage, duration

_ROWS = 12
_SPANS = 4
_UNUSED = ("decision", "rdm")


def summary(results: Results) -> Iterator[str]:
    """Each analysis's peaks, significant spans, clusters and notes."""
    said: set[str] = set()
    for name in results:
        without = (*_UNUSED, *unneeded_nulls(results, name))
        parts = list(islice(results.combinations(name, without=without), _ROWS + 1))
        yield f"{name} ({parts[0].attrs['title']})" if is_contrast(parts[0]) else name
        yield from _peaks(parts)
        yield from _first([line for part in parts for line in _clusters(part)], "clusters")
        yield from _notes(dict.fromkeys(note for part in parts for note in _notes_on(part)), said)


def _peaks(parts: Sequence[xr.Dataset]) -> Iterator[str]:
    """An RSA's contrasts are smaller than its scores, and have their own share of the rows."""
    scores: list[str] = []
    contrasts: list[str] = []
    for part in parts:
        size = abs if is_contrast(part) else None
        for row in peaks(part).sort_values("peak", ascending=False, key=size).to_dict("records"):
            labels = labels_of(row)
            (contrasts if "contrast" in labels else scores).append(_titled(part, labels, _peak(row)))
    yield from _first(scores, "peaks")
    yield from _first(contrasts, "peaks")


def _clusters(part: xr.Dataset) -> Iterator[str]:
    for labels, cluster in cited_clusters(part):
        title = "cluster" if cluster["significant"] else "largest cluster (not significant)"
        text = f"{title} {span_text(cluster)}".rstrip()
        yield _titled(part, labels, f"{text}, mass {cluster['mass']:.1f}, p {cluster['p']:.3g}")


def _first(lines: Sequence[str], function: str) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_ROWS])
    if len(lines) > _ROWS:
        yield f"  ... and more: md.{function}(result) has them all."


def _titled(part: xr.Dataset, labels: Mapping[Any, Any], text: str) -> str:
    swept = [f"{key}={value}" for key, value in part.attrs.get("combination", {}).items()]
    cell = [value if key in ("metric", "model") else f"{key} {value}" for key, value in labels.items()]
    return f"{', '.join(swept + cell)}: {text}" if swept or cell else text


def _notes_on(part: xr.Dataset) -> list[str]:
    significant = any(part[name].any() for name in part if str(name).endswith("significant"))
    caveat = span_caveat(part) if significant else []
    return [*part.attrs["notes"], *confirmation_notes(part), *caveat, *group_caveat(part)]


def _notes(notes: Collection[str], said: set[str]) -> Iterator[str]:
    """A note that an earlier analysis had is only counted."""
    yield from (f"  Note: {note}" for note in notes if note not in said)
    if repeated := len(said & set(notes)):
        yield f"  Note: {repeated} of the notes above {'holds' if repeated == 1 else 'hold'} here too."
    said.update(notes)


def _peak(row: Mapping[Any, Any]) -> str:
    text = f"{row['peak']:.4f}" if pd.isna(row["time"]) else f"peak {row['peak']:.4f} at {row['time']:.3f} s"
    if not pd.isna(row.get("test_time")):
        text += f", tested at {row['test_time']:.3f} s"
    if not pd.isna(row["chance"]):
        p = "" if pd.isna(row["p"]) else f", corrected p {row['p']:.3g}"
        beside = (
            f"interval {row['low']:.3f} to {row['high']:.3f}"
            if not pd.isna(row.get("low"))
            else f"chance {row['chance']:.3f}"
        )
        text += f" ({beside}{p})"
    return text if row["significant"] is None else f"{text}; {_significance(row)}"


def _significance(row: Mapping[Any, Any]) -> str:
    spans = [f"{first:.3f} to {last:.3f} s" for first, last in row["spans"]]
    more = f" and {counted(len(spans) - _SPANS, 'more span')}" if len(spans) > _SPANS else ""
    listed = f"{', '.join(spans[:_SPANS])}{more}"
    if row["significant"]:
        return f"significant {listed}".rstrip()
    return f"not significant there, but {listed}" if spans else "not significant"


def forecast(estimate: Estimate, cores: int | None, threads: bool) -> Iterator[str]:
    """What `megdask plan` prints."""
    said: set[str] = set()
    for name, share in estimate.shares.items():
        yield name + (f" ({share.combinations:,} combinations)" if share.combinations > 1 else "")
        fits = f"{counted(share.fits, 'fit')}, " if share.fits else ""
        yield f"  {fits}{counted(share.tasks, 'task')} left, {duration(share.seconds)} of one core"
        yield f"  {_smallest_p(share)}"
        yield from _notes(share.notes, said)
    shares = estimate.shares.values()
    yield f"Fits: {sum(share.fits for share in shares):,}"
    yield f"Tasks: {sum(share.tasks for share in shares):,} left to do"
    yield f"Memory: about {decimal(int(PROCESS_BYTES + estimate.memory))} per worker"
    yield f"Disk: up to {decimal(estimate.disk)} of results and {decimal(estimate.scratch)} of scratch files"
    if estimate.disk + estimate.scratch > estimate.free:
        yield f"  Note: only {decimal(estimate.free)} is free there."
    wall = duration(estimate.wall_seconds(cores or 1, threads))
    where = f"{cores:,} cores" if cores and cores > 1 else "one core"
    yield f"Time: about {wall} on {where} like this machine's"
    if estimate.guessed > sum(share.seconds for share in shares) / 2:
        yield "  Note: most of this work could not be timed in a few seconds, so the time may be far off."


def _smallest_p(share: Share) -> str:
    if share.smallest_p is None:
        return "No permutations, so no p-values."
    p, alpha, correction, needed = share.smallest_p
    text = f"Smallest reachable corrected p ({correction}): {p:.3g} for an isolated effect."
    return text + (f" To reach {alpha:g} it needs {needed:,} permutations." if p > alpha else "")


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    """What `megdask status` prints."""
    yield f"State: {status['state']}"
    if "pid" in status:
        job = f", batch job {status['batch_job']}" if status["batch_job"] else ""
        yield f"Driver: process {status['pid']} on {status['host']}{job}"
        yield f"Progress: {describe(status)}"
    if "core_hours" in status:
        yield f"Used: {describe_usage(status)}"
    for key, title in (("waiting", "Queue"), ("dashboard", "Dashboard"), ("tunnel", "From your own machine")):
        if status.get(key):
            yield f"{title}: {status[key]}"
    yield from (
        f"Failure: {failure}" for failure in status.get("failures") or filter(None, [status.get("error")])
    )
    yield from (
        f"  {name}: {'complete' if done else 'unfinished'}" for name, done in status["complete"].items()
    )
    if status["state"] in ("killed", "interrupted"):
        yield "Run the job again to continue."
