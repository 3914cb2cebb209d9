"""What dask-jobqueue does not know of each batch system: its commands, and what its answers mean."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple


class Condition(Enum):
    """What a job's state means to us. A state that we do not know means WAITING, never death."""

    WAITING = auto()
    RUNNING = auto()
    HELD = auto()  # or suspended; it may be let go
    STUCK = auto()  # it can never run
    ENDING = auto()
    ENDED = auto()
    FAILED = auto()

    @property
    def is_gone(self) -> bool:
        return self in (Condition.ENDING, Condition.ENDED, Condition.FAILED)


class System(NamedTuple):
    """Commands and regular expressions, in which `{name}` is the run's job name."""

    submit: str
    submitted: str  # the new job's id
    listing: str  # of the jobs in every state
    listed: str  # a job's id and state
    cancel: str
    conditions: Mapping[Condition, str]  # the first that is found in a state counts
    details: tuple[str, str] | None = None  # a second listing and pattern, where the first gives no states
    nothing: str = "(?!)"  # an empty queue that is reported as a failure


# The name goes on the command line, where no directive or environment variable overrides it.
SYSTEMS = {
    "slurm": System(
        "sbatch --parsable --job-name={name} --output={logs}/%j.log --error={logs}/%j.log",
        r"^(\d+(?:;\S+)?)$",
        "squeue --noheader --all --states=all --user={user} --name={name} '--format=%i %T %r'",
        r"^(\d+) (.*)$",
        "scancel",
        {
            Condition.FAILED: r"^FAILED\b",
            Condition.ENDED: r"^(COMPLETED|CANCELLED|TIMEOUT|(NODE|BOOT)_FAIL|OUT_OF_MEM|PREEMPTED|DEADLINE)",
            Condition.ENDING: r"^COMPLETING\b",
            Condition.RUNNING: r"^RUNNING\b",
            Condition.HELD: r"^(SUSPENDED|STOPPED|SPECIAL_EXIT|\w+_HOLD)\b|[Hh]eld|JobHold",
            Condition.STUCK: "PartitionTimeLimit|BadConstraints|NeverSatisfied|Max(Wall|Cpu|Mem).*PerJob",
        },
    ),
    "pbs": System(
        "qsub -N {name}",
        r"^(\d+)\S*$",
        "qselect -u {user} -N {name}",
        r"^(\d+)()\S*$",
        "qdel",
        {
            Condition.ENDED: "^[CF]$",
            Condition.ENDING: "^E$",
            Condition.RUNNING: "^R$",
            Condition.HELD: "^[HSU]$",
        },
        details=("qstat -u {user}", r"^(\d+)\S* .* ([A-Z]) +\S+ *$"),  # which cuts the name short
    ),
    "sge": System(
        "qsub -terse -S /bin/bash -N {name}",
        r"^(\d+)$",
        "qstat -xml -s a -u {user}",
        r"<JB_job_number>(\d+)<(?:(?!<JB_name>)[\s\S])*<JB_name>{name}<[\s\S]*?<state>(\w+)",
        "qdel",
        {Condition.ENDING: "d", Condition.STUCK: "E", Condition.RUNNING: "r", Condition.HELD: "[hsST]"},
    ),
    "lsf": System(
        "bsub -J {name}",
        r"Job <(\d+)>",
        "bjobs -noheader -o 'jobid stat job_name'",
        r"^(\d+) +(\w+) +{name} *$",
        "bkill",
        {
            Condition.ENDED: "^(DONE|EXIT)$",
            Condition.ENDING: "^ZOMBI$",
            Condition.RUNNING: "^RUN$",
            Condition.HELD: "SUSP$",
        },
        nothing="No unfinished job found",
    ),
    "htcondor": System(
        "condor_submit -batch-name {name}",
        r"submitted to cluster (\d+)",
        "condor_q -constraint 'JobBatchName == \"{name}\"' -af ClusterId JobStatus HoldReason",
        r"^(\d+) +(.*)$",
        "condor_rm",
        {Condition.ENDING: r"^[34]\b", Condition.RUNNING: r"^2\b", Condition.HELD: r"^[57]\b"},
    ),
}

OUTAGE = (
    r"(?i)timed out|temporar|try again|unable to (contact|send)|(cannot|can't|could not|failed to) connect"
    r"|connection (refused|reset)|not responding|is down|commlib|zero bytes|communication|standby"
)
"""How the systems say that their controller is away or busy."""
FILTERS = ("SQUEUE_", "SCANCEL_")
"""Variables of the user's shell that would hide jobs from these commands."""
