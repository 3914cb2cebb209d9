"""Commands that plan, run and watch jobs."""

import sys
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from megdask.errors import InputError

if TYPE_CHECKING:
    from megdask.runtime.batch import Batch
    from megdask.runtime.schedule import Schedule
    from megdask.spec.cluster import ClusterSpec

JobFile = Annotated[Path, Argument(metavar="JOB", help="The job file.")]
Store = Annotated[Path, Argument(metavar="RESULTS", help="The output of a run.")]
Cluster = Annotated[Path | None, Option(metavar="CONFIG", help="A cluster config; by default this machine.")]
Workers = Annotated[int | None, Option(min=1, help="Cores of this machine to use; by default all.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Discard the stored results of these analyses.")]
OtherStudy = Annotated[Path | None, Option(help="A study in place of the job's.")]
OtherOutput = Annotated[Path | None, Option("--output", "--out", help="An output in place of the job's.")]
Only = Annotated[list[str] | None, Option(metavar="NAME", help="Just this analysis; may be repeated.")]

SMALL = 10.0
"""Seconds per core below which a job runs in threads: starting workers would take as long as the work."""


def run(
    job: JobFile,
    cluster: Cluster = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    study: OtherStudy = None,
    output: OtherOutput = None,
    only: Only = None,
) -> None:
    """Run a job, or the part of it that its output still lacks."""
    from megdask.runtime.driver import check_job
    from megdask.spec.job import load_job

    loaded, config = load_job(job, study, output, only or ()), read_config(cluster, workers)
    execute(check_job(loaded, overwrite), config, workers)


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
    from megdask.runtime.driver import Where, run_batch
    from megdask.runtime.executors import cores
    from megdask.runtime.progress import duration

    def launch(schedule: "Schedule", folder: Path) -> AbstractContextManager:
        if config is None and schedule.seconds < SMALL * (workers or cores()):
            return nullcontext()
        from megdask.runtime import clusters
        from megdask.spec.cluster import LocalSpec

        return clusters.launch(config or LocalSpec(workers=workers), folder)

    started = time.monotonic()
    try:
        results = run_batch(batch, Where(workers=workers, launch=launch))
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept; run again to continue.", file=sys.stderr)
        raise
    print("\n".join(summary(results)))
    print(f"Done in {duration(time.monotonic() - started)}. Results: {results.path}")
