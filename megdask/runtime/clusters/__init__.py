"""Where tasks run: worker processes on this machine, batch jobs, or a scheduler that is already running.

Dask is imported on first use, so that commands which start no cluster stay quick.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from megdask.runtime.clusters.faults import ClusterError
from megdask.spec.cluster import BatchSpec, ClusterSpec, LocalSpec, read_cluster

if TYPE_CHECKING:
    from megdask.runtime.clusters.start import Cluster

__all__ = ["ClusterError", "ClusterSpec", "cores", "job_script", "launch", "read_cluster"]


@contextmanager
def launch(config: ClusterSpec, folder: Path) -> Iterator["Cluster"]:
    """Start or join a cluster, and leave nothing of it behind. Logs and Dask's report go to `folder`."""
    from megdask.runtime.clusters import scheduler, start

    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with (
        start.cluster(config, folder) as cluster,
        scheduler.performance_report(cluster.client, folder / "performance.html"),
    ):
        yield cluster


def job_script(config: ClusterSpec) -> str | None:
    """The script of a worker job, with placeholders for what is known only at launch; None without jobs."""
    from megdask.runtime.clusters.jobqueue import Jobs

    return Jobs(config).example() if isinstance(config, BatchSpec) else None


def cores(config: ClusterSpec) -> int | None:
    """How many tasks can run at once; None where only a running scheduler knows."""
    from megdask.runtime.clusters.jobqueue import Jobs
    from megdask.runtime.clusters.start import local_workers

    if isinstance(config, BatchSpec):
        return config.jobs * Jobs(config).cores
    return local_workers(config) if isinstance(config, LocalSpec) else None
