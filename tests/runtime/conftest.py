"""Fixtures that put the toy kind behind the public verbs and the command line."""

import signal
import sys

import pytest

import megdask as md
from megdask.cli import main
from megdask.runtime import driver
from tests.runtime import toy

SIZE = {"subjects": 2, "repetitions": 2, "sensors": 12, "sfreq": 5, "times": (0, 1), "effects": []}


@pytest.fixture(scope="session")
def tiny_study(tmp_path_factory):
    return md.simulate(tmp_path_factory.mktemp("study") / "study.zarr", **SIZE)


@pytest.fixture(scope="session")
def second_study(tmp_path_factory):
    return md.simulate(tmp_path_factory.mktemp("study") / "study.zarr", **SIZE, seed=1)


@pytest.fixture
def calls(monkeypatch):
    """The toy's tasks, as they run."""
    monkeypatch.setattr(driver, "plan_analysis", toy.plan)
    monkeypatch.setenv("MEGDASK_TASK_SECONDS", "1")
    toy.CALLS.clear()
    return toy.CALLS


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results.zarr"


@pytest.fixture
def analyse(tiny_study, calls, out):
    return lambda study=tiny_study, **keys: md.decode(study, **{"target": "x", "output": out} | keys)


@pytest.fixture
def job_file(tiny_study, tmp_path):
    def write(analyses):
        path = tmp_path / "job.yaml"
        path.write_text(f"study: {tiny_study.path}\ndefaults: {{target: x}}\nanalyses: {analyses}\n")
        return str(path)

    return write


@pytest.fixture
def command_line(calls, monkeypatch, capsys):
    """Run a command in this process; return its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["megdask", *map(str, arguments)])
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(signal, "signal", lambda *_: None)
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run
