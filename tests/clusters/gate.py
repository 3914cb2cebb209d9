"""Preloaded into workers: after two blocks, each waits for as long as the file $GATE/shut exists."""

import itertools
import os
import time
from pathlib import Path


def dask_setup(worker):
    from megdask.runtime.tasks import Fill

    gate, blocks, fill = Path(os.environ["GATE"]), itertools.count(), Fill.__call__

    def gated(*args):
        if next(blocks) >= 2 and (gate / "shut").exists():
            (gate / f"{os.getpid()}.waiting").touch()
            while (gate / "shut").exists() and worker.status.name == "running":
                time.sleep(0.05)
        return fill(*args)

    Fill.__call__ = gated
