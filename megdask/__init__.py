"""Find when and where the brain represents a stimulus, from epoched MEG or EEG."""

from importlib import import_module
from typing import Any

from megdask.errors import InputError

# At once, since a later import of the package `report` would put it in the place of its function.
from megdask.report import report

# Public name -> the module that defines it. Loading on first use keeps `megdask --help` quick.
_HOMES = {
    "Study": "study.store",
    "open_study": "study.store",
    "ingest": "study.ingest",
    "update": "study.update",
    "from_array": "study.epoched",
    "attach_sources": "study.sources",
    "simulate": "study.simulate",
    "audit": "analyses.audit",
    "decode": "api",
    "pattern_evoked": "results.evoked",
    "predict": "analyses.decode.predict",
    "encode": "api",
    "rsa": "api",
    "sequence": "api",
    "state_table": "analyses.sequence.table",
    "compare_rdms": "rdms",
    "to_rsatoolbox": "rdms",
    "from_rsatoolbox": "rdms",
    "run": "api",
    "open_results": "api",
    "retest": "results.retest",
    "contrast": "contrasts",
    "latency": "results.latency",
    "confirm": "api",
    "RunError": "runtime.driver",
    "export": "results.export",
    "peaks": "results.summary",
    "clusters": "results.clusters",
}
__all__ = ["InputError", "report"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("megdask")
    if name == "figures":
        return import_module("megdask.figures")
    if name not in _HOMES:
        raise AttributeError(f"module 'megdask' has no attribute {name!r}")
    return getattr(import_module(f"megdask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
