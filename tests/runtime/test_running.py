import gc
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import megdask as md
from megdask.plan.stages import Cost, Preparation
from megdask.results import reading
from megdask.runtime import driver, schedule
from megdask.runtime.executors import Threads
from megdask.runtime.status import read_status
from megdask.spec.decode import DecodeSpec
from tests.runtime import toy


@pytest.fixture(scope="module")
def client():
    from distributed import Client

    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "dashboard_address": "127.0.0.1:0",
        "set_as_default": False,
    }
    with Client(processes=False, protocol="tcp", host="127.0.0.1", **options) as client:
        yield client


def test_a_temporary_result_is_in_memory_and_leaves_nothing(analyse, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = analyse(permutations=10, output=None)
    gc.collect()
    assert not list(tmp_path.iterdir())
    toy.assert_exact(result, 10)
    assert result.equals(analyse(permutations=10))
    assert "".join(capsys.readouterr()) == ""


def test_a_large_null_lives_as_long_as_any_descendant(analyse, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(reading, "LARGE", 500)
    result = analyse(permutations=10, output=None)
    assert result.null.chunks and not result.score.chunks
    descendant = result.copy(deep=True).null.isel(subject=1) * 2
    del result
    gc.collect()
    np.testing.assert_allclose(descendant, 2 * toy.expected(10)[1][:, 1], atol=1e-6)
    del descendant
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_without_a_client_distributed_is_not_even_imported(tiny_study, tmp_path):
    code = f"""
import sys, megdask as md
from megdask.runtime import driver
from tests.runtime import toy
driver.plan_analysis = toy.plan
md.decode({str(tiny_study.path)!r}, target="x", output={str(tmp_path / "out")!r})
assert "distributed" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=toy.__file__.rsplit("tests", 1)[0])


def test_blas_has_one_thread_in_a_task_and_gets_its_own_back(analyse, monkeypatch):
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    seen, fit = [], toy._fit
    monkeypatch.setattr(toy, "_fit", lambda *args: (seen.append(threads()), fit(*args))[1])
    with threadpool_limits(2):
        analyse(output=None)
        assert (seen, threads()) == ([{1}], {2})


def test_a_client_runs_named_tasks_and_keeps_none(analyse, client):
    toy.assert_exact(analyse(permutations=10, client=client, name="window-size"), 10)
    scheduler = client.cluster.scheduler
    assert {"window_size reduce", "window_size fit", "window_size permute"} <= set(scheduler.task_prefixes)
    gc.collect()
    assert not client.futures
    toy.assert_exact(analyse(permutations=10, client=client, output=None), 10)


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_failing_task_is_named_and_the_others_finish(calls, tiny_study, out, client, caplog, on_dask):
    analyses = {"bad": {"align": "always", "permutations": 5}, "nan": {"align": "input"}, "good": {}}
    job = {"defaults": {"target": "x"}, "analyses": analyses}
    message = r"'bad' failed in task 'fit' \(subject 0-2, time 0-7\): ZeroDivisionError: always"
    with pytest.raises(driver.RunError, match=message):
        md.run(job, study=tiny_study, output=out, client=client if on_dask else None)
    results = md.open_results(out)
    toy.assert_exact(results["good"], 0)
    assert results.completeness() == {"bad": False, "nan": False, "good": True}
    assert results["bad"].p.isnull().all()
    assert "Analysis 'nan': Subject 'b' has NaN." in read_status(out)["failures"]
    assert read_status(out)["progress"] < 1
    assert "in _source" in (out / "_run" / "log.txt").read_text()
    assert "Subject 'b'" not in str(client.get_worker_logs()) + caplog.text


def test_bad_data_found_by_a_task_is_an_input_error(analyse, calls):
    with pytest.raises(md.InputError, match="has NaN"):
        analyse(align="input")
    assert [name for name, _ in calls] == ["reduce", "fit"]


def test_a_passing_fault_is_retried(analyse, monkeypatch):
    faults, fit = iter([0, 0]), toy._fit
    monkeypatch.setattr(toy, "_fit", lambda *args: 1 / next(faults, 1) and fit(*args))
    toy.assert_exact(analyse(), 0)


def test_a_task_blamed_for_a_dead_worker_is_retried_alone(analyse, monkeypatch):
    from distributed import KilledWorker

    running, company, run, submit = set(), [], Threads._run, Threads.submit

    def submit_counting(self, tasks):
        running.update(map(id, tasks))
        company.extend(len(running) for task in tasks if task.attempts)
        submit(self, tasks)

    def die_once(self, task):
        running.discard(id(task))
        if task.attempts or not task.args:
            return run(self, task)
        self.ended.put((task, KilledWorker("task", None, 3)))

    monkeypatch.setenv("MEGDASK_TASK_SECONDS", "0.04")
    monkeypatch.setattr(Threads, "submit", submit_counting)
    monkeypatch.setattr(Threads, "_run", die_once)
    toy.assert_exact(analyse(workers=2), 0)
    assert company == [1] * 6


def test_a_chunk_lost_during_the_run_is_not_read_as_nan(analyse, monkeypatch, out):
    def lose(*arguments):
        (out / "decode" / "null" / "c.0.0.0").unlink(missing_ok=True)
        return statistics(*arguments)

    statistics = toy._statistics
    with monkeypatch.context() as patch, pytest.raises(driver.RunError, match="FileNotFoundError"):
        patch.setattr(toy, "_statistics", lose)
        analyse(permutations=10)
    toy.assert_exact(analyse(permutations=10), 10)


def test_a_part_of_the_wrong_shape_is_not_broadcast(analyse, monkeypatch):
    monkeypatch.setattr(toy, "_fit", lambda *_: {"score": np.ones(8), "positive": np.ones(8, bool)})
    with pytest.raises(driver.RunError, match="came with shape"):
        analyse()


def test_preparations_are_shared_and_soon_removed(analyse, calls, monkeypatch, out):
    on_disk, fit = [], toy._fit
    scratch = out / "_run" / "scratch"
    monkeypatch.setattr(
        toy, "_fit", lambda *args: (on_disk.append(len(list(scratch.glob("*.done")))), fit(*args))[1]
    )
    monkeypatch.setattr(schedule, "SCRATCH_BYTES", 200)
    analyse(sweep={"target": ["x", "y"], "seed": range(4)}, workers=4)
    assert [name for name, _ in calls].count("reduce") == 4
    assert max(on_disk) == 1


def test_a_ready_plan_with_a_chain_of_preparations():
    def copy(key, workspace, path):
        path.write_bytes(workspace.path(key).read_bytes())

    spec = DecodeSpec(target="x")
    plan = toy.plan(spec)
    (last,) = plan.stages[0].inputs
    chained = Preparation(
        "copy", last.key, partial(copy, "first"), Cost(0, 0), 0, (replace(last, key="first"),)
    )
    toy.assert_exact(
        driver.run_plan(replace(plan, stages=(replace(plan.stages[0], inputs=(chained,)),)), spec), 0
    )
