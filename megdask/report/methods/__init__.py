"""A methods paragraph, written from a result's resolved spec. Each kind of analysis has its file."""

from collections.abc import Callable, Iterator, Mapping

import xarray as xr

from megdask.report.context import Used
from megdask.report.keys import stored_spec
from megdask.report.materials import data, listed
from megdask.report.methods.contrast import contrast
from megdask.report.methods.decoding import decoding
from megdask.report.methods.encoding import encoding
from megdask.report.methods.rsa import rsa
from megdask.report.methods.sequence import sequence
from megdask.report.methods.signals import signal
from megdask.report.methods.statistics import statistics

_SENTENCES: dict[str, tuple[Callable[..., Iterator[str]], ...]] = {
    "decode": (decoding, statistics),
    "encode": (encoding, statistics),
    "rsa": (rsa, statistics),
    "contrast": (contrast,),
    "sequence": (sequence, statistics),
}
"""Kind of analysis -> what describes it after its data, in turn. Each takes the spec and the result."""


def methods(result: xr.Dataset, sweep: Mapping[str, list], used: Used | None) -> str:
    """Of a sweep, `result` is the first combination."""
    spec = stored_spec(result)
    sentences = [] if spec.kind == "contrast" else [*data(spec, result, used), *signal(spec, result)]
    sentences += [sentence for describe in _SENTENCES[spec.kind] for sentence in describe(spec, result)]
    if sweep:
        keys = listed(f"{key} ({', '.join(map(str, values))})" for key, values in sweep.items())
        sentences.append(
            f"This describes the first combination of a sweep over {keys}; each was tested alone."
        )
    return " ".join([*sentences, f"The analysis used megdask {result.attrs['versions']['megdask']}."])
