"""One writer at a time, on any file system.

Many shared file systems have no `flock`, or one that other hosts do not see, and the clocks of hosts differ.
So a lock is a folder with one file, which says who holds it and which the holder rewrites every second.
Others take a holder for dead when they have watched that file stand still.
"""

import errno
import json
import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

BEAT_SECONDS = 1.0
SILENCE_SECONDS = 30.0
"""A holder that cannot be looked up in this machine's processes is dead after this long without a beat."""
_LOOK_SECONDS = 0.1
_CLOCK_STEP_SECONDS = 2.0  # a process's start time moves when the clock is set


class Holder(NamedTuple):
    """The file in a lock. `machine` tells apart the machines and containers that share a host name."""

    token: str
    host: str
    machine: str
    pid: int
    started: float

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


class Locked(Exception):
    """A living process holds the lock. The message names it."""


@contextmanager
def hold(lock: Path, wait: float = 0.0) -> Iterator[None]:
    """Hold `lock`, taking it from a dead holder. Raises `Locked` if a living one outlasts `wait` seconds."""
    me = _this_process(secrets.token_hex(8))
    released = threading.Event()
    try:
        _acquire(lock, me, time.monotonic() + wait)
        threading.Thread(target=_beat, args=(lock, me, released), daemon=True).start()
        yield
    finally:
        released.set()
        _remove(lock, me.token)


def is_held(lock: Path, silence: float) -> bool:
    """Whether a living process holds `lock`. One elsewhere is watched for up to `silence` seconds."""
    files = _read(lock)
    return bool(files) and _is_alive(lock, files, silence)


def is_held_here(lock: Path) -> bool:
    """False once another process has taken this one for dead, as after a long suspension."""
    holder = _holder(_read(lock))
    return holder is not None and _is_on_this_machine(holder) and holder.pid == os.getpid()


def _acquire(lock: Path, me: Holder, deadline: float) -> None:
    while not _claim(lock, me):
        files = _read(lock)
        if not files or not _is_alive(lock, files, SILENCE_SECONDS):
            # By name, so that two who found the same holder dead cannot remove each other.
            for token in files:
                _remove(lock, token)
        elif time.monotonic() >= deadline and _read(lock):
            raise Locked(_holder(files) or "another process")
        time.sleep(_LOOK_SECONDS)


def _claim(lock: Path, me: Holder) -> bool:
    """Renaming a folder is atomic even on NFS, and fails if the one in its place holds a file."""
    claim = lock.with_name(f"{lock.name}.{me.token}")
    claim.mkdir()
    try:
        (claim / me.token).write_bytes(_content(me, 0))
        with suppress(OSError):
            lock.rmdir()
        claim.rename(lock)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOENT):
            raise
        return me.token in _read(lock)  # NFS may report a failure when it repeats a rename that worked
    finally:
        shutil.rmtree(claim, ignore_errors=True)
    return True


def _remove(lock: Path, token: str) -> None:
    with suppress(FileNotFoundError):
        (lock / token).unlink()
    with suppress(OSError):
        lock.rmdir()


def _beat(lock: Path, me: Holder, released: threading.Event) -> None:
    beats = 0
    while not released.wait(BEAT_SECONDS):
        beats += 1
        # In place, so that a lock that was taken over is not made again. An outage may pass.
        with suppress(OSError), (lock / me.token).open("r+b") as file:
            file.write(_content(me, beats))


def _content(holder: Holder, beats: int) -> bytes:
    return f"{json.dumps(holder)}\n{beats:012}\n".encode()


def _read(lock: Path) -> dict[str, bytes]:
    """Name -> content of the lock's files. Opening a file makes a host ask the file server."""
    try:
        return {path.name: path.read_bytes() for path in lock.iterdir()}
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise
        return {}


def _holder(files: dict[str, bytes]) -> Holder | None:
    for content in files.values():
        with suppress(ValueError, TypeError):
            return Holder(*json.loads(content.partition(b"\n")[0]))
    return None


def _is_alive(lock: Path, files: dict[str, bytes], silence: float) -> bool:
    holder = _holder(files)
    if holder and _is_on_this_machine(holder) and holder.pid != os.getpid():
        started = _start_time(holder.pid)
        if started is None:
            return False
        if abs(started - holder.started) < _CLOCK_STEP_SECONDS:
            return True
    # Looks are counted, not seconds: while the file server is away, the holder cannot beat either.
    for _ in range(round(silence / _LOOK_SECONDS)):
        time.sleep(_LOOK_SECONDS)
        if (now := _read(lock)) != files:
            return bool(now)
    return False


def _start_time(pid: int) -> Any:
    """None if there is no such process."""
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.NoSuchProcess:
        return None


def _this_process(token: str) -> Holder:
    return Holder(token, socket.gethostname(), _machine(), os.getpid(), _start_time(os.getpid()))


def _is_on_this_machine(holder: Holder) -> bool:
    return (holder.host, holder.machine) == (socket.gethostname(), _machine())


def _machine() -> str:
    """Under Linux, what process ids are relative to: the boot, and the container."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""
