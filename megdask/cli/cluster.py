"""Commands that set up, check, submit and cancel runs on a cluster."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from megdask.cli.jobs import JobFile, Only, OtherOutput, OtherStudy, Overwrite, Store
from megdask.errors import InputError


def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write; by default here.")] = Path(),
) -> None:
    """Write a starter job file and cluster configs. Files that exist are kept."""
    package = Path(__file__).parents[1]
    # A wheel carries the repository's files inside the package.
    templates = package / "templates" if (package / "templates").is_dir() else package.parent
    for source in [templates / "jobs/starter.yaml", *sorted(templates.glob("cluster_configs/*.yaml"))]:
        target = folder / source.relative_to(templates)
        if target.exists():
            print(f"Kept  {target}")
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"Cannot write {target}: {error.strerror}. Choose another folder.") from None
        print(f"Wrote {target}")


def check(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A cluster config.")],
    folder: Annotated[
        Path, Option(metavar="DIR", help="Where results will be written; by default here.")
    ] = Path(),
    wait: Annotated[int, Option(min=1, metavar="SECONDS", help="How long the job may take to start.")] = 120,
) -> None:
    """Prove a cluster config with one tiny job: queue, network, shared folder, versions and threads."""
    from megdask.runtime.clusters import ClusterError, job_script, read_cluster
    from megdask.runtime.clusters.check import check

    loaded, failed = read_cluster(config), False
    job_script(loaded)
    for finding in check(loaded, folder.expanduser(), wait):
        print(f"{'FAILED' if finding.fix else 'ok':<6}  {finding.topic:<8}  {finding.text}", flush=True)
        if finding.fix:
            print(f"Fix: {finding.fix}", flush=True)
            failed = True
    if failed:
        raise ClusterError(f"{config} is not ready for a run.")
    print(f"{config} is ready for a run.")


def submit(
    job: JobFile,
    cluster: Annotated[Path, Option(metavar="CONFIG", help="The config of a batch system.")],
    overwrite: Overwrite = False,
    study: OtherStudy = None,
    output: OtherOutput = None,
    only: Only = None,
) -> None:
    """Run a job with the driver as a batch job too, so that you can log out."""
    from megdask.runtime.clusters import driver, read_cluster
    from megdask.runtime.driver import check_job
    from megdask.spec.cluster import BatchSpec
    from megdask.spec.job import load_job

    loaded, config = load_job(job, study, output, only or ()), read_cluster(cluster)
    if not isinstance(config, BatchSpec):
        raise InputError(f"{cluster} names no batch system to submit to. Use `megdask run` with it.")
    check_job(loaded, overwrite)
    arguments = [str(job.absolute()), f"--cluster={cluster.absolute()}", f"--study={loaded.study}"]
    arguments += [f"--output={loaded.output}", *(f"--only={name}" for name in only or ())]
    print(f"Submitted job {driver.submit(config, loaded.output, arguments, overwrite)}. You may log out.")
    print(f"Watch it:  megdask status {shlex.quote(str(loaded.output))}")
    print(f"Stop it:   megdask cancel {shlex.quote(str(loaded.output))}")


def cancel(results: Store) -> None:
    """Stop a run and all its batch jobs. Finished work is kept."""
    from megdask.runtime.clusters import driver

    stopped = driver.cancel(results.expanduser().absolute())
    print("Cancelled. Finished work is kept; run again to continue." if stopped else "Nothing is running.")
