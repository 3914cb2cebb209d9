"""The one path from analyses to results. Only the executor and the place of the output vary."""

import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from megdask.analyses import plan_analysis
from megdask.errors import InputError, counted
from megdask.plan.stages import Plan
from megdask.results.reading import Results
from megdask.results.store import RUN
from megdask.runtime.batch import Batch
from megdask.runtime.executors import Executor, Threads, cores
from megdask.runtime.memory import fitting_workers, task_bytes
from megdask.runtime.monitor import Monitor
from megdask.runtime.remote import Dask
from megdask.runtime.result import Result
from megdask.runtime.schedule import Failure, Schedule
from megdask.runtime.scratch import Scratch
from megdask.runtime.status import holds_store, locked, stop_requested
from megdask.runtime.tasks import is_full_disk
from megdask.runtime.temporary import TemporaryFolder, read_temporary
from megdask.runtime.visibility import await_blocks
from megdask.spec.analysis import AnalysisSpec
from megdask.spec.job import Job
from megdask.spec.sweep import Analysis
from megdask.study.origins import check_current
from megdask.study.store import Study, open_study
from megdask.study.zarr_io import consolidate

TEND_SECONDS = 1.0
PUBLISH_SECONDS = 5.0
PUBLISH_SHARE = 0.02
"""Finished results are shown to plain xarray that often, unless it takes more than this share of time."""
FAILURES_SHOWN = 10


class RunError(RuntimeError):
    """The run could not be finished. What it did is kept."""


@dataclass(frozen=True)
class Resources:
    """A Dask `client`; else what `launch(schedule, folder)` starts, if anything; else `workers` threads."""

    client: Any = None
    workers: int | None = None
    launch: Callable[[Schedule, Path], AbstractContextManager] | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not (isinstance(self.workers, int) and self.workers > 0):
            raise InputError(f"'workers' must be a whole number above 0; got {self.workers!r}.")
        if self.client is not None and not hasattr(self.client, "nthreads"):
            raise InputError(f"'client' must be a distributed.Client; got {self.client!r:.80}.")


def plan_batch(analyses: Sequence[Analysis], study: Study, root: Path, overwrite: bool) -> Batch:
    if root.resolve().is_relative_to(study.path.resolve()):
        raise InputError(f"The output {root} lies in the study, which is never changed. Choose another.")
    check_current(study)
    return Batch(analyses, plan_analysis, study, root, overwrite)


def check_job(job: Job, overwrite: bool = False) -> Batch:
    """Every check that precedes a run. Nothing is written."""
    batch = plan_batch(job.analyses, open_study(job.study), job.output, overwrite)
    batch.compare()
    return batch


def run_batch(batch: Batch, resources: Resources) -> Results:
    """Compute what the store lacks."""
    with _explaining_full_disk(batch.root), locked(batch.root) as folder:
        batch.compare()
        with Monitor(folder) as monitor:
            for phase in batch.phases:
                with Scratch(folder / "scratch", uuid.uuid4().hex) as scratch:
                    results = batch.lay_out(phase)
                    try:
                        _work(results, scratch, resources, monitor, partial(_publish, batch.root))
                    finally:
                        _publish(batch.root)
                # What is made from other results fits nothing, and is not worth a second wait in a queue.
                resources = replace(resources, launch=None)
    return Results(batch.root, [analysis.name for analysis in batch.analyses])


def _publish(root: Path) -> None:
    if holds_store(root / RUN):
        consolidate(root)


def run_one(make: Callable[[Path], Batch], output: str | Path | None, resources: Resources) -> xr.Dataset:
    """Run the batch of one analysis that `make(root)` plans. Without an output, nothing is kept to resume."""
    if output is not None:
        (dataset,) = run_batch(make(Path(output).expanduser().absolute()), resources).values()
        return dataset
    folder = TemporaryFolder()
    batch = make(folder.path / "results")
    batch.survey(resources.workers or cores() if resources.client is None else None)
    scratch = Scratch(folder.path / "scratch", "temporary", durable=False)
    with _explaining_full_disk(folder.path), Monitor(None) as monitor, scratch:
        for result in batch.results:
            result.create_variables()
        _work(batch.results, scratch, resources, monitor)
    return read_temporary(batch, folder)


def run_plan(
    plan: Plan,
    spec: AnalysisSpec,
    client: Any = None,
    output: str | Path | None = None,
    overwrite: bool = False,
    workers: int | None = None,
) -> xr.Dataset:
    """Run a plan that needs no study. Its `identity` must cover its data."""
    analyses = [Analysis(spec.kind, {}, (spec,))]
    make = partial(Batch, analyses, lambda *_, **__: plan, None, overwrite=overwrite)
    return run_one(make, output, Resources(client, workers))


def _work(
    results: Sequence[Result],
    scratch: Scratch,
    resources: Resources,
    monitor: Monitor,
    publish: Callable[[], None] = lambda: None,
) -> None:
    schedule = monitor.schedule = Schedule(results, scratch)
    schedule.start()
    monitor.log(f"{counted(schedule.tasks, 'task')} to do in {counted(len(results), 'result')}.")
    for result in results:
        if not result.attrs["complete"] and not any(state.missing for state in result.stages):
            result.finish()
    if schedule.tasks:
        with _executor(resources, schedule, monitor) as (executor, tend):
            _drive(schedule, executor, tend, monitor, publish)
    scratch.keep_only(())
    _raise_failures(schedule.failures, monitor)


@contextmanager
def _executor(
    resources: Resources, schedule: Schedule, monitor: Monitor
) -> Iterator[tuple[Executor, Callable]]:
    launch = resources.launch(schedule, schedule.scratch.folder.parent) if resources.launch else nullcontext()
    with launch as cluster:
        client = cluster.client if cluster else resources.client
        if cluster:
            monitor.announce(cluster.dashboard, cluster.tunnel)
        elif client is not None:
            monitor.status["dashboard"] = client.dashboard_link or None
        executor = (
            _threads(resources, schedule, monitor)
            if client is None
            else Dask(client, schedule.scratch.staging)
        )
        with closing(executor), monitor.metering(executor):
            yield executor, cluster.tend if cluster else lambda _: None


def _threads(resources: Resources, schedule: Schedule, monitor: Monitor) -> Threads:
    wanted = resources.workers or cores()
    workers = fitting_workers(wanted, task_bytes(schedule.results), threads=True)
    if workers < wanted:
        monitor.log(f"There is memory for {workers} of {wanted} workers.")
    return Threads(workers)


def _drive(
    schedule: Schedule, executor: Executor, tend: Callable, monitor: Monitor, publish: Callable
) -> None:
    tend_at, publish_at, unpublished = 0.0, time.monotonic() + PUBLISH_SECONDS, False
    while not schedule.over:
        if time.monotonic() >= tend_at:
            if stop_requested(schedule.scratch.folder.parent):
                raise KeyboardInterrupt
            executor.tend()
            tend(schedule.tasks_left + executor.overdue)
            tend_at = time.monotonic() + TEND_SECONDS
        for result in schedule.step(executor):
            if isinstance(executor, Dask):
                await_blocks(state.grid for state in result.stages)
            result.finish()
            monitor.log(f"Finished {result.title}: {result.attrs['seconds']:.1f} s of one core.")
            unpublished = True
        if unpublished and (started := time.monotonic()) > publish_at:
            publish()
            publish_at = started + PUBLISH_SECONDS + (time.monotonic() - started) / PUBLISH_SHARE
            unpublished = False


def _raise_failures(failures: Sequence[Failure], monitor: Monitor) -> None:
    for failure in failures:
        monitor.log(f"{failure}\n{''.join(traceback.format_exception(failure.error))}")
    if failures:
        message = "\n".join(map(str, failures[:FAILURES_SHOWN])) + (
            "\n..." if len(failures) > FAILURES_SHOWN else ""
        )
        if all(isinstance(failure.error, InputError) for failure in failures):
            raise InputError(message)
        raise RunError(message) from failures[0].error


@contextmanager
def _explaining_full_disk(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_full_disk(error):
            raise
        raise RunError(
            f"The disk that holds {root} is full ({error.strerror}). Free some space and run again; "
            "finished work in an output is kept."
        ) from error
