"""How a task reaches a Dask worker, and how its receipt or its error comes back."""

import hashlib
import pickle
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from megdask.errors import InputError
from megdask.runtime.scratch import check_staging


@dataclass(frozen=True, repr=False)
class Call:
    """A Dask task. Its work is pickled once for all calls, to a file that is named after its digest."""

    path: str
    args: tuple[Any, ...]
    topic: str
    """Of the Dask events that are the receipts: key, worker and seconds."""


class WorkerError(Exception):
    """Stands for an error that may not survive pickling."""


class TaskFailed(Exception):
    """Carries an error to the driver. Its text could name a participant, and must stay off the dashboard."""

    def __repr__(self) -> str:
        return "TaskFailed: see the run's log"

    __str__ = __repr__


def run_call(call: Call) -> None:
    from distributed import get_worker

    worker, started = get_worker(), time.perf_counter()
    try:
        _load(call.path)(*call.args)
    except (InputError, OSError) as error:
        raise TaskFailed(error, traceback.format_exc(), worker.address) from None
    except Exception as error:
        stand_in = WorkerError(f"{type(error).__name__}: {error}")
        raise TaskFailed(stand_in, traceback.format_exc(), worker.address) from None
    worker.log_event(call.topic, [worker.get_current_task(), worker.address, time.perf_counter() - started])


@lru_cache(16)
def _load(path: str) -> Callable[..., None]:
    check_staging(Path(path).parent)
    content = Path(path).read_bytes()
    if hashlib.sha256(content).hexdigest() != Path(path).stem:
        raise OSError(f"{path} is not what the driver wrote.")
    return pickle.loads(content)
