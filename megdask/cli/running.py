"""Where the commands run a job: in threads, or on the cluster of a config."""

import os
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from megdask.errors import InputError

if TYPE_CHECKING:
    from megdask.runtime.batch import Batch
    from megdask.runtime.schedule import Schedule
    from megdask.spec.cluster import ClusterSpec

SMALL = 10.0
"""Seconds per core below which a job runs in threads: starting workers would take as long as the work."""


def in_threads(seconds: float, workers: int | None) -> bool:
    """Whether a job without a cluster config goes without the local cluster, which needs POSIX."""
    from megdask.runtime.executors import cores

    return seconds < SMALL * (workers or cores()) or os.name != "posix"


def _within_memory(config: "ClusterSpec", schedule: "Schedule") -> "ClusterSpec":
    from megdask.runtime import clusters
    from megdask.runtime.memory import fitting_workers, task_bytes

    if config.kind != "local":
        return config
    wanted = clusters.cores(config) or 1
    workers = fitting_workers(wanted, task_bytes(schedule.results), threads=False)
    if workers < wanted:
        print(f"There is memory for {workers} of {wanted} workers.", file=sys.stderr)
    return config.model_copy(update={"workers": workers})


def read_config(cluster: Path | None, workers: int | None) -> "ClusterSpec | None":
    if cluster is None:
        return None
    from megdask.runtime.clusters import job_script, read_cluster

    config = read_cluster(cluster)
    job_script(config)
    if workers and config.kind != "local":
        raise InputError(
            f"--workers counts this machine's cores. Remove it, and size the cluster in {cluster}."
        )
    return config.model_copy(update={"workers": workers}) if workers else config


def execute(batch: "Batch", config: "ClusterSpec | None", workers: int | None) -> None:
    """Run, and print the closing summary."""
    from megdask.cli.text import summary
    from megdask.runtime.driver import Resources, run_batch
    from megdask.runtime.progress import duration

    def launch(schedule: "Schedule", folder: Path) -> AbstractContextManager:
        if config is None and in_threads(schedule.seconds, workers):
            return nullcontext()
        from megdask.runtime import clusters
        from megdask.spec.cluster import LocalSpec

        return clusters.launch(_within_memory(config or LocalSpec(workers=workers), schedule), folder)

    started = time.monotonic()
    try:
        results = run_batch(batch, Resources(workers=workers, launch=launch))
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept; run again to continue.", file=sys.stderr)
        raise
    print("\n".join(summary(results)))
    print(f"Done in {duration(time.monotonic() - started)}. Results: {results.path}")
