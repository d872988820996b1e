"""The launch scripts, with stand-ins that print what the real programs would be asked."""

import os
import re
import subprocess
import sys
import time

import jax
import pytest

from conftest import ROOT
from jaxalign.cli import main


@pytest.fixture
def launch(tmp_path):
    def run(script, *arguments, **programs):
        for name, body in programs.items():
            (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
            (tmp_path / name).chmod(0o755)
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
        environment |= {"SLURM_JOB_ID": "7", "JAXALIGN": str(tmp_path / "jaxalign")}
        line = [ROOT / "launch" / script, *arguments]
        result = subprocess.run(line, env=environment, cwd=tmp_path, capture_output=True, text=True)
        return result.returncode, result.stdout.splitlines()

    return run


def test_the_gpu_check_names_tests_that_exist():
    named = re.findall(r"(tests/[\w/.]+)(?:::(\w+))?", (ROOT / "launch" / "gpu_check.sh").read_text())
    assert named and all(f"def {test}" in (ROOT / path).read_text() for path, test in named)


def test_the_gpu_check_goes_on_after_a_failure_and_gives_the_share_of_the_target(launch, monkeypatch):
    monkeypatch.delenv("PYTHON", raising=False)
    python = f"""case "$*" in
        *"import jax"*) ;;
        -c*) exec "{sys.executable}" "$@" ;;
        *pytest*) exit 1 ;;
        *throughput*) echo '{{"devices": 2, "timings": [{{"rate": 470000, "workload": "gpt2"}}]}}' ;;
        *) echo "$*" ;;
    esac"""
    status, lines = launch("gpu_check.sh", python3=python)
    assert status == 1 and lines[3].startswith("235,000 tokens/s on each GPU: 50%") and lines[5] == "-m perf.experiment"
    assert launch("gpu_check.sh", "training", "experiment")[0] == 0
    assert launch("gpu_check.sh", "training", "speed") == (2, [])


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    ("script", "platforms"),
    [("gpu_experiment.sh", ""), ("slurm_experiment.sbatch", "cpu"), ("slurm_train.sbatch", "")],
)
def test_the_gpu_scripts_refuse_a_cpu(script, platforms, launch, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    # Whatever the command, it only asks the real JAX for its devices, and joins no other host.
    program = "import jax; from jaxalign.cli import main; main._dispatch = lambda _: jax.devices(); exit(main.main())"
    jaxalign = f'PYTHONPATH="{ROOT}" "{sys.executable}" -c "{program}" 2>&1'
    status, lines = launch(script, "--config=c", "--out=o", jaxalign=jaxalign, srun='"$@"')
    assert status == 2 and lines[-1].startswith("jaxalign: error: JAX cannot use the device")


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="needs a machine without a GPU")
def test_a_missing_gpu_shows_before_any_input_is_read(launch):
    jaxalign = f'PYTHONPATH="{ROOT}" "{sys.executable}" -m jaxalign "$@" 2>&1'
    status, lines = launch("on_gpu.sh", "report", "absent", jaxalign=jaxalign)
    assert status == 2 and "JAX cannot use the device" in lines[-1]


def test_the_slurm_scripts_ask_for_a_gpu():
    for script in ("slurm_train.sbatch", "slurm_experiment.sbatch"):
        # Slurm reads no directive after the first command.
        header = re.match(r"(#.*\n)+", (ROOT / "launch" / script).read_text())[0]
        assert "\n#SBATCH --gpus-per-node=1\n" in header


@pytest.mark.parametrize(("name", "expected"), [("score", "false"), ("train", None)])
def test_jax_leaves_gpu_memory_to_pytorch_except_in_training(name, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    main._configure_libraries(name)
    assert os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == expected


def test_one_host_trains_each_size_and_stops_at_a_failure(launch):
    status, calls = launch("gpu_host.sh", "c", "o", "1M,2M,3M", "--config=x", jaxalign='echo "$*"; [[ $* != *2M* ]]')
    assert (status, calls) == (1, [f"train --corpus=c --words={n}M --out=o/{n}M --config=x" for n in (1, 2)])


@pytest.mark.parametrize(("status", "requeued"), [(0, []), (2, []), (143, ["requeue 7"])])
def test_slurm_queues_again_only_after_a_signal(status, requeued, launch):
    result = launch("slurm_train.sbatch", "--out=o", srun=f'echo "$*"; exit {status}', scontrol='echo "$*"')
    assert result == (status, ["jaxalign train --distributed --out=o", *requeued])


def test_tpu_workers_get_the_flags_intact(launch, tmp_path):
    programs = {"gcloud": 'bash -c "${!#/--command=/}"', "jaxalign": 'printf "%s|" "$@"'}
    assert launch("tpu_vm.sh", "pod", "zone", "--out=my run's", **programs)[0] == 0
    deadline = time.monotonic() + 60
    while not any(log.read_text() for log in tmp_path.glob("jaxalign.log")) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (tmp_path / "jaxalign.log").read_text() == "train|--distributed|--out=my run's|"
