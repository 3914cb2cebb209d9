"""The command that shows megdask at work on a simulated study."""

from pathlib import Path
from typing import Annotated

from typer import Option

from megdask.cli.jobs import Workers
from megdask.cli.running import execute
from megdask.errors import InputError

PLANTED = (0.2, 0.6)
"""Seconds from the stimulus in which the verb is present."""
_VERBS = ["approached", "helped", "kicked", "punched"]
_STUDY = {"subjects": 4, "repetitions": 10, "sfreq": 50, "times": (-0.3, 0.9)}
_EFFECT = {"column": "verb", "times": PLANTED, "sensors": ["left-temporal", "left-frontal"], "strength": 0.14}
_FILES = ("job.yaml", "study.zarr", "results.zarr", "report.html")
_JOB = """\
# Written by `megdask demo`. The study is simulated: the verb was planted from 0.2 to 0.6 s.
study: study.zarr
output: results.zarr
analyses:
  verb:
    target: verb
    window: {width: 0.06}
    subjects: concatenate
    instances: 2
    generalize: true
    patterns: true
    permutations: 500
    correction: max
"""


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")] = Path("megdask-demo"),
    workers: Workers = None,
) -> None:
    """Simulate a study, decode it, and write a report."""
    import pandas as pd

    from megdask.report import report
    from megdask.runtime.driver import check_job
    from megdask.spec.job import load_job
    from megdask.study.simulate import simulate

    job = out / "job.yaml"
    is_ours = job.is_file() and job.read_bytes() == _JOB.encode()
    if not is_ours and (out.is_file() or any((out / name).exists() for name in _FILES)):
        raise InputError(f"{out} holds files that the demo would replace. Choose another folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    job.write_bytes(_JOB.encode())
    print("Simulating 4 subjects and 306 sensors, with the verb planted from {} to {} s.".format(*PLANTED))
    design = pd.DataFrame({"stimulus": [f"s{number:02}" for number in range(1, 33)], "verb": _VERBS * 8})
    simulate(out / "study.zarr", design, effects=[_EFFECT], **_STUDY)
    print(f"Running {job}. The first run also compiles the solvers.", flush=True)
    execute(check_job(load_job(job), overwrite=True), None, workers)
    print(f"Report: {report(out / 'results.zarr')}")
