"""Configs and the scripts made from them. Slurm's and Grid Engine's are also run by the real systems."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import dask
import pytest
from hypothesis import given
from hypothesis import strategies as st

from megdask import InputError
from megdask.cli.cluster import init
from megdask.runtime.clusters import cores, job_script, read_cluster
from megdask.runtime.clusters.jobqueue import Jobs
from megdask.runtime.clusters.scheduler import LOGIN_HOST, tunnel
from megdask.spec.cluster import KINDS, DriverSpec, parse_cluster
from megdask.spec.job import load_job

CONFIGS = Path(__file__).parents[2] / "cluster_configs"
SLURM = {"kind": "slurm", "cores": "2", "memory": "4GB"}
DIRECTIVES = {
    "slurm": ["#SBATCH --cpus-per-task=16", "#SBATCH --mem=30G", "#SBATCH -t 02:00:00"],
    "pbs": ["#PBS -l select=1:ncpus=16:mem=30GB", "#PBS -l walltime=02:00:00"],
    "torque": ["#PBS -l nodes=1:ppn=16,mem=32gb", "#PBS -l walltime=02:00:00"],
    "sge": ["#$ -pe smp 16", "#$ -l mem_free=2G", "#$ -l h_rt=02:00:00", "#$ -cwd"],
    "lsf": ["#BSUB -n 16", '#BSUB -R "span[hosts=1]"', "#BSUB -W 2:00"],
    "htcondor": ["MY.DaskWorkerCores = 4", "MY.DaskWorkerMemory = 8000000000", "should_transfer_files = NO"],
}
DRIVERS = {
    "slurm": ["#SBATCH --cpus-per-task=1", "#SBATCH --mem=4G", "#SBATCH -t 24:00:00"],
    "pbs": ["#PBS -l select=1:ncpus=1:mem=3815MB", "#PBS -l walltime=24:00:00"],
    "torque": ["#PBS -l nodes=1:ppn=1,mem=4gb"],
    "sge": ["#$ -l mem_free=4G"],
    "lsf": ["#BSUB -n 1", "#BSUB -W 24:00"],
    "htcondor": ["MY.DaskWorkerCores = 1"],
}
PRINT_ARGUMENTS = shlex.join([sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"])


def shipped(name, **keys):
    return Jobs(read_cluster(CONFIGS / f"{name}.yaml").model_copy(update=keys))


def execute(script):
    """Run a job script as its batch system would, and return what it prints."""
    command = ["bash", "-c", script]
    if arguments := re.search(r"^Arguments = \"-c '(.*)'\"$", script, re.MULTILINE):
        assert re.findall(r"\$\(\w*", arguments[1]) == ["$(DOLLAR"]
        command[2] = arguments[1].replace("$(DOLLAR)", "$").replace('""', '"').replace("''", "'")
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", DIRECTIVES)
def test_shipped_configs_ask_for_what_they_say(name):
    jobs = shipped(name)
    assert set(DIRECTIVES[name]) <= set(jobs.example().splitlines())
    assert set(DRIVERS[name]) <= set(jobs.driver(["true"]).splitlines())
    assert "-pe " not in jobs.driver(["true"])
    assert cores(jobs.config) == 128


@pytest.mark.parametrize("name", DIRECTIVES)
def test_a_script_starts_one_worker_per_core_with_its_paths_intact(name, tmp_path, monkeypatch):
    folder = tmp_path / 'it\'s "a" $(folder) `x` \\n;'
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SCRATCH", "/node disk")
    prologue = ["pwd  # a comment", "export OMP_NUM_THREADS=8"]
    python = f"echo $OMP_NUM_THREADS $NUMBA_NUM_THREADS; {PRINT_ARGUMENTS}"
    jobs = shipped(name, python=python, job_script_prologue=prologue, local_directory="$SCRATCH/my files")
    place, *_, threads, printed = execute(jobs.worker("job1", "tls://127.0.0.1:1", folder)).splitlines()
    words = json.loads(printed)
    after = dict(zip(words, words[1:]))  # noqa: B905, RUF007
    assert (place, threads) == (str(folder), "1 1")
    assert (after["--tls-key"], after["--local-directory"]) == (f"{folder}/key.pem", "/node disk/my files")
    assert (after["--nworkers"], after["--nthreads"]) == (str(jobs.cores), "1")
    assert after["--dashboard-address"] == "127.0.0.1:0"
    assert after.get("--lifetime") == (None if name == "htcondor" else "6900s")


@given(st.sampled_from(["slurm", "htcondor"]), st.text("a '\"\\$()`%#;*\n\té", min_size=1))
def test_any_path_stays_text(name, text):
    script = shipped(name, python=PRINT_ARGUMENTS).worker("job1", "tls://127.0.0.1:1", Path("/", text))
    assert f"/{text}/key.pem" in json.loads(execute(script).splitlines()[-1])


def test_yaml_traps(tmp_path):
    path = tmp_path / "slurm.yaml"
    path.write_text(
        "{kind: slurm, cores: 2, memory: 4GB, walltime: 12:00:00, job_extra_directives: --qos=long,\n"
        " job_directives_skip: --mem, job_cpu: 4, account: 0123}"
    )
    lines = job_script(read_cluster(path)).splitlines()
    assert {
        "#SBATCH -t 12:00:00",
        "#SBATCH --qos=long",
        "#SBATCH --cpus-per-task=4",
        "#SBATCH -A 0123",
    } <= set(lines)
    assert not [line for line in lines if line.startswith("#SBATCH --mem")]


def test_dasks_configuration_supplies_what_the_config_leaves_out():
    site = {"queue": "site", "account": "lab", "cores": 4, "memory": "8GB", "walltime": "01:00:00"}
    site |= {"job-script-prologue": ["module load x"], "worker-extra-args": ["--resources", "a=1"]}
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in site.items()}):
        script = job_script(parse_cluster({"kind": "slurm", "queue": "mine"}))
    for text in ["-p mine", "-A lab", "--nworkers 4", "module load x", "--resources a=1", "--lifetime 3300s"]:
        assert text in script


def test_login_and_compute_nodes_may_name_their_interfaces_differently():
    jobs = Jobs(parse_cluster(SLURM | {"interface": "ib7", "scheduler_options": {"interface": "lo"}}))
    assert "--interface ib7" in jobs.example() and jobs.listen()["interface"] == "lo"
    with pytest.raises(InputError, match=r"'ib7'.*scheduler_options"):
        Jobs(parse_cluster(SLURM | {"interface": "ib7"})).listen()


def test_a_submitted_driver_listens_like_the_compute_node_that_it_is_on(monkeypatch):
    monkeypatch.setenv(LOGIN_HOST, "login.invalid")
    jobs = Jobs(
        parse_cluster(SLURM | {"interface": "lo", "scheduler_options": {"interface": "eth7", "port": 9}})
    )
    assert jobs.listen() == {"interface": "lo", "port": 9}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "slrum"}, "Did you mean 'slurm'"),
        ({"waltime": "01:00:00"}, "Did you mean 'walltime'"),
        ({"walltime": 43200}, "hours, minutes and seconds"),
        ({"walltime": "12:00"}, "hours, minutes and seconds"),
        ({"memory": "4000"}, "with its unit"),
        ({"memory": "1GB", "cores": "16"}, "per job"),
        ({"memory": None}, "'cores' and 'memory'"),
        ({"jobs": "0"}, "jobs"),
        ({"processes": "3"}, "must divide"),
        ({"security": "false"}, "Unknown slurm key 'security'"),
        ({"scheduler_options": {"dashboard_address": ":8787"}}, "dashboard_address"),
        ({"queue": "a\nb"}, "one name"),
        ({"job_cpu": "many"}, "job_cpu"),
        ({"job_extra_directives": {"a": "b"}}, "as a list"),
        ({"driver": {"resource_spec": "a"}}, "resource_spec"),
        ({"kind": "sge"}, "parallel environment"),
        ({"kind": "htcondor"}, "disk"),
    ],
)
def test_bad_configs_are_refused_before_anything_is_submitted(keys, message):
    with pytest.raises(InputError, match=message):
        job_script(parse_cluster(SLURM | keys))


def test_ctrl_c_survives_the_import_of_dask_jobqueue():
    code = "from signal import *; signal(SIGINT, print)\n"
    code += "import megdask.runtime.clusters.jobqueue; print(getsignal(SIGINT))"
    assert "print" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_tunnel_to_a_compute_node_goes_through_the_login_node(monkeypatch):
    monkeypatch.setenv(LOGIN_HOST, "login.invalid")
    assert re.fullmatch(
        r"ssh -N -L 81:127.0.0.1:81 -J \S+@login.invalid \S+", tunnel("http://127.0.0.1:81/status")
    )


def test_the_manual_names_every_key():
    manual = (CONFIGS.parent / "docs/clusters.md").read_text()
    assert not [
        key for spec in {*KINDS.values(), DriverSpec} for key in spec.model_fields if f"`{key}`" not in manual
    ]


def test_init_writes_files_that_load_and_keeps_edited_ones(tmp_path):
    init(tmp_path)
    kinds = {read_cluster(path).kind for path in tmp_path.glob("cluster_configs/*.yaml")}
    assert kinds == {"local", "existing", "slurm", "pbs", "sge", "lsf", "htcondor"}
    assert load_job(tmp_path / "jobs/starter.yaml").study.resolve() == tmp_path / "study.zarr"
    (tmp_path / "jobs/starter.yaml").write_text("mine")
    init(tmp_path)
    assert (tmp_path / "jobs/starter.yaml").read_text() == "mine"
