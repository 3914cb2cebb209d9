"""Marks for the tests that need the private cluster of .ci/hosts, and must never touch a site's queue."""

import os
import shlex
import sys
from pathlib import Path

import pytest

SUBMIT = ("submit", "job.yaml", "--cluster", "cluster.yaml")


def python_with_clock(offset):
    """The key `python` for nodes whose clock is off by, say, `-2h`."""
    path = f"{Path(__file__).with_name('other_clock')}:{os.environ.get('PYTHONPATH', '')}"
    variables = ["DONT_FAKE_MONOTONIC=1", f"PYTHONPATH={path}"]
    return shlex.join(["env", *variables, "faketime", "-m", "-f", offset, sys.executable])


def needs_hosts(*systems):
    reason = os.environ.get("MEGDASK_TEST_NO_HOSTS", "run `.ci/hosts pytest ...`")
    present = os.environ.get("MEGDASK_TEST_HOSTS") in systems
    return pytest.mark.skipif(not present, reason=f"needs three hosts with {' or '.join(systems)}: {reason}")


is_long = pytest.mark.skipif(
    "MEGDASK_TEST_FAULTS" not in os.environ,
    reason="takes minutes, and a cluster of its own: run `.ci/faults`",
)
