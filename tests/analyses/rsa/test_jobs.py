"""RSA through the runtime: the shipped jobs, and a run that is killed."""

import os
import subprocess
import sys
import time

import numpy as np
import xarray as xr
import yaml

import megdask as md
from megdask.analyses.rsa.planning import plan
from megdask.spec.job import load_job
from tests.analyses.rsa.designs import JOBS, MODELS


def test_the_shipped_jobs_fit_the_simulated_study(tmp_path):
    study = md.simulate(tmp_path / "study.zarr", subjects=2, repetitions=4, sensors=6)
    for name in ("confirmation_rsa", "rsa_methods"):
        for analysis in load_job(JOBS / f"{name}.yaml").analyses:
            assert all(plan(spec, study).labels.sizes["pair"] == 496 for spec in analysis.specs)


def test_a_sweep_gains_dimensions(even):
    sweep = {"distance": ["cosine", "crossnobis"], "subjects": ["average", "separate"]}
    swept = md.rsa(even[0], models=MODELS, sweep=sweep)
    single = md.rsa(even[0], models=MODELS, distance="crossnobis")
    assert np.array_equal(swept.ceiling_lower.loc["crossnobis", "average"], single.ceiling_lower)


def test_a_killed_run_resumes_and_extends(uneven, tmp_path):
    keys = {"kind": "rsa", "models": MODELS, "partial": True, "rois": {"a": "grad", "b": "mag"}}
    job = {
        "study": str(uneven[0].path),
        "output": "results.zarr",
        "analyses": {"rsa": keys | {"permutations": 300}},
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
    command = [sys.executable, "-m", "megdask", "run", tmp_path / "job.yaml", "--workers", "1"]
    output = tmp_path / "results.zarr"
    with subprocess.Popen(command, env=os.environ | {"MEGDASK_TASK_SECONDS": "0"}) as process:
        while process.poll() is None and not (done := list(output.glob("rsa/*/done.*"))):
            time.sleep(0.002)
        process.kill()
    assert not md.open_results(output)["rsa"].attrs["complete"]
    chunks = {path: path.stat().st_mtime_ns for path in done[0].parent.glob("c.*")}
    resumed = md.rsa(uneven[0], **keys, permutations=400, output=output)
    # The kill may also have left a chunk without its marker, which is made again.
    assert sum(path.stat().st_mtime_ns == written for path, written in chunks.items()) >= max(
        len(chunks) - 1, 1
    )
    xr.testing.assert_allclose(resumed, md.rsa(uneven[0], **keys, permutations=400), atol=1e-6)


def test_other_subjects_and_rois_add_to_a_result(even, tmp_path):
    keys = {"models": MODELS, "subjects": "separate", "permutations": 9, "times": [0, 0.1]}
    output = tmp_path / "results.zarr"
    md.rsa(even[0], **keys, where={"subject": ["s0", "s2"]}, rois={"a": "grad"}, output=output)
    for more in ({"rois": {"a": "grad"}}, {"rois": {"b": "mag", "a": "grad"}, "time_similarity": True}):
        extended = md.rsa(even[0], **keys, **more, output=output)
        xr.testing.assert_allclose(extended, md.rsa(even[0], **keys, **more), atol=1e-6)
