"""The time and size of a report of 50 analyses, each with 191 windows as in the thesis."""

import subprocess
import sys
import tempfile
from pathlib import Path

import megdask as md
from benchmarks.harness import Row, timed

ANALYSES = 50


def job(folder):
    """Decodings with a null and a generalization matrix; a fifth have patterns, and a tenth are RSAs."""
    shared = {"align": "last_word_onset", "times": [0, 2], "window": {"width": 0.1}, "permutations": 40}
    decoding = {"subjects": "concatenate", "instances": 2, "model": "ridge", "generalize": True}
    analyses = {}
    for number in range(ANALYSES):
        target = ("verb", "voice", "agent", "patient", "noun1")[number % 5]
        keys = decoding | {"target": target, "patterns": number % 5 == 0, "correction": "cluster"}
        rsa = {"kind": "rsa", "models": {"voice": "voice", "verb": "verb"}}
        analyses[f"analysis {number}"] = shared | {"seed": number} | (rsa if number % 10 == 9 else keys)
    return {"study": folder / "study.zarr", "output": folder / "results.zarr", "analyses": analyses}


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        md.simulate(folder / "study.zarr", subjects=2, repetitions=4, sensors=48)
        results = md.run(job(folder))
        command = [sys.executable, "-m", "megdask", "report", results.path]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        page = (folder / "report.html").read_bytes()
    detail = f"{page.count(b'<figure>')} figures"
    yield Row(f"report of {ANALYSES} analyses: time", seconds, "s", must=60, at_most=True, detail=detail)
    yield Row(f"report of {ANALYSES} analyses: size", len(page) / 1e6, "MB", must=20, at_most=True)
