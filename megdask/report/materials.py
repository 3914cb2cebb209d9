"""The sentences of a methods paragraph that say which data were used."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import xarray as xr

from megdask.errors import counted
from megdask.features.signals import SIGNALS
from megdask.report.context import Used
from megdask.report.ingested import ingest_sentences
from megdask.spec.analysis import AnalysisSpec, Window


def listed(items: Iterable[object], last: str = "and", most: int | None = None) -> str:
    names = list(map(str, items))
    *first, final = [*names[:most], f"{len(names) - most:,} more"] if most and len(names) > most else names
    return f"{', '.join(first)} {last} {final}" if first else final


def trials_where(where: Mapping[str, list | Mapping]) -> str:
    return "the trials in which " + listed(f"{key} is {_wanted(values)}" for key, values in where.items())


def _wanted(condition: list | Mapping) -> str:
    if not isinstance(condition, Mapping):
        return listed(condition, "or")
    bounds = {"min": "at least", "max": "at most"}
    parts = [f"{words} {condition[key]:g}" for key, words in bounds.items() if key in condition]
    return listed([*parts, f"not {listed(condition['not'], 'or')}"] if "not" in condition else parts)


def data(spec: AnalysisSpec, result: xr.Dataset, used: Used | None) -> Iterator[str]:
    """Without the study there is no `used`, and only what the spec says."""
    if result.attrs.get("simulated"):
        yield "The data were simulated."
    if used:
        yield from ingest_sentences(used.histories)
    if spec.where:
        yield f"We used {trials_where(spec.where)}."
    if spec.repetitions and spec.kind != "sequence":
        yield f"We kept each stimulus's first {counted(spec.repetitions, 'trial')}."
    if used:
        yield _trials(used.trials, " to train on" * bool(getattr(spec, "test", None)))
    if spec.align:
        yield f"Trials were aligned to {spec.align}."
    if "time" in result.dims:
        yield _windows(spec.window, result.time.values, used, getattr(spec, "signal", "amplitude"))
    if spec.channels:
        yield f"The channels were {listed(spec.channels, most=12)}."
    if used:
        types = listed(f"{_range(counts)} {kind}" for kind, counts in used.channels.items())
        yield f"Good channels used per subject: {types}."
    if "roi" in result.dims:
        atlas = f" of {spec.rois}" if isinstance(spec.rois, str) else ""
        yield f"Each region{atlas} ({result.sizes['roi']} in all) was analysed alone."
    if searchlight := spec.searchlight:
        radius, noun = (
            searchlight.radius,
            "source" if searchlight.over == "sources" else "sensor position",
        )
        reach = f"those within {100 * radius:g} cm" if radius else f"the nearest {searchlight.neighbours}"
        yield f"A searchlight around each {noun} ({result.sizes['centre']:,} in all) took in {reach}."


def _range(values: Iterable[float], form: str = ",") -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(format(end, form) for end in (ordered[0], ordered[-1])))


def _trials(counts: list[int], purpose: str) -> str:
    each = f" ({_range(counts)} each)" * (len(counts) > 1)
    total = counted(sum(counts), "trial")
    return f"{counted(len(counts), 'subject')} gave {total}{each}{purpose}, before any equalizing."


def _windows(window: Window, centres: np.ndarray, used: Used | None, signal: str) -> str:
    width = _width(window.width, used) if window.width else "one sample"
    use = ", averaged over time" if window.average else ", with every sample as a feature"
    use = use if window.width and not SIGNALS[signal].matrices else ""
    if len(centres) == 1:
        return f"There was one window of {width}, centred at {centres[0]:g} s{use}."
    step = f"every {1000 * (centres[1] - centres[0]):.4g} ms from {centres[0]:.4g} to {centres[-1]:.4g} s"
    return f"Windows of {width} were centred {step}{use}."


def _width(seconds: float, used: Used | None) -> str:
    """A window has a whole number of samples, so it need not be as long as was asked."""
    if not used:
        return f"about {1000 * seconds:g} ms (rounded to whole samples)"
    samples = [round(seconds * sfreq) for sfreq in used.sfreqs]
    widths = [round(1000 * count / sfreq, 1) for count, sfreq in zip(samples, used.sfreqs, strict=True)]
    count = counted(samples[0], "sample") if len(set(samples)) == 1 else f"{_range(samples)} samples"
    return f"{_range(widths, 'g')} ms ({count} at {_range(used.sfreqs, 'g')} Hz)"
