"""What `megdask check` asks of a worker, and what it makes of the answer."""

import platform
import shutil
import socket
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import threadpoolctl

from megdask.errors import counted
from megdask.results.files import read_whole, write_whole
from megdask.runtime.executors import cores

QUESTION = "question"
PACKAGES = ("megdask", "dask", "distributed", "numpy", "scipy", "numba", "scikit-learn", "xarray", "zarr")
CLOCK_SECONDS = 60
"""A smaller difference between clocks is not worth telling."""


class Finding(NamedTuple):
    """One line of the check. `fix` is None where all is well."""

    topic: str
    text: str
    fix: str | None = None


def versions() -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def probe(folder: str, answer: str, submit_command: str) -> dict[str, Any]:
    """Runs on a worker: copy the driver's question to the file `answer`, and describe this place."""
    import numba
    import scipy.linalg  # noqa: F401  (which loads the BLAS libraries)

    try:
        write_whole(Path(folder, answer), read_whole(Path(folder, QUESTION)))
        file_fault = None
    except OSError as error:
        file_fault = error.strerror
    threads = {pool["internal_api"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return {
        "host": socket.gethostname(),
        "time": time.time(),
        "file_fault": file_fault,
        "versions": versions(),
        "threads": threads | {"numba": numba.config.NUMBA_NUM_THREADS},  # type: ignore[attr-defined]
        "cores": cores(),
        "can_submit": shutil.which(submit_command) is not None,
    }


def folder_finding(report: dict[str, Any], folder: Path, answered: bool) -> Finding:
    fix = (
        "Work in a folder that the nodes mount at the same path and can write to, and name it with --folder."
    )
    if report["file_fault"]:
        return Finding("folder", f"{report['host']} cannot use {folder}: {report['file_fault']}.", fix)
    if not answered:
        return Finding("folder", f"What {report['host']} writes to {folder} does not appear here.", fix)
    return Finding("folder", f"{report['host']} and this host read each other's files in {folder}.")


def versions_finding(report: dict[str, Any]) -> Finding:
    here, there = versions(), report["versions"]
    if differing := [
        f"{name} {there[name]} (here {here[name]})" for name in here if here[name] != there[name]
    ]:
        fix = "Let workers use this environment: see 'python' and 'job_script_prologue'."
        return Finding("versions", f"{report['host']} has {', '.join(differing)}.", fix)
    return Finding("versions", f"Python {here['Python']} and {len(PACKAGES)} packages are the same as here.")


def threads_finding(report: dict[str, Any], set_by_megdask: bool) -> Finding:
    """Each task limits its own threads, so on another's cluster larger pools merely lie idle."""
    pools = ", ".join(f"{name} {count}" for name, count in report["threads"].items())
    text = f"A worker may use {counted(report['cores'], 'core')}. Its thread pools: {pools}."
    if set_by_megdask and max(report["threads"].values()) > 1:
        fix = (
            "Something resets OMP_NUM_THREADS or its kin on the node. Pass them through the 'python' wrapper."
        )
        return Finding("threads", text, fix)
    return Finding("threads", text)


def notes(report: dict[str, Any], received: float, submit_command: str) -> Iterator[Finding]:
    if abs(offset := report["time"] - received) > CLOCK_SECONDS:
        yield Finding(
            "note", f"The clock of {report['host']} differs by {offset:+.0f} s, which does no harm."
        )
    if submit_command and not report["can_submit"]:
        text = f"{report['host']} has no {submit_command}, so use `megdask run`, not `megdask submit`."
        yield Finding("note", text)
