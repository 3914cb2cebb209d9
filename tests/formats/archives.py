"""The archives of each format version: a simulated study, a job, and its results.

Until a format is released, `python -m tests.formats.archives` makes its archive anew. After that it is never
rewritten; a new format gets its own.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import megdask as md
from megdask.study import writer
from megdask.study.zarr_io import FORMAT_VERSIONS

JOB = """\
study: study.zarr
output: results.zarr
defaults: {permutations: 5}
analyses:
  swept: {target: y, model: ridge, instances: 1, sweep: {cv.folds: [2, 4]}}
  geometry: {kind: rsa, models: {y: y}}
  states: {kind: sequence, word_onsets: [0, 0.1], word_duration: 0.1, state_columns: [first, y], target: y}
  regions: {target: y, model: ridge, cv: 2, rois: {front: [c0, c1, c2], back: [c3, c4, c5]}}
"""


def archive(version):
    return Path(__file__).with_name(f"version-{version}.zip")


def unpack(version, folder):
    shutil.unpack_archive(archive(version), folder)
    return folder


def recording(seed):
    rng = np.random.default_rng(seed)
    stimuli = pd.DataFrame({"stimulus": list("stuvwxyz"), "y": list("abababab"), "first": list("ppqqppqq")})
    trials = pd.concat(
        [stimuli.iloc[rng.permutation(8)].assign(run=run) for run in (1, 2)], ignore_index=True
    )
    return md.from_array(
        rng.normal(size=(16, 6, 3)), trials, 10, channels=[f"c{number}" for number in range(6)]
    )


def fill(folder):
    """The same numbers every time, and nothing of this machine."""
    study = md.ingest({"01": recording(1), "02": recording(2)}, folder / "study.zarr")
    operators = {"region": np.arange(12.0).reshape(2, 6)}
    writer.write_sources(study, "01", operators, list(study.subjects["01"].channels.index), "atlas", {})
    (folder / "job.yaml").write_text(JOB)
    md.run(folder / "job.yaml", workers=1)
    for path in (folder / "results.zarr" / "_run").iterdir():
        if path.name != "zarr.json":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        fill(Path(name))
        print(shutil.make_archive(str(archive(FORMAT_VERSIONS["results"]).with_suffix("")), "zip", name))
