"""Job scripts. dask-jobqueue, which only this module imports, writes each batch system's directives."""

import inspect
import math
import os
import re
import secrets
import shlex
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import dask
import psutil
from dask.utils import parse_bytes

from megdask.errors import InputError, unknown
from megdask.runtime.clusters.faults import ENDED, ClusterError, Outage
from megdask.runtime.clusters.queue import Queue, persist
from megdask.runtime.clusters.scheduler import LOGIN_HOST, WORKER_ENVIRONMENT, WORKER_MODULE, worker_arguments
from megdask.spec.base import NULLS
from megdask.spec.cluster import BatchSpec, seconds

with mock.patch("signal.signal"):  # the import would turn Ctrl-C into a successful exit
    from dask_jobqueue import core, htcondor, lsf, pbs, sge, slurm

_CLASSES = {
    "slurm": slurm.SLURMJob,
    "pbs": pbs.PBSJob,
    "sge": sge.SGEJob,
    "lsf": lsf.LSFJob,
    "htcondor": htcondor.HTCondorJob,
}
_OURS = {"kind", "jobs", "driver", "dashboard_port", "scheduler_options", "shared_temp_directory"}
_OURS |= {"poll_seconds"}
# Keys of dask-jobqueue that are deprecated, or that would undo supervision or TLS.
_WITHHELD = {"self", "base_class_kwargs", "scheduler", "name", "security", "protocol", "nanny", "use_stdin"}
_WITHHELD |= {"extra", "job_extra", "env_extra", "header_skip", "worker_command"}
# Files give every value as text, but these keys need another type.
_TYPES: dict[str, Callable[[Any], Any]] = {"job_cpu": int, "ncpus": int, "mem": parse_bytes}
WORKER_SIZES = ("job_cpu", "job_mem", "ncpus", "mem")

MIN_WORKER_MEMORY = 250e6
STOP_SHARE, STOP_SECONDS = 0.1, 300
"""Of a walltime, the smaller of these is left for starting and stopping."""


class Jobs:
    """The scripts of one batch config. Making one checks the config, and touches no batch system."""

    def __init__(self, config: BatchSpec) -> None:
        self.config = config
        # Only what the user set is passed on, so that Dask's configuration supplies the rest.
        self.given = _typed(
            config.kind, config.model_dump(exclude_unset=True, exclude_none=True, exclude=_OURS)
        )
        self.driver_keys = _typed(
            config.kind, config.driver.model_dump(exclude_none=True, exclude={"renewals"})
        )
        if self.setting("cores") is None or self.setting("memory") is None:
            raise InputError("Give each job's 'cores' and 'memory' in the cluster config.")
        self.cores = int(self.setting("cores"))
        self.processes = int(self.setting("processes") or self.cores)
        self.lifetime = _lifetime(config.kind, config.walltime or self.setting("walltime"))
        self.driver_lifetime = _lifetime(config.kind, config.driver.walltime) or self.lifetime
        self.submit_extra = self.setting("submit_command_extra") or []
        self._check_sizes(self.example())

    def setting(self, key: str) -> Any:
        """The config's value, else that of the site's or the user's Dask configuration."""
        section = self.given.get("config_name", self.config.kind)
        return self.given.get(key, dask.config.get(f"jobqueue.{section}.{key}", None))

    def folder(self, key: str) -> Path | None:
        """The folder that a setting names, made if need be."""
        folder = getattr(self.config, key)
        if not folder and (name := self.setting(key)):
            folder = Path(os.path.expandvars(name)).expanduser().absolute()
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        return folder

    def log_folder(self, default: Path) -> Path:
        logs = self.folder("log_directory") or default / "jobs"
        if self.config.kind == "slurm" and "\\" in str(logs):
            raise InputError(
                f"Slurm cannot write logs to {logs}. Give a 'log_directory' without a backslash."
            )
        logs.mkdir(parents=True, exist_ok=True)
        return logs

    def listen(self) -> dict[str, Any]:
        """Where the scheduler listens."""
        options = dict(self.config.scheduler_options or self.setting("scheduler_options") or {})
        if LOGIN_HOST in os.environ:  # a submitted driver runs on a compute node; these describe a login node
            options = {k: v for k, v in options.items() if k not in ("interface", "host", "contact_address")}
        if "host" not in options:
            options.setdefault("interface", self.setting("interface"))
        if (interface := options.get("interface")) and interface not in psutil.net_if_addrs():
            fault = unknown("network interface", interface, psutil.net_if_addrs())
            raise InputError(
                f"{fault} If only compute nodes have it, add scheduler_options: {{interface: NAME}}."
            )
        return options | {"port": int(options.get("port") or 0)}

    def checked_queue(self) -> Queue:
        """A queue with a new name, once the batch system answers and has no objection to a worker job."""
        name = f"{self.config.job_name}-{secrets.token_hex(3)}"
        queue = Queue(self.config.kind, name, self.setting("cancel_command_extra") or [])

        def try_out() -> None:
            queue.states()
            queue.rehearse(self.example())

        try:
            persist(try_out)
        except Outage as error:
            raise Outage(f"The batch system does not answer, and nothing was submitted. {error}") from None
        except ClusterError as error:
            raise InputError(
                f"The cluster config cannot be used, and nothing was submitted. {error}"
            ) from None
        return queue

    def example(self) -> str:
        return self.worker("job1", "tls://SCHEDULER:PORT", Path("KEYS"))

    def worker(self, name: str, address: str, keys: Path) -> str:
        """The script of a worker job. Its workers are called `name`, `name-0`, `name-1` and so on."""
        ours = worker_arguments(keys) + (["--lifetime", f"{self.lifetime:.0f}s"] if self.lifetime else [])
        if self.processes > 1:  # dask-jobqueue adds this only to Dask's own command
            ours += ["--nworkers", str(self.processes)]
        scratch = self.setting("local_directory")
        job = self._job(
            [],
            scheduler=shlex.quote(address),
            name=name,
            processes=self.processes,
            python=self.python,
            worker_command=WORKER_MODULE,
            local_directory=scratch and _on_node(scratch),
            worker_extra_args=[*(self.setting("worker_extra_args") or []), shlex.join(ours)],
        )
        limits = " ".join(f"{key}={value}" for key, value in WORKER_ENVIRONMENT.items())
        exports = textwrap.wrap(limits, 100, initial_indent="export ", subsequent_indent="export ")
        check = f"{self.python} -c 'import megdask' || exit"  # fail now, not at each task
        return self._script(job, [*exports, check, job._command_template.lstrip("; ")])

    def driver(self, lines: list[str]) -> str:
        """The script of a one-core job that runs these shell lines."""
        job = self._job(WORKER_SIZES, name="driver", cores=1, processes=1, **self.driver_keys)
        return self._script(job, lines)

    @property
    def python(self) -> str:
        """The command that starts Python on a node. A configured one is shell text, such as a container's."""
        return self.setting("python") or shlex.quote(sys.executable)

    def _job(self, without: Sequence[str], **keys: Any) -> core.Job:
        keys = {key: value for key, value in self.given.items() if key not in without} | keys
        if self.config.kind == "htcondor":
            keys.pop("walltime", None)
        # Jobs are submitted from the log folder, so no directive has to hold a path.
        keys |= {"log_directory": ".", "job_name": self.config.job_name, "job_script_prologue": []}
        try:
            return _CLASSES[self.config.kind](**keys)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"dask-jobqueue refuses the cluster config: {error}") from None

    def _script(self, job: core.Job, lines: list[str]) -> str:
        lines = [
            f"trap 'echo \"{ENDED} $?\" >&2' EXIT",
            "trap 'trap - EXIT; exit 143' TERM",  # waits for the running command, which then can clean up
            f"cd {shlex.quote(str(Path.cwd()))}",
            "export PYTHONSAFEPATH=1",  # a statistics.py in that folder must not hide Python's own
            *(self.setting("job_script_prologue") or []),
            *lines,
        ]
        job._command_template = "\n".join(lines)
        if self.config.kind == "htcondor":
            # Its script is one argument of bash, on one line, in which $(...) would be a macro.
            escapes = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "$": r"\x24"})
            job._command_template = f"eval $(DOLLAR)'{job._command_template.translate(escapes)}'"
            job.executable = "/bin/bash"  # type: ignore[attr-defined]
        return job.job_script()

    def _check_sizes(self, script: str) -> None:
        if self.cores % self.processes:
            raise InputError(f"'processes' ({self.processes}) must divide 'cores' ({self.cores}).")
        if parse_bytes(self.setting("memory")) / self.processes < MIN_WORKER_MEMORY:
            raise InputError(
                f"'memory' is per job: {self.setting('memory')} is too little for {self.processes} "
                "worker processes. Allow about 2GB per core."
            )
        if (
            self.config.kind == "sge"
            and self.cores > 1
            and not re.search(r"^#\$ .*-pe ", script, re.MULTILINE)
        ):
            raise InputError(
                f"SGE would reserve one core for {self.cores} workers. Name a parallel environment, "
                f"such as job_extra_directives: [-pe smp {self.cores}]."
            )


def _typed(kind: str, keys: dict[str, Any]) -> dict[str, Any]:
    """A config's keys as dask-jobqueue takes them."""
    _refuse_unknown(kind, keys)
    typed = {key: value for key, value in keys.items() if value not in NULLS}
    for key, value in typed.items():
        try:
            typed[key] = _clock(kind, value) if key == "walltime" else _TYPES.get(key, lambda v: v)(value)
        except (ValueError, TypeError) as error:
            raise InputError(f"{key}: got {value!r}. {error}") from None
    return typed


def _refuse_unknown(kind: str, keys: dict[str, Any]) -> None:
    known = {*inspect.signature(core.Job).parameters, *inspect.signature(_CLASSES[kind]).parameters}
    known = (known | _OURS | {"walltime"}) - _WITHHELD
    for key in keys:
        if key not in known:
            raise unknown(f"{kind} key", key, sorted(known))


def _clock(kind: str, walltime: str) -> str:
    total = seconds(walltime)
    if kind == "lsf":
        return "{}:{:02}".format(*divmod(math.ceil(total / 60), 60))
    return f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}"


def _lifetime(kind: str, walltime: Any) -> float | None:
    """The seconds of a job that can be spent working, leaving time to start and to stop."""
    if walltime is None:
        return None
    try:  # in Dask's configuration, LSF's walltime has no seconds
        total = seconds(f"{walltime}:00" if kind == "lsf" and str(walltime).count(":") == 1 else walltime)
    except ValueError as error:
        raise InputError(f"The walltime in your Dask configuration is ambiguous: {error}") from None
    return total - min(STOP_SHARE * total, STOP_SECONDS)


def _on_node(path: str) -> str:
    """Quote a path, except for a leading variable such as $TMPDIR, which only the node knows."""
    variable, rest = re.fullmatch(r"(\$\w+|\$\{\w+\})?(.*)", path, re.DOTALL).groups()  # type: ignore[union-attr]
    return (f'"{variable}"' if variable else "") + shlex.quote(rest)
