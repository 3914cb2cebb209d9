"""What `plan` foresees, on a clock that the test moves, and the workers that memory allows."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest

import megdask as md
from megdask.numerics.pace import Stopwatch, paced
from megdask.plan.stages import Cost
from megdask.runtime import driver, memory, timing
from megdask.runtime.estimate import estimate
from megdask.runtime.executors import Threads
from megdask.spec.job import load_job
from tests.runtime import toy
from tests.runtime.test_reuse import KEYS, recording


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def spend(self, seconds):
        self.now += seconds


def test_loops_that_are_ended_early_give_the_time_of_all():
    def work():
        clock.spend(3)
        for _ in paced(range(40)):
            clock.spend(0.01)
            for fold in paced(itertools.count(), 5000):
                clock.spend(0.001 if fold else 0.02)
        for group in paced([[1] * 4, [1] * 2, [1] * 6], 12, len):
            clock.spend(len(group))

    clock = Clock()
    stopwatch = Stopwatch(0.2, clock)
    assert stopwatch.time(work) == pytest.approx(3 + 40 * (0.01 + 0.02 + 4.999) + 12)
    assert clock.now < 7.2 and stopwatch.longest_turn == pytest.approx(4)
    assert list(paced(range(3))) == [0, 1, 2]


def foreseen(job):
    return estimate(driver.check_job(load_job(job)))


@pytest.mark.parametrize("rough", [1e-6, 1e4])
def test_a_long_task_is_timed_whatever_its_rough_cost(tiny_study, monkeypatch, out, rough):
    """Each of the 24 cells has 1,000 folds of 10 ms."""

    def fit(_, region):
        cells = (region["subject"].stop - region["subject"].start) * (
            region["time"].stop - region["time"].start
        )
        for _ in paced(range(1000 * cells)):
            clock.spend(0.01)

    def plan(spec, study):
        whole = toy.plan(spec)
        return replace(whole, stages=(replace(whole.stages[0], compute=fit, cost=lambda _: Cost(rough, 0)),))

    clock = Clock()
    monkeypatch.setattr(driver, "plan_analysis", plan)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=clock, process_time=clock))
    estimated = foreseen({"study": tiny_study.path, "output": out, "analyses": {"a": {"target": "x"}}})
    assert estimated.shares["a"].seconds == pytest.approx(240, rel=0.01)
    assert clock.now < 2


def test_a_decoding_can_be_ended_in_any_loop_and_counts_only_the_fits_left(tmp_path, monkeypatch, out):
    study = md.ingest({"01": recording(1)}, tmp_path / "study.zarr").path
    keys = {key: value for key, value in KEYS.items() if key != "workers"} | {"cv": "leave-one-out"}
    job = {"study": study, "output": out, "analyses": {"a": keys}}
    monkeypatch.setattr(timing, "_STAGE_PATIENCE", 0)
    monkeypatch.setattr(timing, "BUDGET", 600)
    first = foreseen(job)
    assert first.shares["a"].fits == 8 * 3 * 7 and not first.guessed
    md.run(job)
    assert foreseen(job).shares["a"].fits == 0
    md.ingest({"02": recording(2)}, study, append=True)
    assert foreseen(job).shares["a"].fits == 8 * 3 * 7


@pytest.mark.parametrize(("available", "workers"), [(1e9, 4), (2.5e3, 2), (10, 1)])
def test_a_run_takes_no_more_workers_than_fit_in_memory(analyse, monkeypatch, available, workers):
    started = []
    monkeypatch.setattr(memory, "available_bytes", lambda: available)
    monkeypatch.setattr(driver, "Threads", lambda count: (started.append(count), Threads(count))[1])
    toy.assert_exact(analyse(workers=4), 0)
    assert started == [workers]


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_a_batch_jobs_memory_limit_counts(tmp_path, monkeypatch, membership, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(f"3:cpu:/job\n{membership}\n")
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    assert memory.available_bytes() < 1000 and memory.fitting_workers(8, 1e6, threads=False) == 1
