"""A small simulated job, its uninterrupted result, and the command line as a user runs it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import xarray as xr
import yaml

import megdask as md

# Every shell and batch system trips over one of these.
AWKWARD = 'it\'s "a" $(folder) 50%j'
COMMON = {"align": "last_word_onset", "times": [0.5, 1.0], "permutations": 20}
ANALYSES = {
    "verb": {"target": "verb", "instances": 2, "cv": 2, **COMMON},
    "geometry": {"kind": "rsa", "models": {"verb": "verb"}, "noise_ceiling": False, **COMMON},
}


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated") / "study.zarr"
    return md.simulate(path, subjects=4, repetitions=4, runs=2, sensors=24, sfreq=20).path


@pytest.fixture(scope="session")
def uninterrupted(study, tmp_path_factory):
    return md.run({"study": study, "analyses": ANALYSES}, output=tmp_path_factory.mktemp("local") / "r.zarr")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


class Project:
    """A folder with a job. After `hold`, workers stop mid-run, so that a fault meets unfinished work."""

    wait_for = staticmethod(wait_for)

    def __init__(self, folder, study, expected):
        self.folder, self.expected, self.started = folder, expected, []
        self.results, self.gate = folder / "results.zarr", folder / "gate"
        self.run_folder = self.results / "_run"
        self.gate.mkdir(parents=True)
        (folder / "job.yaml").write_text(yaml.safe_dump({"study": str(study), "analyses": ANALYSES}))
        self.environment = os.environ | {
            "MEGDASK_TASK_SECONDS": "0.001",
            "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(Path(__file__).with_name("gate.py"))]),
            "GATE": str(self.gate),
        }

    def configure(self, **keys):
        (self.folder / "cluster.yaml").write_text(yaml.safe_dump({"dashboard_port": 0} | keys))

    def start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "megdask", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def finish(self, process, status=0):
        output, _ = process.communicate(timeout=240)
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    def call(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def run(self):
        return self.start("run", "job.yaml", "--cluster", "cluster.yaml")

    def status(self):
        path = self.run_folder / "status.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def log(self):
        return (self.run_folder / "log.txt").read_text()

    def hold(self):
        (self.gate / "shut").touch()

    def held(self):
        """The process ids of the workers that have been stopped, once there is one."""

        def stopped():
            assert self.status().get("state") not in ("done", "failed"), self.log()
            return [int(path.stem) for path in self.gate.glob("*.waiting")]

        return wait_for(stopped)

    def release(self):
        (self.gate / "shut").unlink(missing_ok=True)

    def key_files(self):
        return list(self.run_folder.rglob("*.pem"))

    def assert_results(self):
        results = md.open_results(self.results)
        assert sorted(results) == sorted(ANALYSES)
        for name, expected in self.expected.items():
            assert results[name].attrs["complete"]
            xr.testing.assert_allclose(results[name], expected, atol=1e-6)
        assert not self.key_files()


@pytest.fixture
def project(tmp_path, study, uninterrupted):
    project = Project(tmp_path / AWKWARD, study, uninterrupted)
    yield project
    project.release()
    for process in project.started:
        process.kill()
        process.communicate()
