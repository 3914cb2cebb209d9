"""The driver as a batch job of its own, so that its user may log out."""

import shlex
import socket
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from megdask.errors import InputError
from megdask.results.files import write_json
from megdask.results.store import RUN
from megdask.runtime.clusters.janitor import RECORD, clean_up, new_record, read_record
from megdask.runtime.clusters.systems import LOGIN_HOST, ClusterError, Queue, job_log
from megdask.runtime.status import locked, read_status, request_stop
from megdask.spec.cluster import BatchSpec

if TYPE_CHECKING:
    from megdask.runtime.clusters.jobqueue import Jobs

SUBMITTED = "submitted.json"
_TIMED_OUT = 124  # the status of `timeout`
_STOP_SECONDS = 60


def submit(config: BatchSpec, root: Path, arguments: Sequence[str], overwrite: bool = False) -> str:
    """Submit a job that runs `megdask run ARGUMENTS`, whose output is `root`. Returns the job's id."""
    from megdask.runtime.clusters.jobqueue import Jobs

    jobs = Jobs(config)
    queue = jobs.checked_queue()
    script = _script(jobs, root / RUN, arguments)
    with locked(root) as folder:
        if earlier := _known_to_be_in_queue(root):
            raise InputError(
                f"Job {min(earlier)} is already submitted for {root}. Wait, or run `megdask cancel`."
            )
        record = new_record(folder / SUBMITTED, queue=asdict(queue), script=script, extra=jobs.submit_extra)
        record |= {"logs": str(jobs.log_folder(folder)), "renewals": config.driver.renewals}
        (folder / "overwrite").unlink(missing_ok=True)
        if overwrite:
            (folder / "overwrite").touch()
        try:
            return _submit(record)
        except ClusterError as error:
            raise InputError(f"The batch system refuses the driver's job. {error}") from None


def _script(jobs: "Jobs", folder: Path, arguments: Sequence[str]) -> str:
    limit = f"timeout --foreground {jobs.driver_lifetime:.0f} " if jobs.driver_lifetime else ""
    return jobs.driver(
        [
            f"export {LOGIN_HOST}={shlex.quote(socket.gethostname())}",
            # Only once: a renewed or requeued driver must keep what the first one computed.
            f"once=$(rm {shlex.quote(str(folder / 'overwrite'))} 2>/dev/null && echo --overwrite || true)",
            f"status=0; {limit}{jobs.python} -m megdask run {shlex.join(arguments)} $once || status=$?",
            f"[ $status = {_TIMED_OUT} ] || exit $status",
            f"{jobs.python} -m {__name__} {shlex.quote(str(folder))}",
        ]
    )


def _submit(record: dict[str, Any]) -> str:
    record |= {"time": time.time(), "id": None}
    write_json(Path(record["path"]), record)  # first, so that `cancel` knows the name whatever happens next
    record["id"] = Queue(**record["queue"]).submit(record["script"], Path(record["logs"]), record["extra"])
    write_json(Path(record["path"]), record)
    return record["id"]


def _renew(folder: Path) -> None:
    """Submit the successor of a driver that is about to reach its walltime."""
    if not (record := read_record(folder / SUBMITTED)):  # cancelled
        return
    if not record["renewals"]:
        sys.exit("The driver's walltime and renewals are used up. Submit the job again to continue.")
    print(
        f"The walltime is nearly over. Job {_submit(record | {'renewals': record['renewals'] - 1})} goes on."
    )


def _in_queue(root: Path) -> dict[str, str]:
    """Id -> state of the store's driver jobs that wait or run."""
    if not (record := read_record(root / RUN / SUBMITTED)):
        return {}
    queue = Queue(**record["queue"])
    return {job: state for job, state in queue.states().items() if not queue.stuck(state)}


def _known_to_be_in_queue(root: Path) -> dict[str, str]:
    try:
        return _in_queue(root)
    except ClusterError:  # submitted to a batch system that this machine does not have
        return {}


def _pending(root: Path) -> dict[str, Any]:
    """The record of a submission whose driver has not begun its run."""
    record = read_record(root / RUN / SUBMITTED)
    begun = record and read_status(root).get("started", 0) > record["time"]
    return record if record.get("id") and not begun else {}


def is_queued(root: Path) -> bool:
    """Whether a submitted driver has yet to begin its run."""
    return bool(_pending(root) and _known_to_be_in_queue(root))


def waiting(root: Path) -> str | None:
    """What became of a submitted driver that has not begun its run."""
    if not (record := _pending(root)):
        return None
    try:
        state = _in_queue(root).get(record["id"])
    except ClusterError as error:
        return f"Job {record['id']} was submitted. {error}"
    if state is None:
        return f"Job {record['id']} did not begin the run. {job_log(Path(record['logs']), record['id'])}"
    return f"Job {record['id']} is in the queue: {state or 'not yet begun'}."


def cancel(root: Path) -> bool:
    """Stop the store's driver, wherever it runs, and all its jobs. False if there was nothing to stop."""
    running, folder = read_status(root)["state"] == "running", root / RUN
    found = running or bool(read_record(folder / RECORD))
    if running:
        request_stop(root)
        _await_end(root, 10)
    if record := read_record(folder / SUBMITTED):
        found |= bool(_in_queue(root))
        queue = Queue(**record["queue"])
        (folder / SUBMITTED).unlink()
        queue.cancel(queue.states())
    if not _await_end(root, _STOP_SECONDS):
        status = read_status(root)
        raise ClusterError(f"The driver does not stop. Kill process {status['pid']} on {status['host']}.")
    clean_up(folder)
    return found


def _await_end(root: Path, limit: float) -> bool:
    deadline = time.monotonic() + limit
    while (running := read_status(root)["state"] == "running") and time.monotonic() < deadline:
        time.sleep(0.2)
    return not running


if __name__ == "__main__":
    _renew(Path(sys.argv[1]))
