"""Talk to a batch system: submit a script, list the jobs of one run, cancel them."""

import getpass
import logging
import os
import re
import shlex
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from megdask.errors import listing
from megdask.runtime.clusters.faults import ClusterError, NoBatchSystem, Outage
from megdask.runtime.clusters.systems import FILTERS, OUTAGE, SYSTEMS, Condition, System

log = logging.getLogger(__name__)

COMMAND_SECONDS = 60
PAUSES = (1, 2, 4, 8, 16, 32, 64)
"""Seconds before each new try of a command, during an outage."""
TRIES = 3
"""Of a command that fails in words that do not speak of an outage."""
T = TypeVar("T")


class State(NamedTuple):
    """A job's state in the system's own words, and their meaning."""

    words: str
    condition: Condition


@dataclass
class Queue:
    """The user's jobs of one name. The name is random, so other jobs are never touched."""

    kind: str
    name: str
    pool: Sequence[str] = ()
    """Arguments that pick an HTCondor pool or schedd."""
    clusters: list[str] = field(default_factory=list)
    """The Slurm clusters that sbatch has named. A job on one has the id `NUMBER;CLUSTER`."""

    @property
    def system(self) -> System:
        return SYSTEMS[self.kind]

    def submit(self, script: str, folder: Path, extra: Sequence[str] = (), keep: Sequence[int] = ()) -> str:
        """Submit from `folder`, where logs go, and return the id. The command inherits the files `keep`."""
        logs = str(folder).replace("%", "%%")  # Slurm reads % in any part of a log's path
        command = [*self._words(self.system.submit, logs=logs), *extra]
        answer = self._call(command, input=script, cwd=folder, pass_fds=keep)
        if not (found := re.search(self.system.submitted, answer, re.MULTILINE)):
            raise ClusterError(f"{command[0]} gave no job id: {answer.strip()}")
        _, _, cluster = found[1].partition(";")
        if cluster and cluster not in self.clusters:
            self.clusters.append(cluster)
        return found[1]

    def rehearse(self, script: str) -> None:
        """Ask Slurm whether the job could ever run. The other systems object only on submission."""
        if self.kind == "slurm":
            self._call(["sbatch", "--test-only"], input=script)

    def states(self) -> dict[str, State]:
        """Job id -> state. Slurm also lists the jobs that ended in the last minutes."""
        words: dict[str, str] = {}
        for cluster in self.clusters or [""]:
            listed = self._list(self.system.listing, self.system.listed, cluster)
            words |= {f"{number};{cluster}" if cluster else number: state for number, state in listed.items()}
        if words and self.system.details:
            details = self._list(*self.system.details)
            words = {job: details.get(job, "") for job in words}
        return {job: State(state, self.condition(state)) for job, state in words.items()}

    def living(self) -> dict[str, State]:
        """The jobs that run or may yet."""
        return {job: state for job, state in self.states().items() if not state.condition.is_gone}

    def condition(self, words: str) -> Condition:
        found = (
            condition for condition, pattern in self.system.conditions.items() if re.search(pattern, words)
        )
        return next(found, Condition.WAITING)

    def cancel(self, ids: Iterable[str]) -> None:
        """Ask for these jobs to end. This also fails for one that just did, so only `states` can tell."""
        numbers = defaultdict(list)
        for job in ids:
            number, _, cluster = job.partition(";")
            numbers[cluster].append(number)
        for cluster in numbers:
            self._call([self.system.cancel, *self._place(cluster), *numbers[cluster]])

    def clear(self) -> None:
        """Cancel all the jobs, and return only when the queue shows them gone."""
        persist(self._cancel_all)

    def _cancel_all(self) -> None:
        # A job that is ending may be about to be queued again.
        ended = (Condition.ENDED, Condition.FAILED)
        if not (ids := [job for job, state in self.states().items() if state.condition not in ended]):
            return
        try:
            self.cancel(ids)
        except ClusterError:
            if self.living():
                raise
        if self.living():
            time.sleep(PAUSES[0])  # some systems cancel in the background
        if left := self.living():
            raise Outage(f"The queue still lists the cancelled jobs {listing(left)}.")

    def _list(self, command: str, pattern: str, cluster: str = "") -> dict[str, str]:
        answer = self._call([*self._words(command), *self._place(cluster)])
        return dict(re.findall(pattern.format(name=re.escape(self.name)), answer, re.MULTILINE))

    def _place(self, cluster: str) -> Sequence[str]:
        return [f"--clusters={cluster}"] if cluster else self.pool

    def _words(self, command: str, **names: str) -> list[str]:
        return [word.format(name=self.name, user=getpass.getuser(), **names) for word in shlex.split(command)]

    def _call(self, command: list[str], **options: Any) -> str:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(FILTERS)}
        options |= {"env": environment, "timeout": COMMAND_SECONDS}
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
        except subprocess.TimeoutExpired:
            raise Outage(f"{command[0]} did not answer in {COMMAND_SECONDS} s.") from None
        except OSError as error:
            if isinstance(error, FileNotFoundError) and error.filename == command[0]:
                raise NoBatchSystem(
                    f"There is no {command[0]!r} here. Run on a {self.kind} login node."
                ) from None
            raise ClusterError(f"{command[0]} could not be started: {error}") from None
        words = (done.stderr + done.stdout).strip()
        if done.returncode and not re.search(self.system.nothing, words):
            raise (Outage if re.search(OUTAGE, words) else ClusterError)(f"{command[0]} failed: {words}")
        return done.stdout


def persist(action: Callable[[], T]) -> T:
    """Try a command again with growing pauses: for two minutes during an outage, and briefly otherwise."""
    in_outage = False
    for tries, pause in enumerate(PAUSES, 1):
        try:
            return action()
        except ClusterError as error:
            # A controller that has just come back refuses jobs until it has heard from its nodes.
            in_outage |= isinstance(error, Outage)
            if isinstance(error, NoBatchSystem) or (tries >= TRIES and not in_outage):
                raise
            if in_outage:
                log.warning("%s Trying again in %d s.", str(error).rstrip(".") + ".", pause)
        time.sleep(pause)
    return action()
