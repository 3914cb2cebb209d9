"""Bring up each kind of cluster."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dask.system import CPU_COUNT
from distributed import Client, Security
from distributed.system import MEMORY_LIMIT

from megdask.errors import InputError
from megdask.runtime.clusters import scheduler
from megdask.runtime.clusters.faults import ClusterError, last_words
from megdask.runtime.clusters.fleet import Fleet
from megdask.runtime.clusters.janitor import janitor, key_folder, same_imports
from megdask.runtime.clusters.jobqueue import Jobs
from megdask.runtime.clusters.supervision import Supervisor
from megdask.spec.cluster import BatchSpec, ClusterSpec, ExistingSpec, LocalSpec
from megdask.tls import isolate_connections

CONNECT_SECONDS = 120
STOP_SECONDS = 15


@dataclass(frozen=True)
class Cluster:
    """A running cluster.

    Call `tend(remaining_tasks)` about once a second. It starts, replaces and releases workers, and raises
    when they cannot work. `tunnel` is the ssh command that reaches `dashboard` from another machine.
    """

    client: Client
    tend: Callable[[int], None]
    dashboard: str
    tunnel: str | None = None
    fleet: Fleet | None = None


def cluster(config: ClusterSpec, folder: Path) -> AbstractContextManager[Cluster]:
    if isinstance(config, ExistingSpec):
        return existing(config)
    return local(config, folder) if isinstance(config, LocalSpec) else batch(config, folder)


def _private(client: Client, tend: Callable[[int], None], fleet: Fleet | None = None) -> Cluster:
    link = scheduler.dashboard(client)
    return Cluster(client, tend, link, scheduler.tunnel(link), fleet)


def local_workers(config: LocalSpec) -> int:
    return config.workers or max(min(CPU_COUNT, MEMORY_LIMIT // 10**9), 1)


@contextmanager
def local(config: LocalSpec, folder: Path) -> Iterator[Cluster]:
    """Worker processes on this machine. They are not the driver's clones, so a script needs no main guard."""
    keys, log, count = key_folder(folder), folder / "workers.log", local_workers(config)
    command = [sys.executable, "-m", scheduler.WORKER_MODULE, *scheduler.worker_arguments(keys)]
    command += ["--host", "127.0.0.1", "--nworkers", str(count), "--nthreads", "1"]
    command += ["--death-timeout", str(CONNECT_SECONDS), "--memory-limit", config.memory or "0"]

    def tend(remaining: int) -> None:
        if process.poll() is not None:
            raise ClusterError(f"The workers stopped. {last_words([log])}")

    with ExitStack() as stack:
        guard = stack.enter_context(janitor(folder, keys))
        client = stack.enter_context(
            scheduler.private_scheduler(keys, config.dashboard_port, {"host": "127.0.0.1"})
        )
        with log.open("w") as output:
            process = subprocess.Popen(
                [*command, client.scheduler.address],
                env=same_imports() | scheduler.WORKER_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=guard.pid,
            )
        stack.callback(_stop, process, guard.pid)
        yield _private(client, tend)


def _stop(process: subprocess.Popen, group: int) -> None:
    """End the workers at once, as a batch system would. The janitor, in the same group, is deaf to this."""
    os.killpg(group, signal.SIGTERM)
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


@contextmanager
def batch(config: BatchSpec, folder: Path) -> Iterator[Cluster]:
    """Workers in batch jobs, which `tend` submits."""
    jobs = Jobs(config)
    listen, queue, logs = jobs.listen(), jobs.checked_queue(), jobs.log_folder(folder)
    keys = key_folder(jobs.folder("shared_temp_directory") or folder)
    with (
        janitor(folder, keys, queue) as guard,
        scheduler.private_scheduler(keys, config.dashboard_port, listen) as client,
    ):
        address = listen.get("contact_address") or client.scheduler.address

        def submit(name: str) -> str:
            clusters = len(queue.clusters)
            # While the command holds the pipe, the janitor waits, and so cannot miss this job.
            job_id = queue.submit(jobs.worker(name, address, keys), logs, jobs.submit_extra, [guard.pipe])
            if len(queue.clusters) > clusters:
                guard.brief()
            return job_id

        fleet = Fleet(queue, submit, logs, config.jobs, jobs.cores, jobs.lifetime, config.poll_seconds)
        with Supervisor(fleet, client, folder) as supervisor:
            yield _private(client, supervisor.tend, fleet)


@contextmanager
def existing(config: ExistingSpec) -> Iterator[Cluster]:
    """Join a scheduler that someone else started, and leave it running."""
    if config.scheduler_file and not config.scheduler_file.is_file():
        raise InputError(f"There is no scheduler file {config.scheduler_file}. Start the scheduler first.")
    file = config.scheduler_file and str(config.scheduler_file)
    security = config.tls and Security(
        tls_ca_file=str(config.tls.ca_file),
        tls_client_cert=str(config.tls.cert),
        tls_client_key=config.tls.key and str(config.tls.key),
    )
    isolate_connections()
    try:
        client = Client(config.address, scheduler_file=file, security=security, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot join the scheduler at {config.address or file}: {error}. Check the address and 'tls'."
        ) from None
    with client:
        yield Cluster(client, lambda remaining: None, client.dashboard_link)
