"""Talking to batch systems, whose commands are stand-ins here. Their answers follow each system's manual."""

import os
import shlex
from dataclasses import asdict

import pytest

from megdask.results.files import write_json
from megdask.results.store import claim
from megdask.runtime.clusters import driver, janitor, queue
from megdask.runtime.clusters.faults import ClusterError, Outage
from megdask.runtime.clusters.queue import Queue, persist

TIMED_OUT = "echo Socket timed out on send/recv operation >&2; exit 1"


def say(text):
    return f"echo {shlex.quote(text)}"


def _sge(number, name, state):
    return (
        f"<job_list>\n<JB_job_number>{number}</JB_job_number>\n<JAT_prio>0.5</JAT_prio>\n"
        f"<JB_name>{name}</JB_name>\n<JB_owner>me</JB_owner>\n<state>{state}</state>\n</job_list>\n"
    )


def _pbs(number, state):
    return f"{number}.server1  me  workq  m-*  4711  1  16  32gb 02:00 {state} 00:01\n"


# What submitting prints, and what the listings print of a running, a held, an ending and a puzzling job.
ANSWERS = {
    "slurm": {"sbatch": "71", "squeue": "71 RUNNING None\n72 STOPPED None\n73 COMPLETING None\n74 NEW None"},
    "pbs": {
        "qsub": "Welcome 2 you\n71.server1",
        "qselect": "71.server1\n72.server1\n73.server1\n74.server1",
        "qstat": "Job ID  Username ... S Time\n" + "".join(map(_pbs, range(70, 74), "HRHE")),
    },
    "sge": {
        "qsub": "71",
        "qstat": _sge(70, "other", "r")
        + "".join(map(_sge, range(71, 75), ["m-1"] * 4, ["r", "hqw", "dr", "x"])),
    },
    "lsf": {
        "bsub": "Job <71> is submitted to queue <q1>.",
        "bjobs": "70 RUN m-12\n71 RUN m-1\n72 PSUSP m-1\n73 ZOMBI m-1\n74 UNKWN m-1",
    },
    "htcondor": {
        "condor_submit": "1 job(s) submitted to cluster 71.",
        "condor_q": "71 2 undefined\n72 5 Disk full\n73 3 undefined\n74 6 undefined",
    },
}


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Put a stand-in on PATH. Each call runs the next of its shell lines, or the last, and is recorded."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(queue, "PAUSES", (0,) * len(queue.PAUSES))

    def make(name, *lines):
        record = tmp_path / f"{name}.called"
        record.write_text("")
        cases = "".join(f"{call}) {line};; " for call, line in enumerate(lines[:-1], 1))
        script = (
            f'#!/bin/sh\necho "$@" >>{record}\ncase $(($(wc -l <{record}))) in {cases}*) {lines[-1]};; esac'
        )
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
        return lambda: record.read_text().splitlines()

    return make


@pytest.mark.parametrize("kind", ANSWERS)
def test_each_systems_answers_are_understood(kind, command, tmp_path):
    submissions, *_ = [command(name, say(answer)) for name, answer in ANSWERS[kind].items()]
    jobs = Queue(kind, "m-1")
    assert jobs.submit("script", tmp_path) == "71"
    assert "m-1" in submissions()[0]
    conditions = {job: state.condition.name for job, state in jobs.states().items()}
    assert conditions == {"71": "RUNNING", "72": "HELD", "73": "ENDING", "74": "WAITING"}
    submissions = command(next(iter(ANSWERS[kind])), "echo Unknown queue; exit 1")
    with pytest.raises(ClusterError, match="Unknown queue"):
        persist(lambda: jobs.submit("script", tmp_path))
    assert len(submissions()) == queue.TRIES


def test_the_shells_filters_reach_neither_squeue_nor_scancel(command, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    monkeypatch.setenv("SCANCEL_STATE", "PENDING")
    command("squeue", 'echo "71 RUNNING$SQUEUE_PARTITION"')
    command("scancel", 'test -z "$SCANCEL_STATE"')
    assert Queue("slurm", "m-1").states()["71"].words == "RUNNING"
    Queue("slurm", "m-1").cancel(["71"])


def test_jobs_on_other_slurm_clusters_are_listed_and_cancelled_there_even_by_the_janitor(command, tmp_path):
    command("sbatch", say("71;east"), say("71;west"))
    command("squeue", *[say("CLUSTER: a\n71 PENDING Priority")] * 4, "true")
    cancellations, jobs = command("scancel", "true"), Queue("slurm", "m-1")
    with janitor.janitor(tmp_path, janitor.key_folder(tmp_path), jobs) as guard:
        ids = [jobs.submit("script", tmp_path) for _ in range(2)]
        guard.brief()
        assert list(jobs.states()) == ids == ["71;east", "71;west"]
    assert cancellations() == ["--clusters=east 71", "--clusters=west 71"]
    assert not janitor.leftovers(tmp_path)


def test_a_command_that_hangs_or_times_out_is_tried_again_with_growing_pauses(command, monkeypatch):
    pauses = []
    monkeypatch.setattr(queue, "COMMAND_SECONDS", 1)
    monkeypatch.setattr(queue, "PAUSES", (1, 2, 4, 8, 16, 32))
    monkeypatch.setattr(queue, "time", type("Time", (), {"sleep": pauses.append}))
    command("squeue", "exec sleep 60", *[TIMED_OUT] * 2, "echo No nodes yet; exit 1", say("71 PENDING None"))
    assert list(persist(Queue("slurm", "m-1").states)) == ["71"]
    assert pauses[:4] == [1, 2, 4, 8]
    command("squeue", TIMED_OUT)
    with pytest.raises(Outage):
        persist(Queue("slurm", "m-1").states)


@pytest.fixture
def folder(tmp_path):
    return claim(tmp_path / "results.zarr")


@pytest.mark.parametrize("name", [driver.SUBMITTED, "workers-1.json"])
@pytest.mark.parametrize("scancel", [TIMED_OUT, "echo Access denied; exit 1", "true"])
def test_cancel_fails_and_keeps_the_record_until_the_queue_shows_the_job_gone(command, folder, name, scancel):
    record = janitor.new_record(folder / name, keys="", queue=asdict(Queue("slurm", "m-1")))
    write_json(folder / name, record)
    command("squeue", say("71 RUNNING None"))
    command("scancel", scancel)
    with pytest.raises(ClusterError, match="m-1 may still be in the queue"):
        driver.cancel(folder.parent)
    assert (folder / name).exists()
    command("squeue", *[say("71 RUNNING None")] * 4, say("71 CANCELLED None"))
    assert driver.cancel(folder.parent)
    assert not (folder / name).exists()


@pytest.mark.parametrize(("listings", "submitted"), [(["true"], 2), (["true", "true", "echo 72 PENDING"], 1)])
def test_a_drivers_job_is_in_the_queue_once_after_sbatch_timed_out(command, folder, listings, submitted):
    submissions = command("sbatch", TIMED_OUT, say("72"))
    command("squeue", *listings)
    record = janitor.new_record(folder / driver.SUBMITTED, queue=asdict(Queue("slurm", "m-1")), renewals=1)
    write_json(folder / driver.SUBMITTED, record | {"script": "", "logs": str(folder), "extra": []})
    driver._renew(folder)
    assert len(submissions()) == submitted
    assert janitor.read_record(folder / driver.SUBMITTED)["id"] == "72"


def test_a_copy_of_a_store_does_not_cancel_the_originals_jobs(command, tmp_path):
    command("squeue", say("71 RUNNING None"), "true")
    cancellations, copy = command("scancel", "true"), tmp_path / "copy"
    copy.mkdir()
    with janitor.janitor(tmp_path, janitor.key_folder(tmp_path), Queue("slurm", "m-1")) as guard:
        (copy / guard.record.name).write_bytes(guard.record.read_bytes())
        janitor.clean_up(copy)
        assert not cancellations()
    assert cancellations() == ["71"]
