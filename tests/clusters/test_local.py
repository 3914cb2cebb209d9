"""Clusters on this machine: who can connect, what workers inherit, and what is left afterwards."""

import os
import shutil
import signal
import ssl
import uuid

import psutil
import pytest
import xarray as xr
from distributed import Client, Security

from megdask import InputError
from megdask.plan.stages import Cost, Plan, Stage, Variable
from megdask.runtime.clusters import ClusterError, launch
from megdask.runtime.driver import run_plan
from megdask.spec.cluster import LocalSpec, parse_cluster
from megdask.spec.decode import DecodeSpec


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def cluster(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "8")
        with launch(LocalSpec(workers=1, dashboard_port=0), folder) as cluster:
            cluster.client.wait_for_workers(1, timeout=120)
            yield cluster
    assert not list(folder.rglob("*.pem"))


def test_a_client_without_the_certificate_is_refused(cluster, folder):
    address, (cert,) = cluster.client.scheduler.address, folder.rglob("cert.pem")

    class Anonymous(Security):
        def get_connection_args(self, role):
            context = ssl.create_default_context(cafile=cert)
            context.check_hostname = False
            return {"ssl_context": context}

    # Both trust the scheduler, so any refusal is the scheduler's.
    anonymous, stranger = Anonymous(), Security.temporary()
    stranger.tls_ca_file = str(cert)
    for where, security in [(address.replace("tls", "tcp"), None), (address, anonymous), (address, stranger)]:
        with pytest.raises(OSError):
            Client(where, security=security, timeout=1, set_as_default=False)
    assert len(cluster.client.cluster.scheduler.clients.keys() - {"fire-and-forget"}) == 1


def test_an_existing_scheduler_is_joined_with_its_certificate_and_left_running(cluster, folder, tmp_path):
    (cert,), (key,) = folder.rglob("cert.pem"), folder.rglob("key.pem")
    cluster.client.write_scheduler_file(tmp_path / "scheduler.json")
    for way in [{"address": cluster.client.scheduler.address}, {"scheduler_file": "scheduler.json"}]:
        keys = {"kind": "existing", "tls": {"ca_file": cert, "cert": cert, "key": key}, **way}
        with launch(parse_cluster(keys, tmp_path), tmp_path) as joined:
            assert joined.client.submit(abs, -3).result() == 3
    assert cluster.client.submit(abs, -4).result() == 4


def test_an_existing_scheduler_that_cannot_be_joined_is_bad_input(cluster, tmp_path):
    ways = {
        "no scheduler file": {"scheduler_file": "no.json"},
        "tls": {"address": cluster.client.scheduler.address},
    }
    for message, way in ways.items():
        config = parse_cluster({"kind": "existing", **way}, tmp_path)
        with pytest.raises(InputError, match=message), launch(config, tmp_path):
            pass


def test_keys_are_private_and_every_port_is_on_loopback(cluster, folder):
    (key,) = folder.rglob("key.pem")
    assert (key.stat().st_mode & 0o777, key.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    ports = [c.laddr for process in family for c in process.net_connections() if c.status == "LISTEN"]
    assert len(ports) >= 5  # scheduler, nanny, worker, and two dashboards
    assert {port.ip for port in ports} == {"127.0.0.1"}


def test_workers_use_one_thread_whatever_the_driver_has(cluster):
    def threads():
        import numba
        import threadpoolctl

        return {
            numba.config.NUMBA_NUM_THREADS,
            *(pool["num_threads"] for pool in threadpoolctl.threadpool_info()),
        }

    assert cluster.client.submit(threads).result() == {1}


def test_workers_and_nannies_isolate_their_connections(cluster):
    for nanny in (False, True):
        classes = cluster.client.run(lambda: ssl.SSLContext.sslsocket_class.__name__, nanny=nanny)
        assert set(classes.values()) == {"IsolatedSocket"}


def test_a_failing_tasks_words_stay_off_the_dashboard(cluster, tmp_path):
    def fail(workspace, region):
        raise ValueError(subject)

    subject = uuid.uuid4().hex
    stage = Stage("fit", {"score": Variable(("time",), "")}, fail, ("time",), lambda _: Cost(1, 1))
    plan = Plan(xr.Dataset(coords={"time": [0.0]}, attrs={"notes": []}), (stage,))
    with pytest.raises(RuntimeError, match=subject):
        run_plan(plan, DecodeSpec(target="none"), cluster.client, tmp_path / "results.zarr")
    client = cluster.client
    shown = repr([client.get_worker_logs(), client.get_scheduler_logs(), client.get_events()])
    assert "decode fit" in shown and subject not in shown


def test_workers_that_cannot_start_are_reported_in_their_logs_words(project, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", "['no_such_module']")
    config = LocalSpec(workers=1, dashboard_port=0)
    with pytest.raises(ClusterError, match="no_such_module"), launch(config, tmp_path) as cluster:
        project.wait_for(lambda: cluster.tend(1))


def test_a_killed_driver_leaves_no_worker_and_cancel_stops_a_live_one(project):
    project.configure(kind="local", workers=1)
    project.hold()
    driver = project.run()
    project.held()
    family = psutil.Process(driver.pid).children(recursive=True)
    os.kill(driver.pid, signal.SIGKILL)

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    project.wait_for(lambda: all(map(gone, family)) and not project.key_files(), 25)
    driver = project.run()
    project.wait_for(lambda: len(project.held()) == 2)
    assert "Cancelled" in project.call("cancel", "results.zarr")
    project.finish(driver, 130)
    assert not project.key_files()


def test_cold_workers_compile_the_kernels_at_once_and_the_cache_serves_the_next_run(project, tmp_path):
    project.configure(kind="local", workers=3)
    project.environment["NUMBA_CACHE_DIR"] = str(tmp_path / "cache")
    project.finish(project.run())
    project.assert_results()
    assert list((tmp_path / "cache").rglob("*.nbc"))
    assert "Restarting worker" not in (project.run_folder / "workers.log").read_text()
    project.call("run", "job.yaml", "--overwrite")
    project.assert_results()


def test_the_dashboard_shows_the_analysis_and_its_stages(project, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    project.configure(kind="local", workers=1)
    project.hold()
    project.run()
    project.held()
    # Bokeh draws on a canvas, so read the labels of the progress bars from its data.
    names = """() => (window.Bokeh?.documents ?? []).flatMap(document => [...document._all_models.values()])
        .flatMap(model => model.data?.["show-name"] ?? [])"""
    with playwright.sync_playwright() as browsers:
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = browsers.chromium.launch(executable_path=chromium, args=offline).new_page()
        page.goto(project.status()["dashboard"])
        project.wait_for(lambda: "verb fit" in page.evaluate(names), 60)
        shown = page.evaluate(names)
        page.screenshot(path=tmp_path / "dashboard.png")
    assert {name.split()[0] for name in shown} <= {"verb", "geometry"}
