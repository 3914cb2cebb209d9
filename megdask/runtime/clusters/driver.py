"""The driver as a batch job of its own, so that its user may log out."""

import shlex
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from megdask.errors import InputError
from megdask.results.files import read_json, write_json
from megdask.results.store import RUN
from megdask.runtime.clusters.faults import ClusterError, NoBatchSystem, Outage, job_log
from megdask.runtime.clusters.janitor import clean_up, clear_queue, leftovers, new_record, read_record
from megdask.runtime.clusters.queue import Queue, State, persist
from megdask.runtime.clusters.systems import Condition
from megdask.runtime.status import STATUS, StoreInUse, locked, read_status, request_stop
from megdask.spec.cluster import BatchSpec

if TYPE_CHECKING:
    from megdask.runtime.clusters.jobqueue import Jobs

SUBMITTED = "submitted.json"
_TIMED_OUT = 124  # the status of `timeout`
_ORDERLY_STOP_SECONDS = 10  # before the driver's own job is cancelled
_STOP_SECONDS = 180
_LOOK_SECONDS = 0.2


def submit(config: BatchSpec, root: Path, arguments: Sequence[str], overwrite: bool = False) -> str:
    """Submit a job that runs `megdask run ARGUMENTS`, whose output is `root`. Returns the job's id."""
    from megdask.runtime.clusters.jobqueue import Jobs

    jobs = Jobs(config)
    queue = jobs.checked_queue()
    script = _script(jobs, root / RUN, arguments)
    with locked(root) as folder:
        _refuse_second_driver(root)
        record = new_record(folder / SUBMITTED, queue=asdict(queue), script=script, extra=jobs.submit_extra)
        record |= {"logs": str(jobs.log_folder(folder)), "renewals": config.driver.renewals}
        (folder / "overwrite").unlink(missing_ok=True)
        if overwrite:
            (folder / "overwrite").touch()
        try:
            return _submit(record)
        except Outage as error:
            raise Outage(f"{error} If the job reached the queue, `megdask cancel` removes it.") from None
        except ClusterError as error:
            raise InputError(f"The batch system refuses the driver's job. {error}") from None


def _refuse_second_driver(root: Path) -> None:
    """The new record will replace the old, so no job of the old may be left."""
    if record := read_record(root / RUN / SUBMITTED):
        queue = Queue(**record["queue"])
        with suppress(NoBatchSystem):  # it was submitted on another cluster
            if earlier := _viable(persist(queue.living)):
                raise InputError(
                    f"Job {min(earlier)} is already submitted for {root}. Wait, or run `megdask cancel`."
                )
            clear_queue(queue)


def _viable(states: dict[str, State]) -> dict[str, State]:
    return {job: state for job, state in states.items() if state.condition is not Condition.STUCK}


def _script(jobs: "Jobs", folder: Path, arguments: Sequence[str]) -> str:
    from megdask.runtime.clusters.scheduler import LOGIN_HOST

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
    path, queue = Path(record["path"]), Queue(**record["queue"])
    record |= {"follows": _last_run(path.parent), "id": None}
    write_json(path, record)  # first, so that `cancel` knows the name whatever happens next
    earlier = persist(queue.living)

    def submit_once() -> str:
        """A command that timed out may have submitted the job all the same."""
        arrived = queue.living().keys() - earlier.keys()
        return (
            min(arrived) if arrived else queue.submit(record["script"], Path(record["logs"]), record["extra"])
        )

    job_id = persist(submit_once)
    write_json(path, record | {"id": job_id, "queue": asdict(queue)})
    return job_id


def _last_run(folder: Path) -> float | None:
    """What tells the store's last run from the next. It is a time, but on a clock that may not be ours."""
    return read_json(folder / STATUS).get("started")


def _renew(folder: Path) -> None:
    """Submit the successor of a driver that is about to reach its walltime."""
    record = read_record(folder / SUBMITTED)
    if not record or record.get("cancelled"):
        return
    if not record["renewals"]:
        sys.exit("The driver's walltime and renewals are used up. Submit the job again to continue.")
    print(
        f"The walltime is nearly over. Job {_submit(record | {'renewals': record['renewals'] - 1})} goes on."
    )


def waiting(root: Path) -> tuple[bool, str | None]:
    """Whether a submitted driver has yet to begin its run, and in words what became of one that has not."""
    record = read_record(root / RUN / SUBMITTED)
    if not record.get("id") or record.get("follows") != _last_run(root / RUN):
        return False, None
    job = record["id"]
    try:
        state = Queue(**record["queue"]).living().get(job)
    except ClusterError as error:
        return not isinstance(error, NoBatchSystem), f"Job {job} was submitted. {error}"
    if state is None:
        return False, f"Job {job} did not begin the run. {job_log(Path(record['logs']), job)}"
    if state.condition in (Condition.HELD, Condition.STUCK):
        return True, f"Job {job} cannot start: {state.words}. Have it released, or cancel and submit again."
    return True, f"Job {job} is in the queue: {state.words or 'not yet begun'}."


def cancel(root: Path) -> bool:
    """Stop the store's driver, wherever it runs, and all its jobs. False if there was nothing to stop."""
    running, folder = read_status(root)["state"] == "running", root / RUN
    found = running or bool(leftovers(folder))
    if running:
        request_stop(root)
        _await_end(folder, _ORDERLY_STOP_SECONDS)
    found |= _cancel_submitted(folder / SUBMITTED)
    if found:
        try:
            with locked(root, wait=_STOP_SECONDS):
                clean_up(folder)
        except StoreInUse:
            status = read_status(root)
            raise ClusterError(
                f"The driver does not stop. Kill process {status['pid']} on {status['host']}."
            ) from None
    return found


def _cancel_submitted(path: Path) -> bool:
    if not (record := read_record(path)):
        return False
    write_json(path, record | {"cancelled": True})  # so that no successor is submitted meanwhile
    queue = Queue(**record["queue"])
    found = bool(persist(queue.living))
    clear_queue(queue)
    path.unlink()
    return found


def _await_end(folder: Path, limit: float) -> None:
    deadline = time.monotonic() + limit
    while read_json(folder / STATUS).get("state") == "running" and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)


if __name__ == "__main__":
    _renew(Path(sys.argv[1]))
