"""A small simulated job, its uninterrupted result, and the command line as a user runs it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest
import xarray as xr
import yaml

import megdask as md
from megdask.results.files import read_json
from megdask.runtime.clusters.faults import last_words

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


def wait_for(condition, seconds=400):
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
        # The gate is on the machine's own disk, where no cache or fault of the shared folder hides it.
        self.results, self.gate = folder / "results.zarr", Path(tempfile.mkdtemp())
        self.run_folder = self.results / "_run"
        folder.mkdir(parents=True)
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
        output, _ = process.communicate(timeout=600)
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    def call(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def run(self):
        return self.start("run", "job.yaml", "--cluster", "cluster.yaml")

    def status(self):
        return read_json(self.run_folder / "status.json")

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
    shutil.rmtree(project.gate, ignore_errors=True)


class Site:
    """One test's jobs on the private cluster of .ci/hosts, and the faults that can be caused there."""

    def __init__(self, project):
        self.project, self.name = project, f"t{uuid.uuid4().hex[:6]}"
        self.kind, self.login_only = os.environ["MEGDASK_TEST_HOSTS"], os.environ["MEGDASK_TEST_LOGIN_ONLY"]
        self.keys = {
            "kind": self.kind,
            "cores": 1,
            "memory": "2GB",
            "walltime": "00:30:00",
            "poll_seconds": 3,
        }
        self.keys |= {"interface": "ib0", "scheduler_options": {"interface": "eth0"}}
        self.keys |= {"job_name": self.name, "dashboard_port": 0}
        if self.kind == "sge":
            self.keys["job_extra_directives"] = ["-V"]  # for the gate
        # The partition is hidden, and the user's shell filters what is left.
        project.environment |= {"SQUEUE_PARTITION": "other", "SCANCEL_PARTITION": "other"}
        self.configure()

    def configure(self, **keys):
        self.project.configure(**self.keys | keys)

    def fault(self, verb, argument):
        subprocess.run([os.environ["MEGDASK_TEST_ADMIN"], verb, argument], check=True)

    def nodes(self):
        """Job -> its node, which is empty while it waits."""
        if self.kind == "sge":
            listed = subprocess.check_output(["qstat", "-r"], text=True)
            pattern = rf"^ *(\d+) .*?(?:@(\w+).*)?\n +Full jobname: +{self.name}-"
        else:
            listed = subprocess.check_output(
                ["squeue", "--all", "--noheader", "--format=%i,%N,%j"], text=True
            )
            pattern = rf"^(\d+),(\w*),{self.name}-"
        return dict(re.findall(pattern, listed, re.MULTILINE))

    def jobs(self):
        return sorted(self.nodes(), key=int)

    def cancel_job(self, job):
        subprocess.run(["qdel" if self.kind == "sge" else "scancel", job], check=False)

    def cancel(self):
        for job in self.jobs():
            self.cancel_job(job)

    def assert_empties(self):
        wait_for(lambda: not self.jobs() and not self.project.key_files())

    def assert_finished(self):
        self.assert_empties()
        # What a node wrote last may take a moment to show on this host.
        wait_for(lambda: all(md.open_results(self.project.results).completeness().values()))
        self.project.assert_results()
        assert not list(self.project.run_folder.glob("workers*.json"))


@pytest.fixture
def site(project):
    site = Site(project)
    yield site
    site.cancel()
    # The cluster's files end with it, and pytest shows this where the test failed.
    print(
        last_words([*project.run_folder.glob("log.txt"), *sorted(project.run_folder.glob("jobs/*"))], most=30)
    )
