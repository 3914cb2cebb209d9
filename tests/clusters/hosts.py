"""Marks for the tests that need the private cluster of .ci/hosts, and must never touch a site's queue."""

import os

import pytest

SUBMIT = ("submit", "job.yaml", "--cluster", "cluster.yaml")


def needs_hosts(*systems):
    reason = os.environ.get("MEGDASK_TEST_NO_HOSTS", "run `.ci/hosts pytest ...`")
    present = os.environ.get("MEGDASK_TEST_HOSTS") in systems
    return pytest.mark.skipif(not present, reason=f"needs three hosts with {' or '.join(systems)}: {reason}")


is_long = pytest.mark.skipif(
    "MEGDASK_TEST_FAULTS" not in os.environ,
    reason="takes minutes, and a cluster of its own: run `.ci/faults`",
)
