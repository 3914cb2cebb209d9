"""Prove a cluster config with one tiny job, started just as a run starts its workers."""

import secrets
import shutil
import tempfile
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from dask.utils import parse_bytes

from megdask.errors import InputError
from megdask.results.files import read_json, refresh, write_json
from megdask.runtime.clusters import probe, start
from megdask.runtime.clusters.faults import ClusterError, NeverStarted
from megdask.runtime.clusters.janitor import leftovers
from megdask.runtime.clusters.jobqueue import WORKER_SIZES, Jobs
from megdask.runtime.clusters.probe import Finding
from megdask.runtime.clusters.systems import SYSTEMS, Condition
from megdask.spec.cluster import BatchSpec, ClusterSpec, ExistingSpec, LocalSpec, seconds

WALLTIME = "00:10:00"
POLL_SECONDS = 12
CONNECT_SECONDS = 20
ANSWER_SECONDS = 90  # the probe's imports may be slow, and NFS may take a minute to show a new file
_LOOK_SECONDS = 0.25
_FIXES = {
    "queue": "Check 'queue', 'account', 'walltime' and the sizes against your site's limits.",
    "job": "Run the script that `megdask plan` prints in an interactive job, to see it fail.",
    "network": "`ip address` on a node lists its interfaces. Ask your site which of ours it may reach.",
    "folder": "Work in a folder that the nodes mount at the same path, and name it with --folder.",
}


def check(config: ClusterSpec, parent: Path, wait: float) -> Iterator[Finding]:
    """Findings as they come. Files go to a new folder in `parent`, which stays if its logs may be needed."""
    try:
        folder = Path(tempfile.mkdtemp(prefix="megdask-check-", dir=parent.absolute()))
    except OSError as error:
        raise InputError(f"Cannot write to {parent}: {error.strerror}. Name another with --folder.") from None
    failed = False
    try:
        for finding in _findings(config, folder, wait):
            failed |= finding.fix is not None
            yield finding
    finally:
        if not leftovers(folder) and not (failed and any(folder.glob("jobs/*"))):
            shutil.rmtree(folder, ignore_errors=True)


def _findings(config: ClusterSpec, folder: Path, wait: float) -> Iterator[Finding]:
    topic = "queue" if isinstance(config, BatchSpec) else "network"
    try:
        if isinstance(config, BatchSpec):
            Jobs(config).checked_queue()  # with the job at its real size
            topic = "network"
            Jobs(config).listen()
            topic = "queue"
        with start.cluster(_tiny(config), folder) as cluster:
            if (yield from _await_worker(cluster, wait)):
                yield from _question_workers(cluster, config, folder)
    except (ClusterError, InputError) as error:
        topic = error.topic if isinstance(error, NeverStarted) else topic
        yield Finding(topic, str(error), _FIXES[topic])
    for record in leftovers(folder):
        name = record["queue"]["name"]
        yield Finding("queue", f"The job {name} could not be cancelled.", "Cancel it by hand.")


def _tiny(config: ClusterSpec) -> ClusterSpec:
    if isinstance(config, ExistingSpec):
        return config
    if isinstance(config, LocalSpec):
        return config.model_copy(update={"workers": 1, "dashboard_port": 0})
    jobs = Jobs(config)
    megabytes = parse_bytes(jobs.setting("memory")) // jobs.processes // 10**6
    keys = {"jobs": 1, "cores": 1, "processes": 1, "memory": f"{megabytes}MB", "dashboard_port": 0}
    keys |= {"poll_seconds": min(config.poll_seconds, POLL_SECONDS), "death_timeout": CONNECT_SECONDS}
    keys |= {size: None for size in WORKER_SIZES if size in jobs.given}
    if jobs.lifetime and jobs.lifetime > seconds(WALLTIME):
        keys["walltime"] = WALLTIME
    return config.model_copy(update=keys)


def _await_worker(cluster: start.Cluster, wait: float) -> Generator[Finding, None, bool]:
    started = time.monotonic()
    if cluster.fleet:
        cluster.fleet.rounds = 1
    while not cluster.client.nthreads():
        cluster.tend(1)
        if time.monotonic() - started > wait:
            yield _still_waiting(cluster, wait)
            return False
        time.sleep(_LOOK_SECONDS)
    for job in list(cluster.fleet.jobs.values()) if cluster.fleet else ():
        yield Finding("queue", f"Job {job.id} had a worker after {time.monotonic() - started:.0f} s.")
    return True


def _still_waiting(cluster: start.Cluster, wait: float) -> Finding:
    longer = "Try a longer --wait"
    if not cluster.fleet:
        return Finding("job", f"The scheduler has no worker after {wait:.0f} s.", f"{longer}, or start one.")
    jobs = list(cluster.fleet.jobs.values())
    if not jobs or not jobs[0].state:
        return Finding("queue", f"The queue lists no job after {wait:.0f} s.", f"{longer}.")
    text = f"After {wait:.0f} s, job {jobs[0].id} has no worker: {jobs[0].state.words}."
    if jobs[0].condition is Condition.RUNNING:
        return Finding("job", text, f"{longer}, and see what in 'job_script_prologue' is slow.")
    return Finding("queue", text, f"{longer}, or a 'queue' for short jobs.")


def _question_workers(cluster: start.Cluster, config: ClusterSpec, folder: Path) -> Iterator[Finding]:
    """One worker of each host, in turn."""
    question = {"token": secrets.token_hex(8)}
    write_json(folder / probe.QUESTION, question)
    submit_command = SYSTEMS[config.kind].submit.split()[0] if isinstance(config, BatchSpec) else ""
    by_host = {address.rpartition(":")[0]: address for address in cluster.client.nthreads()}
    for number, address in enumerate(by_host.values()):
        answer = f"answer{number}"
        report = yield from _ask(cluster, address, str(folder), answer, submit_command)
        if report:
            received = time.time()
            answered = not report["file_fault"] and _appears(folder / answer, question)
            yield probe.folder_finding(report, folder.parent, answered)
            yield probe.versions_finding(report)
            yield probe.threads_finding(report, not isinstance(config, ExistingSpec))
            yield from probe.notes(report, received, submit_command)


def _ask(cluster: start.Cluster, address: str, *arguments: str) -> Generator[Finding, None, dict[str, Any]]:
    client = cluster.client
    reached = f"The worker at {address} reached the scheduler at {client.scheduler.address}"
    try:
        reports = client.run(probe.probe, *arguments, workers=[address], callback_timeout=ANSWER_SECONDS)
    except OSError as error:
        fix = (
            "Name ports that the nodes leave open: worker_extra_args: [--worker-port A:B, --nanny-port C:D]."
        )
        yield Finding("network", f"{reached}, but cannot be reached in turn. {error}", fix)
        return {}
    except Exception as error:
        fix = "Install this megdask in the workers' environment."
        yield Finding("versions", f"{reached}, but cannot run megdask: {error!r}", fix)
        return {}
    yield Finding("network", f"{reached}, and is reached in turn.")
    return reports[address]


def _appears(path: Path, content: dict[str, str]) -> bool:
    deadline = time.monotonic() + ANSWER_SECONDS
    while not (found := read_json(path) == content) and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
        refresh(path.parent)
    return found
