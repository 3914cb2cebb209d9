"""Commands that plan, run and watch jobs."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from megdask.cli.running import execute, in_threads, read_config

JobFile = Annotated[Path, Argument(metavar="JOB", help="The job file.")]
Store = Annotated[Path, Argument(metavar="RESULTS", help="The output of a run.")]
Cluster = Annotated[Path | None, Option(metavar="CONFIG", help="A cluster config; by default this machine.")]
Workers = Annotated[int | None, Option(min=1, help="Cores of this machine to use; by default all.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Discard the stored results of these analyses.")]
OtherStudy = Annotated[Path | None, Option(help="A study in place of the job's.")]
OtherOutput = Annotated[Path | None, Option("--output", "--out", help="An output in place of the job's.")]
Only = Annotated[list[str] | None, Option(metavar="NAME", help="Just this analysis; may be repeated.")]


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


def plan(
    job: JobFile,
    cluster: Cluster = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    study: OtherStudy = None,
    output: OtherOutput = None,
    only: Only = None,
) -> None:
    """Check a job, and estimate what is left of it by timing a short piece. Nothing is stored."""
    from megdask.cli.text import forecast
    from megdask.runtime import clusters, executors
    from megdask.runtime.driver import check_job
    from megdask.runtime.estimate import estimate
    from megdask.runtime.memory import fitting_workers
    from megdask.spec.job import load_job

    loaded, config = load_job(job, study, output, only or ()), read_config(cluster, workers)
    estimated = estimate(check_job(loaded, overwrite))
    cores = clusters.cores(config) if config else workers or executors.cores()
    threads = config is None and in_threads(estimated.rough_seconds, workers)
    if cores and (config is None or config.kind == "local"):
        cores = fitting_workers(cores, estimated.memory, threads)
    print("\n".join(forecast(estimated, cores, threads)))
    if config and (script := clusters.job_script(config)):
        print(f"Waiting in the queue comes on top. Each worker job runs this script:\n\n{script}")


def status(
    results: Store, as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False
) -> None:
    """Show a run's progress, time left, workers, core-hours, failures and dashboard."""
    from megdask.cli.text import status_lines
    from megdask.results.reading import Results
    from megdask.runtime.clusters.driver import waiting
    from megdask.runtime.status import read_status

    report = read_status(results) | {"complete": Results(results).completeness()}
    queued, report["waiting"] = waiting(results.expanduser())
    if queued:
        report["state"] = "queued"
    print(json.dumps(report, indent=2) if as_json else "\n".join(status_lines(report)))


def confirm(
    results: Store,
    study: Annotated[Path, Argument(metavar="STUDY", help="The new recordings.")],
    output: Annotated[Path, Option("--out", "--output", help="The result store of the confirmation.")],
    cluster: Cluster = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    only: Only = None,
) -> None:
    """Run stored analyses, unchanged, on another study."""
    from megdask.results.reading import Results
    from megdask.runtime.confirmation import plan_confirmation
    from megdask.study.store import open_study

    config, explored = read_config(cluster, workers), Results(results).only(only or ())
    execute(plan_confirmation(explored, open_study(study), output, overwrite), config, workers)


def export(
    results: Store,
    out: Annotated[Path, Option("--out", "--output", metavar="FILE", help="A .csv or .nc file.")],
    only: Only = None,
    variable: Annotated[
        list[str] | None, Option(metavar="NAME", help="Just this variable; may be repeated.")
    ] = None,
    table: Annotated[str | None, Option(help="Write the table of peaks or of clusters instead.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Write results as a tidy CSV table or as NetCDF."""
    from megdask.results.export import export, tabulate
    from megdask.results.reading import Results

    chosen = Results(results).only(only or ())
    print(f"Wrote {export(tabulate(chosen, table) if table else chosen, out, variable or (), overwrite)}")
