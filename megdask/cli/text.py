"""What the job commands print: plain lines, so that users' labels stay text."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

import pandas as pd
from rich.filesize import decimal

from megdask.errors import counted
from megdask.results.reading import Results
from megdask.results.summary import labels_of, peaks, span_caveat
from megdask.runtime.estimate import Estimate, Share
from megdask.runtime.progress import describe, duration

_ROWS = 12
_SPANS = 4
_UNUSED = ("null", "difference_null", "decision", "rdm")


def summary(results: Results) -> Iterator[str]:
    """Each analysis's peaks, significant spans and notes."""
    said: set[str] = set()
    for name in results:
        scores: list[str] = []
        contrasts: list[str] = []
        notes: dict[str, None] = {}
        for dataset in islice(results.combinations(name, without=_UNUSED), _ROWS + 1):
            swept = dataset.attrs.get("combination", {})
            table = peaks(dataset).sort_values("peak", ascending=False)
            for row in table.to_dict("records"):
                (contrasts if "contrast" in labels_of(row) else scores).append(_peak(swept, row))
            notes |= dict.fromkeys([*dataset.attrs["notes"], *_confirmation(dataset.attrs.get("confirms"))])
            notes |= dict.fromkeys(span_caveat(dataset) if table["significant"].any() else ())
        yield name
        yield from (f"  {row}" for row in scores[:_ROWS] + contrasts[:_ROWS])
        if max(len(scores), len(contrasts)) > _ROWS:
            yield "  ... and more: md.peaks(result) has them all."
        yield from _notes(notes, said)


def _notes(notes: Collection[str], said: set[str]) -> Iterator[str]:
    """A note that an earlier analysis had is only counted."""
    yield from (f"  Note: {note}" for note in notes if note not in said)
    if repeated := len(said & set(notes)):
        yield f"  Note: {repeated} of the notes above {'holds' if repeated == 1 else 'hold'} here too."
    said.update(notes)


def _confirmation(confirms: Mapping[str, Any] | None) -> Iterator[str]:
    if confirms:
        yield f"The plan is that of {confirms['results']}, unchanged."
        if shared := confirms["shared_subjects"]:
            yield f"{shared} of the subjects were also in the exploration, so this is not independent of it."


def _peak(swept: Mapping[str, Any], row: dict[Any, Any]) -> str:
    labels = [f"{key}={value}" for key, value in swept.items()]
    labels += [v if key in ("metric", "model") else f"{key} {v}" for key, v in labels_of(row).items()]
    timed = not pd.isna(row["time"])
    text = f"peak {row['peak']:.4f} at {row['time']:.3f} s" if timed else f"{row['peak']:.4f}"
    if not pd.isna(row.get("test_time")):
        text += f", tested at {row['test_time']:.3f} s"
    if not pd.isna(row["chance"]):
        text += f" (chance {row['chance']:.3f}" + (
            ")" if pd.isna(row["p"]) else f", corrected p {row['p']:.3g})"
        )
    if row["significant"] is not None:
        spans = [f"{first:.3f} to {last:.3f} s" for first, last in row["spans"]]
        more = f" and {counted(len(spans) - _SPANS, 'more span')}" if len(spans) > _SPANS else ""
        text += (
            f"; significant {', '.join(spans[:_SPANS])}{more}" if row["significant"] else "; not significant"
        )
    return f"{', '.join(labels)}: {text}".rstrip()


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
    yield f"Memory: about {decimal(int(estimate.memory))} per worker"
    yield f"Disk: up to {decimal(estimate.disk)} of results and {decimal(estimate.scratch)} of scratch files"
    if estimate.disk + estimate.scratch > estimate.free:
        yield f"  Note: only {decimal(estimate.free)} is free there."
    wall = duration(estimate.wall_seconds(cores or 1, threads))
    where = f"{cores:,} cores" if cores and cores > 1 else "one core"
    yield f"Time: about {wall} on {where} like this machine's"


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
