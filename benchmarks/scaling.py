"""How the job system scales, on a simulated study of the thesis's size (4 GB in the temporary folder)."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

import megdask as md
from benchmarks.effects import full_effects
from benchmarks.harness import Row, peak_gib, timed
from megdask.cli.jobs import plan
from megdask.runtime.driver import check_job
from megdask.spec.job import load_job

WINDOW = {"width": 0.1, "stride": 0.01}
AFTER = {"align": "last_word_onset", "times": [0, 2], "window": WINDOW}
DECODE = {"subjects": "concatenate", "instances": 2, "cv": "leave-one-out", "permutations": 1000}
DECODE |= {"model": {"name": "logistic", "C": np.logspace(-4, 4, 10).tolist()}}
LONG = {"length": "long"}
TASKS = {"verb": {}, "voice": {}, "length": {}, "noun1": {}, "agent": LONG, "patient": LONG}


def whole_grid():
    """The confirmation study's analyses. 68 groups of sensors stand for the atlas's regions."""
    matrix = DECODE | {"generalize": True, "subject_folds": True}
    analyses = {f"after_{t}": matrix | AFTER | {"target": t, "where": where} for t, where in TASKS.items()}
    for voice in ("active", "passive"):
        for word, where in {"noun1": {}, "verb": {}, "noun2": LONG}.items():
            keys = matrix | {"target": word, "where": where | {"voice": voice}}
            analyses[f"during_{voice}_{word}"] = keys | {"times": [0, 3], "window": WINDOW}
            analyses[f"after_{voice}_{word}"] = keys | AFTER
    return analyses | {"rsa": AFTER | {"kind": "rsa", "models": {"verb": "verb"}, "permutations": 1000}}


def by_region(study):
    names = list(next(iter(study.subjects.values())).channels.index)
    rois = {f"region{i}": [names[(4 * i + j) % len(names)] for j in range(30)] for i in range(68)}
    return {
        f"regions_{t}": DECODE | AFTER | {"target": t, "where": w, "rois": rois} for t, w in TASKS.items()
    }


def write_job(study, name, analyses):
    path = Path(study.path).with_name(f"{name}.yaml")
    path.write_text(
        yaml.safe_dump({"study": str(study.path), "output": f"{name}.zarr", "analyses": analyses})
    )
    return path


def command(*words):
    """The seconds that a whole megdask process takes, and what it prints."""
    return timed(
        lambda: subprocess.check_output([sys.executable, "-m", "megdask", *map(str, words)], text=True)
    )


def _plan_quietly(job):
    sys.stdout = None
    plan(job)


def count_files(job):
    """What a finished store holds: per block, a chunk of each variable and a marker; and the labels."""
    batch = check_job(load_job(job), overwrite=True)
    batch.survey()
    stages = [state for result in batch.results for state in result.stages]
    blocks = sum(len(s.grid) * (len(s.stage.writes) + 1) + len(s.stage.writes) for s in stages)
    return blocks + sum(2 * len(result.plan.labels.variables) + 1 for result in batch.results)


def planning_rows(study):
    job = write_job(study, "grid", whole_grid() | by_region(study))
    command("plan", job)  # compiles the kernels, once per machine
    seconds, printed = command("plan", job)
    size = ", ".join(re.findall(r"^(?:Fits|Tasks): [\d,]+", printed, re.MULTILINE))
    yield Row("plan the thesis's grid", seconds, "s", 10, at_most=True, detail=f"whole process. {size}")
    yield Row("its memory", peak_gib(_plan_quietly, job), "GiB", 1, at_most=True)
    yield Row(
        "files in its store", count_files(job), "files", 99_999, at_most=True, detail="counted, not run"
    )


def worker_rows(study, times, label, must):
    keys = DECODE | AFTER | {"target": "verb", "generalize": True}
    job = write_job(study, "verb", {"verb": keys | {"times": times}})
    local = job.with_name("local.yaml")
    local.write_text("{kind: local, dashboard_port: 0}")
    seconds, scores = {}, {}
    for workers in (1, 2):
        arguments = job, "--cluster", local, "--workers", workers, "--overwrite"
        number, unit = re.search(r"Time: about ([\d.]+) (\w+)", command("plan", *arguments)[1]).groups()
        estimate = float(number) * {"s": 1, "min": 60, "h": 3600}[unit]
        seconds[workers], _ = command("run", *arguments)
        scores[workers] = md.open_results(job.with_suffix(".zarr"))["verb"].score.values
        off = max(estimate / seconds[workers], seconds[workers] / estimate)
        detail = f"estimated {estimate:.0f} s, took {seconds[workers]:.0f} s"
        yield Row(
            f"plan's estimate is off by, {workers} of 2 cores", off, must=2, at_most=True, detail=detail
        )
    detail, error = (
        f"whole process: {seconds[1]:.0f} s and {seconds[2]:.0f} s",
        np.abs(scores[1] - scores[2]).max(),
    )
    yield Row(
        f"two workers against one, {label}", seconds[1] / seconds[2], must=must, detail=detail, error=error
    )
    files = sum(path.is_file() for path in job.with_suffix(".zarr").rglob("*"))
    yield Row(
        "files in that store", files, "files", 9_999, at_most=True, detail=f"{count_files(job)} counted"
    )


def rows():
    with tempfile.TemporaryDirectory() as name:
        study = md.simulate(Path(name, "study.zarr"), subjects=20, effects=full_effects("confirmation"))
        yield from planning_rows(study)
        yield from worker_rows(study, AFTER["times"], "the thesis's analysis", must=1.8)
        yield from worker_rows(study, [0.5, 1.2], "a third of it, where start-up shows", must=None)
