"""Timing a call of megdask in another checkout. Run as a script there, this file does the timing."""

import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from types import ModuleType

_PATIENCE = 3  # times our own seconds
_LEAST_WAIT = 5
_STEADY = 8  # seconds; a longer run is timed there once


def time_there(checkout, function, warm_up, runs, ours):
    """The median seconds, and words for them. A call that fails there or takes too long has None.

    The functions travel by value, so they may use only megdask's public names.
    """
    import cloudpickle

    import benchmarks
    import megdask as md
    from megdask.study.store import Study

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, ModuleType):
                return import_module, (value.__name__,)
            if isinstance(value, Study):
                return (lambda path: md.open_study(path)), (str(value.path),)
            return super().reducer_override(value)

    cloudpickle.register_pickle_by_value(benchmarks)
    limit = max(_PATIENCE * ours, _LEAST_WAIT)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "call").open("wb") as file:
            Pickler(file).dump((function, warm_up, runs, limit))
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "TMPDIR": folder}
        command = [sys.executable, "-P", __file__, checkout.resolve()]
        child = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if child.returncode == -signal.SIGALRM:
        return None, f"over {limit:,.0f} s"
    if child.returncode:
        return None, f"fails ({child.stderr.splitlines()[-1][:90]})"
    seconds = float(child.stdout.splitlines()[-1])
    return seconds, f"{seconds:,.2f} s"


def _time_here(checkout):
    import megdask

    if not Path(megdask.__file__).is_relative_to(checkout):
        sys.exit(f"There is no megdask in {checkout}.")
    function, warm_up, runs, limit = pickle.loads(Path("call").read_bytes())
    warm_up()
    seconds = []
    for _ in range(runs):
        signal.setitimer(signal.ITIMER_REAL, limit)
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
        if seconds[-1] > _STEADY:
            break
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(statistics.median(seconds))


if __name__ == "__main__":
    _time_here(sys.argv[1])
