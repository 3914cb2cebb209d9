"""How busy one driver keeps many workers, and what they ask of the file system.

The scheduler, its TLS, the workers, the driver and the store are the real ones. The workers are stand-ins in
that their tasks sleep, which lets hundreds of them share a process and a core. Each task writes two chunks
and a marker.
"""

import asyncio
import io
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks.harness import Row
from megdask.plan.stages import Cost, Plan, Preparation, Stage, Variable
from megdask.runtime.clusters import keys, scheduler
from megdask.runtime.driver import run_plan
from megdask.runtime.status import read_status
from megdask.spec.decode import DecodeSpec

WORKERS, TASKS_EACH, TASK_SECONDS = 256, 10, 4.0
PROCESSES = 2
OPERATIONS = {
    os: ("stat", "lstat", "scandir", "listdir", "mkdir", "replace", "rename", "unlink"),
    io: ("open",),
}
COUNTS = Counter()


def _prepare(workspace, path):
    path.write_bytes(bytes(1000))


def _sleep(workspace, region):
    workspace.path("trials").read_bytes()
    windows = region["time"].stop - region["time"].start
    time.sleep(TASK_SECONDS * windows)
    return {"score": np.zeros(windows), "null": np.ones(windows)}


def stand_in_plan():
    writes = {name: Variable(("time",), "nothing") for name in ("score", "null")}
    inputs = (Preparation("reduce", "trials", _prepare, Cost(0, 0), 1000),)
    stage = Stage(
        "fit", writes, _sleep, ("time",), lambda block: Cost(TASK_SECONDS * block["time"], 0), inputs
    )
    return Plan(xr.Dataset(coords={"time": np.arange(WORKERS * TASKS_EACH)}, attrs={"notes": []}), (stage,))


def count_operations(store):
    """From now on, count this process's calls that name a file in `store`."""

    def counting(name, function):
        def call(*arguments, **options):
            if arguments and str(arguments[0]).startswith(store):
                COUNTS[name] += 1
            return function(*arguments, **options)

        return call

    for module, names in OPERATIONS.items():
        for name in names:
            setattr(module, name, counting(name, getattr(module, name)))


def _take_counts():
    counts = dict(COUNTS)
    COUNTS.clear()
    return counts


async def serve(address, folder):
    from distributed import Security, Worker

    certificate, key = (f"{folder}/keys/{name}" for name in (keys.CERTIFICATE, keys.KEY))
    security = Security(tls_ca_file=certificate, tls_worker_cert=certificate, tls_worker_key=key)
    options = {"nthreads": 1, "host": "127.0.0.1", "memory_limit": 0, "dashboard_address": "127.0.0.1:0"}
    count_operations(f"{folder}/results.zarr")
    for _ in range(WORKERS // PROCESSES):
        await Worker(address, security=security, local_directory=folder, **options)
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


def start_workers(address, folder):
    # A real worker watches itself on a core of its own.
    intervals = ("ADMIN__TICK__INTERVAL", "ADMIN__SYSTEM_MONITOR__INTERVAL")
    quiet = {f"DASK_DISTRIBUTED__{key}": "10s" for key in intervals}
    quiet |= {
        "DASK_DISTRIBUTED__ADMIN__TICK__LIMIT": "60s",
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    }
    quiet |= {"DASK_LOGGING__DISTRIBUTED": "error"}
    code = f"import asyncio, sys, {__name__} as stand_ins; asyncio.run(stand_ins.serve(*sys.argv[1:]))"
    command, environment = [sys.executable, "-c", code, address, folder], os.environ | quiet
    return [subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) for _ in range(PROCESSES)]


def rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        scheduler.private_scheduler(Path(folder, "keys"), 0, {"host": "127.0.0.1"}) as client,
    ):
        processes, store = start_workers(client.scheduler.address, folder), Path(folder, "results.zarr")
        try:
            client.wait_for_workers(WORKERS, timeout=300)
            started = time.process_time()
            run_plan(stand_in_plan(), DecodeSpec(target="none"), client, store)
            driver_seconds = time.process_time() - started
            operations = sum(map(Counter, client.run(_take_counts).values()), Counter())
        finally:
            for process in processes:
                process.communicate()
        status = read_status(store)
    tasks, core_seconds = status["tasks"], 3600 * status["core_hours"]
    # Only the sleep counts. The rest of a task's time here is inflated by the stand-ins' shared core.
    busy = WORKERS * TASKS_EACH * TASK_SECONDS / core_seconds
    detail = f"{tasks:,} tasks of {TASK_SECONDS:.0f} s, the whole run; `status`: {status['busy_share']:.0%}"
    yield Row(f"time that {WORKERS} stand-in workers are busy", 100 * busy, "%", 90, detail=detail)
    detail = ", ".join(
        f"{count / tasks:.1f} {name}" for name, count in operations.most_common() if count > tasks / 20
    )
    yield Row("a worker's file operations per task", operations.total() / tasks, "calls", detail=detail)
    yield Row("processor time of driver and scheduler per task", 1000 * driver_seconds / tasks, "ms")
