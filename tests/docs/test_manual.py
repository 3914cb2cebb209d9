"""The manual's examples run as printed, and it names all that is public."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import mne
import numpy as np
import pytest

import megdask as md
from megdask.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FUNCTIONS = [name for name in md.__all__ if name.islower() and name != "figures"]


def write_epochs(path, seed):
    rng = np.random.default_rng(seed)
    events = np.column_stack([100 * np.arange(40), np.zeros(40, int), rng.permutation(np.arange(40) % 2 + 1)])
    data = 1e-6 * (rng.normal(size=(40, 4, 20)) + events[:, 2, None, None])
    mne.EpochsArray(data, mne.create_info(4, 100, "eeg"), events, event_id={"face": 1, "house": 2}).save(path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    if page.name == "README.md":  # its reader brings recordings
        write_epochs("sub-01-epo.fif", 1)
        write_epochs("sub-02-epo.fif", 2)
    names = {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        # `sh` blocks install and test, and are run by .ci/run.
        assert language in ("python", "yaml", "console", "text", "sh")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "yaml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        elif language == "console":
            for command in re.findall(r"^\$ (.*)", code, re.MULTILINE):
                arguments = [sys.executable, "-m", *shlex.split(command, comments=True)]
                done = subprocess.run(arguments, capture_output=True, text=True)
                assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no heading {anchor}"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(md, name).__doc__, {}, name, None, 0)
    assert example.examples
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0


def test_every_function_and_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    commands = [command.callback.__name__.replace("_", "-") for command in app.registered_commands]
    public = [f"md.{name}" for name in FUNCTIONS] + [f"megdask {name}" for name in commands]
    assert [name for name in public if name not in manual] == []
