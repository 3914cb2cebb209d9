"""The Dask scheduler in the driver's process: mutual TLS, a dashboard on loopback, and the report."""

import asyncio
import getpass
import logging
import os
import shlex
import socket
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import dask
from distributed import Client, Scheduler, SpecCluster
from distributed.protocol.pickle import dumps
from distributed.scheduler import WorkerState

from megdask.runtime.clusters.keys import CERTIFICATE, KEY, new_keys
from megdask.tls import isolate_connections

log = logging.getLogger(__name__)

LOGIN_HOST = "MEGDASK_LOGIN_HOST"
"""Variable in which a submitted driver learns the machine that its user logs in to."""
WORKER_MODULE = "megdask.dask_worker"
WORKER_TTL = "30 minutes"
"""A user's estimator may hold the GIL, and so silence its worker, for longer than Dask's 5 minutes."""
REPORT_SECONDS = 20
REPORT_SILENCE_SECONDS = 10
_DASK = {
    # At Dask's own pace, watching itself costs each process some percent of a core.
    "distributed.worker.profile.interval": "100ms",
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.admin.tick.interval": "500ms",
    # Workers hold no results that could be spilled, so one that paused would never resume.
    "distributed.worker.memory.pause": False,
}
WORKER_ENVIRONMENT = {
    # Each task has one core, whatever the driver's shell says.
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")},
    "VECLIB_MAXIMUM_THREADS": "1",
    # Dask's setting returns every freed array to the system, and each new one is paid for in page faults.
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    **{
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): str(value) for key, value in _DASK.items()
    },
}


@contextmanager
def private_scheduler(keys: Path, dashboard_port: int, listen: Mapping[str, Any]) -> Iterator[Client]:
    """A client of a new scheduler that admits only holders of the key in the new folder `keys`."""
    isolate_connections()
    security = new_keys(keys)
    options = {"port": 0, "worker_ttl": WORKER_TTL, **listen}
    options |= {"protocol": "tls", "security": security}
    options |= {"dashboard": True, "dashboard_address": f"127.0.0.1:{dashboard_port}"}
    with warnings.catch_warnings(), dask.config.set(_DASK):
        warnings.filterwarnings("ignore", r"Port \d+ is already in use")
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": options}, security=security, silence_logs=logging.CRITICAL
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def worker_arguments(keys: Path) -> list[str]:
    """Arguments that admit a `dask worker` to the private scheduler, and keep its own pages on loopback."""
    cert, key = str(keys / CERTIFICATE), str(keys / KEY)
    tls = ["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    return [*tls, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Worker(NamedTuple):
    """What the scheduler knows of a worker. `running` is task -> seconds so far."""

    job: str
    idle: bool
    running: dict[str, float]
    heartbeat: float
    nanny: str


def workers(client: Client) -> dict[str, Worker]:
    """Address -> worker, read in the private scheduler's own thread."""

    async def read() -> dict[str, Worker]:
        return {address: _describe(state) for address, state in client.cluster.scheduler.workers.items()}

    return client.cluster.sync(read)


def _describe(state: WorkerState) -> Worker:
    running = {str(task.key): seconds for task, seconds in state.executing.items()}
    job = str(state.name).partition("-")[0]
    return Worker(job, not state.processing, running, state.last_seen, state.nanny or state.address)


def ask_to_list(client: Client, address: str, folder: str, seconds: float) -> Future[bool]:
    """Whether the nanny or worker at `address` can list a folder within `seconds`."""

    async def ask() -> bool:
        server = client.cluster.scheduler.rpc(address)
        answer = await asyncio.wait_for(
            server.run(function=dumps(os.listdir), args=dumps((folder,))), seconds
        )
        return answer["status"] == "OK"

    return asyncio.run_coroutine_threadsafe(ask(), client.cluster.loop.asyncio_loop)


def dismiss(client: Client, addresses: Sequence[str]) -> None:
    """Give these workers' tasks to others, without blame. A node that is cut off never takes its leave."""
    for address in addresses:
        remove = client.cluster.scheduler.remove_worker
        client.cluster.sync(remove, address, stimulus_id=f"dismiss-{address}", expected=True)


def dashboard(client: Client) -> str:
    """The private scheduler's dashboard. Dask's own link names the host that workers use."""
    return f"http://127.0.0.1:{client.cluster.scheduler.http_server.port}/status"


def tunnel(link: str) -> str:
    """The command that brings a loopback dashboard of this machine to the user's own."""
    port, user, host = urlsplit(link).port, getpass.getuser(), socket.gethostname()
    login = os.environ.get(LOGIN_HOST, host)
    jump = ["-J", f"{user}@{login}"] if login != host else []
    return shlex.join(["ssh", "-N", "-L", f"{port}:127.0.0.1:{port}", *jump, f"{user}@{host}"])


@contextmanager
def performance_report(client: Client, path: Path) -> Iterator[None]:
    """Write Dask's report of the work done inside, unless that was cut short."""
    start = time.time()
    client.get_task_stream(start=0, stop=0)  # starts the recording
    yield
    try:
        if client.cluster:  # the report asks every worker for its profile, and a stalled one never answers
            heard = time.time() - REPORT_SILENCE_SECONDS
            dismiss(
                client, [address for address, worker in workers(client).items() if worker.heartbeat < heard]
            )
        report = client.scheduler.performance_report
        path.write_text(
            client.sync(report, start=start, last_count=0, callback_timeout=REPORT_SECONDS), "utf-8"
        )
    except Exception as error:  # the results are complete without it
        log.warning("Dask's performance report was not written: %r", error)
