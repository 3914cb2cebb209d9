"""The keys of a cluster config: where to compute. None of them changes a result."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from megdask.errors import InputError, unknown
from megdask.spec.base import JobPath, OneOrMore, Spec
from megdask.spec.text_yaml import read_yaml

MAX_JOBS = 10_000
MAX_CORES = 4096


def seconds(walltime: object) -> int:
    """Read `HH:MM:SS` or `D-HH:MM:SS`. Shorter forms mean different things to different batch systems."""
    parts = re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", str(walltime))
    if not parts:
        raise ValueError(f'got {walltime!r}. Write hours, minutes and seconds, such as "02:00:00".')
    days, hours, minutes, rest = (int(part or 0) for part in parts.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def _long_enough(walltime: Any) -> Any:
    if seconds(walltime) < 10:
        raise ValueError(f"{walltime!r} is too short for a worker to start; raise it.")
    return walltime


def _with_unit(size: Any) -> Any:
    if not re.fullmatch(r"\d+(\.\d+)? ?[MGT](i?B)?", str(size), re.IGNORECASE):
        raise ValueError(f"got {size!r}. Write a size with its unit, such as 32GB or 4000MB.")
    return size


def _one_word(text: str) -> str:
    if not re.fullmatch(r"[\w@%+=:,./-]+", text):
        raise ValueError(f"got {text!r}. Write one name, without spaces or quotes.")
    return text


Walltime = Annotated[str, BeforeValidator(_long_enough)]
Size = Annotated[str, BeforeValidator(_with_unit)]
OneWord = Annotated[str, AfterValidator(_one_word)]
Lines = Annotated[list[str], OneOrMore]
Cores = Annotated[int, Field(ge=1, le=MAX_CORES)]
Port = Annotated[int, Field(ge=0, le=65535)]


class LocalSpec(Spec):
    """Worker processes on this machine."""

    kind: Literal["local"] = "local"
    """`local`."""
    workers: Cores | None = None
    """Worker processes, each on one core; by default one per core, with at least 1 GB each."""
    memory: Size | None = None
    """A worker that uses more is restarted; by default there is no limit."""
    dashboard_port: Port = 8787
    """Port of the dashboard, on loopback. If it is taken, a free one is used."""


class Certificates(Spec):
    """Files that identify a client to a scheduler that uses TLS."""

    ca_file: JobPath
    """The authority's certificate."""
    cert: JobPath
    """The client's certificate."""
    key: JobPath | None = None
    """The client's key, unless `cert` holds it."""


class ExistingSpec(Spec):
    """A Dask scheduler that is already running."""

    kind: Literal["existing"] = "existing"
    """`existing`."""
    address: str | None = None
    """The scheduler's address, such as `tls://node1:8786`."""
    scheduler_file: JobPath | None = None
    """The file that `dask scheduler --scheduler-file` wrote, in place of `address`."""
    tls: Certificates | None = None
    """`{ca_file, cert, key}`; by default those of your Dask configuration."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if (self.address is None) == (self.scheduler_file is None):
            raise ValueError("Give either 'address' or 'scheduler_file'.")
        return self


class DriverSpec(Spec):
    """The batch job in which `megdask submit` runs the driver. It has one core."""

    memory: Size = "4GB"
    """Its memory."""
    walltime: Walltime | None = None
    """Its time limit; by default the workers'."""
    queue: OneWord | None = None
    """Its queue; by default the workers'."""
    resource_spec: str | None = None
    """Its resources under PBS or SGE; by default the workers'."""
    job_extra_directives: dict[str, str] | Lines | None = None
    """Its extra directives; by default the workers'."""
    renewals: int = Field(default=20, ge=0, le=1000)
    """How often a driver that reaches its walltime submits a successor."""


class BatchSpec(Spec):
    """Workers in batch jobs. Other keys pass through to dask-jobqueue; Dask's config supplies the rest."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["slurm", "pbs", "sge", "lsf", "htcondor"]
    """The batch system."""
    jobs: int = Field(1, ge=1, le=MAX_JOBS)
    """At most this many worker jobs at once."""
    cores: Cores | None = None
    """Cores per job."""
    memory: Size | None = None
    """Memory per job, with its unit."""
    walltime: Walltime | None = None
    """Time limit per job, `HH:MM:SS` or `D-HH:MM:SS`."""
    queue: OneWord | None = None
    """Queue or partition."""
    account: OneWord | None = None
    """Account to charge (Slurm, PBS)."""
    project: OneWord | None = None
    """Project to charge (SGE, LSF)."""
    processes: Cores | None = None
    """Worker processes per job; by default one per core."""
    interface: OneWord | None = None
    """Network interface of the workers, and of the scheduler unless `scheduler_options` names another."""
    scheduler_options: dict[Literal["interface", "host", "port", "contact_address", "worker_ttl"], str] = {}
    """Where the Dask scheduler listens."""
    dashboard_port: Port = 8787
    """Port of the dashboard, on loopback. If it is taken, a free one is used."""
    poll_seconds: float = Field(60, ge=1, le=3600)
    """Seconds between looks at the queue. After a job has come or gone, the first is a sixth of that away."""
    job_name: OneWord = "megdask"
    """Start of the jobs' name in the queue."""
    job_script_prologue: Lines | None = None
    """Shell lines that run first in each job, such as `module load python`."""
    job_extra_directives: dict[str, str] | Lines | None = None
    """More directives for each job; under HTCondor, a mapping."""
    job_directives_skip: Lines | None = None
    """Leave out the directives that contain any of these, such as `--mem`."""
    worker_extra_args: Lines | None = None
    """More arguments of `dask worker`, as shell text."""
    submit_command_extra: Lines | None = None
    """More arguments of `condor_submit`."""
    cancel_command_extra: Lines | None = None
    """More arguments of `condor_rm` and `condor_q`."""
    log_directory: JobPath | None = None
    """Folder of the jobs' logs; by default with the results."""
    shared_temp_directory: JobPath | None = None
    """Folder, seen by every node, for the run's private keys; by default with the results."""
    driver: DriverSpec = DriverSpec()
    """The driver's own job, under `megdask submit`."""

    @model_validator(mode="after")
    def _directives_fit_system(self) -> Self:
        for directives in (self.job_extra_directives, self.driver.job_extra_directives):
            if directives and isinstance(directives, dict) != (self.kind == "htcondor"):
                shape = "a mapping" if self.kind == "htcondor" else "a list"
                raise ValueError(f"Under {self.kind}, write 'job_extra_directives' as {shape}.")
        return self


ClusterSpec = LocalSpec | ExistingSpec | BatchSpec
KINDS: dict[str, type[ClusterSpec]] = {
    "local": LocalSpec,
    "existing": ExistingSpec,
    **dict.fromkeys(("slurm", "pbs", "sge", "lsf", "htcondor"), BatchSpec),
}


def parse_cluster(keys: Any, folder: Path = Path()) -> ClusterSpec:
    """Validate a cluster config's keys, reading paths relative to `folder`."""
    if not isinstance(keys, Mapping) or "kind" not in keys:
        raise InputError(f"A cluster config needs the key 'kind', one of: {', '.join(KINDS)}.")
    if str(keys["kind"]) not in KINDS:
        raise unknown("kind of cluster", keys["kind"], KINDS)
    return KINDS[keys["kind"]].parse(keys, folder)


def read_cluster(path: str | Path) -> ClusterSpec:
    """Read and validate a cluster config."""
    path = Path(path).expanduser()
    keys = read_yaml(path)
    try:
        return parse_cluster(keys, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
