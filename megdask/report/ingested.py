"""The sentences of a methods paragraph that say what ingest did to the recordings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from megdask.errors import counted
from megdask.study.history import (
    STORED,
    History,
    added,
    describe_losses,
    of_chosen_events,
)


def ingest_sentences(histories: Sequence[History]) -> Iterator[str]:
    """Subjects that were ingested in different ways get a sentence each way."""
    ways = ["; ".join(_steps(history.processing)) for history in histories]
    for way in filter(None, dict.fromkeys(ways)):
        whose = "" if len(set(ways)) == 1 else f" of {counted(ways.count(way), 'subject')}"
        yield f"The recordings{whose} were {way}."
    chosen = of_chosen_events(added(history.events for history in histories))
    if losses := describe_losses(chosen):
        total = sum(sum(by_condition.values()) for by_condition in chosen.values())
        stored = sum(chosen.get(STORED, {}).values())
        yield f"Of {counted(total, 'event')}, {total - stored:,} gave no trial ({losses})."


def _steps(steps: Mapping[str, Any]) -> Iterator[str]:
    if band := _band(*steps.get("filter", (None, None))):
        yield f"{band} (MNE's zero-phase FIR filter)"
    if "epoch" in steps:
        yield "cut from {:g} to {:g} s around each event".format(*steps["epoch"])
    if "projectors" in steps:
        yield f"cleaned by their {counted(len(steps['projectors']), 'projector')}"
    if "reference" in steps:
        is_average = steps["reference"] == "average"
        channels = "the average of the good EEG channels" if is_average else ", ".join(steps["reference"])
        yield f"referenced to {channels}"
    if "baseline" in steps:
        start, stop = steps["baseline"]
        yield f"baseline-corrected from {_time(start, 'start')} to {_time(stop, 'end')}"
    if "reject" in steps:
        limits = ", ".join(f"{kind} {limit:g}" for kind, limit in steps["reject"].items())
        yield f"cleared of trials above a peak-to-peak limit ({limits}, in SI units)"
    if "resample" in steps:
        yield f"resampled to {steps['resample']:g} Hz"


def _band(low: float | None, high: float | None) -> str:
    if low and high:
        kind = "band-pass" if low < high else "band-stop"
        return f"{kind} filtered from {min(low, high):g} to {max(low, high):g} Hz"
    if low:
        return f"high-pass filtered at {low:g} Hz"
    return f"low-pass filtered at {high:g} Hz" if high else ""


def _time(seconds: float | None, end: str) -> str:
    return f"the epoch's {end}" if seconds is None else f"{seconds:g} s"
