"""`megdask plan` beside the run that follows it, as whole processes on one core and simulated data."""

import os
import re
import secrets
import subprocess
import sys
import time
from functools import partial
from typing import NamedTuple

import numpy as np

import megdask as md
from benchmarks.harness import Row
from benchmarks.peer import simulated
from benchmarks.scaling import AFTER, DECODE, count_files, write_job

MOST_OFF, MOST_SECONDS, MOST_GIB = 3, 20, 1
MODELS = ("logistic", "svm", "ridge", "lda", "naive_bayes", "logistic_l1", "svm_l1")
UNITS = {"s": 1, "min": 60, "h": 3600, "days": 86400}


class Process(NamedTuple):
    printed: str
    seconds: float
    processor_seconds: float
    gib: float


def command(*words):
    started = time.perf_counter()
    arguments = [sys.executable, "-m", "megdask", *map(str, words), "--workers", "1"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(printed)
    return Process(
        printed, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
    )


def seconds_in(printed, pattern):
    found = re.findall(pattern.format(r"([\d.,]+) (s|min|h|days)"), printed)
    return sum(float(number.replace(",", "")) * UNITS[unit] for number, unit in found)


def planned(name, job):
    """The plan, and the rows of what it cost."""
    command("plan", job)  # compiles the kernels, once per machine
    plan = command("plan", job)
    detail = f"{plan.processor_seconds:.1f} s of the processor"
    return plan, [
        Row(f"plan, {name}", plan.seconds, "s", MOST_SECONDS, at_most=True, detail=detail),
        Row("its memory", plan.gib, "GiB", MOST_GIB, at_most=True),
    ]


def beside_the_run(name, study, keys):
    job = write_job(study, "job", {"only": keys})
    plan, rows = planned(name, job)
    run = command("run", job, "--overwrite")
    estimate, work = seconds_in(plan.printed, "Time: about {}"), seconds_in(plan.printed, "{} of one core")
    detail = f"planned {estimate:.1f} s, of which tasks {work:.1f} s; took {run.seconds:.1f} s"
    detail += f", {run.processor_seconds:.1f} s of the processor"
    off = max(estimate / run.seconds, run.seconds / estimate)
    return [*rows, Row("its time is off by", off, must=MOST_OFF, at_most=True, detail=detail)]


def of_arrays(folder, trials, channels, windows, classes=2, subjects=1, seed=0):
    recordings = {}
    for subject in range(subjects):
        data, y = simulated(trials, channels, windows, classes, seed=seed + subject)
        recordings[str(subject)] = md.from_array(data, {"y": y.astype(str)}, 100)
    return md.ingest(recordings, folder / "study.zarr", overwrite=True)


def array_case(name, shape, keys, folder):
    return beside_the_run(name, of_arrays(folder, *shape), {"target": "y", **keys})


def sentence_case(name, size, keys, folder):
    return beside_the_run(name, md.simulate(folder / "study.zarr", **size), keys)


def drawn(folder, count=8):
    """Shapes that nothing was tuned to. MEGDASK_BENCHMARK_SEED repeats a draw."""
    seed = int(os.environ.get("MEGDASK_BENCHMARK_SEED", secrets.randbits(32)))
    rng = np.random.default_rng(seed)
    for _ in range(count):
        trials, channels, windows = (round(2 ** rng.uniform(*span)) for span in ((6, 9.5), (3, 8), (3, 6)))
        classes, model = int(rng.choice([2, 2, 3, 6])), str(rng.choice(MODELS))
        keys = {
            "model": model,
            "permutations": int(rng.choice([0, 50, 300])),
            "generalize": rng.random() < 0.3,
        }
        name = f"seed {seed}: {trials} x {channels} x {windows}, {classes} classes, {keys}"
        yield from array_case(name, (trials, channels, windows, classes), keys, folder)


def searchlight_spectrum(folder):
    """306 centres x 20 frequencies x 100 windows x 1,000 permutations. It is planned and counted, not run."""
    import mne

    rng = np.random.default_rng(0)
    points = rng.normal(size=(306, 3))
    points[:, 2] = abs(points[:, 2])
    names = [f"E{number}" for number in range(306)]
    positions = dict(zip(names, 0.095 * points / np.linalg.norm(points, axis=1, keepdims=True), strict=True))
    info = mne.create_info(names, 200, "eeg").set_montage(
        mne.channels.make_dig_montage(positions, coord_frame="head")
    )
    events = np.column_stack([np.arange(300) * 400, np.zeros(300, int), rng.permutation(300) % 2 + 1])
    epochs = mne.EpochsArray(1e-6 * rng.normal(size=(300, 306, 300)), info, events, event_id={"a": 1, "b": 2})
    keys = {"target": "condition", "searchlight": {"neighbours": 15}, "permutations": 1000}
    keys |= {"signal": "power", "frequencies": list(range(4, 44, 2)), "window": {"stride": 0.015}}
    job = write_job(md.ingest({"1": epochs}, folder / "study.zarr"), "job", {"only": keys})
    plan, rows = planned("306 centres x 20 frequencies x 100 windows x 1,000 permutations", job)
    size = "; ".join(re.findall(r"^(?:Tasks|Memory|Time): .*", plan.printed, re.MULTILINE))
    return [*rows, Row("files in its store", count_files(job), "files", 9_999, at_most=True, detail=size)]


SMALL = {"subjects": 4, "sfreq": 100}
WORDS = {"word_onsets": [0, 0.5, 1], "word_duration": 0.5}
ARRAYS = {
    "everyday": ((300, 64, 100, 2, 8), {"permutations": 200}),
    "leave_one_out": ((7000, 63, 1), {"cv": "leave-one-out"}),
    "repeats": ((200, 64, 50), {"cv": {"repeats": 10}, "permutations": 100}),
    "generalize": ((200, 64, 150), {"generalize": True, "permutations": 500, "correction": "tfce"}),
    "pairs": ((1200, 128, 40, 40), {"pairwise": True, "model": "lda", "average_groups": 6}),
    "large": ((2000, 2000, 6), {}),
    "power": (
        (300, 64, 300),
        {"signal": "power", "frequencies": list(range(6, 36, 2)), "window": {"stride": 0.05}},
    ),
}
SENTENCES = {
    "thesis": (SMALL, DECODE | AFTER | {"target": "verb", "permutations": 100}),
    "searchlight": (
        SMALL | {"subjects": 1},
        AFTER | {"target": "voice", "searchlight": {"neighbours": 5}, "permutations": 50},
    ),
    "rsa": (
        SMALL,
        AFTER | {"kind": "rsa", "models": {"verb": "verb", "voice": "voice"}, "permutations": 10_000},
    ),
    "sequence": (
        SMALL | {"design": "pilot"},
        WORDS | {"kind": "sequence", "n_states": [3, 6, 9], "target": "voice"},
    ),
}
CASES = {
    **{name: partial(array_case, name, *case) for name, case in ARRAYS.items()},
    **{name: partial(sentence_case, name, *case) for name, case in SENTENCES.items()},
    "drawn": drawn,
    "searchlight_spectrum": searchlight_spectrum,
}
