"""Talk to a batch system: submit a script, list the jobs of one run, cancel them."""

import getpass
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

COMMAND_TIMEOUT = 120
LOGIN_HOST = "MEGDASK_LOGIN_HOST"
"""Variable in which a submitted driver learns the machine that its user logs in to."""
_ROUTINE = re.compile(r"^$|^\s|^Traceback|^The above exception|^During handling| - INFO - (?!Timed out)")


class ClusterError(RuntimeError):
    """The cluster cannot do the work. The message quotes the batch system or a worker's log."""


class System(NamedTuple):
    """What dask-jobqueue does not know of a batch system. `{name}` is the run's job name."""

    submit: str
    submitted: str  # pattern of the new job's id
    listing: str
    listed: str  # pattern of a listed job's id and state
    cancel: str
    stuck: str = "(?!)"  # pattern of a state from which a job never runs
    nothing: str = "(?!)"  # pattern of an empty queue that is reported as a failure


# The name goes on the command line, where no directive or environment variable overrides it.
SYSTEMS = {
    "slurm": System(
        "sbatch --parsable --job-name={name} --output={logs}/%j.log --error={logs}/%j.log",
        r"^(\d+)(?:;.*)?$",
        "squeue --noheader --user={user} --name={name} --states=PD,CF,R,S,CG,F '--format=%i %T %r'",
        r"^(\d+) (.*)$",
        "scancel",
        stuck="^FAILED|PartitionTimeLimit|BadConstraints|launch.failed|Max(Wall|Cpu|Mem).*PerJob",
    ),
    "pbs": System(
        "qsub -N {name}", r"^(\d+)\S*$", "qselect -u {user} -N {name} -s EHQRTW", r"^(\d+)()\S*$", "qdel"
    ),
    "sge": System(
        "qsub -terse -S /bin/bash -N {name}",
        r"^(\d+)$",
        "qstat -xml -u {user}",
        r"<JB_job_number>(\d+)<(?:(?!<JB_name>)[\s\S])*<JB_name>{name}<[\s\S]*?<state>(\w+)",
        "qdel",
        stuck="^E",
    ),
    "lsf": System(
        "bsub -J {name}",
        r"Job <(\d+)>",
        "bjobs -noheader -o 'jobid stat job_name'",
        r"^(\d+) +(\w+) +{name} *$",
        "bkill",
        nothing="No unfinished job found",
    ),
    "htcondor": System(
        "condor_submit -batch-name {name}",
        r"submitted to cluster (\d+)",
        "condor_q -constraint 'JobBatchName == \"{name}\"' -af ClusterId JobStatus HoldReason",
        r"^(\d+) +(.*)$",
        "condor_rm",
        stuck="^5",  # held
    ),
}


@dataclass(frozen=True)
class Queue:
    """The user's jobs of one name. The name is random, so other jobs are never touched."""

    kind: str
    name: str
    pool: Sequence[str] = ()
    """Arguments that pick an HTCondor pool or schedd."""

    @property
    def system(self) -> System:
        return SYSTEMS[self.kind]

    def submit(self, script: str, folder: Path, extra: Sequence[str] = (), keep: Sequence[int] = ()) -> str:
        """Submit from `folder`, where logs go, and return the id. The command inherits the files `keep`."""
        logs = str(folder).replace("%", "%%")  # Slurm reads % in any part of a log's path
        command = [*self._words(self.system.submit, logs=logs), *extra]
        answer = self._call(command, input=script, cwd=folder, pass_fds=keep)
        if found := re.search(self.system.submitted, answer, re.MULTILINE):
            return found[1]
        raise ClusterError(f"{command[0]} gave no job id: {answer.strip()}")

    def rehearse(self, script: str) -> None:
        """Ask Slurm whether the job could ever run. The other systems object only on submission."""
        if self.kind == "slurm":
            self._call(["sbatch", "--test-only"], input=script)

    def states(self) -> dict[str, str]:
        """Job id -> state in the system's own words, for the jobs that wait, run or are stuck."""
        answer = self._call([*self._words(self.system.listing), *self.pool])
        return dict(re.findall(self.system.listed.format(name=re.escape(self.name)), answer, re.MULTILINE))

    def stuck(self, state: str) -> bool:
        return bool(re.search(self.system.stuck, state))

    def cancel(self, ids: Iterable[str]) -> None:
        """Cancel these jobs. One that has just ended is no fault."""
        if ids := list(ids):
            self._call([self.system.cancel, *self.pool, *ids], check=False)

    def _words(self, command: str, **names: str) -> list[str]:
        return [word.format(name=self.name, user=getpass.getuser(), **names) for word in shlex.split(command)]

    def _call(self, command: list[str], check: bool = True, **options: Any) -> str:
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=COMMAND_TIMEOUT, **options
            )
        except FileNotFoundError:
            raise ClusterError(f"There is no {command[0]!r} here. Run on a {self.kind} login node.") from None
        except subprocess.TimeoutExpired:
            raise ClusterError(f"{command[0]} did not answer in {COMMAND_TIMEOUT} s.") from None
        words = (done.stderr + done.stdout).strip()
        if check and done.returncode and not re.search(self.system.nothing, words):
            raise ClusterError(f"{command[0]} failed: {words}")
        return done.stdout


def job_log(logs: Path, job_id: str) -> str:
    """The end of a job's log. Every batch system puts the id in the file's name."""
    own = [path for path in sorted(logs.iterdir()) if re.search(rf"(?<!\d){job_id}(?!\w)", path.name)]
    return (
        last_words(own) or f"It left no log. Unless it was cancelled, check that nodes can write to {logs}."
    )


def last_words(logs: Iterable[Path], most: int = 15) -> str:
    """The end of each log, without the stack frames and routine lines that would bury the cause."""
    ends = []
    for path in logs:
        lines = path.read_text(errors="replace").splitlines()
        if telling := list(dict.fromkeys(line for line in lines if not _ROUTINE.search(line))):
            ends.append("\n  ".join([f"{path} says:", *telling[-most:]]))
    return "\n".join(ends)
